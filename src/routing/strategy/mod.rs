//! The ways to choose among a route's targets. Each is a state machine that is handed the time and does no I/O.

mod adaptive;
mod cost;
mod fading;
mod latency;
mod least_busy;
mod prefix;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Ask, Candidate, Memory, Reason, Target};
use crate::config::Balance;

pub(super) trait Strategy: Send + Sync {
    /// Puts the best first, and says why. There is at least one contender. They come in the order that weights
    /// alone would give, which settles ties.
    fn rank(&self, contenders: &mut [Contender<'_>], ask: &Ask<'_>, now: Instant) -> Reason;

    fn learn(&self, _: Spot, _: Lesson, _now: Instant) {}

    /// Whether it keeps a conversation in one place.
    fn is_sticky(&self) -> bool {
        false
    }

    fn takes_feedback(&self) -> bool {
        false
    }
}

/// `None` stands for `weighted`, which is the order that every strategy starts from.
pub(super) fn build(balance: Balance, notes: &Notes<'_>) -> Option<Arc<dyn Strategy>> {
    Some(match balance {
        Balance::Weighted => return None,
        Balance::LeastBusy => Arc::new(least_busy::LeastBusy),
        Balance::Latency(config) => Arc::new(latency::Latency::new(config, notes)),
        Balance::Prefix(config) => Arc::new(prefix::Prefix::new(config, notes)),
        Balance::Cost => Arc::new(cost::Cheapest),
        Balance::Adaptive(config) => Arc::new(adaptive::Adaptive::new(config, notes)),
    })
}

/// A sound instance that the call may use.
pub(super) struct Contender<'r> {
    pub candidate: Candidate<'r>,
    /// Its part of its target's weight.
    weight: f64,
    busy: f64,
    /// For the strategy to fill in: a class, then a figure within it. Lower is better.
    key: (u8, f64),
}

impl<'r> Contender<'r> {
    pub fn new(candidate: Candidate<'r>, instances_of_target: usize) -> Self {
        let weight = f64::from(candidate.target.weight) / instances_of_target as f64;
        Self { candidate, weight, busy: candidate.health().busy().load(Relaxed).into(), key: (0, 0.0) }
    }

    fn load(&self) -> f64 {
        self.busy / self.weight
    }
}

fn sort(contenders: &mut [Contender<'_>]) {
    contenders.sort_by(|one, other| one.key.0.cmp(&other.key.0).then(one.key.1.total_cmp(&other.key.1)));
}

/// One instance of one of the route's `targets`, by position.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spot {
    target: usize,
    instance: usize,
}

impl From<Candidate<'_>> for Spot {
    fn from(candidate: Candidate<'_>) -> Self {
        Self { target: candidate.target.position, instance: candidate.instance }
    }
}

/// What became of an attempt.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lesson {
    /// Its first content came after this long.
    Answered(Wait),
    /// It failed before any content.
    Failed(Wait),
    /// The client left, or a hedge won, before any content.
    Abandoned(Wait),
    Finished {
        output_tokens: u64,
    },
    /// It failed after content.
    Broke,
    /// From 0 for bad to 1 for good.
    Rated(f64),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub time: Duration,
    pub stream: bool,
}

impl Wait {
    /// A plain call's first content is its whole answer, so the two kinds are never compared with each other.
    pub fn kind(self) -> usize {
        self.stream.into()
    }
}

/// Where a strategy gets its state, so that a reload finds it again.
pub(super) struct Notes<'a> {
    pub memory: &'a Memory,
    pub route: &'a str,
    pub targets: &'a [Target],
}

impl Notes<'_> {
    fn per_target<T: Any + Send + Default>(&self) -> Vec<Arc<Mutex<T>>> {
        self.targets.iter().map(|target| self.memory.recall(&[self.route, &target.identity])).collect()
    }

    fn per_instance<T: Any + Send + Default>(&self) -> PerInstance<T> {
        let of_target = |target: &Target| {
            let instances = target.health.instances.iter();
            instances.map(|health| self.memory.recall(&[self.route, &target.identity, &health.name])).collect()
        };
        PerInstance(self.targets.iter().map(of_target).collect())
    }
}

struct PerInstance<T>(Vec<Vec<Arc<Mutex<T>>>>);

impl<T> PerInstance<T> {
    fn at(&self, spot: impl Into<Spot>) -> parking_lot::MutexGuard<'_, T> {
        let Spot { target, instance } = spot.into();
        self.0[target][instance].lock()
    }
}
