//! `GET /v1/models`: the models that the caller can use.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::{Pipeline, route};
use crate::call::{Answer, Caller};
use crate::routing::Candidate;
use crate::wire::ApiError;
use crate::wire::json::{Json, quote};

const PROVIDER_LIST_TIMEOUT: Duration = Duration::from_secs(3);

impl Pipeline {
    /// All of them, or the one named `only`.
    pub async fn models(&self, caller: &Caller, only: Option<&str>) -> Result<Answer, ApiError> {
        let ours =
            |name: &str| format!(r#"{{"id":{},"object":"model","created":0,"owned_by":"tokenweir"}}"#, quote(name));
        let mut models = self.listed_by_providers(caller).await;
        let tenant = caller.tenant_name.as_ref().and_then(|name| self.snapshot.config.tenants.get(&**name));
        let granted = tenant.and_then(|tenant| tenant.models.as_deref()).unwrap_or_default();
        let granted = granted.iter().map(String::as_str).filter(|name| !name.contains(['*', '?']));
        for name in self.snapshot.routes.model_names().chain(granted) {
            models.entry(name.into()).or_insert_with(|| ours(name));
        }
        models.retain(|name, _| self.can_use(caller, name));
        Ok(Answer::json(match only {
            Some(name) => models.remove(name).ok_or_else(|| route::model_not_found(name))?,
            None => format!(r#"{{"object":"list","data":[{}]}}"#, models.into_values().collect::<Vec<_>>().join(",")),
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
    async fn listed_by_providers(&self, caller: &Caller) -> BTreeMap<String, String> {
        let access = &self.snapshot.tenant(caller).access;
        let lists = self.snapshot.routes.glob_routes(caller.tenant_name.as_deref()).map(|(glob, route)| async move {
            let mut targets = route.targets.iter().filter(|target| target.model.is_none());
            let target = targets
                .find(|target| access.allows_provider(&self.snapshot.provider(target.provider).upstream.name))?;
            let provider = &self.snapshot.provider(target.provider).upstream;
            let is_up = |&instance: &usize| {
                Candidate { target, instance }.health().report(Instant::now()).iter().all(|(_, up)| *up)
            };
            let instance = &provider.instances[(0..provider.instances.len()).find(is_up).unwrap_or(0)];
            let fetched = tokio::time::timeout(
                PROVIDER_LIST_TIMEOUT,
                provider.get(instance, "/models", route.timeouts.connect.0),
            );
            let body = fetched.await.ok()?.ok()?;
            let entries = Json::parse(&body).ok()?.get("data")?.items();
            let named = entries.filter_map(|entry| {
                Some((entry.get("id")?.as_str()?.into_owned(), String::from_utf8(entry.raw().into()).ok()?))
            });
            Some(named.filter(|(name, _)| glob.matches(name)).collect::<Vec<_>>())
        });
        join_all(lists).await.into_iter().flatten().flatten().collect()
    }
}
