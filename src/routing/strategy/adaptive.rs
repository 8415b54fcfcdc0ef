//! `adaptive`: a bandit. Each target's loss is drawn from what is believed about it, and the lowest draw wins
//! (Thompson sampling), so a target gets calls about as often as it may be the best.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::cost::USUAL_OUTPUT;
use super::fading::Mean;
use super::{Ask, Contender, Lesson, Notes, Reason, Spot, Strategy, sort};
use crate::config::AdaptiveConfig;

/// How far one observation strays from its mean: a score, and a time or a length as a part of the largest.
const SCORE_SPREAD: f64 = 0.35;
const RELATIVE_SPREAD: f64 = 0.3;
/// A target starts as if it had this many ordinary observations, so that early bad luck does not starve it.
const BENEFIT_OF_DOUBT: f64 = 20.0;

pub struct Adaptive {
    config: AdaptiveConfig,
    arms: Vec<Arc<Mutex<Arm>>>,
}

#[derive(Clone, Copy, Default)]
struct Arm {
    errors: Mean,
    /// For plain calls, and for streams.
    seconds: [Mean; 2],
    /// A wordy model costs more than its price suggests.
    output_tokens: Mean,
    score: Mean,
}

/// What is believed about one target, for the call in hand.
struct Belief {
    position: usize,
    cost: Option<f64>,
    seconds: Option<f64>,
    error_rate: f64,
    calls: f64,
    score: f64,
    ratings: f64,
}

impl Adaptive {
    pub fn new(config: AdaptiveConfig, notes: &Notes<'_>) -> Self {
        Self { config, arms: notes.per_target() }
    }

    fn belief(&self, contender: &Contender<'_>, ask: &Ask<'_>, now: Instant) -> Belief {
        let target = contender.candidate.target;
        let arm = *self.arms[target.position].lock();
        let output = arm.output_tokens.get().map_or(USUAL_OUTPUT, |tokens| tokens as u64);
        let calls = arm.errors.worth(now);
        Belief {
            position: target.position,
            cost: (ask.cost)(target, output.min(ask.output_cap(target).unwrap_or(u64::MAX))),
            seconds: arm.seconds[usize::from(ask.is_stream())].get(),
            error_rate: arm.errors.get().unwrap_or(0.0) * calls / (calls + BENEFIT_OF_DOUBT),
            calls,
            score: arm.score.get().unwrap_or(0.0),
            ratings: arm.score.worth(now),
        }
    }

    /// Each target's expected loss, and a draw from around it.
    fn losses(&self, beliefs: &[Belief]) -> SmallVec<[(f64, f64); 4]> {
        let AdaptiveConfig { cost, latency, errors, feedback, .. } = self.config;
        let largest =
            |part: fn(&Belief) -> Option<f64>| beliefs.iter().filter_map(part).fold(f64::MIN_POSITIVE, f64::max);
        let (dearest, slowest) = (largest(|belief| belief.cost), largest(|belief| belief.seconds));
        let ratings: f64 = beliefs.iter().map(|belief| belief.ratings).sum();
        let usual_score = beliefs.iter().map(|belief| belief.score * belief.ratings).sum::<f64>() / ratings.max(1e-9);
        // Where nobody sends feedback, doubt about it is no reason to explore.
        let feedback = feedback.0 * ratings.min(1.0);
        let loss = |belief: &Belief| {
            let score =
                (belief.score * belief.ratings + usual_score * BENEFIT_OF_DOUBT) / (belief.ratings + BENEFIT_OF_DOUBT);
            let expected = cost.0 * belief.cost.map_or(1.0, |cost| cost / dearest)
                + latency.0 * belief.seconds.map_or(0.0, |seconds| seconds / slowest)
                + errors.0 * belief.error_rate
                + feedback * (1.0 - score);
            let error_variance = belief.error_rate * (1.0 - belief.error_rate) + 0.5 / (belief.calls + 1.0);
            let per_call =
                errors.0.powi(2) * error_variance + (cost.0.powi(2) + latency.0.powi(2)) * RELATIVE_SPREAD.powi(2);
            let variance = per_call / (belief.calls + 1.0)
                + (feedback * SCORE_SPREAD).powi(2) / (belief.ratings + BENEFIT_OF_DOUBT);
            (expected, expected + variance.sqrt() * normal())
        };
        beliefs.iter().map(loss).collect()
    }
}

/// Near enough to a standard normal: the sum of three uniform draws.
fn normal() -> f64 {
    2.0 * (fastrand::f64() + fastrand::f64() + fastrand::f64() - 1.5)
}

impl Strategy for Adaptive {
    fn rank(&self, contenders: &mut [Contender<'_>], ask: &Ask<'_>, now: Instant) -> Reason {
        let same_target = |one: &Contender<'_>, other: &Contender<'_>| {
            one.candidate.target.position == other.candidate.target.position
        };
        let beliefs: SmallVec<[Belief; 4]> =
            contenders.chunk_by(same_target).map(|instances| self.belief(&instances[0], ask, now)).collect();
        let losses = self.losses(&beliefs);
        let by_weight = fastrand::f64() < self.config.explore.0;
        let lucky = by_weight.then(|| draw_by_weight(contenders));
        let mut best = (true, f64::INFINITY, 0);
        for ((instances, belief), (expected, drawn)) in contenders.chunk_by_mut(same_target).zip(&beliefs).zip(losses) {
            let too_small = !ask.fits(instances[0].candidate.target);
            let drawn = if lucky == Some(belief.position) { f64::NEG_INFINITY } else { drawn };
            instances.iter_mut().for_each(|instance| instance.key = (too_small.into(), drawn));
            if (too_small, expected) < (best.0, best.1) {
                best = (too_small, expected, belief.position);
            }
        }
        sort(contenders);
        let chosen = contenders[0].candidate.target.position;
        match beliefs.iter().any(|belief| belief.position == chosen && belief.calls == 0.0) {
            true => Reason::Unmeasured,
            false if chosen == best.2 => Reason::BestScore,
            false => Reason::Exploring,
        }
    }

    fn learn(&self, spot: Spot, lesson: Lesson, now: Instant) {
        let arm = &mut *self.arms[spot.target].lock();
        match lesson {
            Lesson::Answered(wait) => arm.seconds[wait.kind()].add(wait.time.as_secs_f64(), now),
            Lesson::Abandoned(wait) => {
                let (mean, seconds) = (&mut arm.seconds[wait.kind()], wait.time.as_secs_f64());
                if mean.get().is_none_or(|mean| seconds > mean) {
                    mean.add(seconds, now);
                }
            }
            Lesson::Failed(_) | Lesson::Broke => arm.errors.add(1.0, now),
            Lesson::Finished { output_tokens } => {
                arm.errors.add(0.0, now);
                arm.output_tokens.add(output_tokens as f64, now);
            }
            Lesson::Rated(score) => arm.score.add(score, now),
        }
    }

    fn takes_feedback(&self) -> bool {
        true
    }
}

/// The position of a target.
fn draw_by_weight(contenders: &[Contender<'_>]) -> usize {
    let mut point = fastrand::f64() * contenders.iter().map(|contender| contender.weight).sum::<f64>();
    let reaches_point = |contender: &&Contender<'_>| {
        point -= contender.weight;
        point < 0.0
    };
    contenders.iter().find(reaches_point).unwrap_or(&contenders[0]).candidate.target.position
}
