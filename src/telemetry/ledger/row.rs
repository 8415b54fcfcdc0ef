//! What the ledger holds, as plain data.

use std::ops::AddAssign;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::money::Usd;

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Period {
    pub fn contains(&self, moment: Timestamp) -> bool {
        (self.start..self.end).contains(&moment)
    }
}

/// What a tenant, or one of its keys, spends in one period.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub tenant: Arc<str>,
    /// `None` for all of the tenant's keys together.
    pub key: Option<Arc<str>>,
    pub period: Period,
}

impl Account {
    /// The same on every host, and different for every account.
    pub fn name(&self) -> String {
        let Period { start, end } = self.period;
        serde_json::json!([self.tenant, self.key, start.as_second(), end.as_second()]).to_string()
    }
}

/// What one attempt asks of one budget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetClaim {
    pub account: Account,
    pub limit: Usd,
    /// To be reserved, or as much of it as has not been spent.
    pub worst: Usd,
    /// With less than this unspent, the money has run out. It is below `worst` only for a call with no output cap.
    pub least: Usd,
}

/// Whose usage a row sums, and of what.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Series {
    pub tenant: Option<Arc<str>>,
    pub key: Option<Arc<str>>,
    pub agent: Option<Arc<str>>,
    pub route: Option<Arc<str>>,
    pub provider: Option<Arc<str>>,
    pub model: Option<Arc<str>>,
}

/// What is added to one series in one quarter of an hour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub start: Timestamp,
    pub series: Series,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Client requests that went to a provider or were answered from the cache.
    pub requests: u64,
    /// Client requests that the gateway turned away.
    pub refused: u64,
    pub attempts: u64,
    /// Attempts whose tokens the provider did not report.
    pub estimated_attempts: u64,
    /// Attempts that used tokens of a model with no price.
    pub unpriced_attempts: u64,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
    pub cache_hits: u64,
    pub saved_tokens: u64,
    pub cost_usd: Usd,
    pub saved_usd: Usd,
}

impl Totals {
    /// The names of [`Self::to_columns`].
    pub const COLUMNS: [&str; 16] = [
        "requests",
        "refused",
        "attempts",
        "estimated_attempts",
        "unpriced_attempts",
        "input_tokens",
        "cached_input_tokens",
        "cache_write_tokens",
        "output_tokens",
        "reasoning_tokens",
        "cache_hits",
        "saved_tokens",
        "cost_micro_usd",
        "cost_pico_usd",
        "saved_micro_usd",
        "saved_pico_usd",
    ];

    /// As whole numbers, each of which a store can sum by itself.
    pub fn to_columns(self) -> [u64; 16] {
        let ([cost_micros, cost_picos], [saved_micros, saved_picos]) = (self.cost_usd.split(), self.saved_usd.split());
        [
            self.requests,
            self.refused,
            self.attempts,
            self.estimated_attempts,
            self.unpriced_attempts,
            self.input_tokens,
            self.cached_input_tokens,
            self.cache_write_tokens,
            self.output_tokens,
            self.reasoning_tokens,
            self.cache_hits,
            self.saved_tokens,
            cost_micros,
            cost_picos,
            saved_micros,
            saved_picos,
        ]
    }

    pub fn from_columns(columns: [u64; 16]) -> Self {
        Self {
            requests: columns[0],
            refused: columns[1],
            attempts: columns[2],
            estimated_attempts: columns[3],
            unpriced_attempts: columns[4],
            input_tokens: columns[5],
            cached_input_tokens: columns[6],
            cache_write_tokens: columns[7],
            output_tokens: columns[8],
            reasoning_tokens: columns[9],
            cache_hits: columns[10],
            saved_tokens: columns[11],
            cost_usd: Usd::join([columns[12], columns[13]]),
            saved_usd: Usd::join([columns[14], columns[15]]),
        }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.refused += other.refused;
        self.attempts += other.attempts;
        self.estimated_attempts += other.estimated_attempts;
        self.unpriced_attempts += other.unpriced_attempts;
        self.input_tokens += other.input_tokens;
        self.cached_input_tokens += other.cached_input_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
        self.reasoning_tokens += other.reasoning_tokens;
        self.cache_hits += other.cache_hits;
        self.saved_tokens += other.saved_tokens;
        self.cost_usd += other.cost_usd;
        self.saved_usd += other.saved_usd;
    }
}

/// A provider-side id, whose it is, and where it lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedId {
    /// The id's digest.
    pub id: [u8; 16],
    pub tenant: Option<Arc<str>>,
    pub provider: Arc<str>,
    pub instance: Arc<str>,
    /// Whether providers keep it until it is deleted, as they do a file, so that it must never be forgotten.
    pub lasting: bool,
}
