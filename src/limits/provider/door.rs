//! One provider's slots and rates, and the calls that wait for them. It is handed the time.

use std::time::{Duration, Instant};

use super::lane::{Lane, Ticket, WaiterId};
use super::window::{Epoch, Window};
use crate::config::{Concurrency, Priority, Rate, Reserve};
use crate::limits::Need;
use crate::limits::Shortfall;
use crate::limits::bucket::Bucket;
use crate::limits::refusal::Cause;
use crate::limits::succession::{Bequest, Operation};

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
    /// Set once it has been replaced.
    bequest: Option<Bequest>,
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
            bequest: None,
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
            return self.ask_heir(ticket).map(|()| self.take(ticket.clone(), false, now));
        }
        self.lane.join(NEWEST, ticket);
        if self.first(now).is_some_and(|(first, _)| first == NEWEST) && self.ask_heir(ticket).is_ok() {
            self.lane.serve(NEWEST, ticket, now);
            return Ok(self.take(ticket.clone(), true, now));
        }
        self.lane.leave(NEWEST, ticket);
        Err(Cause::Busy)
    }

    /// Admits the first in the lane, or says what it lacks. Nobody passes it, so small calls cannot starve a large one.
    pub fn admit_next(&mut self, now: Instant) -> Option<(WaiterId, Result<Pass, Cause>)> {
        let (id, ticket) = self.first(now)?;
        let admitted = self.check(&ticket, now).and_then(|()| self.ask_heir(&ticket)).map(|()| {
            self.lane.serve(id, &ticket, now);
            self.take(ticket, true, now)
        });
        Some((id, admitted))
    }

    pub fn release(&mut self, Pass { ticket, contended, .. }: &Pass, used: u64, now: Instant) {
        let (reserved, spent) = ticket.need.map_or((0, 0), |need| (self.reservation(need), used));
        let _never_refused = self.apply(Operation::Release { slots: 1, reserved, spent }, now);
        self.ordinary -= u32::from(!ticket.priority.is_urgent());
        if *contended {
            self.lane.settle(ticket, used);
        }
    }

    pub(in crate::limits) fn retire(&mut self, to: Bequest, now: Instant) {
        let [requests, tokens] = [&mut self.requests, &mut self.tokens]
            .map(|bucket| bucket.as_mut().map(|bucket| bucket.level(now)).unwrap_or_default());
        Bequest::tell(Some(&to), Operation::Adopt { slots: self.in_flight, requests, tokens });
        self.bequest = Some(to);
    }

    /// A change that does not go through the lane.
    pub fn apply(&mut self, operation: Operation, now: Instant) -> Result<(), Shortfall> {
        self.apply_here(operation, now)?;
        Bequest::ask(self.bequest.as_ref(), operation).inspect_err(|_| {
            let _never_refused = self.apply_here(operation.undone(), now);
        })
    }

    fn apply_here(&mut self, operation: Operation, now: Instant) -> Result<(), Shortfall> {
        match operation {
            Operation::TakeSlot if self.slots().is_some_and(|slots| self.in_flight >= slots) => {
                return Err(Shortfall::NO_SLOT);
            }
            Operation::TakeSlot => self.in_flight += 1,
            Operation::TakeRequest => {
                return self
                    .requests
                    .as_mut()
                    .map_or(Ok(()), |bucket| bucket.take(1, now).map(|()| bucket.settle(1, 1, now)));
            }
            Operation::Reserve(amount) => {
                return self.tokens.as_mut().map_or(Ok(()), |bucket| bucket.take(amount, now));
            }
            Operation::Release { slots, reserved, spent } => {
                self.in_flight = self.in_flight.saturating_sub(slots);
                self.tokens.iter_mut().for_each(|bucket| bucket.settle(reserved, spent, now));
            }
            Operation::Adopt { slots, requests, tokens } => {
                self.in_flight += slots;
                self.requests.iter_mut().for_each(|bucket| bucket.adopt(requests, now));
                self.tokens.iter_mut().for_each(|bucket| bucket.adopt(tokens, now));
            }
        }
        Ok(())
    }

    /// No more than the whole bucket, or one tenant's absurd cap would shut out all the others until its call ended.
    fn reservation(&self, need: Need) -> u64 {
        self.settings.tokens.map_or(need.total(), |rate| need.total().min(rate.burst.get()))
    }

    /// Once it has been replaced, a call must find room at the heir too.
    fn ask_heir(&self, ticket: &Ticket) -> Result<(), Cause> {
        let Some(bequest) = &self.bequest else { return Ok(()) };
        let steps = [
            Operation::TakeSlot,
            Operation::Reserve(ticket.need.map_or(0, |need| self.reservation(need))),
            Operation::TakeRequest,
        ];
        let Some(refused) = steps.iter().position(|step| Bequest::ask(Some(bequest), *step).is_err()) else {
            return Ok(());
        };
        steps[..refused].iter().for_each(|step| Bequest::tell(Some(bequest), step.undone()));
        Err(Cause::Busy)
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
        let reservation = ticket.need.map(|need| self.reservation(need));
        if let Some((bucket, tokens)) = self.tokens.as_mut().zip(reservation) {
            let _fits = bucket.reserve(tokens, now);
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
