//! Takes out what keeps failing, and lets one call through now and then to see whether it has recovered.

use std::time::{Duration, Instant};

use crate::config::Ejection;

/// A provider's wait hint is honoured up to this long; then one call asks again.
const MAX_HINTED_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Breaker {
    failures_in_a_row: u32,
    out_until: Option<Instant>,
}

impl Breaker {
    pub fn is_sound(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_out(&self, now: Instant) -> bool {
        self.out_until.is_some_and(|until| now < until)
    }

    /// Whether it has failed too often and has not succeeded since, even if a probe is due.
    pub fn is_ejected(&self, policy: Ejection) -> bool {
        self.failures_in_a_row >= policy.after.get()
    }

    /// If this attempt is the probe, everyone else stays away while it runs.
    pub fn attempting(&mut self, policy: Ejection, now: Instant) {
        if self.is_ejected(policy) && !self.is_out(now) {
            self.out_until = Some(now + policy.pause.0);
        }
    }

    pub fn failed(&mut self, policy: Ejection, hint: Option<Duration>, now: Instant) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let pause = self.is_ejected(policy).then_some(policy.pause.0).max(hint.map(|hint| hint.min(MAX_HINTED_PAUSE)));
        self.out_until = self.out_until.max(pause.map(|pause| now + pause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_failures_take_it_out_and_one_probe_at_a_time_gets_through() {
        let (mut breaker, policy, start) = (Breaker::default(), Ejection::default(), Instant::now());
        for _ in 0..5 {
            assert!(!breaker.is_out(start));
            breaker.failed(policy, None, start);
        }
        let due = start + policy.pause.0;
        assert!(breaker.is_out(due - Duration::from_millis(1)) && !breaker.is_out(due));
        breaker.attempting(policy, due);
        assert!(breaker.is_out(due));
    }

    #[test]
    fn a_hint_pauses_at_once_but_not_for_ever() {
        let (mut breaker, start) = (Breaker::default(), Instant::now());
        breaker.failed(Ejection::default(), Some(Duration::MAX), start);
        assert!(breaker.is_out(start) && !breaker.is_out(start + MAX_HINTED_PAUSE));
    }
}
