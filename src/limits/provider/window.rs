//! Finds how many calls at once a provider can take, from their latency, their 429s and their failures.
//!
//! Latencies are gathered in rounds, as logarithms since they are skewed, and compared with the best round so far. A
//! round that is slower by more than its own noise cuts the window; calm rounds widen it, faster and faster.

use std::time::Duration;

/// A round that takes this many times the baseline is slow.
const SLOW: f64 = 1.25;
/// What a cut aims for. Above it the window grows only with care.
const EASY: f64 = 1.1;
const FIRST_SIZE: u32 = 4;
const SHORTEST_ROUND: u32 = 8;
const LONGEST_ROUND: u32 = 256;
/// A round whose mean is known this well, as a share of itself, need not go on.
const PRECISE: f64 = 0.05;
/// The standard errors that a difference must have, to be more than luck.
const SURE: f64 = 3.0;
/// The first few calls can agree by chance, so their variance is taken to be at least this.
const LEAST_FIRST_NOISE: f64 = 0.1;
/// The windows' worth of calm calls before it is widened again, since each try that fails delays some calls.
const REST: u32 = 6;
/// A plain answer takes longer the more it says. Its fixed cost is taken to be that of this many tokens.
const PLAIN_OVERHEAD_TOKENS: f64 = 16.0;

/// What an attempt shows of the provider's load.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    FirstToken,
    /// A plain answer, with this many output tokens.
    Whole(u64),
    Throttled,
    /// An error of the provider's, or a timeout.
    Failed,
}

/// Counts cuts. A call that began before the last one says nothing about the window as it is now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(u64);

pub struct Window {
    size: u32,
    min: u32,
    max: u32,
    epoch: Epoch,
    /// Whether every quick answer widens the window, as it does until the first cut.
    opening: bool,
    /// The most calls in flight during this round.
    peak: u32,
    /// The load that was last too much.
    ceiling: u32,
    calm_calls: u32,
    /// Widenings in a row.
    probes: u32,
    /// Cuts for 429s and failures since the last calm round.
    setbacks: u32,
    failures: Tally,
    /// How long streams run after their first token, on average, in seconds.
    stream_seconds: f64,
    streams: Gauge,
    plain: Gauge,
}

#[derive(Default)]
struct Tally {
    attempts: u32,
    failed: u32,
}

/// The latency of one kind of call.
#[derive(Default)]
struct Gauge {
    /// The quickest round so far, allowing for luck.
    best: Option<Round>,
    /// The variance within rounds that were not slow.
    noise: Option<f64>,
    round: Round,
    descent: Option<Descent>,
}

#[derive(Clone, Copy, Default)]
struct Round {
    count: u32,
    sum: f64,
    squares: f64,
    /// Quick calls report first, so the round that follows a cut looks better than it is.
    follows_cut: bool,
}

/// A run of slow rounds.
#[derive(Clone, Copy)]
struct Descent {
    size_before: u32,
    worst: f64,
    load_at_worst: u32,
    last: f64,
    boost: f64,
}

