//! `GET /admin/captures/REQUEST_ID`.

use http::header::CACHE_CONTROL;
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Reply, respond};
use crate::cache::{Recording, to_plain};
use crate::pipeline::{Captured, Pipeline};
use crate::wire::{ApiError, Dialect};

pub const PREFIX: &str = "/admin/captures/";

#[derive(Serialize)]
struct Page<'a> {
    request_id: &'a str,
    calls: Vec<Shown<'a>>,
}

#[derive(Serialize)]
struct Shown<'a> {
    time: jiff::Timestamp,
    tenant: Option<&'a str>,
    route: &'a str,
    endpoint: &'static str,
    nested: bool,
    prompt: Content,
    prompt_truncated: bool,
    status: Option<u16>,
    streamed: bool,
    finished: bool,
    answer: Content,
    answer_truncated: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Json(Box<RawValue>),
    Text(String),
}

impl Content {
    fn of(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).map_or_else(|_| Self::Text(String::from_utf8_lossy(bytes).into()), Self::Json)
    }
}

pub fn show(pipeline: &Pipeline, path: &str) -> Reply {
    let request_id = path.strip_prefix(PREFIX).unwrap_or_default();
    let calls = pipeline.services.captures.of_request(request_id);
    if calls.is_empty() {
        let message = "Nothing is kept under this request id. Check that its route has `capture`, that this host served it, and that `keep` has not passed.";
        return Err(ApiError::new(StatusCode::NOT_FOUND, "not_captured", message));
    }
    let body = serde_json::to_vec(&Page { request_id, calls: calls.iter().map(shown).collect() });
    let body = body.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", error.to_string()))?;
    let mut response = respond("application/json", body);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn shown(call: &Captured) -> Shown<'_> {
    let Captured { endpoint, prompt, answer, .. } = call;
    let assembled = (call.streamed && call.finished && !answer.truncated).then(|| assemble(call)).flatten();
    Shown {
        time: call.time,
        tenant: call.tenant.as_deref(),
        route: &call.route,
        endpoint: endpoint.path(),
        nested: call.nested,
        prompt: Content::of(&prompt.bytes),
        prompt_truncated: prompt.truncated,
        status: call.status,
        streamed: call.streamed,
        finished: call.finished,
        answer: Content::of(assembled.as_ref().unwrap_or(&answer.bytes)),
        answer_truncated: answer.truncated,
    }
}

/// A whole stream as a plain answer.
fn assemble(Captured { endpoint, answer, .. }: &Captured) -> Option<Vec<u8>> {
    // A plain answer must have `usage`, which a chat stream has only on request. A real report replaces this one.
    const NO_USAGE: &[u8] = b"data: {\"usage\":{\"reported\":false}}\n\n";
    let opening = if endpoint.dialect() == Dialect::Chat { NO_USAGE } else { b"" };
    to_plain(*endpoint, &Recording::parse(endpoint.dialect(), &[opening, &answer.bytes].concat())?)
}
