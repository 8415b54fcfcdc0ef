//! A tenant's rules on spending that apply before any attempt: caps, cheaper routes, and what cannot be metered.

use std::sync::Arc;

use http::header::UPGRADE;
use http::request::Parts;
use http::{Method, StatusCode};
use jiff::Timestamp;

use super::{Pipeline, Routed};
use crate::call::{Call, Caller};
use crate::limits::{Budgets, Cap, Detour, SpendingRules};
use crate::routing::Route;
use crate::snapshot::Snapshot;
use crate::telemetry::Journal;
use crate::telemetry::ledger::Ledger;
use crate::wire::json::quote;
use crate::wire::request::{Edit, OUTPUT_CAP_FIELDS};
use crate::wire::state::RefKind;
use crate::wire::{ApiError, Endpoint, Request};

impl Pipeline {
    pub(super) fn budgets_of(&self, caller: &Caller) -> Option<(&SpendingRules, &Arc<Budgets>)> {
        let rules = self.snapshot.tenant(caller).spending.as_deref()?;
        Some((rules, rules.budgets.for_key(caller.key_name.as_deref())?))
    }

    pub fn ledger(&self) -> Result<&Arc<Ledger>, ApiError> {
        self.services.telemetry.ledger.as_ref().ok_or_else(|| {
            let message = "The gateway is running without its ledger. The operator must turn it on, with a `state_dir` that can be written, and restart.";
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "no_ledger", message).no_retry()
        })
    }

    /// The route that a call is to take: the one that it matched, or a cheaper one.
    pub(super) async fn steer_by_spending<'s>(
        &'s self,
        call: &mut Call,
        route: &'s Route,
    ) -> Result<&'s Route, ApiError> {
        match self.snapshot.tenant(&call.caller).spending.as_deref().filter(|_| call.depth == 0) {
            Some(rules) => Box::pin(self.apply(rules, call, route)).await,
            None => Ok(route),
        }
    }

    async fn apply<'s>(
        &'s self,
        rules: &SpendingRules,
        call: &mut Call,
        route: &'s Route,
    ) -> Result<&'s Route, ApiError> {
        if call.request.endpoint() == Endpoint::CountTokens {
            return Ok(route);
        }
        let budgets = rules.budgets.for_key(call.caller.key_name.as_deref());
        if budgets.is_some() && call.request.get("background").is_some_and(|value| value.raw() != b"false") {
            rules.refuse("not_metered", not_metered("A background response").param("background"), &call.journal)?;
        }
        let refuse = |excess| rules.refuse("request_too_large", excess, &call.journal);
        let mut detour = hold_to_caps(rules, &mut call.request, refuse)?;
        if let (None, Some((share, cheaper)), Some(budgets)) = (detour, &rules.downgrade, budgets) {
            let now = Timestamp::now();
            let accounts: Vec<_> = budgets.iter().map(|budget| budget.account(now)).collect();
            let spent = self.spent(self.ledger()?, &accounts).await;
            let is_due = budgets.iter().zip(spent).any(|(budget, spent)| spent >= share.of(budget.config.limit));
            detour = (is_due && can_move(&call.request)).then_some(cheaper);
        }
        follow(detour, &self.snapshot, &mut call.request, route)
    }

    /// Under a budget, only what costs no tokens is passed through unread.
    pub(super) fn check_metered(&self, caller: &Caller, request: &Parts, journal: &Journal) -> Result<(), ApiError> {
        let Some((rules, _)) = self.budgets_of(caller) else { return Ok(()) };
        let path = request.uri.path();
        let segments: Vec<_> = path.strip_prefix("/v1").unwrap_or(path).trim_matches('/').split('/').collect();
        let only_reads = request.method.is_safe() && !request.headers.contains_key(UPGRADE);
        let is_free = matches!(
            segments[..],
            ["files" | "uploads" | "conversations" | "moderations", ..]
                | ["responses", "input_tokens"]
                | ["responses" | "batches", _, "cancel"]
        );
        if only_reads || is_free || request.method == Method::DELETE {
            return Ok(());
        }
        rules.refuse("not_metered", not_metered("A request to this path"), journal)
    }
}

