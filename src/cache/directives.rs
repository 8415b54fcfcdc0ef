//! What a request's headers say to the cache.

use std::time::Duration;

use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderName};

use super::entry::Labels;
use crate::call::Call;
use crate::wire::ApiError;

pub const CONVERSATION_HEADER: HeaderName = HeaderName::from_static("x-tokenweir-conversation");
const TAGS_HEADER: HeaderName = HeaderName::from_static("x-tokenweir-cache-tags");

pub struct Directives {
    pub no_store: bool,
    /// An answer must be younger than this. Zero asks for a new one.
    pub max_age: Duration,
}

impl Directives {
    pub fn of(headers: &HeaderMap) -> Self {
        let mut directives = Self { no_store: false, max_age: Duration::MAX };
        for directive in items(headers, CACHE_CONTROL) {
            let (name, value) = directive.split_once('=').unwrap_or((&directive, ""));
            let seconds = match name.trim().to_ascii_lowercase().as_str() {
                "no-store" => {
                    directives.no_store = true;
                    0
                }
                "no-cache" => 0,
                // An age that cannot be read must not let an old answer through.
                "max-age" => value.trim().trim_matches('"').parse().unwrap_or(0),
                _ => continue,
            };
            directives.max_age = directives.max_age.min(Duration::from_secs(seconds));
        }
        directives
    }
}

/// Too many tags are refused: dropping one would leave an answer that its purge cannot reach.
pub fn tags(call: &Call) -> Result<Vec<Box<str>>, ApiError> {
    let mut tags: Vec<Box<str>> = items(&call.headers, TAGS_HEADER).map(Into::into).collect();
    tags.extend(call.cache.tags.iter().cloned());
    tags.sort();
    tags.dedup();
    if tags.len() > Labels::MAX_TAGS || tags.iter().any(|tag| tag.len() > Labels::MAX_TAG_BYTES) {
        let (count, bytes) = (Labels::MAX_TAGS, Labels::MAX_TAG_BYTES);
        let message =
            format!("A request may have {count} cache tags of {bytes} bytes each. Send fewer or shorter ones.");
        return Err(ApiError::bad_request("invalid_cache_tags", message));
    }
    Ok(tags)
}

fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> {
    let items = headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items.map(|item| String::from_utf8_lossy(item.trim_ascii()).into_owned()).filter(|item| !item.is_empty())
}

/// Whether a header says how a request travelled, or which library sent it, and so cannot change the answer.
pub fn is_incidental(name: &HeaderName) -> bool {
    const NAMES: &[&str] = &[
        "accept",
        "accept-encoding",
        "b3",
        "baggage",
        "cache-control",
        "cdn-loop",
        "cf-connecting-ip",
        "cf-ray",
        "connection",
        "content-encoding",
        "content-length",
        "content-type",
        "date",
        "expect",
        "forwarded",
        "host",
        "http-referer",
        "http2-settings",
        "idempotency-key",
        "keep-alive",
        "origin",
        "pragma",
        "priority",
        "proxy-connection",
        "referer",
        "request-id",
        "sentry-trace",
        "te",
        "traceparent",
        "tracestate",
        "transfer-encoding",
        "uber-trace-id",
        "upgrade",
        "user-agent",
        "via",
        "x-amzn-trace-id",
        "x-client-request-id",
        "x-cloud-trace-context",
        "x-correlation-id",
        "x-forwarded-for",
        "x-forwarded-host",
        "x-forwarded-port",
        "x-forwarded-proto",
        "x-ms-client-request-id",
        "x-real-ip",
        "x-request-id",
        "x-title",
    ];
    const FAMILIES: &[&str] = &["sec-", "x-b3-", "x-datadog-", "x-envoy-", "x-stainless-", "x-tokenweir-"];
    NAMES.contains(&name.as_str()) || FAMILIES.iter().any(|start| name.as_str().starts_with(start))
}
