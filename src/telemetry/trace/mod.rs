//! OpenTelemetry traces. A sampled request's journal holds a [`Trace`], which gathers the [`Span`]s of its stages and
//! hands them to the [`Tracer`] when the last has ended. No span holds a prompt, an answer or a secret.

mod context;
mod export;
mod otlp;
mod span;
mod stages;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub use context::{SpanId, TraceId};
use context::{TRACESTATE, TraceParent};
pub use export::Tracer;
use http::Method;
use http::request::Parts;
use parking_lot::Mutex;
pub use span::Span;
pub use stages::{Destination, HookSpan};

use super::{Entry, Outcome};
use crate::config::TracingConfig;
use crate::wire::Endpoint;

/// For one request, beside its server span. A plugin can make any number of calls.
const MAX_SPANS: usize = 256;
const MAX_TRACESTATE: usize = 512;

/// What tracing makes of one request.
pub enum Sampling {
    Untraced,
    /// The caller has a trace, and has chosen not to record it.
    Declined(TraceId),
    Sampled(Arc<Trace>),
}

pub struct Trace {
    tracer: Arc<Tracer>,
    /// Names the server span.
    own: TraceParent,
    /// The caller's span, if the trace began there.
    caller: Option<SpanId>,
    state: String,
    method: Option<&'static str>,
    endpoint: Option<Endpoint>,
    /// One moment on both clocks. Spans are timed by the steady one.
    started: (Instant, Duration),
    spans: Mutex<Vec<otlp::Span>>,
}

impl Sampling {
    pub fn decide(tracer: &Arc<Tracer>, config: &TracingConfig, request: &Parts) -> Self {
        let caller = TraceParent::of(&request.headers);
        let own = match caller {
            Some(caller) if !caller.is_sampled() => return Self::Declined(caller.trace),
            Some(caller) => TraceParent { span: SpanId::random(), ..caller },
            None if fastrand::f64() < config.sample.0 => TraceParent::fresh(),
            None => return Self::Untraced,
        };
        let states = request.headers.get_all(&TRACESTATE).iter().filter_map(|state| state.to_str().ok());
        let state = caller.map(|_| states.collect::<Vec<_>>().join(","));
        Self::Sampled(Arc::new(Trace {
            tracer: tracer.clone(),
            own,
            caller: caller.map(|caller| caller.span),
            state: state.filter(|state| state.len() <= MAX_TRACESTATE).unwrap_or_default(),
            method: known_method(&request.method),
            endpoint: Endpoint::from_path(request.uri.path()),
            started: (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            spans: Mutex::default(),
        }))
    }

    pub fn id(&self) -> Option<TraceId> {
        match self {
            Self::Untraced => None,
            Self::Declined(id) => Some(*id),
            Self::Sampled(trace) => Some(trace.own.trace),
        }
    }

    pub fn trace(&self) -> Option<&Arc<Trace>> {
        if let Self::Sampled(trace) = self { Some(trace) } else { None }
    }
}

impl Trace {
    /// Adds the server span. Other paths than the model endpoints are left unnamed, since they can hold anything.
    pub(super) fn conclude(self: &Arc<Self>, request_id: &str, entry: &Entry, duration: Duration) {
        let route = self.endpoint.map(|endpoint| format!("/v1{}", endpoint.path()));
        let method = self.method.unwrap_or("HTTP");
        let name = route.as_ref().map_or_else(|| method.into(), |route| format!("{method} {route}"));
        let mut span = Span::server(self, name, duration);
        span.set("http.request.method", self.method.unwrap_or("_OTHER"))
            .set("http.route", route.as_deref())
            .set("http.response.status_code", entry.status.map(u64::from))
            .set("tokenweir.request_id", request_id)
            .set("tokenweir.tenant", entry.tenant.as_deref())
            .set("tokenweir.key", entry.key.as_deref())
            .set("tokenweir.agent", entry.agent.as_deref())
            .set("tokenweir.route", entry.route.as_deref())
            .set("tokenweir.outcome", entry.outcome.label())
            .set("tokenweir.reason", entry.reason.as_deref().filter(|_| entry.outcome != Outcome::Ok))
            .set("tokenweir.cache.result", entry.cache)
            .set("tokenweir.plugins", Some(entry.notes.join("\n")).as_deref().filter(|notes| !notes.is_empty()))
            .set("tokenweir.cost_usd", entry.cost.map(|cost| cost.as_f64()));
        if entry.outcome == Outcome::Failed {
            span.fail("failed");
        }
    }

    fn unix_nanos(&self, at: Instant) -> u64 {
        let (steady, wall) = self.started;
        (wall + at.saturating_duration_since(steady)).as_nanos() as u64
    }

    fn record(&self, span: otlp::Span) {
        let mut spans = self.spans.lock();
        if spans.len() < MAX_SPANS || span.kind == otlp::Kind::Server as i32 {
            spans.push(span);
        } else {
            self.tracer.count_excess();
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.tracer.submit(std::mem::take(self.spans.get_mut()));
    }
}

fn known_method(method: &Method) -> Option<&'static str> {
    ["POST", "GET", "DELETE", "PUT", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE"]
        .into_iter()
        .find(|known| *known == method.as_str())
}
