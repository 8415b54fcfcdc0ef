//! The core: `call(Call) -> Answer`. Neither names the client's connection.

mod answer;
mod caching;
mod memory;

use std::sync::Arc;
use std::time::Duration;

pub use answer::{Answer, Body, Event, Origin, Source};
use async_trait::async_trait;
pub use caching::{AfterMiss, CacheHints, Review, Sharing};
use http::{HeaderMap, StatusCode};
pub use memory::{MemoryBudget, MemoryHold};

use crate::config::Priority;
use crate::telemetry::Journal;
use crate::telemetry::trace::SpanId;
use crate::wire::{ApiError, Request};

/// One configuration's routes and tenants, as the stages see them.
#[async_trait]
pub trait Gateway: Send + Sync {
    /// Resolves when the answer's first content is at hand, or when it is known that none will come.
    /// Dropping the future, or the answer, cancels the provider.
    async fn call(&self, call: Call) -> Answer;

    /// For the cache: the part of the path that lies below it, on the route at this position.
    async fn fetch(&self, call: Call, route: usize) -> Answer;

    /// Sends a copy of a call to the canary of the route at this position, and discards the answer.
    async fn mirror(&self, copy: Call, route: usize);
}

/// A tenant's position in its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TenantId(pub usize);

/// Who is calling. Where no tenants are configured, every caller is one tenant with no name.
#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: TenantId,
    pub tenant_name: Option<Arc<str>>,
    pub key_name: Option<Arc<str>>,
    /// From a token, or as the client names it where the tenant limits its end users.
    pub end_user: Option<Arc<str>>,
}

impl Caller {
    /// With no key and no end user.
    pub fn of_tenant(tenant: TenantId, tenant_name: Option<Arc<str>>) -> Self {
        Self { tenant, tenant_name, key_name: None, end_user: None }
    }
}

pub struct Call {
    pub gateway: Arc<dyn Gateway>,
    pub caller: Arc<Caller>,
    pub journal: Arc<Journal>,
    pub headers: HeaderMap,
    pub query: Option<Box<str>>,
    pub request: Request,
    /// Its place in a provider's queue: the tenant's, unless the client lowered it or a plugin set it.
    pub priority: Priority,
    /// How much longer the call may wait for limits.
    pub patience: Duration,
    /// When the whole call must have ended. Set by the first route that it takes.
    pub deadline: Option<tokio::time::Instant>,
    /// Zero for a client's own call.
    pub depth: u8,
    /// The body's share of the memory budget, which is returned with the call.
    pub memory: Option<MemoryHold>,
    pub cache: CacheHints,
    /// The plugins that are waiting for this call, and so do not run on it.
    pub calling_plugins: Vec<usize>,
    /// In a trace, the parent of its stages' spans. `None` stands for the request's own.
    pub span: Option<SpanId>,
}

impl Call {
    pub const MAX_DEPTH: u8 = 4;

    /// A call made on this one's behalf. It is metered to the same tenant, and shares its slot and its log line.
    pub fn nested(&self, request: Request) -> Result<Self, ApiError> {
        if self.depth >= Self::MAX_DEPTH {
            let message =
                format!("Routes call each other more than {} deep. The operator must break the loop.", Self::MAX_DEPTH);
            return Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "route_loop", message).no_retry());
        }
        Ok(Self {
            gateway: self.gateway.clone(),
            caller: self.caller.clone(),
            journal: self.journal.clone(),
            headers: self.headers.clone(),
            query: self.query.clone(),
            request,
            priority: self.priority,
            patience: self.patience,
            deadline: self.deadline,
            depth: self.depth + 1,
            memory: None,
            cache: CacheHints::default(),
            calling_plugins: self.calling_plugins.clone(),
            span: self.span,
        })
    }
}
