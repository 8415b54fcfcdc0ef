//! `routes`: which calls go to which providers.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::{Balance, CacheConfig, CanaryConfig, Header, Interval, JsonText, List, Located, Place, Score, Tag};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RouteConfig {
    pub name: Option<String>,
    /// A glob over the model that clients send.
    pub model: Option<String>,
    /// Globs over paths that are passed through, in place of `model`.
    pub paths: List<String>,
    pub when: When,
    pub targets: List<TargetConfig>,
    pub fallback: List<TargetConfig>,
    pub balance: Balance,
    pub canary: Option<CanaryConfig>,
    pub timeouts: Timeouts,
    pub hedge_after: Option<Interval>,
    /// Repeats to an instance that has already failed this call. One by default.
    pub retries: Option<u8>,
    /// Lets a tenant use provider-side ids that it did not make through the gateway.
    pub foreign_ids: bool,
    pub cache: Option<CacheConfig>,
    #[serde(deserialize_with = "super::discovery::opt_in")]
    pub capture: Option<super::CaptureConfig>,
    pub plugins: Vec<super::PluginConfig>,
    #[serde(skip)]
    pub place: Place,
}

impl RouteConfig {
    /// What logs and metrics call this route.
    pub fn name(&self) -> &str {
        self.name.as_ref().or(self.model.as_ref()).or(self.paths.first()).map_or("", String::as_str)
    }

    pub fn all_targets(&self) -> impl Iterator<Item = &TargetConfig> {
        self.targets.iter().chain(self.fallback.iter()).chain(self.canary.iter().map(|canary| &canary.target))
    }
}

/// Whether a name can be cut at its `*`, as a target's `model` and its route's must be for one to follow the other.
pub fn has_one_star(glob: &str) -> bool {
    glob.matches('*').count() == 1 && !glob.contains('?')
}

/// Conditions that must all hold.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct When {
    pub tenant: Option<List<Located<String>>>,
    /// A glob for each header's value.
    pub header: HashMap<Header, String>,
    pub min_prompt_tokens: Option<u64>,
    pub max_prompt_tokens: Option<u64>,
    pub tools: Option<bool>,
    pub images: Option<bool>,
    /// Any one of them, from the request or from its tenant.
    pub tags: List<Tag>,
    pub min_complexity: Option<Score>,
    pub max_complexity: Option<Score>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetConfig {
    pub provider: Located<String>,
    /// Without it, the client's is kept. A `*` stands for what the route's `*` matched.
    pub model: Option<String>,
    /// One by default. Zero takes the target out of the route.
    pub weight: Option<u32>,
    /// Top-level fields to set.
    #[serde(default)]
    pub set: BTreeMap<String, JsonText>,
    /// Top-level fields to remove.
    #[serde(default)]
    pub drop: List<String>,
    /// Types of tool to leave out, such as `web_search`.
    #[serde(default)]
    pub drop_tools: List<String>,
    pub context_window: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Timeouts {
    pub connect: Interval,
    /// For one attempt at a stream to bring content.
    pub first_token: Interval,
    /// For one attempt at a plain call to bring its answer.
    pub answer: Interval,
    /// Between a stream's events.
    pub idle: Interval,
    /// For the whole call, with all its attempts.
    pub total: Interval,
}

impl Default for Timeouts {
    fn default() -> Self {
        // Silent reasoning looks like a stall, so the waits for a model are long.
        let thinking = Interval::seconds(600);
        Self {
            connect: Interval::seconds(5),
            first_token: thinking,
            answer: thinking,
            idle: thinking,
            total: Interval::seconds(3600),
        }
    }
}
