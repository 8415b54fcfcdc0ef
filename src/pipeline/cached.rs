//! Where the cache joins the request's path. It sits above translation, so it sees the caller's dialect.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;

use super::{Pipeline, route};
use crate::cache::Policy;
use crate::call::{Answer, CacheHints, Call, Caller, TenantId};
use crate::config::suggest;
use crate::telemetry::{Journal, Outcome};
use crate::wire::{ApiError, Endpoint, Request};

impl Pipeline {
    pub(super) async fn answer_cached(&self, policy: &Arc<Policy>, mut call: Call) -> Answer {
        call.cache.looking_since = call.journal.trace().map(|_| Instant::now());
        let access = &self.snapshot.tenant(&call.caller).access;
        self.services.cache.answer(policy, call, |provider| access.allows_provider(provider)).await
    }

    /// The rest of the path, for a call that the cache could not answer.
    pub(super) async fn answer_missed(&self, call: Call, route: usize) -> Result<Answer, ApiError> {
        let route = self.snapshot.routes.routes().nth(route);
        let route = route.ok_or_else(|| route::model_not_found(&call.request.facts().model))?;
        self.ask_after_miss(call, route).await
    }

    pub fn cache_policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.snapshot.routes.routes().filter_map(|route| self.snapshot.cache_policy(route))
    }

    /// Starts to fetch and load the models that routes name, ahead of their first request.
    pub fn prepare_cache(&self) {
        for semantic in self.cache_policies().filter_map(|policy| policy.semantic.as_ref()) {
            self.services.cache.matcher.prepare(semantic);
        }
        self.snapshot.plugins.all().iter().for_each(|instance| instance.plugin.start());
    }

    pub fn takes_cached_route(&self, call: &Call) -> Result<bool, ApiError> {
        let route = route::choose(&self.snapshot, &call.caller, &call.headers, &call.request)?;
        Ok(self.snapshot.cache_policy(route).is_some())
    }

    /// A parent for the calls that an operator's command makes in a tenant's name. It is not sent itself, and gives
    /// them one line of the log. An only tenant need not be named.
    pub fn operator_call(self: &Arc<Self>, tenant: Option<&str>) -> Result<Call, ApiError> {
        let names = || self.snapshot.config.tenants.keys().map(String::as_str);
        let position = match tenant {
            Some(tenant) => names().position(|name| name == tenant),
            None => (names().len() <= 1).then_some(0),
        };
        let position = position.ok_or_else(|| {
            let problem = tenant.map_or("no tenant is named".into(), |name| format!("there is no tenant `{name}`"));
            ApiError::bad_request("unknown_tenant", format!("{problem}. {}", suggest(tenant.unwrap_or(""), names())))
        })?;
        let caller = Arc::new(Caller::of_tenant(TenantId(position), names().nth(position).map(Into::into)));
        let request = Request::parse(Endpoint::Chat, r#"{"model":"none"}"#.into())?;
        let journal = Journal::begin(self.services.telemetry.clone());
        {
            let mut entry = journal.entry();
            (entry.tenant, entry.status, entry.outcome) = (caller.tenant_name.clone(), Some(200), Outcome::Ok);
            entry.cache = Some("import");
        }
        Ok(Call {
            calling_plugins: Vec::new(),
            span: None,
            gateway: self.clone(),
            priority: self.snapshot.tenant(&caller).priority,
            caller,
            journal,
            headers: HeaderMap::new(),
            query: None,
            request,
            patience: Duration::ZERO,
            deadline: None,
            depth: 0,
            memory: None,
            cache: CacheHints::default(),
        })
    }
}
