//! The record of one client request. It counts and logs itself when dropped, so no way out is missed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

use super::ledger::{Prices, saved_cost};
use super::trace::{Sampling, Trace, TraceId};
use super::{Mark, Telemetry, Trail};
use crate::money::Usd;
use crate::wire::Usage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// A whole answer reached the client.
    Ok,
    /// The gateway said no: a key, a permission or a limit.
    Refused,
    /// The request was at fault.
    ClientError,
    /// No provider gave a whole answer.
    Failed,
    /// The client left.
    #[default]
    Cancelled,
}

impl Outcome {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Refused => "refused",
            Self::ClientError => "client_error",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// What is known about a request so far. Never a prompt, an answer or a secret.
#[derive(Debug, Default)]
pub struct Entry {
    pub tenant: Option<Arc<str>>,
    pub key: Option<Arc<str>>,
    /// As the client names itself.
    pub agent: Option<Arc<str>>,
    /// Only where the tenant limits its end users.
    pub end_user: Option<Arc<str>>,
    pub route: Option<Arc<str>>,
    pub provider: Option<Arc<str>>,
    /// The name that the provider was asked for; until then, the client's.
    pub model: Option<Arc<str>>,
    pub stream: bool,
    pub status: Option<u16>,
    pub outcome: Outcome,
    /// Why the gateway refused, or how the last attempt failed.
    pub reason: Option<Box<str>>,
    /// Why a limit that is not enforced would have refused.
    pub would_refuse: Option<&'static str>,
    /// Why routing sent the last attempt where it did.
    pub choice: Option<&'static str>,
    /// The request that this one is a copy of.
    pub mirror_of: Option<HeaderValue>,
    /// What plugins say that they did, each as `name: note`.
    pub notes: Vec<String>,
    pub attempts: u32,
    /// Only while the admin API is on.
    pub trail: Trail,
    /// Summed over all attempts.
    pub usage: Usage,
    pub usage_estimated: bool,
    /// Summed over the attempts that had a price.
    pub cost: Option<Usd>,
    /// On a cached route: `hit`, `semantic`, `shared`, `miss`, `bypass`, `refresh` or `import`.
    pub cache: Option<&'static str>,
    /// One for each answer that came from the cache or from another request's call. None of it is in `usage`.
    pub saved: Vec<Saving>,
    /// On a cached route, what puts a price on those.
    pub prices: Option<Arc<dyn Prices>>,
    /// The time spent waiting for a provider.
    pub queued: Option<Duration>,
    pub first_token: Option<Duration>,
    pub duration: Option<Duration>,
}

/// What a provider would have charged for an answer that it was not asked for.
#[derive(Clone, Debug)]
pub struct Saving {
    pub provider: Arc<str>,
    pub model: Arc<str>,
    pub usage: Usage,
}

pub struct Journal {
    telemetry: Arc<Telemetry>,
    id: HeaderValue,
    started: Instant,
    entry: Mutex<Entry>,
    sampling: Sampling,
}

impl Journal {
    pub fn begin(telemetry: Arc<Telemetry>) -> Arc<Self> {
        Self::begin_traced(telemetry, Sampling::Untraced)
    }

    pub fn begin_traced(telemetry: Arc<Telemetry>, sampling: Sampling) -> Arc<Self> {
        telemetry.metrics.in_flight.inc();
        let mut digits = [b'0'; 32];
        let id = hex::encode_to_slice(fastrand::u128(..).to_ne_bytes(), &mut digits).ok();
        let id = id.and_then(|()| HeaderValue::from_bytes(&digits).ok()).unwrap_or(HeaderValue::from_static("0"));
        Arc::new(Self { telemetry, id, started: Instant::now(), entry: Mutex::default(), sampling })
    }

    pub fn id(&self) -> &HeaderValue {
        &self.id
    }

