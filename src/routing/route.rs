//! A route and its targets, compiled.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use super::ProviderHealth;
use crate::config::{RouteConfig, TargetConfig, Timeouts};
use crate::wire::json::{Json, quote};
use crate::wire::request::{Edit, OUTPUT_CAP_FIELDS};

/// A provider's position in its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProviderId(pub usize);

pub struct Route {
    /// Its position in the configuration.
    pub index: usize,
    pub name: Arc<str>,
    /// These share the load.
    pub targets: Vec<Target>,
    /// These are tried in order when the others fail.
    pub fallback: Vec<Target>,
    pub timeouts: Timeouts,
    pub hedge_after: Option<Duration>,
    pub retries: u8,
    pub foreign_ids: bool,
    pub(super) turn: AtomicU64,
}

pub struct Target {
    pub provider: ProviderId,
    pub health: Arc<ProviderHealth>,
    /// The name that the provider is asked for. Without it, the client's is kept.
    pub model: Option<Arc<str>>,
    pub weight: u32,
    /// The new model name, then `drop`, then `set`.
    pub edits: Vec<Edit>,
    pub drop_tools: Vec<String>,
    pub context_window: Option<u64>,
    pub(super) instance_turn: AtomicUsize,
}

impl Route {
    /// `provider` finds a provider by its name.
    pub fn new(
        index: usize,
        config: &RouteConfig,
        provider: impl Fn(&str) -> Option<(ProviderId, Arc<ProviderHealth>)>,
    ) -> Self {
        let compile = |targets: &[TargetConfig]| {
            let in_use = targets.iter().filter(|target| target.weight != Some(0));
            in_use.filter_map(|target| Some(Target::new(target, provider(&target.provider)?))).collect()
        };
        Self {
            index,
            name: config.name().into(),
            targets: compile(&config.targets),
            fallback: compile(&config.fallback),
            timeouts: config.timeouts,
            hedge_after: config.hedge_after.map(|after| after.0),
            retries: config.retries.unwrap_or(1),
            foreign_ids: config.foreign_ids,
            turn: AtomicU64::new(0),
        }
    }

    pub fn all_targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().chain(&self.fallback)
    }
}

impl Target {
    fn new(config: &TargetConfig, (provider, health): (ProviderId, Arc<ProviderHealth>)) -> Self {
        let rename = config.model.iter().map(|model| Edit::set("model", quote(model)));
        let dropped = config.drop.iter().map(|field| Edit::remove(field.clone()));
        let set = config.set.iter().map(|(field, value)| Edit::set(field.clone(), value.0.clone()));
        Self {
            provider,
            health,
            model: config.model.as_deref().map(Into::into),
            weight: config.weight.unwrap_or(1),
            edits: rename.chain(dropped).chain(set).collect(),
            drop_tools: config.drop_tools.to_vec(),
            context_window: config.context_window,
            instance_turn: AtomicUsize::new(0),
        }
    }

    pub fn model_for<'a>(&'a self, requested: &'a str) -> &'a str {
        self.model.as_deref().unwrap_or(requested)
    }

    /// The most output that this target may give for a request with the cap `sent`, if there is a bound.
    pub fn output_cap(&self, sent: Option<u64>) -> Option<u64> {
        let mut caps = self.edits.iter().filter(|edit| OUTPUT_CAP_FIELDS.contains(&&*edit.field)).peekable();
        if caps.peek().is_none() {
            return sent;
        }
        let set = caps.filter_map(|edit| Json::trusted(edit.value.as_ref()?).as_u64()).max();
        // The client's cap may be in a field that is left alone.
        set.map(|set| set.max(sent.unwrap_or(0)))
    }
}
