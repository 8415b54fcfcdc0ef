//! One route's cache settings, compiled: which requests may be cached, and under which key.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::HeaderName;
use smallvec::SmallVec;

use super::directives::{CONVERSATION_HEADER, is_incidental};
use super::key::{Key, KeyWriter};
use super::present::PresentMoment;
use super::prompt::Prompt;
use super::semantic::Semantic;
use super::stateful;
use crate::call::{Call, Origin};
use crate::config::{CacheConfig, CacheRefresh, CacheScope, Config, ConfigError, Mode, RouteConfig};
use crate::routing::{ModelName, Route};
use crate::wire::json::Json;
use crate::wire::request::Edit;
use crate::wire::{Endpoint, Request};

/// Changing how keys are made needs a new one, so that hosts of two versions never mistake each other's entries.
const KEY_VERSION: &str = "tokenweir cache key 1";

/// Those of the headers that reach every provider which can change its answer.
const DECISIVE_HEADERS: [&str; 4] = ["accept-language", "anthropic-beta", "anthropic-version", "openai-beta"];

static EDITIONS: AtomicU64 = AtomicU64::new(0);

pub struct Policy {
    pub route: Arc<str>,
    pub(super) route_index: usize,
    /// Differs for each compilation, since a reload can change what is admitted and keep the keys.
    pub(super) edition: u64,
    pub(super) ttl: Duration,
    pub(super) admit_after: u8,
    pub(super) refresh: Option<CacheRefresh>,
    pub(super) coalesce: bool,
    pub semantic: Option<Semantic>,
    scope: CacheScope,
    /// The route and its targets.
    digest: Key,
    /// Fallbacks included.
    providers: Vec<String>,
    targets: Vec<(ModelName, Vec<Edit>)>,
    headers: Vec<HeaderName>,
    forwarding: bool,
    present_moment: Option<PresentMoment>,
}

impl Policy {
    /// `None` for a route with no cache.
    pub fn compile(config: &Config, route: &Route) -> Result<Option<Arc<Self>>, ConfigError> {
        let Some((written, Some(cache))) = config.routes.get(route.index).map(|route| (route, &route.cache)) else {
            return Ok(None);
        };
        check(config, written, cache)?;
        let providers = written.all_targets().filter_map(|target| config.providers.get(&*target.provider));
        let passed = providers.flat_map(|provider| provider.pass_headers.iter()).filter(|name| !is_incidental(&name.0));
        let named = passed.chain(cache.vary.iter()).map(|name| name.0.clone());
        Ok(Some(Arc::new(Self {
            route: route.name.clone(),
            route_index: route.index,
            edition: EDITIONS.fetch_add(1, Relaxed),
            ttl: cache.ttl.0,
            admit_after: cache.admit_after.get(),
            refresh: cache.refresh,
            coalesce: cache.coalesce,
            semantic: Semantic::compile(config, written, cache)?,
            scope: cache.scope.clone(),
            digest: digest(config, written),
            providers: written.all_targets().map(|target| target.provider.value.clone()).collect(),
            targets: route.targets.iter().map(|target| (target.model.clone(), target.edits.clone())).collect(),
            headers: DECISIVE_HEADERS.map(HeaderName::from_static).into_iter().chain(named).collect(),
            forwarding: config.mode() == Mode::Forwarding,
            present_moment: PresentMoment::compile(cache)?,
        })))
    }

    /// Goes only by what an alias covers.
    pub(super) fn admits(&self, call: &Call, prompt: &Prompt<'_>) -> bool {
        let request = &call.request;
        let is_about_now = |words: &PresentMoment| prompt.texts.iter().any(|text| words.occurs_in(*text));
        let involves_provider = |(model, edits): &(ModelName, Vec<Edit>)| {
            stateful::involves_provider(request, edits, &model.for_request(&request.facts().model))
        };
        !matches!(request.endpoint(), Endpoint::CountTokens | Endpoint::Compact)
            && (self.scope != CacheScope::Conversation || conversation(call).is_some())
            && !self.targets.iter().any(involves_provider)
            && !self.present_moment.as_ref().is_some_and(is_about_now)
    }

    /// Whether the answer is from a model of the route's own targets, and not from a stand-in.
    pub(super) fn is_own_model(&self, origin: &Origin, requested: &str) -> bool {
        self.targets.iter().any(|(model, _)| model.for_request(requested) == *origin.model)
    }

