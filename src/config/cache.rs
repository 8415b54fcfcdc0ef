//! `cache`: at the top level, the memory that all routes share; on a route, what is kept and for whom.

use std::num::{NonZeroU8, NonZeroU32};

use serde::{Deserialize, Deserializer};

use super::{Header, Interval, List, Place, Shape, Size};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CacheLimits {
    pub memory: Size,
    /// The largest answer that is kept, and how far a reader of a shared stream may fall behind.
    pub max_entry: Size,
}

impl Default for CacheLimits {
    fn default() -> Self {
        Self { memory: Size::mebibytes(256), max_entry: Size::mebibytes(8) }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CacheConfig {
    #[serde(rename = "match")]
    pub matching: CacheMatch,
    pub ttl: Interval,
    pub scope: CacheScope,
    /// How often a request must have been seen before its answer is kept.
    pub admit_after: NonZeroU8,
    pub refresh: Option<CacheRefresh>,
    /// Whether identical requests in flight share one call.
    pub coalesce: bool,
    /// A question with one of these is about the present moment. They replace the built-in list.
    pub bypass_words: Option<List<String>>,
    /// More request headers for the key.
    pub vary: List<Header>,
    #[serde(skip)]
    pub place: Place,
}

impl Default for CacheConfig {
    fn default() -> Self {
        Self {
            matching: CacheMatch::Exact,
            ttl: Interval::seconds(3600),
            scope: CacheScope::Tenant,
            admit_after: NonZeroU8::MIN,
            refresh: None,
            coalesce: true,
            bypass_words: None,
            vary: List::default(),
            place: Place::here(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheMatch {
    Exact,
}

/// Who may be given an answer that somebody else asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheScope {
    Tenant,
    Conversation,
    Shared(String),
}

impl<'de> Deserialize<'de> for CacheScope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Named {
            shared: String,
        }
        if matches!(Shape::here(), Shape::Map) {
            return Ok(Self::Shared(Named::deserialize(deserializer)?.shared));
        }
        match String::deserialize(deserializer)?.as_str() {
            "tenant" => Ok(Self::Tenant),
            "conversation" => Ok(Self::Conversation),
            other => Err(serde::de::Error::custom(format!(
                "`{other}` is not a scope. Write `tenant`, `conversation` or `{{ shared: NAME }}`."
            ))),
        }
    }
}

/// An entry that has had `hits`, and is hit within `before` of its end, is fetched again in the background.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheRefresh {
    pub hits: NonZeroU32,
    pub before: Interval,
}
