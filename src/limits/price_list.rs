//! Reads a price list in the format of pydantic's genai-prices.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use parking_lot::RwLock;
use regex_automata::meta::Regex;
use serde::Deserialize;

use super::Price;
use crate::config::{Config, ConfigError, PriceConfig, PriceListConfig, ProviderConfig, read_text, suggest};
use crate::money::Usd;

/// Clients choose model names, so only this many look-ups are remembered.
const MAX_REMEMBERED: usize = 4096;

#[derive(Deserialize)]
pub struct PriceList(Vec<Vendor>);

/// The list as it applies to one configured provider.
pub struct Seller {
    list: Arc<PriceList>,
    /// `None` for a provider that the list does not know: its models cost what their makers ask.
    vendor: Option<usize>,
    /// The positions of a model's vendor, and of the model there.
    found: RwLock<HashMap<String, Option<(usize, usize)>>>,
}

#[derive(Deserialize)]
struct Vendor {
    id: String,
    api_pattern: Option<Pattern>,
    model_match: Option<Clause>,
    fallback_model_providers: Option<Vec<String>>,
    models: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    #[serde(rename = "match")]
    names: Clause,
    prices: Schedule,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Clause {
    Equals(String),
    StartsWith(String),
    EndsWith(String),
    Contains(String),
    Regex(Pattern),
    Or(Vec<Clause>),
    And(Vec<Clause>),
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected numbers from zero up, whole tier starts, and dates such as 2027-01-31 in the `prices` that end"
)]
enum Schedule {
    Conditional(Vec<Conditional>),
    Always(Listed),
}

