//! A route and its targets, compiled.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use super::strategy::{self, Notes, Strategy};
use super::{Canary, Memory, ModelName, ProviderHealth};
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
    pub canary: Option<Box<Canary>>,
    /// Whether there is more than one instance to send a call to.
    pub has_choice: bool,
    pub timeouts: Timeouts,
    pub hedge_after: Option<Duration>,
    pub retries: u8,
    pub foreign_ids: bool,
    pub(super) strategy: Option<Arc<dyn Strategy>>,
    pub(super) turn: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Shared,
    Fallback,
    Canary,
}

pub struct Target {
    /// `provider/model`, with `*` where the client's name is kept.
    pub name: String,
    pub role: Role,
    pub provider: ProviderId,
    pub health: Arc<ProviderHealth>,
    pub model: ModelName,
    pub weight: u32,
    /// A fixed model name, then `drop`, then `set`.
    pub edits: Vec<Edit>,
    pub drop_tools: Vec<String>,
    pub context_window: Option<u64>,
    /// Among its route's targets, and then its fallbacks.
    pub(super) position: usize,
    /// The name with the changes to the body: what is learnt about it is kept under this.
    pub(super) identity: String,
    /// A hash of that, which every host agrees on.
    pub(super) seed: u32,
    pub(super) instance_turn: AtomicUsize,
}

impl Route {
    /// `provider` finds a provider by its name. `memory_key` tells the route from others of the same name.
    pub(super) fn new(
        index: usize,
        config: &RouteConfig,
        provider: impl Fn(&str) -> Option<(ProviderId, Arc<ProviderHealth>)>,
        (memory, memory_key): (&Memory, &str),
    ) -> Self {
        let one = |target: &TargetConfig, role, position| {
            Some(Target::new(target, config, provider(&target.provider)?, role, position))
        };
        let compile = |targets: &[TargetConfig], role, first: usize| -> Vec<Target> {
            let in_use = targets.iter().filter(|target| target.weight != Some(0));
            in_use.zip(first..).filter_map(|(target, position)| one(target, role, position)).collect()
        };
        let targets = compile(&config.targets, Role::Shared, 0);
        let fallback = compile(&config.fallback, Role::Fallback, targets.len());
        let canary = config.canary.as_ref().and_then(|canary| {
            let target = one(&canary.target, Role::Canary, targets.len() + fallback.len())?;
            Some(Box::new(Canary::new(config.name(), canary, target, memory)))
        });
        let instances: usize = targets.iter().chain(&fallback).map(|target| target.health.instances.len()).sum();
        Self {
            index,
            name: config.name().into(),
            strategy: strategy::build(config.balance, &Notes { memory, route: memory_key, targets: &targets }),
            has_choice: instances > 1 || canary.is_some(),
            targets,
            fallback,
            canary,
            timeouts: config.timeouts,
            hedge_after: config.hedge_after.map(|after| after.0),
            retries: config.retries.unwrap_or(1),
            foreign_ids: config.foreign_ids,
            turn: AtomicU64::new(0),
        }
    }

    /// Whether a rating of its answers would change anything.
    pub fn takes_feedback(&self) -> bool {
        self.canary.is_some() || self.strategy.as_ref().is_some_and(|strategy| strategy.takes_feedback())
    }

    /// Without the canary.
    pub fn all_targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().chain(&self.fallback)
    }
}

impl Target {
    fn new(
        config: &TargetConfig,
        route: &RouteConfig,
        (provider, health): (ProviderId, Arc<ProviderHealth>),
        role: Role,
        position: usize,
    ) -> Self {
        let model = ModelName::new(route.model.as_deref(), config.model.as_deref());
        let rename = config
            .model
            .as_ref()
            .filter(|_| model.is_fixed())
            .into_iter()
            .map(|model| Edit::set("model", quote(model)));
        let dropped = config.drop.iter().map(|field| Edit::remove(field.clone()));
        let set = config.set.iter().map(|(field, value)| Edit::set(field.clone(), value.0.clone()));
        let name = format!("{}/{}", *config.provider, config.model.as_deref().unwrap_or("*"));
        let changes = config.set.iter().map(|(field, value)| format!("{field}={}", value.0));
        let changes: Vec<_> = changes.chain(config.drop.iter().chain(config.drop_tools.iter()).cloned()).collect();
        let identity = format!("{name} {}", changes.join(" "));
        Self {
            name,
            role,
            position,
            seed: crc32fast::hash(identity.as_bytes()).rotate_left(13),
            identity,
            provider,
            health,
            model,
            weight: config.weight.unwrap_or(1),
            edits: rename.chain(dropped).chain(set).collect(),
            drop_tools: config.drop_tools.to_vec(),
            context_window: config.context_window,
            instance_turn: AtomicUsize::new(0),
        }
    }

    pub fn model_for<'a>(&'a self, requested: &'a str) -> Cow<'a, str> {
        self.model.for_request(requested)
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
