//! Puts a route's instances in the order in which one call will try them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use smallvec::SmallVec;

use super::{Candidate, Route, Target};

/// A prime above any sum of weights that matters. Stepping by it visits every point of a cycle once, in a scattered
/// order, so shares are exact and no target gets its share in one burst.
const STRIDE: u64 = 2_654_435_761;

/// With a large pool down, the next target should not wait for every instance to fail.
const INSTANCES_BEFORE_NEXT_TARGET: usize = 3;

pub type Candidates<'r> = SmallVec<[Candidate<'r>; 4]>;

impl Route {
    /// Every instance of the `allowed` targets. Those that are out come last: if all else fails, they are still tried.
    pub fn candidates(&self, model: &str, allowed: impl Fn(&Target) -> bool, now: Instant) -> Candidates<'_> {
        let is_up =
            |target: &Target| !target.health.instances.iter().all(|health| health.is_out(target.model_for(model), now));
        let first = self.pick(|target| allowed(target) && is_up(target));
        let (before, from_first) = self.targets.split_at(first);

        let mut ranked: SmallVec<[(u8, Candidate<'_>); 4]> = SmallVec::new();
        for target in from_first.iter().chain(before).chain(&self.fallback).filter(|target| allowed(target)) {
            let count = target.health.instances.len();
            let start = if count > 1 { target.instance_turn.load(Relaxed) } else { 0 };
            let mut sound = 0;
            for instance in (start..start + count).map(|turn| turn % count) {
                let candidate = Candidate { target, instance };
                let out = candidate.health().is_out(target.model_for(model), now);
                sound += usize::from(!out);
                ranked.push((if out { 2 } else { u8::from(sound > INSTANCES_BEFORE_NEXT_TARGET) }, candidate));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        if let Some((_, chosen)) = ranked.first().filter(|(_, chosen)| chosen.target.health.instances.len() > 1) {
            chosen.target.instance_turn.store(chosen.instance + 1, Relaxed);
        }
        ranked.into_iter().map(|(_, candidate)| candidate).collect()
    }

    /// The position of the target whose turn it is, by weight.
    fn pick(&self, eligible: impl Fn(&Target) -> bool) -> usize {
        if self.targets.len() < 2 {
            return 0;
        }
        let weights: SmallVec<[u64; 8]> =
            self.targets.iter().map(|target| if eligible(target) { target.weight.into() } else { 0 }).collect();
        let total = weights.iter().sum::<u64>().max(1);
        let point = (self.turn.fetch_add(1, Relaxed) % total).wrapping_mul(STRIDE) % total;
        let mut passed = 0;
        let reaches_point = |weight: &u64| {
            passed += weight;
            point < passed
        };
        weights.iter().position(reaches_point).unwrap_or(0)
    }
}
