//! Finds the price of a model at a provider: in `prices`, or else in the price list.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use wildmatch::WildMatch;

use super::Price;
use super::price_list::{PriceList, Seller};
use crate::config::{Config, ConfigError, Located, PriceConfig};
use crate::money::Usd;
use crate::telemetry::Saving;
use crate::telemetry::ledger::Prices;

pub struct PriceBook {
    /// From `provider/model`.
    by_provider: HashMap<String, Table>,
    by_model: Table,
    listed: HashMap<String, Seller>,
}

#[derive(Default)]
struct Table {
    names: HashMap<String, Arc<Price>>,
    /// The longest first.
    globs: Vec<(WildMatch, Arc<Price>)>,
}

impl PriceBook {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let mut book = Self { by_provider: HashMap::default(), by_model: Table::default(), listed: HashMap::default() };
        let mut entries: Vec<_> = config.prices.iter().collect();
        entries.sort_by_key(|(name, _)| Reverse(name.len()));
        for (name, stated) in entries {
            check(name, stated)?;
            let price = Arc::new(Price::new(stated));
            // A model's own name may hold a slash, so such an entry is read both ways.
            if let Some((provider, model)) =
                name.split_once('/').filter(|(first, _)| config.providers.contains_key(*first))
            {
                book.by_provider.entry(provider.into()).or_default().insert(model, price.clone());
            }
            book.by_model.insert(name, price);
        }
        if let Some(list) = &config.price_list {
            book.listed = PriceList::sellers(list, config)?;
        }
        Ok(book)
    }

    /// The price that holds now.
    pub fn find(&self, provider: &str, model: &str) -> Option<Arc<Price>> {
        let stated = self.by_provider.get(provider).and_then(|table| table.find(model));
        stated.or_else(|| self.by_model.find(model)).or_else(|| self.listed.get(provider)?.find(model)).cloned()
    }

    /// Whether any model at all could have a price at this provider.
    pub fn covers(&self, provider: &str) -> bool {
        let Table { names, globs } = &self.by_model;
        !names.is_empty() || !globs.is_empty() || self.listed.contains_key(provider)
    }
}

impl Prices for PriceBook {
    fn of(&self, saving: &Saving) -> Option<Usd> {
        Some(self.find(&saving.provider, &saving.model)?.cost(saving.usage, 0))
    }
}

impl std::fmt::Debug for PriceBook {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("PriceBook").finish_non_exhaustive()
    }
}

fn check(name: &str, price: &Located<PriceConfig>) -> Result<(), ConfigError> {
    if price.input.is_none() {
        return Err(price.place.error(format!(
            "the price of `{name}` has no `input`. Give it in US dollars per million tokens, or as 0 if it is free."
        )));
    }
    if price.above.values().any(|tier| !tier.above.is_empty()) {
        return Err(price.place.error("a tier cannot hold tiers. List them side by side under the first `above`."));
    }
    Ok(())
}

impl Table {
    fn insert(&mut self, model: &str, price: Arc<Price>) {
        if model.contains(['*', '?']) {
            self.globs.push((WildMatch::new(model), price));
        } else {
            self.names.insert(model.into(), price);
        }
    }

    fn find(&self, model: &str) -> Option<&Arc<Price>> {
        self.names
            .get(model)
            .or_else(|| self.globs.iter().find(|(glob, _)| glob.matches(model)).map(|(_, price)| price))
    }
}
