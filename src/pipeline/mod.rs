//! The request's path.

mod admit;
mod bill;
mod bill_fare;
mod cached;
mod capture;
mod failover;
mod feedback;
mod fit;
mod flight;
mod live;
mod mirror;
mod models;
mod passage;
mod pinning;
mod plugins;
mod plugins_rehearsal;
mod probe;
mod route;
mod shared;
mod shared_budgets;
mod shared_cache;
mod shared_ids;
mod shared_keys;
mod shared_upkeep;
mod shared_usage;
mod spend;
mod spend_report;
mod switches;
mod verdict;

use std::sync::Arc;

use async_trait::async_trait;
pub use capture::{Captured, Captures, Recorder};
use http::HeaderName;
pub use passage::{Passage, takes_uploads};
pub use plugins_rehearsal::Rehearsal;
pub use probe::start_probes;
pub use route::Routed;
pub use shared_upkeep::Membership;
pub use spend_report::Standing;
pub use switches::{Switch, Switches};

use crate::cache::Cache;
use crate::call::{Answer, Call, Gateway, MemoryBudget};
use crate::fleet::Fleet;
use crate::limits::Queue;
use crate::routing::{Ballots, Memory, Route};
use crate::snapshot::Snapshot;
use crate::telemetry::Telemetry;
use crate::telemetry::trace::{Span, Tracer};
use crate::tenant::{KeyStore, Ownership};
use crate::wire::ApiError;

pub const PROVIDER_HEADER: HeaderName = HeaderName::from_static("x-tokenweir-provider");

/// What belongs to the process, and not to one configuration.
pub struct Services {
    pub telemetry: Arc<Telemetry>,
    pub tracer: Arc<Tracer>,
    pub captures: Arc<Captures>,
    pub ownership: Ownership,
    /// Health, and what strategies and canaries have learnt.
    pub memory: Memory,
    pub ballots: Ballots,
    pub cache: Arc<Cache>,
    pub queue: Arc<Queue>,
    pub keys: Arc<KeyStore>,
    pub fleet: Option<Arc<Fleet>>,
    pub switches: Switches,
    pub body_memory: Arc<MemoryBudget>,
}

pub struct Pipeline {
    pub snapshot: Snapshot,
    pub services: Arc<Services>,
}

#[async_trait]
impl Gateway for Pipeline {
    async fn call(&self, call: Call) -> Answer {
        self.respond(call).await
    }

    async fn fetch(&self, call: Call, route: usize) -> Answer {
        let dialect = call.request.endpoint().dialect();
        self.answer_missed(call, route).await.unwrap_or_else(|error| Answer::error(&error, dialect))
    }

    async fn mirror(&self, copy: Call, route: usize) {
        self.run_mirror(copy, route).await;
    }
}

impl Pipeline {
    /// [`Gateway::call`], for a caller that boxes the future itself.
    pub async fn respond(&self, mut call: Call) -> Answer {
        let dialect = call.request.endpoint().dialect();
        let span = Span::nested_call(&mut call);
        let answer = self.answer(call).await.unwrap_or_else(|error| Answer::error(&error, dialect));
        if let Some(span) = span {
            span.end_call(&answer);
        }
        answer
    }

    /// The server has identified the caller, taken its slot, and read the body.
    async fn answer(&self, mut call: Call) -> Result<Answer, ApiError> {
        let route = self.enter_route(&mut call).await?;
        match self.snapshot.plugins.of_route(route.index) {
            [] => self.answer_routed(call, route).await,
            _ => Ok(Box::pin(self.answer_with_plugins(call, route)).await),
        }
    }

    /// Every change of route starts again here, so the tenant's lists and budgets bind it.
    async fn enter_route(&self, call: &mut Call) -> Result<&Route, ApiError> {
        route::check_model(&self.snapshot, &call.caller, &call.request)?;
        let route = route::choose(&self.snapshot, &call.caller, &call.headers, &call.request)?;
        let route = self.steer_by_spending(call, route).await?;
        route::enter(call, route);
        Ok(route)
    }

    /// Plugins have seen the request.
    async fn answer_routed(&self, call: Call, route: &Route) -> Result<Answer, ApiError> {
        if let Some(capture) = self.capture_due(&call, route) {
            return Ok(self.answer_captured(call, route, capture).await);
        }
        match self.snapshot.cache_policy(route) {
            Some(policy) => {
                call.journal.entry().prices = Some(self.snapshot.prices.clone());
                Ok(Box::pin(self.answer_cached(policy, call)).await)
            }
            None if call.cache.after_miss.is_some() => Box::pin(self.ask_after_miss(call, route)).await,
            None => self.ask_provider(call, route).await,
        }
    }

    /// On a cached route, only a miss comes here.
    async fn ask_provider(&self, call: Call, route: &Route) -> Result<Answer, ApiError> {
        let home = self.locate_state(&call.caller, &call.request.facts().state_refs, route).await?;
        let mut routed = Routed::new(&self.snapshot, route, &call.caller, &call.request, home.as_ref())?;
        routed.need = routed.need.with_margin(call.request.facts());
        self.obey_switches(route, &mut routed.candidates)?;
        self.prefer_signer(&call, &mut routed.candidates);
        if let Some(canary) = route.canary.as_ref().filter(|canary| canary.is_mirror()) {
            self.start_mirror(&call, route, canary);
        }
        failover::run(self, &call, routed).await
    }
}