impl Window {
    pub fn new(min: u32, max: u32) -> Self {
        Self {
            size: FIRST_SIZE.max(min).min(max),
            min,
            max,
            epoch: Epoch::default(),
            opening: true,
            peak: 0,
            ceiling: max,
            calm_calls: 0,
            probes: 0,
            setbacks: 0,
            failures: Tally::default(),
            stream_seconds: 0.0,
            streams: Gauge::default(),
            plain: Gauge::default(),
        }
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// `in_flight` includes the call that begins.
    pub fn begin(&mut self, in_flight: u32) -> Epoch {
        self.peak = self.peak.max(in_flight);
        self.epoch
    }

    pub fn stream_ended(&mut self, after_first_token: Duration) {
        let weight = if self.stream_seconds == 0.0 { 1.0 } else { 0.05 };
        self.stream_seconds += weight * (after_first_token.as_secs_f64() - self.stream_seconds);
    }

    /// `elapsed` is the time since the call began.
    pub fn observe(&mut self, began: Epoch, signal: Signal, elapsed: Duration) {
        if began != self.epoch {
            return;
        }
        // Below a millisecond, differences are the scheduler's and not the provider's.
        let seconds = elapsed.as_secs_f64().max(0.001);
        let is_failing = self.failures.count(matches!(signal, Signal::Failed));
        match signal {
            Signal::FirstToken => self.sample(true, seconds.ln()),
            Signal::Whole(tokens) => self.sample(false, (seconds / (tokens as f64 + PLAIN_OVERHEAD_TOKENS)).ln()),
            Signal::Failed if !is_failing => {}
            Signal::Failed | Signal::Throttled => {
                let step = self.load().saturating_mul(1 << self.setbacks.min(3)) / 20;
                self.setbacks += 1;
                self.cut(step);
                // An outage says nothing about the capacity after it.
                self.opening = self.size == self.min && self.setbacks > 3;
            }
        }
    }

    fn gauge(&mut self, streamed: bool) -> &mut Gauge {
        if streamed { &mut self.streams } else { &mut self.plain }
    }

    fn sample(&mut self, streamed: bool, latency: f64) {
        let usual_round = (self.size / 2).clamp(SHORTEST_ROUND, 32);
        let gauge = self.gauge(streamed);
        gauge.round.add(latency);
        let (round, baseline) = (gauge.round, gauge.baseline());
        let (over, error) = (round.mean() - baseline - SLOW.ln(), gauge.error(&round));
        let is_clear = error < PRECISE || over.abs() > SURE * error || round.count >= LONGEST_ROUND;
        let is_over = is_clear && round.count >= if gauge.best.is_some() { usual_round } else { FIRST_SIZE };
        if is_over {
            gauge.end_round(over > 0.0);
        }
        if self.opening && latency - baseline < SLOW.ln() {
            self.widen(1);
        }
        match is_over {
            true if over > 0.0 => self.slow_round(streamed, round, baseline),
            true => self.calm_round(streamed, round.count, round.mean() - baseline < EASY.ln() + error),
            false => {}
        }
    }

    fn calm_round(&mut self, streamed: bool, calls: u32, easy: bool) {
        let descent = &mut self.gauge(streamed).descent;
        *descent = descent.filter(|_| !easy).map(|descent| Descent { last: f64::INFINITY, ..descent });
        (self.calm_calls, self.setbacks, self.peak) = (self.calm_calls.saturating_add(calls), 0, 0);
        let may_have_cut_too_far = easy && self.size < self.ceiling - self.ceiling.div_ceil(8);
        if self.probes == 0 && !may_have_cut_too_far && self.calm_calls < self.size.saturating_mul(REST) {
            return;
        }
        self.widen(2_u32.saturating_pow(self.probes.saturating_sub(1)).min(self.size / 4).max(1));
        (self.calm_calls, self.probes) = (0, if easy { self.probes.saturating_add(1) } else { 0 });
    }

    fn slow_round(&mut self, streamed: bool, round: Round, baseline: f64) {
        let latency = round.mean();
        let (size, load, at_floor) = (self.size, self.load(), self.load() <= self.min);
        let rest_of_call = if streamed { self.stream_seconds } else { 0.0 };
        let gauge = self.gauge(streamed);
        let at_least = latency - 2.0 * gauge.error(&round);
        let fresh =
            Descent { size_before: size, worst: at_least, load_at_worst: load, last: f64::INFINITY, boost: 1.0 };
        let descent = gauge.descent.get_or_insert(fresh);
        if at_least > descent.worst + EASY.ln() {
            (descent.worst, descent.load_at_worst) = (at_least, load);
        }
        // Half the load did not help, so it is the prompts or the model that have changed.
        let in_vain = load <= descent.load_at_worst / 2 && latency > descent.worst - SLOW.ln();
        if in_vain || at_floor {
            let size_before = descent.size_before;
            *gauge = Gauge { best: Some(round), noise: Some(round.variance()), ..Gauge::default() };
            (self.size, self.peak) = (if in_vain { size_before } else { size }, 0);
            self.probes = 1;
            return;
        }
        let last_cut_helped = latency - baseline < (descent.last - baseline) / 2.0;
        (descent.boost, descent.last) = (if last_cut_helped { 1.0 } else { descent.boost * 2.0 }, latency);
        // By Little's law, the share of calls that are only waiting at the provider is the share of a call's time that
        // is. That is exact where the provider queues, and too little where it slows down, hence the boost.
        let (seconds, lost) = (latency.exp(), latency.exp() - baseline.exp() * EASY);
        let share = (descent.boost * lost / (seconds + rest_of_call)).min(lost / seconds).min(0.5);
        self.cut((f64::from(load) * share).round() as u32);
    }

    /// The part of the window that is in use, which is all that a cut can change.
    fn load(&self) -> u32 {
        if self.peak == 0 { self.size } else { self.peak.min(self.size) }
    }

    fn cut(&mut self, step: u32) {
        self.ceiling = self.load();
        self.size = self.ceiling.saturating_sub(step.max(1)).max(self.min);
        (self.epoch.0, self.opening, self.calm_calls, self.probes, self.peak) = (self.epoch.0 + 1, false, 0, 0, 0);
        self.failures = Tally::default();
        for gauge in [&mut self.streams, &mut self.plain] {
            gauge.round = Round { follows_cut: true, ..Round::default() };
        }
    }

    fn widen(&mut self, step: u32) {
        self.size = self.size.saturating_add(step).min(self.max);
    }
}

impl Tally {
    /// Whether a quarter of the recent attempts have failed. Fewer are the luck of any provider.
    fn count(&mut self, failed: bool) -> bool {
        if self.attempts >= 32 {
            *self = Self::default();
        }
        self.attempts += 1;
        self.failed += u32::from(failed);
        self.failed >= 5 && self.failed * 4 >= self.attempts
    }
}

impl Gauge {
    /// The unloaded latency is no more than this.
    fn baseline(&self) -> f64 {
        self.best.map_or(f64::INFINITY, |best| self.at_most(&best))
    }

