//! `GET /admin/usage`, and the budgets in `/metrics`.

use super::{Reply, respond};
use crate::pipeline::Pipeline;

pub async fn report(pipeline: &Pipeline, options: Option<&str>) -> Reply {
    let (content_type, body) = pipeline.usage(options.unwrap_or_default(), None).await?;
    Ok(respond(content_type, body))
}

/// Done at each scrape, so that requests pay nothing for these and a new period shows without a call.
pub async fn update_budget_metrics(pipeline: &Pipeline) {
    let (standings, metrics) = (pipeline.standings(None).await, &pipeline.services.telemetry.metrics);
    metrics.budget_limit.reset();
    metrics.budget_spent.reset();
    for standing in standings {
        let labels = [&*standing.tenant, standing.key.as_deref().unwrap_or_default(), standing.per.label()];
        metrics.budget_limit.with_label_values(&labels).set(standing.limit_usd.as_f64());
        metrics.budget_spent.with_label_values(&labels).set(standing.spent_usd.as_f64());
    }
}
