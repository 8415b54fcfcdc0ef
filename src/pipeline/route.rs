//! From a request to the candidates that it may try, and the tokens that it must reserve.

use std::time::Instant;

use http::{HeaderMap, StatusCode};

use super::{Pipeline, pinning};
use crate::call::{Call, Caller};
use crate::config::Mode;
use crate::limits::Need;
use crate::routing::{Ask, Asker, Candidate, Candidates, ModelName, Reason, Route, Target};
use crate::snapshot::Snapshot;
use crate::tenant::Issuer;
use crate::wire::state::StateRef;
use crate::wire::{ApiError, Request};

pub struct Routed<'s> {
    pub route: &'s Route,
    /// In the order in which they will be tried. Never empty.
    pub candidates: Candidates<'s>,
    pub need: Need,
}

pub fn check_model(snapshot: &Snapshot, caller: &Caller, request: &Request) -> Result<(), ApiError> {
    let model = &request.facts().model;
    if snapshot.tenant(caller).access.allows_model(model) {
        return Ok(());
    }
    let message = format!("Your key may not use the model `{model}`. GET /v1/models lists those that it may.");
    Err(ApiError::new(StatusCode::FORBIDDEN, "model_not_allowed", message).param("model"))
}

pub fn choose<'s>(
    snapshot: &'s Snapshot,
    caller: &Caller,
    headers: &HeaderMap,
    request: &Request,
) -> Result<&'s Route, ApiError> {
    let asker = Asker { tenant: caller.tenant_name.as_deref(), headers };
    snapshot.routes.for_request(asker, request).ok_or_else(|| model_not_found(&request.facts().model))
}

pub fn model_not_found(model: &str) -> ApiError {
    let message = format!("No route takes this request for the model `{model}`. GET /v1/models lists the models.");
    ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message).param("model")
}

/// Puts the call on a route.
pub fn enter(call: &mut Call, route: &Route) {
    let deadline = tokio::time::Instant::now() + route.timeouts.total.0;
    call.deadline = Some(call.deadline.map_or(deadline, |outer| outer.min(deadline)));
    if call.depth == 0 {
        call.journal.entry().route = Some(route.name.clone());
    }
}

impl<'s> Routed<'s> {
    /// What a request would get if it came now and named no provider-side state.
    pub fn preview(
        snapshot: &'s Snapshot,
        caller: &Caller,
        headers: &HeaderMap,
        request: &Request,
    ) -> Result<Self, ApiError> {
        check_model(snapshot, caller, request)?;
        Self::new(snapshot, choose(snapshot, caller, headers, request)?, caller, request, None)
    }

    pub(super) fn new(
        snapshot: &'s Snapshot,
        route: &'s Route,
        caller: &Caller,
        request: &Request,
        home: Option<&Issuer>,
    ) -> Result<Self, ApiError> {
        let facts = request.facts();
        let cost = |target: &Target, output: u64| {
            let price = snapshot
                .prices
                .find(&snapshot.provider(target.provider).upstream.name, &target.model_for(&facts.model))?;
            let output = if request.endpoint().generates() { output.saturating_mul(facts.generations) } else { 0 };
            Some(price.plain_cost(Need { prompt: facts.prompt_tokens, output }).as_f64())
        };
        let mut candidates = candidates(snapshot, route, caller, &Ask::new(request, &cost))?;
        if let Some(home) = home {
            let is_home = |candidate: &Candidate<'_>| issuer(snapshot, *candidate) == *home;
            if !candidates.iter().any(is_home) {
                candidates.extend(
                    route.serving_canary().find(|canary| {
                        is_home(canary) && allows(snapshot, caller, (route, &facts.model), canary.target)
                    }),
                );
            }
            pinning::keep_home(snapshot, &mut candidates, home, Some(request.endpoint()));
            if let Some(first) = candidates.first_mut().filter(|first| route.has_choice && is_home(first)) {
                first.reason = Reason::HoldsState;
            }
        }
        Ok(Self { route, need: need(snapshot, caller, request, &candidates), candidates })
    }
}

/// The most that the request may use at any of these candidates.
pub(super) fn need(snapshot: &Snapshot, caller: &Caller, request: &Request, candidates: &[Candidate<'_>]) -> Need {
    let (facts, assumed) = (request.facts(), snapshot.tenant(caller).limits.assumed_output);
    let caps = candidates.iter().map(|candidate| candidate.target.output_cap(facts.output_cap).unwrap_or(assumed));
    let cap = caps.max().filter(|_| request.endpoint().generates()).unwrap_or(0);
    Need { prompt: facts.prompt_tokens, output: cap.saturating_mul(facts.generations) }
}

/// Whether the tenant's lists let a call for `model` reach this target. A `models` list that allows none of the names
/// under which the route's own targets are asked has granted an alias, and with it all that stands behind the alias.
pub(super) fn allows(snapshot: &Snapshot, caller: &Caller, (route, model): (&Route, &str), target: &Target) -> bool {
    let access = &snapshot.tenant(caller).access;
    let is_alias = || !route.targets.iter().any(|own| access.allows_model(&own.model_for(model)));
    access.allows_provider(&snapshot.provider(target.provider).upstream.name)
        && (matches!(target.model, ModelName::Kept) || access.allows_model(&target.model_for(model)) || is_alias())
}

/// The route's instances that the caller may reach.
pub(super) fn candidates<'s>(
    snapshot: &Snapshot,
    route: &'s Route,
    caller: &Caller,
    ask: &Ask<'_>,
) -> Result<Candidates<'s>, ApiError> {
    let candidates =
        route.candidates(ask, |target| allows(snapshot, caller, (route, ask.model()), target), Instant::now());
    if candidates.is_empty() {
        let message =
            format!("Your key may use none of the providers behind `{}`. Ask the gateway's operator.", route.name);
        return Err(ApiError::new(StatusCode::FORBIDDEN, "provider_not_allowed", message));
    }
    Ok(candidates)
}

pub(super) fn issuer(snapshot: &Snapshot, candidate: Candidate<'_>) -> Issuer {
    let provider = &snapshot.provider(candidate.target.provider).upstream;
    Issuer { provider: provider.name.clone(), instance: provider.instances[candidate.instance].name() }
}

impl Pipeline {
    /// Where the provider-side state that a request names lives. Refuses state that is not the caller's.
    pub(super) async fn locate_state(
        &self,
        caller: &Caller,
        refs: &[StateRef],
        route: &Route,
    ) -> Result<Option<Issuer>, ApiError> {
        self.services.ownership.recall(caller, refs).await;
        self.services.ownership.locate(caller, refs, route.foreign_ids || self.snapshot.mode == Mode::Forwarding)
    }
}
