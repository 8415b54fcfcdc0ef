//! A limit that the hosts share, a call's draw on it, and why a draw is refused.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use crate::config::Rate;

#[derive(Debug)]
pub struct Limit {
    /// The same on every host.
    pub name: Arc<str>,
    /// Whose it is, as in "the tenant `shop`".
    pub owner: Arc<str>,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Slots(u32),
    Requests(Rate),
    Tokens(Rate),
    /// One period's money, in billionths of a dollar. Each period has a name of its own.
    Budget {
        amount: u64,
        /// What this host's ledger is known to hold for the period.
        spent_before: u64,
        /// How long Redis must remember it.
        lifetime: Duration,
    },
}

impl Rule {
    pub(super) fn capacity(self) -> f64 {
        match self {
            Self::Slots(slots) => slots.into(),
            Self::Requests(rate) | Self::Tokens(rate) => rate.burst.get() as f64,
            Self::Budget { amount, .. } => amount as f64,
        }
    }

    /// The refill per second. Slots and budgets have none.
    pub(super) fn refill(self) -> f64 {
        match self {
            Self::Requests(rate) | Self::Tokens(rate) => rate.amount.get() as f64 / rate.period.as_secs_f64(),
            Self::Slots(_) | Self::Budget { .. } => 0.0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Draw {
    pub limit: Arc<Limit>,
    pub amount: u64,
    /// Of a budget, the least that will do when less than `amount` is unspent.
    pub least: u64,
    /// When false, a shortage is reported and the call goes on.
    pub enforced: bool,
    /// Whether the call will wait for this limit.
    pub patient: bool,
}

pub type Draws = SmallVec<[Draw; 4]>;

impl Draw {
    pub fn new(limit: &Arc<Limit>, amount: u64) -> Self {
        // Far above any real call, and low enough for sums to stay exact in Redis's floating point.
        const MAX_AMOUNT: u64 = 1 << 46;
        Self { limit: limit.clone(), amount: amount.min(MAX_AMOUNT), least: amount, enforced: true, patient: false }
    }
}

/// How much of a limit, or of this host's share of it, is left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing {
    /// Below zero in debt.
    pub free: f64,
    /// Taken by open reservations.
    pub held: f64,
    /// The fraction of the limit that these figures are about.
    pub share: f64,
}

impl Standing {
    /// A draw that is larger than a limit takes all of it, and leaves a debt. `exchange.lua` has the same rule.
    fn needed(self, draw: &Draw) -> f64 {
        let amount = draw.amount as f64;
        match draw.limit.rule {
            Rule::Budget { .. } => amount.min(self.free + self.held).max(draw.least as f64),
            rule => amount.min(rule.capacity() * self.share),
        }
    }

    pub fn covers(self, draw: &Draw) -> bool {
        self.free >= self.needed(draw)
    }
}

#[derive(Clone, Debug)]
pub struct Shortage {
    pub draw: Draw,
    pub remaining: u64,
    /// What would remain if every open reservation were given back.
    pub unspent: u64,
    /// Whether it is only this host's share that is short, in an outage.
    pub of_share: bool,
    /// When there will be room, if nothing is given back.
    pub wait: Duration,
    /// There can be no room before this, whatever is given back.
    pub least_wait: Duration,
    /// When the limit will be whole again.
    pub reset: Duration,
}

impl Shortage {
    pub(super) fn new(draw: &Draw, standing: Standing) -> Self {
        let rule = draw.limit.rule;
        let time_to_gain = |amount: f64| match amount > 0.0 {
            true => Duration::try_from_secs_f64(amount / (rule.refill() * standing.share)).unwrap_or(Duration::MAX),
            false => Duration::ZERO,
        };
        let missing = standing.needed(draw) - standing.free;
        let returnable = if matches!(rule, Rule::Requests(_)) { 0.0 } else { standing.held };
        Self {
            draw: draw.clone(),
            remaining: standing.free as u64,
            unspent: (standing.free + standing.held) as u64,
            of_share: standing.share < 1.0,
            wait: time_to_gain(missing),
            least_wait: time_to_gain(missing - returnable),
            reset: time_to_gain(rule.capacity() * standing.share - standing.free),
        }
    }

    /// Whether nothing that is given back or refilled can help: the money is spent.
    pub fn is_final(&self) -> bool {
        self.least_wait == Duration::MAX && !self.of_share
    }
}

#[derive(Clone, Debug)]
pub enum Denial {
    Short(Box<Shortage>),
    /// Redis is away, and `on_outage` is `refuse`.
    Outage,
}
