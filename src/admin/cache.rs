//! `/admin/cache/`: purge, export and import.

use std::collections::hash_map::{Entry as Slot, HashMap};
use std::sync::Arc;

use http::StatusCode;
use pingora_core::protocols::http::ServerSession;
use serde::Deserialize;
use serde_json::json;

use super::{Reply, read_body, respond};
use crate::cache::{Entry, Key, Pair, Purge, STATUS_HEADER, Store};
use crate::call::{Body, Call, Gateway};
use crate::pipeline::Pipeline;
use crate::wire::ApiError;
use crate::wire::fault::ProviderError;
use crate::wire::json::Json;

/// An export comes in pages, so that it never doubles the cache's memory.
const PAGE_BYTES: usize = 8 << 20;
const MAX_BODY: usize = 64 << 20;

pub async fn serve(pipeline: Arc<Pipeline>, session: &mut ServerSession) -> Reply {
    let (method, uri) = (session.req_header().method.clone(), session.req_header().uri.clone());
    let query: HashMap<_, _> = url::form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).into_owned().collect();
    match (method.as_str(), uri.path()) {
        ("POST", "/admin/cache/purge") => {
            purge(&pipeline.services.cache.store, &read_body(session, MAX_BODY).await?).await
        }
        ("GET", "/admin/cache/export") => {
            let after = query.get("after").cloned().map(Key::try_from).transpose().map_err(invalid)?;
            let page = tokio::task::spawn_blocking(move || export(&pipeline.services.cache.store, after));
            Ok(respond("application/x-ndjson", page.await.map_err(invalid)?))
        }
        ("POST", "/admin/cache/import") => {
            Import { pipeline, defaults: query, parents: HashMap::new() }
                .run(&read_body(session, MAX_BODY).await?)
                .await
        }
        _ => {
            let message = "Use POST /admin/cache/purge, GET /admin/cache/export or POST /admin/cache/import.";
            Err(ApiError::new(StatusCode::NOT_FOUND, "unknown_path", message))
        }
    }
}

/// A model that has yet to be downloaded does not count: the exact cache works meanwhile.
pub fn readiness(pipeline: &Pipeline) -> Result<(), ApiError> {
    let message = "The cache's embedding model is being loaded. Ask again in a moment.";
    match pipeline.services.cache.matcher.is_loading() {
        true => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "loading", message)),
        false => Ok(()),
    }
}

async fn purge(store: &Store, body: &[u8]) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Order {
        tag: Option<String>,
        route: Option<String>,
        tenant: Option<String>,
        #[serde(default)]
        all: bool,
    }
    const USAGE: &str = r#"Send a JSON object with any of `tag`, `route` and `tenant`, or {"all": true}."#;
    let Order { tag, route, tenant, all } =
        serde_json::from_slice(body).map_err(|error| invalid(format!("The body cannot be read: {error}. {USAGE}")))?;
    if all == (tag.is_some() || route.is_some() || tenant.is_some()) {
        return Err(invalid(format!("It is unclear what to purge. {USAGE}")));
    }
    let purged = store.purge(Purge { tag, route, tenant }).await;
    Ok(respond("application/json", json!({"purged": purged}).to_string()))
}

/// The entries whose keys follow `after`, in order.
fn export(store: &Store, after: Option<Key>) -> Vec<u8> {
    let mut rest: Vec<_> =
        store.all().filter(|stored| after.is_none_or(|after| stored.entry.key.0 > after.0)).collect();
    rest.sort_unstable_by_key(|stored| stored.entry.key.0);
    let mut page = Vec::new();
    for stored in rest {
        page.extend(stored.entry.encode());
        page.push(b'\n');
        if page.len() >= PAGE_BYTES {
            break;
        }
    }
    page
}

struct Import {
    pipeline: Arc<Pipeline>,
    /// `model`, `tenant` and `tag`, for pairs.
    defaults: HashMap<String, String>,
    parents: HashMap<Option<String>, Call>,
}

impl Import {
    async fn run(mut self, body: &[u8]) -> Reply {
        const MAX_LISTED: usize = 100;
        let (mut imported, mut expired, mut failed, mut errors) = (0, 0, 0, Vec::new());
        let lines = body.split(|byte| *byte == b'\n');
        for (line, number) in lines.map(<[u8]>::trim_ascii).zip(1..).filter(|(line, _)| !line.is_empty()) {
            let is_pair = Json::trusted(line).get("version").is_none();
            match if is_pair { self.pair(line).await } else { self.entry(line).await } {
                Ok(true) => imported += 1,
                Ok(false) => expired += 1,
                Err(message) => {
                    failed += 1;
                    errors.extend((failed <= MAX_LISTED).then(|| json!({"line": number, "message": message})));
                }
            }
            tokio::task::yield_now().await;
        }
        let report = json!({"imported": imported, "expired": expired, "failed": failed, "errors": errors});
        Ok(respond("application/json", report.to_string()))
    }

    async fn entry(&mut self, line: &[u8]) -> Result<bool, String> {
        let (entry, pipeline) = (Entry::decode(line).map_err(|error| error.to_string())?, self.pipeline.clone());
        let policy = pipeline.cache_policies().find(|policy| policy.route == entry.labels.route);
        let call = match policy.and_then(|policy| policy.semantic.as_ref()) {
            Some(semantic) if semantic.model().is_none() => self.parent(entry.labels.tenant.as_deref()).ok(),
            _ => None,
        };
        Ok(pipeline.services.cache.restore(entry, policy.map(|policy| &**policy), call).await)
    }

    async fn pair(&mut self, line: &[u8]) -> Result<bool, String> {
        let mut pair: Pair = serde_json::from_slice(line)
            .map_err(|error| format!("{error}. Write one JSON object with `question` and `answer` on each line."))?;
        pair.model = pair.model.or_else(|| self.defaults.get("model").cloned());
        pair.tags.extend(self.defaults.get("tag").map(|tag| tag.as_str().into()));
        let tenant = pair.tenant.clone().or_else(|| self.defaults.get("tenant").cloned());
        let call = self.parent(tenant.as_deref()).and_then(|parent| pair.into_call(parent));
        let call = call.map_err(|error| error.to_string())?;
        if !self.pipeline.takes_cached_route(&call).map_err(|error| error.to_string())? {
            return Err("its route has no cache. Add `cache` to the route.".into());
        }
        let answer = self.pipeline.call(call).await;
        match answer.body {
            _ if answer.headers.get(STATUS_HEADER).is_some_and(|status| status == "import") => Ok(true),
            Body::Whole(body) if !answer.status.is_success() => {
                Err(ProviderError::from_status(answer.status, &body).message)
            }
            _ => Err("a plugin answered or rerouted it before it reached the cache.".into()),
        }
    }

    fn parent(&mut self, tenant: Option<&str>) -> Result<&Call, ApiError> {
        Ok(match self.parents.entry(tenant.map(Into::into)) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(slot) => slot.insert(self.pipeline.operator_call(tenant)?),
        })
    }
}

fn invalid(problem: impl ToString) -> ApiError {
    ApiError::bad_request("invalid_request", problem.to_string())
}
