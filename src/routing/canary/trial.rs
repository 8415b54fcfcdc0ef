//! The evidence for and against one canary, and the verdict.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;

use super::Cohort;
use super::comparison::{Comparison, Tally, Test};
use crate::routing::strategy::{Lesson, Wait};

const ERRORS: Test = Test { ratios: [10.0, 2.5], bar: 7.0 };
const FEEDBACK: Test = Test { ratios: [5.0, 2.0], bar: 7.0 };
/// Slow calls come in bursts, since one hiccup delays all that are in flight. So it takes more of them.
const SLOWNESS: Test = Test { ratios: [20.0, 8.0], bar: 14.0 };

/// A call that is late by less than this many seconds is not slow, however quick the others are.
const UNNOTICED: f64 = 0.1;
/// The stable targets' usual time is taken from at least, and at most, this many calls.
const USUAL_FROM: (u32, u32) = (10, 100);
const BAD_SCORE_BELOW: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Errors,
    Latency,
    Feedback,
}

/// Where a trial stands.
#[derive(Debug, Serialize)]
pub struct Evidence {
    pub rolled_back_for: Option<Signal>,
    pub errors: Sides,
    pub latency: Sides,
    pub feedback: Sides,
}

#[derive(Debug, Serialize)]
pub struct Sides {
    pub canary: Tally,
    pub stable: Tally,
}

pub struct Trial {
    /// Such as "the canary new/gpt-5 of the route `chat`".
    name: String,
    share: f64,
    slow_factor: f64,
    is_out: AtomicBool,
    record: Mutex<Record>,
}

struct Record {
    verdict: Option<Signal>,
    /// In the order of [`Signal`].
    comparisons: [Comparison; 3],
    /// For plain calls and for streams: a count, and the mean log of the stable targets' seconds.
    usual: [(u32, f64); 2],
}

impl Record {
    fn new(share: f64) -> Self {
        let comparisons = [ERRORS, SLOWNESS, FEEDBACK].map(|test| Comparison::new(test, share));
        Self { verdict: None, comparisons, usual: [(0, 0.0); 2] }
    }

    fn observe(&mut self, signal: Signal, cohort: Cohort, bad: bool) -> Option<Signal> {
        self.comparisons[signal as usize].observe(cohort, bad).then_some(signal)
    }

    /// `None` until the usual time is known.
    fn is_slow(&self, wait: Wait, factor: f64) -> Option<bool> {
        let (count, log) = self.usual[wait.kind()];
        let usual = log.exp();
        (count >= USUAL_FROM.0).then(|| wait.time.as_secs_f64() > (usual * factor).max(usual + UNNOTICED))
    }

    fn note_usual(&mut self, wait: Wait) {
        let (count, log) = &mut self.usual[wait.kind()];
        *count = (*count + 1).min(USUAL_FROM.1);
        *log += (wait.time.as_secs_f64().max(1e-6).ln() - *log) / f64::from(*count);
    }
}

impl Trial {
    /// `share` is the canary's expected part of the calls that are compared.
    pub fn new(name: String, share: f64, slow_factor: f64) -> Self {
        Self { name, share, slow_factor, is_out: AtomicBool::new(false), record: Mutex::new(Record::new(share)) }
    }

    pub fn is_out(&self) -> bool {
        self.is_out.load(Relaxed)
    }

    pub(in crate::routing) fn learn(&self, cohort: Cohort, lesson: Lesson) {
        let mut record = self.record.lock();
        if record.verdict.is_some() {
            return;
        }
        let verdict = match lesson {
            Lesson::Answered(wait) => {
                let is_slow = record.is_slow(wait, self.slow_factor);
                if cohort == Cohort::Stable {
                    record.note_usual(wait);
                }
                record.observe(Signal::Errors, cohort, false);
                is_slow.and_then(|is_slow| record.observe(Signal::Latency, cohort, is_slow))
            }
            Lesson::Abandoned(wait) if record.is_slow(wait, self.slow_factor) == Some(true) => {
                record.observe(Signal::Latency, cohort, true)
            }
            Lesson::Abandoned(_) | Lesson::Finished { .. } => None,
            Lesson::Failed(_) => record.observe(Signal::Errors, cohort, true),
            Lesson::Broke => record.comparisons[Signal::Errors as usize].blame(cohort).then_some(Signal::Errors),
            Lesson::Rated(score) => record.observe(Signal::Feedback, cohort, score < BAD_SCORE_BELOW),
        };
        let Some(signal) = verdict else { return };
        record.verdict = verdict;
        self.is_out.store(true, Relaxed);
        let Comparison { canary, stable, .. } = record.comparisons[signal as usize];
        drop(record);
        let what = match signal {
            Signal::Errors => "failed",
            Signal::Latency => "were slow",
            Signal::Feedback => "were rated badly",
        };
        log::warn!(
            "{} is rolled back: {} of its {} calls {what}, against {} of {} on the stable targets",
            self.name,
            canary.bad,
            canary.calls,
            stable.bad,
            stable.calls
        );
    }

    pub fn reset(&self) {
        let mut record = self.record.lock();
        *record = Record::new(self.share);
        self.is_out.store(false, Relaxed);
    }

    pub fn evidence(&self) -> Evidence {
        let record = self.record.lock();
        let [errors, latency, feedback] = record
            .comparisons
            .each_ref()
            .map(|comparison| Sides { canary: comparison.canary, stable: comparison.stable });
        Evidence { rolled_back_for: record.verdict, errors, latency, feedback }
    }
}