    /// The start of a key: everything about a call but its body.
    pub(super) fn setting(&self, call: &Call, may_use: impl Fn(&str) -> bool) -> KeyWriter {
        let mut key = KeyWriter::default();
        key.bytes(&self.digest.0).text(call.request.endpoint().path());
        let tenant = call.caller.tenant_name.as_deref().unwrap_or("");
        match &self.scope {
            CacheScope::Tenant => key.text("tenant").text(tenant),
            CacheScope::Conversation => key.text("conversation").text(tenant).bytes(conversation(call).unwrap_or(b"")),
            CacheScope::Shared(name) => key.text("shared").text(name),
        };
        for barred in self.providers.iter().filter(|provider| !may_use(provider)) {
            key.text(barred);
        }
        self.write_headers(call, key.end());
        key.end().text(call.query.as_deref().filter(|_| self.forwarding).unwrap_or(""));
        for material in &call.cache.key_material {
            key.text(material);
        }
        key.end();
        key
    }

    /// In forwarding mode every header reaches the provider, and any of them could be the credential.
    fn write_headers(&self, call: &Call, key: &mut KeyWriter) {
        let counts = |name| self.headers.contains(name) || self.forwarding && !is_incidental(name);
        let mut headers: SmallVec<[_; 8]> = call.headers.iter().filter(|(name, _)| counts(*name)).collect();
        // Node's `fetch` sends this unasked.
        headers.retain(|(name, value)| *name != "accept-language" || *value != "*");
        headers.sort_by_key(|(name, _)| name.as_str());
        for (name, value) in headers {
            key.text(name.as_str()).bytes(value.as_bytes());
        }
    }
}

fn conversation(call: &Call) -> Option<&[u8]> {
    call.headers.get(CONVERSATION_HEADER).map(|name| name.as_bytes()).filter(|name| !name.is_empty())
}

/// The key of a setting and a body, without `hole` and the fields that only choose the answer's form.
pub(super) fn context(mut key: KeyWriter, request: &Request, hole: Option<Json<'_>>) -> Key {
    let mut fields: SmallVec<[_; 8]> = request.fields().filter(|(name, _)| name != "stream").collect();
    fields.sort_by(|one, other| one.0.cmp(&other.0));
    for (name, value) in fields {
        if name != "stream_options" {
            key.text(&name).json(value, hole);
            continue;
        }
        let mut options: SmallVec<[_; 2]> = value.members().filter(|(name, _)| *name != b"include_usage").collect();
        options.sort_by_key(|(name, _)| *name);
        for (option, value) in options {
            key.end().bytes(option).json(value, None);
        }
    }
    key.finish()
}

/// Provider keys are left out, so that rotating one keeps the entries.
fn digest(config: &Config, route: &RouteConfig) -> Key {
    let mut key = KeyWriter::default();
    key.text(KEY_VERSION).text(route.name());
    // Routes of one name may add different context after a miss. Their other conditions are on what is in the key.
    let headers = route.when.header.iter().map(|(name, glob)| format!("{}: {glob}", name.0));
    let mut conditions: Vec<_> = headers.chain(route.when.tags.iter().map(|tag| tag.0.clone())).collect();
    conditions.sort();
    for condition in conditions {
        key.end().text(&condition);
    }
    for target in route.targets.iter().filter(|target| target.weight != Some(0)) {
        key.text(&target.provider).text(target.model.as_deref().unwrap_or(""));
        for (field, value) in &target.set {
            key.text(field).bytes(value.0.as_ref());
        }
        key.end().text(&target.drop.join(",")).text(&target.drop_tools.join(","));
        if let Some(provider) = config.providers.get(&*target.provider) {
            let secrets: Vec<_> = provider.credentials().collect();
            let headers = provider.headers.iter().filter(|(_, value)| !secrets.iter().any(|key| key == value.expose()));
            let headers = headers.map(|(name, value)| format!("{}: {}", name.0, value.expose()));
            let mut parts: Vec<_> = provider.url.iter().map(ToString::to_string).chain(headers).collect();
            parts.sort();
            key.text(&parts.join("\n")).bytes(&provider.default_max_tokens.map_or(0, u32::from).to_be_bytes());
        }
    }
    key.finish()
}

fn check(config: &Config, route: &RouteConfig, cache: &CacheConfig) -> Result<(), ConfigError> {
    let problem = if route.model.is_none() {
        "what a route passes through by `paths` is not read, so it cannot be cached. Remove `cache`."
    } else if cache.ttl.0.is_zero() {
        "`ttl` cannot be zero. Give a time such as 1h, or remove `cache`."
    } else if cache.refresh.is_some_and(|refresh| refresh.before.0 >= cache.ttl.0) {
        "every hit would refresh its entry. Make `refresh.before` shorter than `ttl`."
    } else if matches!(cache.scope, CacheScope::Shared(_)) && config.mode() == Mode::Forwarding {
        "only the provider checks a forwarded credential, so anyone could read a shared scope. Add `tenants`, or remove `scope`."
    } else {
        return Ok(());
    };
    Err(cache.place.error(problem))
}