    fn at_most(&self, round: &Round) -> f64 {
        // The very first round holds only the calls that were quickest to report.
        round.mean() + self.error(round) * if round.count > FIRST_SIZE { 2.0 } else { 4.0 }
    }

    /// The standard error of a round's mean. Its own variance would not do, since overload widens that.
    fn error(&self, round: &Round) -> f64 {
        (self.noise.unwrap_or(0.0) / f64::from(round.count)).sqrt()
    }

    fn end_round(&mut self, slow: bool) {
        let round = std::mem::take(&mut self.round);
        if !slow {
            let weight = f64::from(round.count) / f64::from(round.count + 32);
            let first = round.variance().max(LEAST_FIRST_NOISE);
            self.noise = Some(self.noise.map_or(first, |noise| noise + weight * (round.variance() - noise)));
        }
        if !round.follows_cut && self.at_most(&round) < self.baseline() {
            // Among many rounds one will be lucky, so it only moves the baseline halfway.
            let sum = self.best.map_or(round.sum, |best| (round.sum + best.mean() * f64::from(round.count)) / 2.0);
            self.best = Some(Round { sum, ..round });
        }
    }
}

impl Round {
    fn add(&mut self, value: f64) {
        self.count += 1;
        self.sum += value;
        self.squares += value * value;
    }

    fn mean(&self) -> f64 {
        self.sum / f64::from(self.count)
    }

    fn variance(&self) -> f64 {
        (self.squares - self.sum * self.mean()).max(0.0) / f64::from(self.count.max(2) - 1)
    }
}
