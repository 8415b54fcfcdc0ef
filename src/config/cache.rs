//! `cache`: at the top level, the memory that all routes share; on a route, what is kept and for whom.

use std::num::{NonZeroU8, NonZeroU32};

use serde::{Deserialize, Deserializer};

use super::{Header, Interval, List, Located, Place, Shape, Size};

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
    /// The rest is for `match: semantic`.
    pub accept: Option<CacheAccept>,
    /// The least cosine. The default depends on `accept`.
    pub threshold: Option<f32>,
    pub embedder: Option<CacheEmbedder>,
    /// How long a request waits for the embedder before it misses.
    pub embed_timeout: Interval,
    pub judge: Option<CacheJudge>,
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
            accept: None,
            threshold: None,
            embedder: None,
            embed_timeout: Interval::seconds(2),
            judge: None,
            place: Place::here(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheMatch {
    Exact,
    Semantic,
}

/// What it takes for a similar question to count as the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheAccept {
    Strict,
    Judge,
    Similarity,
}

#[derive(Clone, Debug)]
pub enum CacheEmbedder {
    /// A Hugging Face name, or a folder.
    Local(Located<String>),
    Route(EmbeddingsRoute),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmbeddingsRoute {
    /// The model that a client would ask the gateway for.
    pub route: Located<String>,
    /// The most tokens that the model reads. 256 by default.
    pub window: Option<u64>,
}

impl<'de> Deserialize<'de> for CacheEmbedder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Shape::here() {
            Shape::Map => EmbeddingsRoute::deserialize(deserializer).map(Self::Route),
            _ => Located::deserialize(deserializer).map(Self::Local),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheJudge {
    /// The model that a client would ask the gateway for.
    pub route: Located<String>,
    /// Two seconds by default.
    pub timeout: Option<Interval>,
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
