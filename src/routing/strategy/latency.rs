//! `latency`: the instances with the shortest recent time to first content share the calls. The rest are probed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Ask, Contender, Lesson, Notes, PerInstance, Reason, Spot, Strategy, sort};
use crate::config::LatencyConfig;

/// Within this multiple of the fastest, plus the margin, a difference is taken for noise.
const AS_FAST: f64 = 1.5;
const MARGIN: Duration = Duration::from_millis(5);
/// However thin the traffic, probes stay under one call in this many, and so out of the 95th percentile.
const CALLS_BETWEEN_PROBES: u32 = 30;

const PROBE: u8 = 0;
const FAST: u8 = 1;
const SLOW: u8 = 2;

pub struct Latency {
    config: LatencyConfig,
    /// One for plain calls, and one for streams.
    windows: PerInstance<[Window; 2]>,
}

#[derive(Default)]
struct Window {
    times: VecDeque<Duration>,
    sum: Duration,
    /// Since when it has had no call for being slow, and how many calls have passed it by.
    left: Option<(Instant, u32)>,
    probing: bool,
}

impl Window {
    fn mean(&self) -> Option<Duration> {
        self.sum.checked_div(self.times.len() as u32)
    }

    fn push(&mut self, time: Duration, size: usize) {
        // What came before a probe is out of date, and would hide a recovery.
        let keep = if std::mem::take(&mut self.probing) { 0 } else { size - 1 };
        self.sum -= self.times.drain(..self.times.len().saturating_sub(keep)).sum::<Duration>();
        self.sum += time;
        self.times.push_back(time);
    }

    /// Notes a call that found it slow. Returns true if that call should be its probe.
    fn passed_by(&mut self, every: Duration, calls_between: u32, now: Instant) -> bool {
        let (since, calls) = self.left.get_or_insert((now, 0));
        *calls = calls.saturating_add(1);
        *calls >= calls_between && now.saturating_duration_since(*since) >= every
    }
}

impl Latency {
    pub fn new(config: LatencyConfig, notes: &Notes<'_>) -> Self {
        Self { config, windows: notes.per_instance() }
    }

    /// The longest mean that still counts as fast, in seconds.
    fn limit(&self, fastest: f64) -> f64 {
        let (near, slow_after) = (fastest * AS_FAST + MARGIN.as_secs_f64(), self.config.slow_after.0.as_secs_f64());
        if fastest <= slow_after { near.min(slow_after) } else { near }
    }
}

impl Strategy for Latency {
    fn rank(&self, contenders: &mut [Contender<'_>], ask: &Ask<'_>, now: Instant) -> Reason {
        let kind = usize::from(ask.is_stream());
        // NaN stands for "not measured": it is never the fastest, and never over the limit.
        for contender in contenders.iter_mut() {
            contender.key.1 =
                self.windows.at(contender.candidate)[kind].mean().map_or(f64::NAN, |mean| mean.as_secs_f64());
        }
        let limit = self.limit(contenders.iter().map(|contender| contender.key.1).fold(f64::INFINITY, f64::min));
        let slow = contenders.iter().filter(|contender| contender.key.1 > limit).count() as u32;
        let mut has_probe = false;
        for contender in contenders.iter_mut() {
            let (window, mean) = (&mut self.windows.at(contender.candidate)[kind], contender.key.1);
            contender.key = if mean.is_nan() || mean <= limit {
                window.left = None;
                (FAST, contender.load())
            } else if window.passed_by(self.config.probe_every.0, CALLS_BETWEEN_PROBES * slow, now) && !has_probe {
                (window.left, window.probing, has_probe) = (None, true, true);
                (PROBE, mean)
            } else {
                (SLOW, mean)
            };
        }
        sort(contenders);
        match self.windows.at(contenders[0].candidate)[kind].times.is_empty() {
            _ if has_probe => Reason::Probe,
            true => Reason::Unmeasured,
            false => Reason::Fastest,
        }
    }

    fn learn(&self, spot: Spot, lesson: Lesson, _: Instant) {
        let (Lesson::Answered(wait) | Lesson::Failed(wait) | Lesson::Abandoned(wait)) = lesson else { return };
        let window = &mut self.windows.at(spot)[wait.kind()];
        let (mean, slow_after) = (window.mean(), self.config.slow_after.0);
        let time = match lesson {
            // A quick failure must not look like speed.
            Lesson::Failed(_) => wait.time.max(mean.map_or(slow_after, |mean| (mean * 2).min(slow_after).max(mean))),
            // It would have taken longer still, which is news only if this much is already long.
            Lesson::Abandoned(_) if mean.is_some_and(|mean| wait.time <= mean) => return,
            _ => wait.time,
        };
        window.push(time, self.config.window.get().into());
    }
}
