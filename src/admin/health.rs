//! `/readyz` and `/metrics`.

use std::time::Instant;

use http::StatusCode;
use parking_lot::Mutex;

use super::{Reply, canary, respond, text};
use crate::pipeline::Pipeline;
use crate::routing::Health;
use crate::wire::ApiError;

/// Providers' health does not count: a load balancer that dropped every gateway in an outage would only hide the errors.
pub fn readiness(stopping: bool) -> Reply {
    match stopping {
        true => Err(ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "draining",
            "This gateway is shutting down. Use another.",
        )),
        false => Ok(text("ready\n")),
    }
}

pub fn with_fresh_gauges<T>(pipeline: &Pipeline, read: impl FnOnce() -> T) -> T {
    // Two scrapes at once would see each other's half-filled gauges.
    static SCRAPING: Mutex<()> = Mutex::new(());
    let _only = SCRAPING.lock();
    report_health(pipeline);
    report_canaries(pipeline);
    pipeline.services.queue.report(pipeline.snapshot.providers().iter().flat_map(|provider| &provider.limiter));
    pipeline.services.cache.report();
    read()
}

pub fn metrics(pipeline: &Pipeline) -> Reply {
    let rendered = with_fresh_gauges(pipeline, || pipeline.services.telemetry.metrics.render())
        .and_then(|own| Ok(own + &crate::plugin::host().render_metrics()?))
        .map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "metrics_failed", error.to_string()))?;
    Ok(respond("text/plain; version=0.0.4; charset=utf-8", rendered))
}

/// One series for each model that a target names, `*` where the client's name is kept, and one for each that has failed.
fn report_health(pipeline: &Pipeline) {
    let (snapshot, gauge) = (&pipeline.snapshot, &pipeline.services.telemetry.metrics.instance_up);
    gauge.reset();
    let canaries = canary::all(pipeline).map(|(_, canary)| &canary.target);
    for target in snapshot.routes.routes().flat_map(|route| route.all_targets()).chain(canaries) {
        let provider = &snapshot.provider(target.provider).upstream;
        for (instance, health) in provider.instances.iter().zip(&target.health.instances).filter(is_present) {
            gauge
                .with_label_values(&[&*provider.name, &instance.name(), &target.model_for("*")])
                .set(health.passes_checks().into());
        }
    }
    for provider in snapshot.providers() {
        for (instance, health) in provider.upstream.instances.iter().zip(&provider.health.instances).filter(is_present)
        {
            for (model, up) in health.report(Instant::now()) {
                gauge.with_label_values(&[&*provider.upstream.name, &instance.name(), &model]).set(up.into());
            }
        }
    }
}

fn is_present<T>((_, health): &(T, &Health)) -> bool {
    health.is_present()
}

fn report_canaries(pipeline: &Pipeline) {
    let gauge = &pipeline.services.telemetry.metrics.canary_rolled_back;
    gauge.reset();
    for (route, canary) in canary::all(pipeline) {
        gauge.with_label_values(&[&*route.name, &canary.target.name]).add(canary.is_rolled_back().into());
    }
}
