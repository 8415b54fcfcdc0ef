//! What operators see of the cache: a header, a field of the log, and metrics.

use http::{HeaderName, HeaderValue};
use prometheus::{IntCounterVec, IntGauge, Opts};

use crate::call::{Answer, Call, Origin};
use crate::telemetry::trace::Span;
use crate::telemetry::{Journal, Metrics, Saving};
use crate::wire::Usage;

pub const STATUS_HEADER: HeaderName = HeaderName::from_static("x-tokenweir-cache");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Hit,
    Semantic,
    Shared,
    Miss,
    Bypass,
    /// The cache's own call for a hot entry.
    Refresh,
    /// An answer that the operator supplied.
    Import,
}

impl Status {
    fn label(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Semantic => "semantic",
            Self::Shared => "shared",
            Self::Miss => "miss",
            Self::Bypass => "bypass",
            Self::Refresh => "refresh",
            Self::Import => "import",
        }
    }

    pub fn stamp(self, mut answer: Answer) -> Answer {
        answer.headers.insert(STATUS_HEADER, HeaderValue::from_static(self.label()));
        answer
    }
}

pub struct CacheMetrics {
    requests: IntCounterVec,
    saved_tokens: IntCounterVec,
    waiting: IntGauge,
    pub entries: IntGauge,
    pub bytes: IntGauge,
}

impl CacheMetrics {
    pub fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        let counter = |name, help, labels| metrics.register(IntCounterVec::new(Opts::new(name, help), labels));
        Ok(Self {
            requests: counter("cache_requests_total", "Requests on cached routes", &["route", "result"])?,
            saved_tokens: counter(
                "cache_saved_tokens_total",
                "Tokens that stored and shared answers would have cost",
                &["tenant", "route", "kind"],
            )?,
            waiting: metrics
                .register(IntGauge::new("cache_waiting", "Requests waiting for a shared answer to begin"))?,
            entries: metrics.register(IntGauge::new("cache_entries", "Answers in the cache"))?,
            bytes: metrics.register(IntGauge::new("cache_bytes", "Memory charged against the cache's cap"))?,
        })
    }

    pub fn count(&self, call: &Call, route: &str, status: Status) {
        self.requests.with_label_values(&[route, status.label()]).inc();
        Span::cache_lookup(call, status.label());
        if call.depth == 0 {
            call.journal.entry().cache = Some(status.label());
        }
    }

    /// Counts a follower for as long as the result lives.
    pub fn waiting(&self) -> Waiting<'_> {
        self.waiting.inc();
        Waiting(&self.waiting)
    }

    pub fn save(&self, journal: &Journal, route: &str, origin: &Origin, usage: Usage) {
        let mut entry = journal.entry();
        for (kind, tokens) in [("input", usage.input), ("output", usage.output)] {
            self.saved_tokens.with_label_values(&[entry.tenant.as_deref().unwrap_or(""), route, kind]).inc_by(tokens);
        }
        entry.saved.push(Saving { provider: origin.provider.clone(), model: origin.model.clone(), usage });
    }
}

pub struct Waiting<'a>(&'a IntGauge);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
