//! Puts a route's instances in the order in which one call will try them.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use smallvec::SmallVec;

use super::health::Standing;
use super::prompt::{Opening, chance};
use super::strategy::{Contender, Strategy};
use super::{Candidate, Reason, Role, Route, Target};
use crate::wire::Request;

/// A prime above any sum of weights that matters. Stepping by it visits every point of a cycle once, in a scattered
/// order, so shares are exact and no target gets its share in one burst.
const STRIDE: u64 = 2_654_435_761;

/// With a large pool down, the next target should not wait for every instance to fail.
const INSTANCES_BEFORE_NEXT_TARGET: usize = 3;

pub type Candidates<'r> = SmallVec<[Candidate<'r>; 4]>;
type Lineup<'r> = SmallVec<[(Tier, Candidate<'r>); 4]>;

/// What a choice can know about a call.
pub struct Ask<'a> {
    /// `None` for what is passed through unread.
    request: Option<&'a Request>,
    /// What the request would cost at a target, with this many tokens of output.
    pub(super) cost: &'a dyn Fn(&Target, u64) -> Option<f64>,
    opening: OnceCell<Opening>,
}

impl<'a> Ask<'a> {
    pub fn new(request: &'a Request, cost: &'a dyn Fn(&Target, u64) -> Option<f64>) -> Self {
        Self { request: Some(request), cost, opening: OnceCell::new() }
    }

    pub fn unread() -> Self {
        Self { request: None, cost: &|_, _| None, opening: OnceCell::new() }
    }

    pub fn model(&self) -> &'a str {
        self.request.map_or("", |request| &request.facts().model)
    }

    pub(super) fn is_stream(&self) -> bool {
        self.request.is_some_and(|request| request.facts().stream)
    }

    /// The most output that the request can get at a target, if it has a cap.
    pub(super) fn output_cap(&self, target: &Target) -> Option<u64> {
        target.output_cap(self.request?.facts().output_cap)
    }

    /// Whether the request is thought to fit the target's context window.
    pub(super) fn fits(&self, target: &Target) -> bool {
        let prompt = self.request.map_or(0, |request| request.facts().prompt_tokens);
        target.context_window.is_none_or(|window| prompt.saturating_add(self.output_cap(target).unwrap_or(0)) <= window)
    }

    pub(super) fn opening(&self) -> &Opening {
        self.opening.get_or_init(|| self.request.map(Opening::of).unwrap_or_default())
    }
}

/// Earlier tiers are tried first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Shared,
    /// In its slow start, and this call is not part of its share.
    Warming,
    Fallback,
    Surplus,
    NearlyEmpty,
    Out,
}

impl Route {
    /// Every instance of the `allowed` targets. Those that are out come last: if all else fails, they are still tried.
    pub fn candidates(&self, ask: &Ask<'_>, allowed: impl Fn(&Target) -> bool, now: Instant) -> Candidates<'_> {
        if let ([target], false) = (&self.targets[..], self.has_choice) {
            return allowed(target).then(|| Candidate::new(target, 0, Reason::Only)).into_iter().collect();
        }
        let is_up = |target: &Target| {
            let model = target.model_for(ask.model());
            let mut standings = target.health.instances.iter().map(|health| health.standing(&model, now));
            standings.any(|standing| matches!(standing, Standing::Sound | Standing::Warming(_)))
        };
        let (before, from_first) = self.targets.split_at(self.pick(|target| allowed(target) && is_up(target)));
        let targets = from_first.iter().chain(before).chain(&self.fallback).filter(|target| allowed(target));
        let mut lineup = self.line_up(targets, ask, now);

        let shared = lineup.partition_point(|(tier, _)| *tier == Tier::Shared);
        let reason = match &self.strategy {
            Some(strategy) if shared > 0 => rank(&**strategy, &mut lineup[..shared], ask, now),
            _ => Reason::Weight,
        };
        if let Some((Tier::Shared | Tier::Warming, chosen)) = lineup.first_mut() {
            chosen.reason = reason;
        }
        if lineup.len() > INSTANCES_BEFORE_NEXT_TARGET + 1 {
            self.put_surplus_back(&mut lineup);
        }
        let mut candidates = pass_turn(lineup);
        if let Some(canary) = self.canary.as_ref().filter(|canary| allowed(&canary.target)) {
            canary.enrol(&mut candidates, ask, || self.canary_instance(ask, now));
        }
        candidates
    }

    /// The canary's instances, for a call whose stored state may be at one of them.
    pub fn serving_canary(&self) -> impl Iterator<Item = Candidate<'_>> {
        let serving = self.canary.iter().filter(|canary| !canary.is_mirror() && !canary.is_rolled_back());
        serving.flat_map(|canary| {
            let instances = canary.target.health.instances.iter().enumerate().filter(|(_, health)| health.is_present());
            instances.map(|(instance, _)| Candidate::new(&canary.target, instance, Reason::HoldsState))
        })
    }

