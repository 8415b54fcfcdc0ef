//! How fast each tenant's calls get through the queue, so that a wait that would fail is not begun. It is handed the
//! time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::config::Priority;
use crate::limits::{ProviderLimiter, Ticket};

/// The pace is an estimate, and a call that is refused at once loses less than one that waits in vain.
const USABLE_PATIENCE: f64 = 0.8;
const ALWAYS_WELCOME: u32 = 16;

/// Calls that are served in the order of their arrival: one tenant's, of one priority, for the same providers.
type Flow = (Option<Arc<str>>, Priority, SmallVec<[Arc<str>; 2]>);

/// Only flows that have a call waiting.
#[derive(Default)]
pub struct Paces(HashMap<Flow, Pace>);

#[derive(Default)]
struct Pace {
    waiting: u32,
    served: u32,
    /// As the last call to end its wait saw it.
    between_turns: Duration,
    /// Whether a call has waited in vain. Until then a long line may be a burst that will clear.
    overloaded: bool,
}

pub struct Joined {
    flow: Flow,
    since: Instant,
    served_before: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Served,
    TimedOut,
    Left,
}

impl Paces {
    pub fn join(&mut self, ticket: &Ticket, providers: &[Arc<ProviderLimiter>], now: Instant) -> Joined {
        let mut names: SmallVec<_> = providers.iter().map(|provider| provider.name.clone()).collect();
        names.sort_unstable();
        let flow = (ticket.tenant.clone(), ticket.priority, names);
        let pace = self.0.entry(flow.clone()).or_default();
        pace.waiting += 1;
        Joined { flow, since: now, served_before: pace.served }
    }

    /// For the call that has just joined. Slots can all come free at once, so there is always room for their heirs.
    pub fn is_hopeless(&self, joined: &Joined, slots: u32, patience: Duration) -> bool {
        self.0.get(&joined.flow).is_some_and(|pace| {
            pace.overloaded
                && pace.waiting > slots.max(ALWAYS_WELCOME)
                && pace.between_turns.saturating_mul(pace.waiting) > patience.mul_f64(USABLE_PATIENCE)
        })
    }

    pub fn leave(&mut self, joined: &Joined, exit: Exit, now: Instant) {
        let Some(pace) = self.0.get_mut(&joined.flow) else { return };
        pace.waiting -= 1;
        pace.served = pace.served.wrapping_add((exit == Exit::Served).into());
        pace.overloaded |= exit == Exit::TimedOut;
        if exit != Exit::Left {
            pace.between_turns = (now - joined.since) / pace.served.wrapping_sub(joined.served_before).max(1);
        }
        if pace.waiting == 0 {
            self.0.remove(&joined.flow);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(3);

    /// One arrival each millisecond, and a turn each `gap` of them. Gives, after the first ten seconds, how many were
    /// served, refused at once and timed out.
    fn flood(gap: u32) -> [u32; 3] {
        let ticket = Ticket { tenant: None, priority: Priority::default(), need: None };
        let (mut paces, mut line, start, mut counts) = (Paces::default(), VecDeque::new(), Instant::now(), [0; 3]);
        for tick in 0..20_000 {
            let now = start + Duration::from_millis(tick.into());
            let mut end = |paces: &mut Paces, joined: Joined, exit: Exit, kind: usize| {
                paces.leave(&joined, exit, now);
                counts[kind] += u32::from(tick >= 10_000);
            };
            match paces.join(&ticket, &[], now) {
                joined if paces.is_hopeless(&joined, 8, PATIENCE) => end(&mut paces, joined, Exit::Left, 1),
                joined => line.push_back(joined),
            }
            while let Some(joined) = line.pop_front_if(|joined| now - joined.since >= PATIENCE) {
                end(&mut paces, joined, Exit::TimedOut, 2);
            }
            if let Some(joined) = line.pop_front_if(|_| tick % gap == 0) {
                end(&mut paces, joined, Exit::Served, 0);
            }
        }
        counts
    }

    #[test]
    fn under_overload_every_turn_is_used_and_nobody_waits_in_vain() {
        assert_eq!(flood(4), [2500, 7500, 0]);
        assert_eq!(flood(1), [10_000, 0, 0]);
    }

    #[test]
    fn a_burst_is_not_refused_before_a_wait_has_failed() {
        let ticket = Ticket { tenant: None, priority: Priority::default(), need: None };
        let (mut paces, start) = (Paces::default(), Instant::now());
        let line: Vec<_> = (0..100).map(|_| paces.join(&ticket, &[], start)).collect();
        paces.leave(&line[0], Exit::Served, start + PATIENCE / 2);
        assert!(!paces.is_hopeless(&line[99], 8, PATIENCE));
        paces.leave(&line[1], Exit::TimedOut, start + PATIENCE);
        assert!(paces.is_hopeless(&line[99], 8, PATIENCE) && !paces.is_hopeless(&line[99], 100, PATIENCE));
    }
}