    /// Only for a request that is sampled.
    pub fn trace(&self) -> Option<&Arc<Trace>> {
        self.sampling.trace()
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn telemetry(&self) -> &Telemetry {
        &self.telemetry
    }

    /// Counts an attempt. If it is kept for the dashboard, its end is to be told under the mark.
    pub fn begin_attempt(&self, provider: &Arc<str>, model: &Arc<str>) -> Option<Mark> {
        let mut entry = self.entry();
        entry.attempts += 1;
        self.telemetry.recent.get().and_then(|_| entry.trail.begin(provider, model, self.elapsed()))
    }

    pub fn entry(&self) -> MutexGuard<'_, Entry> {
        self.entry.lock()
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let Telemetry { metrics, access_log, .. } = &*self.telemetry;
        let entry = self.entry.get_mut();
        let duration = entry.duration.unwrap_or_else(|| self.started.elapsed());
        let (tenant, route) = (entry.tenant.as_deref().unwrap_or(""), entry.route.as_deref().unwrap_or(""));

        metrics.requests.with_label_values(&[tenant, route, entry.outcome.label()]).inc();
        metrics.request_seconds.with_label_values(&[route]).observe(duration.as_secs_f64());
        if let Some(first_token) = entry.first_token.filter(|_| entry.stream) {
            metrics.first_token_seconds.with_label_values(&[route]).observe(first_token.as_secs_f64());
        }
        for (kind, tokens) in [("input", entry.usage.input), ("output", entry.usage.output)] {
            if tokens > 0 {
                metrics.tokens.with_label_values(&[tenant, route, kind]).inc_by(tokens);
            }
        }
        if let Some(cost) = entry.cost {
            metrics.cost.with_label_values(&[tenant, route]).inc_by(cost.as_f64());
        }
        if entry.outcome == Outcome::Refused {
            metrics.refusals.with_label_values(&[tenant, entry.reason.as_deref().unwrap_or("")]).inc();
        }
        if let Some(reason) = entry.would_refuse {
            metrics.unenforced_refusals.with_label_values(&[tenant, reason]).inc();
        }
        if let Some(trace) = self.sampling.trace() {
            trace.conclude(self.id.to_str().unwrap_or_default(), entry, duration);
        }
        if access_log.as_ref().is_some_and(|log| !log.write(&Line::new(&self.id, self.sampling.id(), entry, duration)))
        {
            metrics.log_lines_dropped.inc();
        }
        if let Some(recent) = self.telemetry.recent.get() {
            recent.record(&self.id, entry, self.started, duration);
        }
        if let Some(ledger) = &self.telemetry.ledger {
            ledger.record_request(entry);
        }
        metrics.in_flight.dec();
    }
}

#[derive(Serialize)]
struct Line<'a> {
    time: jiff::Timestamp,
    request_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<TraceId>,
    tenant: Option<&'a str>,
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_user: Option<&'a str>,
    route: Option<&'a str>,
    provider: Option<&'a str>,
    model: Option<&'a str>,
    stream: bool,
    status: u16,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_refuse: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mirror_of: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    plugins: &'a [String],
    attempts: u32,
    input_tokens: u64,
    output_tokens: u64,
    usage_estimated: bool,
    cost_usd: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    saved_usd: Option<Usd>,
    cache: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue_ms: Option<f64>,
    first_token_ms: Option<f64>,
    duration_ms: f64,
}

impl<'a> Line<'a> {
    /// What nginx logs for a client that left before any answer.
    const CLIENT_LEFT: u16 = 499;

    fn new(id: &'a HeaderValue, trace_id: Option<TraceId>, entry: &'a Entry, duration: Duration) -> Self {
        let saved_usd = saved_cost(entry);
        let millis = |duration: Duration| duration.as_micros() as f64 / 1000.0;
        Self {
            time: jiff::Timestamp::now(),
            request_id: id.to_str().unwrap_or_default(),
            trace_id,
            tenant: entry.tenant.as_deref(),
            key: entry.key.as_deref(),
            agent: entry.agent.as_deref(),
            end_user: entry.end_user.as_deref(),
            route: entry.route.as_deref(),
            provider: entry.provider.as_deref(),
            model: entry.model.as_deref(),
            stream: entry.stream,
            status: entry.status.unwrap_or(Self::CLIENT_LEFT),
            outcome: entry.outcome.label(),
            reason: entry.reason.as_deref().filter(|_| entry.outcome != Outcome::Ok),
            would_refuse: entry.would_refuse,
            choice: entry.choice,
            mirror_of: entry.mirror_of.as_ref().and_then(|id| id.to_str().ok()),
            plugins: &entry.notes,
            attempts: entry.attempts,
            input_tokens: entry.usage.input,
            output_tokens: entry.usage.output,
            usage_estimated: entry.usage_estimated,
            cost_usd: entry.cost.or(saved_usd.map(|_| Usd::ZERO)),
            saved_usd,
            cache: entry.cache,
            queue_ms: entry.queued.map(millis),
            first_token_ms: entry.first_token.map(millis),
            duration_ms: millis(duration),
        }
    }
}
