//! `prices` and `price_list`: what calls cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::{FilePath, Located, Shape};
use crate::money::Usd;

/// US dollars per million tokens.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PriceConfig {
    pub input: Option<Usd>,
    pub output: Option<Usd>,
    pub cached_input: Option<Usd>,
    pub cache_write: Option<Usd>,
    pub cache_write_1h: Option<Usd>,
    pub reasoning: Option<Usd>,
    /// Dollars for each call, on top of its tokens.
    pub per_call: Option<Usd>,
    /// The prices of a whole call whose input is longer than this many tokens.
    pub above: BTreeMap<u64, PriceConfig>,
}

/// A file in the genai-prices format: its path, or `{ file, providers }`.
#[derive(Debug)]
pub struct PriceListConfig {
    pub file: Located<FilePath>,
    /// The list's id for each provider that its URL or name does not give away.
    pub providers: BTreeMap<String, Located<String>>,
}

impl<'de> Deserialize<'de> for PriceListConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Long {
            file: Located<FilePath>,
            #[serde(default)]
            providers: BTreeMap<String, Located<String>>,
        }
        match Shape::here() {
            Shape::Map => Long::deserialize(deserializer).map(|Long { file, providers }| Self { file, providers }),
            _ => Located::deserialize(deserializer).map(|file| Self { file, providers: BTreeMap::new() }),
        }
    }
}
