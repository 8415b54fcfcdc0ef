//! Decides, as calls come in, whether something bad happens to the canary more often than to the stable targets.
//!
//! If the two are alike, a bad call is the canary's as often as any call is. So each bad call is a coin toss with known
//! odds, whatever the rate of bad calls, and an outage that hits both alike proves nothing. The tosses feed a CUSUM,
//! which finds a canary that turns bad after hours as quickly as one that starts bad.

use super::Cohort;

/// How many of the latest calls the canary's actual share is taken from, and how many the configured share is worth.
const SHARE_SPAN: f64 = 400.0;
const SHARE_PRIOR: f64 = 20.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Tally {
    pub calls: u64,
    pub bad: u64,
}

/// What a comparison looks for.
#[derive(Clone, Copy)]
pub struct Test {
    /// Multiples of the stable rate. A large one is found soon; a small one needs many calls.
    pub ratios: [f64; 2],
    /// The log of the likelihood ratio that convicts at the start.
    pub bar: f64,
}

pub struct Comparison {
    test: Test,
    pub stable: Tally,
    pub canary: Tally,
    share: f64,
    evidence: [f64; 2],
}

impl Comparison {
    pub fn new(test: Test, share: f64) -> Self {
        Self { test, stable: Tally::default(), canary: Tally::default(), share, evidence: [0.0; 2] }
    }

    /// Returns true once the canary is shown to be worse.
    pub fn observe(&mut self, cohort: Cohort, bad: bool) -> bool {
        let is_worse = bad && self.blame(cohort);
        self.tally(cohort).calls += 1;
        let span = (SHARE_PRIOR + (self.stable.calls + self.canary.calls) as f64).min(SHARE_SPAN);
        self.share += (f64::from(cohort == Cohort::Canary) - self.share) / span;
        is_worse
    }

    /// A call that was counted as good has turned out bad.
    pub fn blame(&mut self, cohort: Cohort) -> bool {
        self.tally(cohort).bad += 1;
        for (evidence, ratio) in self.evidence.iter_mut().zip(self.test.ratios) {
            let likelihood = if cohort == Cohort::Canary { ratio } else { 1.0 } / (1.0 + (ratio - 1.0) * self.share);
            *evidence = (*evidence + likelihood.ln()).max(0.0);
        }
        // Every bad call is another chance of a false alarm. With a bar that rises like this, their sum stays finite.
        let bar = self.test.bar + 1.2 * ((self.stable.bad + self.canary.bad) as f64 / 10.0).ln_1p();
        self.evidence.iter().any(|evidence| *evidence >= bar)
    }

    fn tally(&mut self, cohort: Cohort) -> &mut Tally {
        if cohort == Cohort::Canary { &mut self.canary } else { &mut self.stable }
    }
}
