//! Follows one attempt, for the strategy and the canary that learn from it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use super::ballots::{Ballot, Ballots};
use super::canary::Trial;
use super::strategy::{Lesson, Spot, Strategy, Wait};
use super::{Candidate, Cohort, Reason, Role, Route};

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole {
        output_tokens: u64,
    },
    /// By the provider's fault.
    Failed,
    /// The provider found fault with the request.
    Refused,
    Cancelled,
}

pub struct Watch {
    busy: Arc<AtomicU32>,
    strategy: Option<(Arc<dyn Strategy>, Spot)>,
    trial: Option<(Arc<Trial>, Cohort)>,
    /// The canary has refused this request. That was its own fault if this attempt succeeds.
    second_opinion: Option<Arc<Trial>>,
    stream: bool,
    started: Instant,
    answered: bool,
}

impl Route {
    /// `None` where nothing learns.
    #[inline]
    pub fn watch(&self, candidate: Candidate<'_>, stream: bool, now: Instant) -> Option<Box<Watch>> {
        if self.strategy.is_none() && self.canary.is_none() {
            return None;
        }
        let busy = candidate.health().busy().clone();
        busy.fetch_add(1, Relaxed);
        let trial = || self.canary.as_ref().map(|canary| canary.trial.clone());
        let strategy = self.strategy.as_ref().filter(|_| candidate.target.role == Role::Shared);
        Some(Box::new(Watch {
            busy,
            strategy: strategy.map(|strategy| (strategy.clone(), candidate.into())),
            trial: candidate.cohort.and_then(|cohort| Some((trial()?, cohort))),
            second_opinion: (candidate.reason == Reason::CanaryRefused).then(trial).flatten(),
            stream,
            started: now,
            answered: false,
        }))
    }
}

impl Watch {
    /// The first content is at hand.
    pub fn answered(&mut self, now: Instant) {
        self.answered = true;
        let wait = self.wait(now);
        self.teach(Lesson::Answered(wait), now);
        if let Some(trial) = &self.second_opinion {
            trial.learn(Cohort::Canary, Lesson::Failed(wait));
        }
    }

    /// Lets the tenant rate this answer, if anything would learn from that.
    pub fn invite_feedback(&self, ballots: &Ballots, request_id: &[u8], tenant: &Option<Arc<str>>) {
        let strategy = self.strategy.as_ref().filter(|(strategy, _)| strategy.takes_feedback()).cloned();
        let trial = self.trial.as_ref().map(|(trial, cohort)| (Arc::downgrade(trial), *cohort));
        if strategy.is_some() || trial.is_some() {
            ballots.issue(request_id, Ballot { tenant: tenant.clone(), strategy, trial });
        }
    }

    pub fn end(&self, ending: Ending, now: Instant) {
        let lesson = match (ending, self.answered) {
            (Ending::Whole { output_tokens }, _) => Lesson::Finished { output_tokens },
            (Ending::Failed, true) => Lesson::Broke,
            (Ending::Failed, false) => Lesson::Failed(self.wait(now)),
            (Ending::Cancelled, false) => Lesson::Abandoned(self.wait(now)),
            (Ending::Cancelled, true) | (Ending::Refused, _) => return,
        };
        self.teach(lesson, now);
    }

    fn wait(&self, now: Instant) -> Wait {
        Wait { time: now.saturating_duration_since(self.started), stream: self.stream }
    }

    fn teach(&self, lesson: Lesson, now: Instant) {
        if let Some((strategy, spot)) = &self.strategy {
            strategy.learn(*spot, lesson, now);
        }
        if let Some((trial, cohort)) = &self.trial {
            trial.learn(*cohort, lesson);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.busy.fetch_sub(1, Relaxed);
    }
}