impl<'s> Routed<'s> {
    /// The same preview, once the tenant's caps have given the request an output cap or moved it.
    pub fn within_caps(self, snapshot: &'s Snapshot, caller: &Caller, request: &mut Request) -> Result<Self, ApiError> {
        let rules = snapshot.tenant(caller).spending.as_deref();
        let Some(rules) = rules.filter(|_| request.endpoint() != Endpoint::CountTokens) else { return Ok(self) };
        let detour = hold_to_caps(rules, request, |excess| if rules.enforce { Err(excess) } else { Ok(()) })?;
        let route = follow(detour, snapshot, request, self.route)?;
        Self::new(snapshot, route, caller, request, None)
    }
}

/// Returns the cheaper route of a cap that the request is over.
fn hold_to_caps<'r>(
    rules: &'r SpendingRules,
    request: &mut Request,
    refuse: impl Fn(ApiError) -> Result<(), ApiError>,
) -> Result<Option<&'r Detour>, ApiError> {
    let mut detour = None;
    for (cap, excess) in exceeded_caps(rules, request) {
        match cap.detour.as_ref().filter(|_| can_move(request)) {
            Some(cheaper) => detour = detour.or(Some(cheaper)),
            None => refuse(excess)?,
        }
    }
    if let Some(cap) = rules.max_output.as_ref().filter(|_| rules.enforce) {
        supply_cap(request, cap.tokens)?;
    }
    Ok(detour)
}

fn follow<'s>(
    detour: Option<&Detour>,
    snapshot: &'s Snapshot,
    request: &mut Request,
    route: &'s Route,
) -> Result<&'s Route, ApiError> {
    let Some(Detour { route: position, model }) = detour else { return Ok(route) };
    if let Some(model) = model {
        request.edit(Edit::set("model", quote(model)))?;
    }
    Ok(snapshot.routes.routes().nth(*position).unwrap_or(route))
}

/// Embeddings from another model would not match those already stored, and stored state lives at one provider.
fn can_move(request: &Request) -> bool {
    request.endpoint().generates() && request.facts().state_refs.iter().all(|found| found.kind != RefKind::Stored)
}

fn exceeded_caps<'r>(rules: &'r SpendingRules, request: &Request) -> impl Iterator<Item = (&'r Cap, ApiError)> {
    let facts = request.facts();
    let output = facts.output_cap.unwrap_or(0).saturating_mul(facts.generations);
    let checks = [
        (&rules.max_prompt, facts.prompt_tokens, "max_prompt_tokens_exceeded", "The prompt has about", "Shorten it"),
        (&rules.max_output, output, "max_output_tokens_exceeded", "The request allows an output of", "Lower its cap"),
    ];
    checks.into_iter().filter_map(|(cap, tokens, code, fact, remedy)| {
        let cap = cap.as_ref().filter(|cap| tokens > cap.tokens)?;
        let message = format!("{fact} {tokens} tokens, and your limit for one request is {}. {remedy}.", cap.tokens);
        Some((cap, ApiError::bad_request(code, message)))
    })
}

/// Gives a request that has no output cap the tenant's.
fn supply_cap(request: &mut Request, tokens: u64) -> Result<(), ApiError> {
    let field = match request.endpoint() {
        _ if request.facts().output_cap.is_some() => return Ok(()),
        Endpoint::Chat => "max_completion_tokens",
        Endpoint::Responses => "max_output_tokens",
        Endpoint::Completions | Endpoint::Messages => "max_tokens",
        Endpoint::Embeddings | Endpoint::CountTokens | Endpoint::Compact | Endpoint::Rerank => return Ok(()),
    };
    // Some servers read -1 as "no limit".
    for unbounded in OUTPUT_CAP_FIELDS {
        if request.get(unbounded).is_some() {
            request.edit(Edit::remove(*unbounded))?;
        }
    }
    let each = (tokens / request.facts().generations.max(1)).max(1);
    request.edit(Edit::set(field, each.to_string()))
}

fn not_metered(what: &str) -> ApiError {
    let message = format!(
        "{what} cannot be metered, so it is not allowed under a budget. Make an ordinary call, or use a key with no budget."
    );
    ApiError::new(StatusCode::FORBIDDEN, "not_metered", message).no_retry()
}
