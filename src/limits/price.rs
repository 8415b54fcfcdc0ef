//! What one model's calls cost.

use crate::config::PriceConfig;
use crate::money::Usd;
use crate::wire::Usage;

use super::Need;

#[derive(Debug, PartialEq, Eq)]
pub struct Price {
    /// False for a price of input alone, as an embedding model has. Such a price does not make output free.
    pub covers_output: bool,
    base: Rates,
    /// Each applies to the whole of a call whose input is longer than its count. In rising order.
    tiers: Vec<(u64, Rates)>,
}

/// For one token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Rates {
    input: Usd,
    cached_input: Usd,
    cache_write: Usd,
    cache_write_1h: Usd,
    output: Usd,
    reasoning: Usd,
    per_call: Usd,
}

impl Price {
    pub fn new(config: &PriceConfig) -> Self {
        let mut stated = config.clone();
        let tiers = config.above.iter().map(|(above, tier)| {
            stated = PriceConfig {
                input: tier.input.or(stated.input),
                output: tier.output.or(stated.output),
                cached_input: tier.cached_input.or(stated.cached_input),
                cache_write: tier.cache_write.or(stated.cache_write),
                cache_write_1h: tier.cache_write_1h.or(stated.cache_write_1h),
                reasoning: tier.reasoning.or(stated.reasoning),
                per_call: tier.per_call.or(stated.per_call),
                ..PriceConfig::default()
            };
            (*above, Rates::new(&stated))
        });
        Self { covers_output: config.output.is_some(), base: Rates::new(config), tiers: tiers.collect() }
    }

    /// `cache_write_1h` is the part of `usage.cache_write` that is kept for an hour.
    pub fn cost(&self, usage: Usage, cache_write_1h: u64) -> Usd {
        if usage.total() == 0 {
            return Usd::ZERO;
        }
        let rates = self.rates(usage.input);
        // Details can contradict totals, and the totals are what providers bill.
        let cached = usage.cached_input.min(usage.input);
        let written = usage.cache_write.min(usage.input - cached);
        let (for_an_hour, reasoning) = (cache_write_1h.min(written), usage.reasoning.min(usage.output));
        rates.input.times(usage.fresh_input())
            + rates.cached_input.times(cached)
            + rates.cache_write.times(written - for_an_hour)
            + rates.cache_write_1h.times(for_an_hour)
            + rates.output.times(usage.output - reasoning)
            + rates.reasoning.times(reasoning)
            + rates.per_call
    }

    /// What a call of this size costs if no prompt cache is involved. This is the figure to compare targets by.
    pub fn plain_cost(&self, need: Need) -> Usd {
        self.cost(Usage { input: need.prompt, output: need.output, ..Usage::default() }, 0)
    }

    /// The most that a call of this size can cost.
    pub fn worst_case(&self, need: Need) -> Usd {
        let rates = self.rates(need.prompt);
        let input = rates.input.max(rates.cached_input).max(rates.cache_write).max(rates.cache_write_1h);
        input.times(need.prompt) + rates.output.max(rates.reasoning).times(need.output) + rates.per_call
    }

    fn rates(&self, input: u64) -> &Rates {
        self.tiers.iter().rfind(|(above, _)| input > *above).map_or(&self.base, |(_, rates)| rates)
    }
}

impl Rates {
    /// A kind of token with no price of its own costs what the kind that contains it does.
    fn new(config: &PriceConfig) -> Self {
        let each = |per_million: Option<Usd>| per_million.unwrap_or_default().scaled(1, 1_000_000);
        let cache_write = config.cache_write.or(config.input);
        Self {
            input: each(config.input),
            cached_input: each(config.cached_input.or(config.input)),
            cache_write: each(cache_write),
            cache_write_1h: each(config.cache_write_1h.or(cache_write)),
            output: each(config.output),
            reasoning: each(config.reasoning.or(config.output)),
            per_call: config.per_call.unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn price() -> Price {
        let usd = |text: &str| text.parse().ok();
        let long = PriceConfig { input: usd("6"), output: usd("22.5"), ..PriceConfig::default() };
        Price::new(&PriceConfig {
            input: usd("3"),
            cached_input: usd("0.3"),
            cache_write: usd("3.75"),
            cache_write_1h: usd("6"),
            output: usd("15"),
            reasoning: usd("20"),
            per_call: None,
            above: [(2000, long)].into(),
        })
    }

    #[test]
    fn each_kind_of_token_has_its_own_price() {
        let usage = Usage { input: 1000, cached_input: 500, cache_write: 300, output: 100, reasoning: 40 };
        // 200 × 3 + 500 × 0.3 + 200 × 3.75 + 100 × 6 + 60 × 15 + 40 × 20
        assert_eq!(price().cost(usage, 100).to_string(), "0.0038");
    }

    #[test]
    fn a_tier_starts_just_above_its_count_and_takes_the_whole_call() {
        let cost = |prompt| price().plain_cost(Need { prompt, output: 100 }).to_string();
        assert_eq!([cost(2000), cost(2001)], ["0.0075", "0.014256"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_report_costs_more_than_the_worst_case(counts in prop::array::uniform6(0..4000u64)) {
            let [input, output, cached_input, cache_write, reasoning, for_an_hour] = counts;
            let cost = price().cost(Usage { input, output, cached_input, cache_write, reasoning }, for_an_hour);
            let need = Need { prompt: input, output };
            prop_assert!(cost <= price().worst_case(need));
        }
    }
}
