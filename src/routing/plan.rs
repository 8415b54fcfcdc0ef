//! Failover as a state machine: which candidate comes next, given how the earlier ones did.

use std::time::{Duration, Instant};

use super::{Candidates, Cohort, Health, Reason, Role, Target};

/// A longer wait is the client's to make: it gets the provider's hint instead.
const MAX_REPEAT_WAIT: Duration = Duration::from_secs(2);
const REPEAT_BACKOFF: Duration = Duration::from_millis(100);

/// One instance of one target.
#[derive(Clone, Copy)]
pub struct Candidate<'r> {
    pub target: &'r Target,
    pub instance: usize,
    /// Why the call comes here, if it does.
    pub reason: Reason,
    /// Set on the attempt by which a canary is compared with the rest.
    pub(super) cohort: Option<Cohort>,
}

impl<'r> Candidate<'r> {
    pub(super) fn new(target: &'r Target, instance: usize, reason: Reason) -> Self {
        Self { target, instance, reason, cohort: None }
    }

    /// Counts the attempt for the canary.
    pub fn on_trial(self, reason: Reason) -> Self {
        Self { reason, cohort: Some(Cohort::Canary), ..self }
    }

    pub fn is_canary(&self) -> bool {
        self.target.role == Role::Canary
    }

    pub fn health(&self) -> &'r Health {
        &self.target.health.instances[self.instance]
    }
}

/// What a failed attempt means for the rest of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// It may work if tried again, after the provider's hint if it gave one.
    Passing { hint: Option<Duration> },
    /// Another candidate may work, but not this one.
    Lasting,
    /// Only a target with a larger context window may work.
    ContextTooLong,
    /// The canary finds fault with the request. The stable targets may not.
    Disputed,
    /// No candidate will do better.
    Final,
}

pub enum Next<'r> {
    /// Try it if it has room now; otherwise hand it back through [`Plan::no_room`].
    Fresh(Candidate<'r>),
    /// Nothing else is left: wait for room here.
    Crowded(Candidate<'r>),
    /// It has failed once: try it again, no sooner than this.
    Repeat(Candidate<'r>, Instant),
}

pub struct Plan<'r> {
    fresh: Candidates<'r>,
    crowded: Vec<Candidate<'r>>,
    repeatable: Vec<(Candidate<'r>, Instant)>,
    repeats_left: u8,
}

impl<'r> Plan<'r> {
    pub fn new(fresh: Candidates<'r>, repeats: u8) -> Self {
        Self { fresh, crowded: Vec::new(), repeatable: Vec::new(), repeats_left: repeats }
    }

    pub fn next_fresh(&mut self) -> Option<Candidate<'r>> {
        (!self.fresh.is_empty()).then(|| self.fresh.remove(0))
    }

    pub fn next_step(&mut self) -> Option<Next<'r>> {
        if let Some(candidate) = self.next_fresh() {
            return Some(Next::Fresh(candidate));
        }
        if !self.crowded.is_empty() {
            return Some(Next::Crowded(self.crowded.remove(0)));
        }
        self.repeats_left = self.repeats_left.checked_sub(1)?;
        self.repeatable.sort_by_key(|(_, due)| *due);
        let affordable =
            self.repeatable.iter().position(|(candidate, _)| candidate.target.health.retry_budget.spend())?;
        let (candidate, due) = self.repeatable.remove(affordable);
        Some(Next::Repeat(candidate, due))
    }

    pub fn no_room(&mut self, candidate: Candidate<'r>) {
        if !self.can_spare(candidate) {
            self.crowded.push(candidate);
        }
    }

    /// The other candidates that had no room, so that one wait can cover them all.
    pub fn take_crowded(&mut self) -> Vec<Candidate<'r>> {
        std::mem::take(&mut self.crowded)
    }

    pub fn failed(&mut self, candidate: Candidate<'r>, setback: Setback, now: Instant) {
        match setback {
            Setback::Passing { .. } if self.can_spare(candidate) => {}
            Setback::Passing { hint } if hint.is_none_or(|hint| hint <= MAX_REPEAT_WAIT) => {
                let jittered = || REPEAT_BACKOFF.mul_f32(0.5 + fastrand::f32());
                self.repeatable.push((Candidate { cohort: None, ..candidate }, now + hint.unwrap_or_else(jittered)));
            }
            Setback::Passing { .. } | Setback::Lasting => {}
            Setback::ContextTooLong => {
                self.retain(|other| other.target.context_window > candidate.target.context_window)
            }
            Setback::Disputed => self.fresh.iter_mut().for_each(|next| next.reason = Reason::CanaryRefused),
            Setback::Final => self.retain(|_| false),
        }
    }

    /// No call waits for a canary, or tries it twice, while there is a stable target to go to.
    fn can_spare(&self, candidate: Candidate<'r>) -> bool {
        candidate.is_canary() && !self.fresh.is_empty()
    }

    fn retain(&mut self, keep: impl Fn(&Candidate<'r>) -> bool) {
        self.fresh.retain(|candidate| keep(candidate));
        self.crowded.retain(&keep);
        self.repeatable.retain(|(candidate, _)| keep(candidate));
    }
}