#[derive(Deserialize)]
struct Conditional {
    constraint: Option<Constraint>,
    prices: Listed,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Constraint {
    From { start_date: Date },
    Daily { start_time: UtcTime, end_time: UtcTime },
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct UtcTime(Time);

/// `None` where the list gives no price for input. That can mean "unknown", so it is not read as "free".
#[derive(Deserialize)]
#[serde(from = "Figures")]
struct Listed(Option<Arc<Price>>);

#[derive(Deserialize)]
struct Figures {
    input_mtok: Option<Figure>,
    output_mtok: Option<Figure>,
    cache_read_mtok: Option<Figure>,
    cache_write_mtok: Option<Figure>,
    cache_write_5m_mtok: Option<Figure>,
    cache_write_1h_mtok: Option<Figure>,
    output_reasoning_mtok: Option<Figure>,
    requests_kcount: Option<Figure>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Figure {
    Flat(Dollars),
    Tiered { base: Dollars, tiers: Vec<Tier> },
}

#[derive(Deserialize)]
struct Tier {
    start: u64,
    price: Dollars,
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct Dollars(Usd);

impl PriceList {
    /// Reads the file, and finds each configured provider in it.
    pub fn sellers(source: &PriceListConfig, config: &Config) -> Result<HashMap<String, Seller>, ConfigError> {
        let (path, place) = (&source.file.0, &source.file.place);
        let text = read_text(path).map_err(|error| place.error(format!("cannot read {}: {error}", path.display())))?;
        let list: Arc<Self> = serde_json::from_str(&text).map_err(|error| {
            place.error(format!("{} is not a price list: {error}. Use the data.json of genai-prices.", path.display()))
        })?;
        for (name, id) in &source.providers {
            if !config.providers.contains_key(name) {
                let hint = suggest(name, config.providers.keys().map(String::as_str));
                return Err(id.place.error(format!("there is no provider `{name}`. {hint}")));
            }
            if list.position(id).is_none() {
                let hint = suggest(id, list.0.iter().map(|vendor| vendor.id.as_str()));
                return Err(id.place.error(format!("the price list has no provider `{}`. {hint}", id.value)));
            }
        }
        let seller = |(name, provider): (&String, &ProviderConfig)| {
            let stated = source.providers.get(name).and_then(|id| list.position(id));
            let vendor = stated.or_else(|| list.at_url(provider)).or_else(|| list.position(name));
            (name.clone(), Seller { list: list.clone(), vendor, found: RwLock::default() })
        };
        Ok(config.providers.iter().map(seller).collect())
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.0.iter().position(|vendor| vendor.id.eq_ignore_ascii_case(id))
    }

    fn at_url(&self, provider: &ProviderConfig) -> Option<usize> {
        let url = provider.url.first()?.to_string();
        let starts_url = |pattern: &Pattern| pattern.0.find(&url).is_some_and(|found| found.start() == 0);
        self.0.iter().position(|vendor| vendor.api_pattern.as_ref().is_some_and(starts_url))
    }

    fn search(&self, vendor: Option<usize>, model: &str) -> Option<(usize, usize)> {
        let model = model.to_lowercase();
        let makes = |vendor: &Vendor| vendor.model_match.as_ref().is_some_and(|names| names.matches(&model));
        let vendor = vendor.or_else(|| self.0.iter().position(makes))?;
        let resold = self.0[vendor].fallback_model_providers.iter().flatten().filter_map(|id| self.position(id));
        [vendor].into_iter().chain(resold).find_map(|vendor| {
            Some((vendor, self.0[vendor].models.iter().position(|listed| listed.names.matches(&model))?))
        })
    }
}

impl Seller {
    pub fn find(&self, model: &str) -> Option<&Arc<Price>> {
        let remembered = self.found.read().get(model).copied();
        let (vendor, position) = remembered.unwrap_or_else(|| {
            let position = self.list.search(self.vendor, model);
            let mut found = self.found.write();
            if found.len() >= MAX_REMEMBERED {
                found.clear();
            }
            found.insert(model.into(), position);
            position
        })?;
        self.list.0[vendor].models[position].prices.at(Timestamp::now)
    }
}

impl Schedule {
    /// The last price whose condition holds, or else the first.
    fn at(&self, now: impl FnOnce() -> Timestamp) -> Option<&Arc<Price>> {
        let prices = match self {
            Self::Always(price) => return price.0.as_ref(),
            Self::Conditional(prices) => prices,
        };
        let now = Offset::UTC.to_datetime(now());
        let holds = |price: &&Conditional| match &price.constraint {
            None => true,
            Some(Constraint::From { start_date }) => now.date() >= *start_date,
            Some(Constraint::Daily { start_time: UtcTime(start), end_time: UtcTime(end) }) if start <= end => {
                (*start..*end).contains(&now.time())
            }
            Some(Constraint::Daily { start_time, end_time }) => !(end_time.0..start_time.0).contains(&now.time()),
        };
        prices.iter().rfind(holds).or(prices.first())?.prices.0.as_ref()
    }
}

impl Clause {
    /// `name` is in lower case.
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Equals(text) => name.eq_ignore_ascii_case(text),
            Self::StartsWith(text) => name.starts_with(&text.to_lowercase()),
            Self::EndsWith(text) => name.ends_with(&text.to_lowercase()),
            Self::Contains(text) => name.contains(&text.to_lowercase()),
            Self::Regex(pattern) => pattern.0.is_match(name),
            Self::Or(clauses) => clauses.iter().any(|clause| clause.matches(name)),
            Self::And(clauses) => clauses.iter().all(|clause| clause.matches(name)),
        }
    }
}

impl From<Figures> for Listed {
    fn from(figures: Figures) -> Self {
        let all = [
            figures.input_mtok,
            figures.output_mtok,
            figures.cache_read_mtok,
            figures.cache_write_5m_mtok.or(figures.cache_write_mtok),
            figures.cache_write_1h_mtok,
            figures.output_reasoning_mtok,
            figures.requests_kcount,
        ];
        let for_input = |tokens: u64| {
            let [input, output, cached_input, cache_write, cache_write_1h, reasoning, per_thousand_calls] =
                all.each_ref().map(|figure| figure.as_ref().map(|figure| figure.for_input(tokens)));
            let (per_call, above) = (per_thousand_calls.map(|price| price.scaled(1, 1000)), Default::default());
            PriceConfig { input, output, cached_input, cache_write, cache_write_1h, reasoning, per_call, above }
        };
        let starts: BTreeSet<_> = all.iter().flatten().flat_map(Figure::tiers).map(|tier| tier.start).collect();
        let above = starts.into_iter().map(|start| (start, for_input(start.saturating_add(1)))).collect();
        let config = PriceConfig { above, ..for_input(0) };
        Self(config.input.map(|_| Arc::new(Price::new(&config))))
    }
}

impl Figure {
    fn tiers(&self) -> &[Tier] {
        match self {
            Self::Flat(_) => &[],
            Self::Tiered { tiers, .. } => tiers,
        }
    }

    fn for_input(&self, tokens: u64) -> Usd {
        let (Self::Flat(base) | Self::Tiered { base, .. }) = self;
        let reached = self.tiers().iter().filter(|tier| tokens > tier.start).max_by_key(|tier| tier.start);
        reached.map_or(base.0, |tier| tier.price.0)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Regex::new(&text).map(Self).map_err(|_| format!("`{text}` is not a regular expression"))
    }
}

impl TryFrom<String> for UtcTime {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, jiff::Error> {
        let dated = format!("2000-01-01T{text}");
        let pieces = Pieces::parse(&dated)?;
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        Ok(Self(pieces.time().unwrap_or_default().wrapping_sub(offset.duration_since(Offset::UTC))))
    }
}

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        Usd::from_f64(dollars).map(Self).ok_or("a price is a number from zero up")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::Need;

    #[test]
    fn the_last_price_whose_condition_holds_is_used() {
        let schedule: Schedule = serde_json::from_str(
            r#"[{"prices": {"input_mtok": 1}},
                {"constraint": {"start_date": "2026-06-10"}, "prices": {"input_mtok": 2}},
                {"constraint": {"start_time": "06:00:00+08:00", "end_time": "02:00:00Z"}, "prices": {"input_mtok": 3}}]"#,
        )
        .unwrap();
        for (moment, dollars) in [
            ("2026-06-09T21:59Z", "1"),
            ("2026-06-09T22:00Z", "3"),
            ("2026-06-10T01:59Z", "3"),
            ("2026-06-10T02:00Z", "2"),
        ] {
            let price = schedule.at(|| moment.parse().unwrap()).unwrap();
            assert_eq!(price.plain_cost(Need { prompt: 1_000_000, output: 0 }).to_string(), dollars, "{moment}");
        }
    }
}
