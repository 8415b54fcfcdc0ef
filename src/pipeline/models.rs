//! `GET /v1/models`: the models that the caller can use.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::HeaderMap;

use super::{Pipeline, route};
use crate::call::{Answer, Caller};
use crate::config::{Mode, ProviderKind};
use crate::wire::json::{Json, quote};
use crate::wire::{ApiError, Dialect};

const PROVIDER_LIST_TIMEOUT: Duration = Duration::from_secs(3);

impl Pipeline {
    /// Whether the gateway answers by itself. Where keys are forwarded, a provider that the client can read does.
    pub fn lists_models(&self, headers: &HeaderMap) -> bool {
        let client = Dialect::of_client(headers);
        self.snapshot.mode != Mode::Forwarding
            || self.snapshot.providers().iter().any(|provider| !speaks(provider.upstream.vendor.kind, client))
    }

    /// All of them, or the one named `only`, in the shape that the client's SDK expects.
    pub async fn models(&self, caller: &Caller, headers: &HeaderMap, only: Option<&str>) -> Result<Answer, ApiError> {
        let client = Dialect::of_client(headers);
        let mut models = self.listed_by_providers(caller, headers).await;
        let tenant = caller.tenant_name.as_ref().and_then(|name| self.snapshot.config.tenants.get(&**name));
        let granted = tenant.and_then(|tenant| tenant.models.as_deref()).unwrap_or_default();
        let granted = granted.iter().map(String::as_str).filter(|name| !name.contains(['*', '?']));
        for name in self.snapshot.routes.model_names().chain(granted) {
            models.entry(name.into()).or_insert_with(|| describe(name, client));
        }
        models.retain(|name, _| self.can_use(caller, name));
        if let Some(name) = only {
            return Ok(Answer::json(models.remove(name).ok_or_else(|| route::model_not_found(name))?));
        }
        let [first, last] = [models.first_key_value(), models.last_key_value()]
            .map(|entry| entry.map_or_else(|| "null".into(), |(name, _)| quote(name)));
        let data = models.into_values().collect::<Vec<_>>().join(",");
        Ok(Answer::json(match client {
            Dialect::Anthropic => {
                format!(r#"{{"data":[{data}],"has_more":false,"first_id":{first},"last_id":{last}}}"#)
            }
            _ => format!(r#"{{"object":"list","data":[{data}]}}"#),
        }))
    }

    fn can_use(&self, caller: &Caller, model: &str) -> bool {
        let access = &self.snapshot.tenant(caller).access;
        let route = self.snapshot.routes.for_listing(caller.tenant_name.as_deref(), model);
        access.allows_model(model)
            && route.is_some_and(|route| {
                route
                    .all_targets()
                    .any(|target| access.allows_provider(&self.snapshot.provider(target.provider).upstream.name))
            })
    }

    /// Only its provider knows the names behind a glob. One that does not answer adds nothing.
    async fn listed_by_providers(&self, caller: &Caller, headers: &HeaderMap) -> BTreeMap<String, String> {
        let access = &self.snapshot.tenant(caller).access;
        let lists = self.snapshot.routes.glob_routes(caller.tenant_name.as_deref()).map(|(glob, route)| async move {
            let mut targets = route.targets.iter().filter(|target| !target.model.is_fixed());
            let target = targets
                .find(|target| access.allows_provider(&self.snapshot.provider(target.provider).upstream.name))?;
            let provider = &self.snapshot.provider(target.provider).upstream;
            let is_up = |&instance: &usize| {
                let health = &target.health.instances[instance];
                health.is_present() && health.passes_checks() && health.report(Instant::now()).iter().all(|(_, up)| *up)
            };
            let instance = &provider.instances[(0..provider.instances.len()).find(is_up).unwrap_or(0)];
            let (kind, client) = (provider.vendor.kind, Dialect::of_client(headers));
            let (path, list, key) = listing(kind)?;
            let fetched = provider.get_for(headers, instance, path, route.timeouts.connect.0);
            let body = tokio::time::timeout(PROVIDER_LIST_TIMEOUT, fetched).await.ok()?.ok()?;
            let named = Json::parse(&body).ok()?.get(list)?.items().filter_map(|entry| {
                let name = entry.get(key)?.as_str()?;
                let name = if kind == ProviderKind::Gemini { name.trim_start_matches("models/") } else { &name };
                let asked = target.model.for_client(name)?;
                let own = (speaks(kind, client) && asked == name).then(|| String::from_utf8_lossy(entry.raw()));
                Some((asked.to_string(), own.map_or_else(|| describe(&asked, client), String::from)))
            });
            Some(named.filter(|(name, _)| glob.matches(name)).collect::<Vec<_>>())
        });
        join_all(lists).await.into_iter().flatten().flatten().collect()
    }
}

/// Where a kind lists its models: the path, the key of the list, and the key of a name.
fn listing(kind: ProviderKind) -> Option<(&'static str, &'static str, &'static str)> {
    match kind {
        ProviderKind::OpenAi => Some(("/models", "data", "id")),
        ProviderKind::Anthropic => Some(("/models?limit=1000", "data", "id")),
        ProviderKind::Gemini => Some(("/models?pageSize=1000", "models", "name")),
        // Azure lists what could be deployed, not what is; Bedrock's runtime lists nothing.
        ProviderKind::Azure | ProviderKind::Bedrock => None,
    }
}

/// Whether the client can read this kind's list as it is.
fn speaks(kind: ProviderKind, client: Dialect) -> bool {
    matches!((kind, client), (ProviderKind::OpenAi, Dialect::Chat) | (ProviderKind::Anthropic, Dialect::Anthropic))
}

fn describe(name: &str, client: Dialect) -> String {
    let name = quote(name);
    match client {
        Dialect::Anthropic => {
            format!(r#"{{"type":"model","id":{name},"display_name":{name},"created_at":"1970-01-01T00:00:00Z"}}"#)
        }
        _ => format!(r#"{{"id":{name},"object":"model","created":0,"owned_by":"tokenweir"}}"#),
    }
}
