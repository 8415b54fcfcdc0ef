//! The dashboard: its files, which hold no data and need no key, and `GET /admin/dashboard`.

use std::collections::BTreeMap;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response};
use jiff::Timestamp;
use prometheus::proto::MetricFamily;
use serde_json::{Value, json};

use super::{Reply, health, respond};
use crate::pipeline::Pipeline;
use crate::telemetry::Recent;

/// Nothing inline and nothing from elsewhere. With trusted types, no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

const GAUGES: &[&str] = &[
    "in_flight",
    "instance_up",
    "provider_in_flight",
    "provider_window",
    "queue_depth",
    "cache_entries",
    "cache_bytes",
    "redis_up",
    "ledger_failing",
    "last_change_failed",
];

pub fn file(path: &str) -> Option<Response<Vec<u8>>> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    let (content_type, body) = match path {
        "/" | "/dashboard" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/dashboard/style.css" => ("text/css; charset=utf-8", include_str!("style.css")),
        "/dashboard/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        "/dashboard/app.js" => (SCRIPT, include_str!("app.js")),
        "/dashboard/chart.js" => (SCRIPT, include_str!("chart.js")),
        "/dashboard/live.js" => (SCRIPT, include_str!("live.js")),
        "/dashboard/requests.js" => (SCRIPT, include_str!("requests.js")),
        "/dashboard/spend.js" => (SCRIPT, include_str!("spend.js")),
        "/dashboard/view.js" => (SCRIPT, include_str!("view.js")),
        _ => return None,
    };
    Some(guarded(respond(content_type, body)))
}

pub fn data(pipeline: &Pipeline) -> Reply {
    // A reload may have brought the admin key, and so the first reader.
    let recent = pipeline.services.telemetry.recent.get_or_init(Recent::default);
    let families = health::with_fresh_gauges(pipeline, || pipeline.services.telemetry.metrics.gather());
    let body = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "time": Timestamp::now(),
        "providers": pipeline.snapshot.config.providers.keys().collect::<Vec<_>>(),
        "gauges": GAUGES.iter().map(|name| (*name, series(&families, name))).collect::<BTreeMap<_, _>>(),
        "recent": recent.overview(),
    });
    Ok(guarded(respond("application/json", body.to_string())))
}

/// Each series of a gauge, as its labels and its `value`.
fn series(families: &[MetricFamily], name: &str) -> Vec<Value> {
    let named = families.iter().filter(|family| family.name().strip_prefix("tokenweir_") == Some(name));
    named
        .flat_map(MetricFamily::get_metric)
        .map(|metric| {
            let labels = metric.get_label().iter().map(|label| (label.name(), json!(label.value())));
            labels.chain([("value", json!(metric.get_gauge().get_value()))]).collect()
        })
        .collect()
}

fn guarded(mut response: Response<Vec<u8>>) -> Response<Vec<u8>> {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
