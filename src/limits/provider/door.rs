//! One provider's slots and rates, and the calls that wait for them. It is handed the time.

use std::time::{Duration, Instant};

use super::lane::{Lane, Ticket, WaiterId};
use super::window::{Epoch, Window};
use crate::config::{Concurrency, Priority, Rate, Reserve};
use crate::limits::bucket::Bucket;
use crate::limits::refusal::Cause;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub concurrency: Option<Concurrency>,
    pub requests: Option<Rate>,
    pub tokens: Option<Rate>,
    pub reserve: Reserve,
    pub aging: Duration,
}

pub struct Door {
    settings: Settings,
    pub window: Option<Window>,
    requests: Option<Bucket>,
    tokens: Option<Bucket>,
    in_flight: u32,
    /// Those in flight that may not use the reserve.
    ordinary: u32,
    pub lane: Lane,
}

/// An admitted call. It must come back through [`Door::release`].
#[derive(Clone, Debug)]
pub struct Pass {
    pub ticket: Ticket,
    pub epoch: Epoch,
    pub since: Instant,
    /// Whether it took a turn in the lane.
    contended: bool,
}

impl Door {
    pub fn new(settings: Settings, now: Instant) -> Self {
        let adaptive = |Concurrency { max, adapts_down_to }| Some(Window::new(adapts_down_to?.get(), max.get()));
        Self {
            settings,
            window: settings.concurrency.and_then(adaptive),
            requests: settings.requests.map(|rate| Bucket::full(rate, now)),
            tokens: settings.tokens.map(|rate| Bucket::full(rate, now)),
            in_flight: 0,
            ordinary: 0,
            lane: Lane::default(),
        }
    }

    pub fn slots(&self) -> Option<u32> {
        self.window.as_ref().map(Window::size).or(self.settings.concurrency.map(|limit| limit.max.get()))
    }

    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Admits a call that is not waiting, if there is room and it would be first in the lane.
    pub fn enter(&mut self, ticket: &Ticket, now: Instant) -> Result<Pass, Cause> {
        const NEWEST: WaiterId = WaiterId::MAX;
        self.check(ticket, now)?;
        if self.lane.is_empty() {
            return Ok(self.take(ticket.clone(), false, now));
        }
        self.lane.join(NEWEST, ticket);
        if self.first(now).is_some_and(|(first, _)| first == NEWEST) {
            self.lane.serve(NEWEST, ticket, now);
            return Ok(self.take(ticket.clone(), true, now));
        }
        self.lane.leave(NEWEST, ticket);
        Err(Cause::Busy)
    }

    /// Admits the first in the lane, or says what it lacks. Nobody passes it, so small calls cannot starve a large one.
    pub fn admit_next(&mut self, now: Instant) -> Option<(WaiterId, Result<Pass, Cause>)> {
        let (id, ticket) = self.first(now)?;
        let admitted = self.check(&ticket, now).map(|()| {
            self.lane.serve(id, &ticket, now);
            self.take(ticket, true, now)
        });
        Some((id, admitted))
    }

    pub fn release(&mut self, Pass { ticket, contended, .. }: &Pass, used: u64, now: Instant) {
        self.in_flight -= 1;
        self.ordinary -= u32::from(!ticket.priority.is_urgent());
        if let Some((bucket, need)) = self.tokens.as_mut().zip(ticket.need) {
            bucket.settle(need.total(), used, now);
        }
        if *contended {
            self.lane.settle(ticket, used);
        }
    }

    fn first(&self, now: Instant) -> Option<(WaiterId, Ticket)> {
        let eligible = |priority| self.full_share(priority).is_none();
        self.lane.first(eligible, self.settings.aging, now).map(|(id, ticket)| (id, ticket.clone()))
    }

    /// The size of this priority's share of the window, if that is used up.
    fn full_share(&self, priority: Priority) -> Option<u32> {
        let share = self.settings.reserve.leaves(self.slots()?);
        (!priority.is_urgent() && self.ordinary >= share).then_some(share)
    }

    /// Rates come first, since they can tell that waiting is of no use.
    fn check(&mut self, ticket: &Ticket, now: Instant) -> Result<(), Cause> {
        if let (Some(bucket), Some(rate), Some(need)) = (&mut self.tokens, self.settings.tokens, ticket.need) {
            if need.prompt > rate.burst.get() {
                return Err(Cause::NeverFits { rate, prompt: need.prompt });
            }
            bucket.check(need.total(), now).map_err(|short| Cause::Tokens { rate, needed: need.total(), short })?;
        }
        if let Some((bucket, rate)) = self.requests.as_mut().zip(self.settings.requests) {
            bucket.check(1, now).map_err(|short| Cause::Requests { rate, short })?;
        }
        let full = self.slots().filter(|slots| self.in_flight >= *slots).or(self.full_share(ticket.priority));
        full.map_or(Ok(()), |limit| Err(Cause::Concurrency { limit }))
    }

    /// The ticket has passed `check`.
    fn take(&mut self, ticket: Ticket, contended: bool, now: Instant) -> Pass {
        if let Some((bucket, need)) = self.tokens.as_mut().zip(ticket.need) {
            let _fits = bucket.reserve(need.total(), now);
        }
        if let Some(bucket) = &mut self.requests {
            let _fits = bucket.reserve(1, now);
            bucket.settle(1, 1, now);
        }
        self.in_flight += 1;
        self.ordinary += u32::from(!ticket.priority.is_urgent());
        let epoch = self.window.as_mut().map(|window| window.begin(self.in_flight)).unwrap_or_default();
        Pass { ticket, epoch, since: now, contended }
    }
}
