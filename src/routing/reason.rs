//! Why a call went where it did.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Only,
    Weight,
    LeastBusy,
    Fastest,
    Unmeasured,
    Probe,
    Affinity,
    Overflow,
    Cheapest,
    Unpriced,
    BestScore,
    Exploring,
    Canary,
    Mirror,
    CanaryRefused,
    HoldsState,
    Next,
    Fallback,
    LastResort,
}

impl Reason {
    /// For the log. Where there was nothing to choose from, there is nothing to say.
    pub fn label(self) -> Option<&'static str> {
        (self != Self::Only).then(|| self.words().0)
    }

    /// Completes "because".
    pub fn sentence(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Only => ("only", "it is the only one"),
            Self::Weight => ("weight", "it is its turn, by weight"),
            Self::LeastBusy => ("least_busy", "it has the fewest calls in flight for its weight"),
            Self::Fastest => ("fastest", "it is among the fastest of late"),
            Self::Unmeasured => ("unmeasured", "it has not been measured yet"),
            Self::Probe => ("probe", "it was slow, and this call finds out whether it still is"),
            Self::Affinity => ("affinity", "calls that begin like this one go there"),
            Self::Overflow => ("overflow", "the instance that such calls go to is over `max_load`"),
            Self::Cheapest => ("cheapest", "it is the cheapest that fits the request"),
            Self::Unpriced => ("unpriced", "no target that fits the request has a price"),
            Self::BestScore => ("best_score", "it does best on cost, latency, errors and feedback"),
            Self::Exploring => ("exploring", "this call finds out whether it does better than the best so far"),
            Self::Canary => ("canary", "this conversation falls in the canary's share"),
            Self::Mirror => ("mirror", "this is a copy of a client's call"),
            Self::CanaryRefused => ("canary_refused", "the canary refused the request"),
            Self::HoldsState => ("holds_state", "it holds the stored state that the request names"),
            Self::Next => ("next", "those before it failed, were slow or could not take the call"),
            Self::Fallback => ("fallback", "no target could take the call"),
            Self::LastResort => ("last_resort", "it is out or nearly empty, but nothing better is left"),
        }
    }
}
