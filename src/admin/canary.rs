//! `/admin/canaries`: where each trial stands, and a way to start one again.

use http::StatusCode;
use serde_json::json;

use super::{Reply, respond};
use crate::config::suggest;
use crate::pipeline::Pipeline;
use crate::routing::{Canary, Route};
use crate::wire::ApiError;

pub fn all(pipeline: &Pipeline) -> impl Iterator<Item = (&Route, &Canary)> {
    pipeline.snapshot.routes.routes().filter_map(|route| Some((route, route.canary.as_deref()?)))
}

pub fn list(pipeline: &Pipeline) -> Reply {
    let describe = |(route, canary): (&Route, &Canary)| {
        json!({
            "route": route.name,
            "target": canary.target.name,
            "share": canary.share.0,
            "mirror": canary.is_mirror(),
            "state": if canary.is_rolled_back() { "rolled_back" } else { "running" },
            "evidence": canary.evidence(),
        })
    };
    Ok(respond("application/json", json!({"canaries": all(pipeline).map(describe).collect::<Vec<_>>()}).to_string()))
}

pub fn reset(pipeline: &Pipeline, query: Option<&str>) -> Reply {
    let mut pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let name = pairs.find(|(key, _)| key == "route").map(|(_, name)| name).unwrap_or_default();
    let named: Vec<_> = all(pipeline).filter(|(route, _)| *route.name == *name).collect();
    if named.is_empty() {
        let known = suggest(&name, all(pipeline).map(|(route, _)| &*route.name));
        let message = format!("Name a route that has a canary, as in ?route=chat. {known}");
        return Err(ApiError::new(StatusCode::NOT_FOUND, "canary_not_found", message).param("route"));
    }
    for (route, canary) in named {
        canary.reset();
        log::info!("the canary {} of the route `{}` is reset", canary.target.name, route.name);
    }
    list(pipeline)
}