    /// The best of the canary's instances.
    pub fn canary_instance(&self, ask: &Ask<'_>, now: Instant) -> Option<Candidate<'_>> {
        let canary = self.canary.as_ref()?;
        pass_turn(self.line_up([&canary.target].into_iter(), ask, now)).first().copied()
    }

    /// By tier, and within a tier in turn.
    fn line_up<'r>(&self, targets: impl Iterator<Item = &'r Target>, ask: &Ask<'_>, now: Instant) -> Lineup<'r> {
        let mut lineup = Lineup::new();
        for target in targets {
            let (count, model) = (target.health.instances.len(), target.model_for(ask.model()));
            let start = if count > 1 { target.instance_turn.load(Relaxed) % count } else { 0 };
            for instance in (start..count).chain(0..start) {
                let health = &target.health.instances[instance];
                // A conversation that has moved to a warming instance should stay there.
                let dice = || match self.strategy.as_ref().is_some_and(|strategy| strategy.is_sticky()) {
                    true => chance(ask.opening().conversation, !health.seed()),
                    false => fastrand::f64(),
                };
                let (tier, reason) = match health.standing(&model, now) {
                    Standing::Absent => continue,
                    Standing::Out => (Tier::Out, Reason::LastResort),
                    Standing::NearlyEmpty => (Tier::NearlyEmpty, Reason::LastResort),
                    _ if target.role == Role::Fallback => (Tier::Fallback, Reason::Fallback),
                    Standing::Warming(share) if dice() >= share => (Tier::Warming, Reason::Next),
                    _ => (Tier::Shared, Reason::Next),
                };
                lineup.push((tier, Candidate::new(target, instance, reason)));
            }
        }
        lineup.sort_by_key(|(tier, _)| *tier);
        lineup
    }

    fn put_surplus_back(&self, lineup: &mut Lineup<'_>) {
        let mut seen: SmallVec<[usize; 8]> = SmallVec::from_elem(0, self.targets.len() + self.fallback.len());
        for (tier, candidate) in lineup.iter_mut().filter(|(tier, _)| *tier < Tier::Surplus) {
            seen[candidate.target.position] += 1;
            if seen[candidate.target.position] > INSTANCES_BEFORE_NEXT_TARGET {
                *tier = Tier::Surplus;
            }
        }
        lineup.sort_by_key(|(tier, _)| *tier);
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

/// Lets the strategy reorder the sound instances of the targets that share the load.
fn rank<'r>(strategy: &dyn Strategy, shared: &mut [(Tier, Candidate<'r>)], ask: &Ask<'_>, now: Instant) -> Reason {
    let mut contenders: SmallVec<[Contender<'r>; 8]> = SmallVec::new();
    for same_target in shared.chunk_by(|(_, one), (_, other)| one.target.position == other.target.position) {
        contenders.extend(same_target.iter().map(|(_, candidate)| Contender::new(*candidate, same_target.len())));
    }
    let reason = strategy.rank(&mut contenders, ask, now);
    shared.iter_mut().zip(contenders).for_each(|((_, place), contender)| *place = contender.candidate);
    reason
}

/// The chosen target's next call starts at its next instance.
fn pass_turn(lineup: Lineup<'_>) -> Candidates<'_> {
    if let Some((_, chosen)) = lineup.first().filter(|(_, chosen)| chosen.target.health.instances.len() > 1) {
        chosen.target.instance_turn.store(chosen.instance + 1, Relaxed);
    }
    lineup.into_iter().map(|(_, candidate)| candidate).collect()
}
