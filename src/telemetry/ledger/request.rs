//! What a client request adds to the ledger, apart from its attempts.

use std::sync::Arc;

use http::HeaderMap;
use jiff::Timestamp;

use super::{Ledger, Series, Totals};
use crate::config::Config;
use crate::money::Usd;
use crate::telemetry::{Entry, Outcome, Saving};

pub trait Prices: std::fmt::Debug + Send + Sync {
    fn of(&self, saving: &Saving) -> Option<Usd>;
}

/// The agent that a request names, cut to a length that is safe to keep.
pub fn agent_of(config: &Config, headers: &HeaderMap) -> Option<Arc<str>> {
    const LONGEST: usize = 64;
    let name = String::from_utf8_lossy(headers.get(&config.ledger.0.as_ref()?.agent_header.0)?.as_bytes());
    Some(name[..name.floor_char_boundary(LONGEST)].trim()).filter(|name| !name.is_empty()).map(Into::into)
}

/// What the answers that the cache gave would have cost, if any has a price.
pub fn saved_cost(entry: &Entry) -> Option<Usd> {
    let prices = entry.prices.as_ref()?;
    entry.saved.iter().filter_map(|saving| prices.of(saving)).reduce(|sum, cost| sum + cost)
}

impl Ledger {
    /// Counts a request that has ended, and takes the entry's names.
    pub(in crate::telemetry) fn record_request(&self, entry: &mut Entry) {
        let totals = match entry.outcome {
            _ if entry.attempts > 0 || !entry.saved.is_empty() => Totals {
                requests: 1,
                cache_hits: (!entry.saved.is_empty()).into(),
                saved_tokens: entry.saved.iter().map(|saving| saving.usage.total()).sum(),
                saved_usd: saved_cost(entry).unwrap_or_default(),
                ..Totals::default()
            },
            Outcome::Refused if entry.tenant.is_some() => Totals { refused: 1, ..Totals::default() },
            _ => return,
        };
        let Entry { tenant, key, agent, route, provider, model, .. } = entry;
        let [tenant, key, agent, route, provider, model] =
            [tenant, key, agent, route, provider, model].map(Option::take);
        self.record(Timestamp::now(), Series { tenant, key, agent, route, provider, model }, totals);
    }
}
