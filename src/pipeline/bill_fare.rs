//! The money side of one attempt: its price, its reservation and its row in the ledger.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use jiff::Timestamp;

use super::Pipeline;
use crate::call::Call;
use crate::limits::{Budgets, Price, Purse, SpendingRules};
use crate::money::Usd;
use crate::routing::{Route, Target};
use crate::telemetry::ledger::{Ledger, Series, Totals};
use crate::wire::{ApiError, Endpoint, Usage};

const WARNING_HEADER: HeaderName = HeaderName::from_static("x-tokenweir-budget-warning");

#[derive(Default)]
pub struct Fare {
    price: Option<Arc<Price>>,
    /// An attempt belongs to the period in which it reserved, however long it runs.
    row: Option<(Timestamp, Series)>,
    pub purse: Option<Box<Purse>>,
}

impl Fare {
    /// Under a budget, reserves the attempt's worst case at this target's price.
    pub async fn new(
        pipeline: &Pipeline,
        call: &Call,
        route: &Route,
        target: &Target,
        patience: &mut Duration,
    ) -> Result<Self, ApiError> {
        let (snapshot, caller, endpoint) = (&pipeline.snapshot, &call.caller, call.request.endpoint());
        let provider = &snapshot.provider(target.provider).upstream.name;
        let model = &*target.model.shared(&call.request.facts().model);
        let row = pipeline.services.telemetry.ledger.as_ref().map(|_| {
            let series = Series {
                tenant: caller.tenant_name.clone(),
                key: caller.key_name.clone(),
                agent: call.journal.entry().agent.clone(),
                route: Some(route.name.clone()),
                provider: Some(provider.clone()),
                model: Some(model.clone()),
            };
            (Timestamp::now(), series)
        });
        let mut fare = Self { price: None, row, purse: None };
        // Providers count tokens for nothing.
        if endpoint == Endpoint::CountTokens {
            return Ok(fare);
        }
        fare.price = snapshot.prices.find(provider, model).filter(|price| price.covers_output || !endpoint.generates());
        if let Some((rules, budgets)) = pipeline.budgets_of(caller) {
            let mut no_wait = Duration::ZERO;
            let patience = if rules.enforce { patience } else { &mut no_wait };
            match Box::pin(fare.reserve(pipeline, call, target, (rules, budgets), patience)).await {
                Ok(purse) => fare.purse = Some(Box::new(purse)),
                Err(error) => rules.refuse("budget_exceeded", error, &call.journal)?,
            }
        }
        Ok(fare)
    }

    /// A mirrored copy is the operator's expense: it is in the ledger under its route, and in no tenant's budget.
    pub fn of_mirror(pipeline: &Pipeline, copy: &Call, target: &Target) -> Self {
        let provider = &pipeline.snapshot.provider(target.provider).upstream.name;
        let model = &*target.model.shared(&copy.request.facts().model);
        let route = copy.journal.entry().route.clone();
        let series = Series {
            tenant: None,
            key: None,
            agent: None,
            route,
            provider: Some(provider.clone()),
            model: Some(model.clone()),
        };
        Self {
            price: pipeline.snapshot.prices.find(provider, model),
            row: Some((Timestamp::now(), series)),
            purse: None,
        }
    }

    async fn reserve(
        &self,
        pipeline: &Pipeline,
        call: &Call,
        target: &Target,
        (rules, budgets): (&SpendingRules, &Arc<Budgets>),
        patience: &mut Duration,
    ) -> Result<Purse, ApiError> {
        let facts = call.request.facts();
        let price = self.price.as_ref().ok_or_else(|| no_price(&target.model_for(&facts.model)))?;
        let (least, worst) = rules.cost_range(price, &call.request, target.output_cap(facts.output_cap));
        let at = self.row.as_ref().map_or_else(Timestamp::now, |(at, _)| *at);
        let claims = budgets.claims(at, least, worst);
        if let Some(denial) = pipeline.spent_by_fleet(&claims).filter(|_| rules.enforce) {
            return Err(budgets.refusal(&claims, denial));
        }
        budgets.reserve(pipeline.ledger()?, &claims, patience).await.map_err(|denial| budgets.refusal(&claims, denial))
    }

    pub fn add_warning(&self, headers: &mut HeaderMap) {
        let warning = self.purse.as_ref().and_then(|purse| HeaderValue::try_from(purse.warning()?).ok());
        headers.extend(warning.map(|warning| (WARNING_HEADER, warning)));
    }

    /// Records the attempt, and only then gives up its reservation. Returns its cost, if it has a price.
    pub fn settle(
        &mut self,
        ledger: Option<&Ledger>,
        usage: Usage,
        cache_write_1h: u64,
        estimated: bool,
    ) -> Option<Usd> {
        let cost = self.price.as_ref().map(|price| price.cost(usage, cache_write_1h));
        if let Some((ledger, (at, series))) = ledger.zip(self.row.take()) {
            let totals = Totals {
                attempts: 1,
                estimated_attempts: estimated.into(),
                unpriced_attempts: (cost.is_none() && usage.total() > 0).into(),
                input_tokens: usage.input,
                cached_input_tokens: usage.cached_input,
                cache_write_tokens: usage.cache_write,
                output_tokens: usage.output,
                reasoning_tokens: usage.reasoning,
                cost_usd: cost.unwrap_or_default(),
                ..Totals::default()
            };
            ledger.record(at, series, totals);
        }
        self.purse = None;
        cost
    }
}

fn no_price(model: &str) -> ApiError {
    let message = format!(
        "The model `{model}` has no price for this call, so it cannot be used under a budget. Use another, or ask the operator to add it under `prices`."
    );
    ApiError::new(StatusCode::FORBIDDEN, "model_not_priced", message).param("model").no_retry()
}
