//! `prefix`: calls that begin alike go to one instance, whose prompt cache then stays warm.
//!
//! Rendezvous hashing gives each beginning a home that all hosts agree on, and that moves only when that instance
//! comes or goes. Load is bounded mostly by placing new conversations elsewhere, which loses no cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::fading::Count;
use super::{Ask, Contender, Notes, PerInstance, Reason, Strategy, sort};
use crate::config::{Affinity, PrefixConfig};
use crate::routing::prompt::chance;

const HALF_LIFE: Duration = Duration::from_secs(30);
/// The part of the excess that `max_load` allows which new conversations may use. Their later turns need the rest.
const EXCESS_FOR_NEW: f64 = 0.6;
/// Calls above its fair share that are chance, and not load: recent ones before a new conversation goes elsewhere,
/// recent ones before a running one does, and those in flight before either does.
const SLACK_FOR_NEW: f64 = 6.0;
const SLACK_FOR_RUNNING: f64 = 64.0;
const SLACK_IN_FLIGHT: f64 = 8.0;

pub struct Prefix {
    config: PrefixConfig,
    recent: PerInstance<Count>,
    placed: Arc<Placements>,
}

/// The conversations that were placed away from home. A slot holds one and its instance's seed; a collision sends
/// the older one home, at the price of one miss.
struct Placements(Box<[AtomicU64]>);

impl Default for Placements {
    fn default() -> Self {
        Self((0..1 << 15).map(|_| AtomicU64::new(0)).collect())
    }
}

impl Placements {
    fn slot(&self, conversation: u32) -> &AtomicU64 {
        &self.0[conversation as usize % self.0.len()]
    }

    fn get(&self, conversation: u32) -> Option<u32> {
        let entry = self.slot(conversation).load(Relaxed);
        (entry >> 32 == u64::from(conversation)).then_some(entry as u32)
    }

    fn set(&self, conversation: u32, seed: u32) {
        self.slot(conversation).store(u64::from(conversation) << 32 | u64::from(seed), Relaxed);
    }
}

impl Prefix {
    pub fn new(config: PrefixConfig, notes: &Notes<'_>) -> Self {
        Self { config, recent: notes.per_instance(), placed: notes.memory.recall(&[notes.route]) }
    }

    /// The position of the first contender that is within the bound.
    fn first_with_room(&self, contenders: &[Contender<'_>], is_new: bool, now: Instant) -> usize {
        let recent: SmallVec<[f64; 8]> =
            contenders.iter().map(|contender| self.recent.at(contender.candidate).get(HALF_LIFE, now)).collect();
        let total = |part: fn(&Contender<'_>) -> f64| contenders.iter().map(part).sum::<f64>();
        let (weight, busy, calls) = (total(|one| one.weight), total(|one| one.busy), recent.iter().sum::<f64>());
        let excess = self.config.max_load.0 - 1.0;
        let (recent_excess, slack) =
            if is_new { (excess * EXCESS_FOR_NEW, SLACK_FOR_NEW) } else { (excess, SLACK_FOR_RUNNING) };
        let has_room = |(contender, recent): (&Contender<'_>, &f64)| {
            let share = contender.weight / weight;
            let bound = |all: f64, excess: f64, slack: f64| all * share + (all * share * excess).max(slack);
            *recent < bound(calls, recent_excess, slack) && contender.busy < bound(busy, excess, SLACK_IN_FLIGHT)
        };
        contenders.iter().zip(&recent).position(has_room).unwrap_or(0)
    }
}

fn seed(contender: &Contender<'_>) -> u32 {
    contender.candidate.health().seed() ^ contender.candidate.target.seed
}

fn order_by(key: u32, contenders: &mut [Contender<'_>]) {
    for contender in contenders.iter_mut() {
        contender.key = (0, -(1.0 - chance(key, seed(contender))).ln() / contender.weight);
    }
    sort(contenders);
}

impl Strategy for Prefix {
    fn rank(&self, contenders: &mut [Contender<'_>], ask: &Ask<'_>, now: Instant) -> Reason {
        let opening = ask.opening();
        let system = opening.long_system.filter(|_| self.config.by == Affinity::Prompt);
        let shared = system.or(opening.long_message);
        order_by(shared.unwrap_or(opening.conversation), contenders);
        if shared.is_some() {
            // What a popular prompt's home cannot take spreads evenly over the rest.
            order_by(opening.conversation, &mut contenders[1..]);
        }
        let placed = self.placed.get(opening.conversation);
        if let Some(position) = contenders.iter().position(|one| !opening.is_new && Some(seed(one)) == placed) {
            contenders[..=position].rotate_right(1);
        }
        let position = self.first_with_room(contenders, opening.is_new, now);
        contenders[..=position].rotate_right(1);
        if opening.is_new && (position > 0 || placed.is_some()) {
            self.placed.set(opening.conversation, seed(&contenders[0]));
        }
        self.recent.at(contenders[0].candidate).add_one(f64::MAX, HALF_LIFE, now);
        if position == 0 { Reason::Affinity } else { Reason::Overflow }
    }

    fn is_sticky(&self) -> bool {
        true
    }
}
