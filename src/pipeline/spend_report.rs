//! Usage and the state of budgets, for the admin API, for metrics, and for a tenant that asks for its own.

use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use serde::Serialize;

use super::{Pipeline, shared_usage};
use crate::call::{Answer, Caller};
use crate::config::CalendarUnit;
use crate::money::Usd;
use crate::telemetry::ledger::{Account, Format, Period, Query};
use crate::wire::ApiError;

/// One budget in its current period.
#[derive(Serialize)]
pub struct Standing {
    pub tenant: Arc<str>,
    pub key: Option<Arc<str>>,
    pub per: CalendarUnit,
    pub limit_usd: Usd,
    pub spent_usd: Usd,
    pub resets_at: Timestamp,
}

#[derive(Serialize)]
struct WithBudgets {
    budgets: Vec<Standing>,
}

impl Pipeline {
    /// Answers the options in a query string with a content type and a body. `only` confines it to one tenant.
    pub async fn usage(&self, options: &str, only: Option<&Arc<str>>) -> Result<(&'static str, String), ApiError> {
        let options: Vec<_> = url::form_urlencoded::parse(options.as_bytes()).into_owned().collect();
        let mut query = Query::parse(&options, Timestamp::now())
            .map_err(|problem| ApiError::bad_request("invalid_query", format!("Cannot report usage: {problem}")))?;
        query.tenant = only.cloned().or(query.tenant);
        let content_type = match query.format {
            Format::Json => "application/json",
            Format::Csv => "text/csv; charset=utf-8",
            Format::Table => "text/plain; charset=utf-8",
        };
        let fleet = self.services.fleet.clone();
        let extra = WithBudgets { budgets: self.standings(query.tenant.as_deref()).await };
        let body = self
            .ledger()?
            .read(move |store| Ok(shared_usage::report(fleet.as_deref(), store, query)?.render(extra)))
            .await
            .map_err(|error| {
                if let Some(outage) = shared_usage::outage(&error) {
                    return outage;
                }
                log::error!("cannot read the ledger: {error}");
                let message =
                    "The ledger cannot be read. The operator will find the cause in the gateway's diagnostics.";
                ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "ledger_unreadable", message)
            })?;
        Ok((content_type, body))
    }

    /// `GET /v1/usage`.
    pub async fn own_usage(&self, caller: &Caller, options: &str) -> Result<Answer, ApiError> {
        let (content_type, body) = self.usage(options, caller.tenant_name.as_ref()).await?;
        let mut answer = Answer::json(body);
        answer.headers.insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static(content_type));
        Ok(answer)
    }

    /// Every budget, or those of one tenant and its keys.
    pub async fn standings(&self, only: Option<&str>) -> Vec<Standing> {
        let (Ok(ledger), now) = (self.ledger(), Timestamp::now()) else { return Vec::new() };
        let mut seen = foldhash::HashSet::default();
        let wanted = self.snapshot.config.budgets().filter(|(tenant, ..)| only.is_none_or(|only| only == *tenant));
        let distinct = wanted.filter(|(tenant, key, budget)| seen.insert((*tenant, *key, budget.per)));
        let (accounts, budgets): (Vec<_>, Vec<_>) = distinct
            .map(|(tenant, key, budget)| {
                let period = Period::around(now, budget.per, &budget.zone);
                (Account { tenant: tenant.into(), key: key.map(Into::into), period }, budget)
            })
            .unzip();
        let spent = self.spent(ledger, &accounts).await;
        let all = accounts.into_iter().zip(budgets).zip(spent);
        all.map(|((Account { tenant, key, period }, budget), spent_usd)| Standing {
            tenant,
            key,
            per: budget.per,
            limit_usd: budget.limit,
            spent_usd,
            resets_at: period.end,
        })
        .collect()
    }
}
