//! Prometheus metrics. Every label comes from the configuration or from a fixed set, so none can grow without bound.

use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder,
};

const SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0];

/// How one attempt at a provider ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptResult {
    Ok,
    /// The client left, or a hedge won.
    Cancelled,
    ClientError,
    Throttled,
    NoCredit,
    BadKey,
    Timeout,
    Unreachable,
    Failed,
}

impl AttemptResult {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Cancelled => "cancelled",
            Self::ClientError => "client_error",
            Self::Throttled => "throttled",
            Self::NoCredit => "no_credit",
            Self::BadKey => "bad_key",
            Self::Timeout => "timeout",
            Self::Unreachable => "unreachable",
            Self::Failed => "failed",
        }
    }
}

pub struct Metrics {
    registry: Registry,
    pub(super) requests: IntCounterVec,
    pub(super) tokens: IntCounterVec,
    pub(super) first_token_seconds: HistogramVec,
    pub(super) request_seconds: HistogramVec,
    pub(super) refusals: IntCounterVec,
    pub(super) unenforced_refusals: IntCounterVec,
    pub(super) log_lines_dropped: IntCounter,
    attempts: IntCounterVec,
    pub in_flight: IntGauge,
    pub(super) cost: CounterVec,
    pub budget_limit: GaugeVec,
    pub budget_spent: GaugeVec,
    pub instance_up: IntGaugeVec,
    pub canary_rolled_back: IntGaugeVec,
    pub mirrors_skipped: IntCounterVec,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("tokenweir".into()), None)?;
        let counter = |name, help, labels| register(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let seconds = |name, help| {
            register(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), &["route"]))
        };
        let budget = |name, help| register(&registry, GaugeVec::new(Opts::new(name, help), &["tenant", "key", "per"]));
        let cost = Opts::new("cost_usd_total", "The cost of calls that have a price");
        let up = Opts::new("instance_up", "1 while an instance takes calls for a model, 0 while it is out");
        let rolled_back = Opts::new("canary_rolled_back", "1 once a canary is rolled back, 0 while it runs");
        Ok(Self {
            requests: counter("requests_total", "Requests, by how they ended", &["tenant", "route", "outcome"])?,
            tokens: counter("tokens_total", "Tokens charged", &["tenant", "route", "kind"])?,
            first_token_seconds: seconds("first_token_seconds", "Time to a stream's first content")?,
            request_seconds: seconds("request_seconds", "Time to the end of the answer")?,
            refusals: counter("refusals_total", "Requests that the gateway refused", &["tenant", "reason"])?,
            unenforced_refusals: counter(
                "unenforced_refusals_total",
                "Requests that `enforce: false` let through",
                &["tenant", "reason"],
            )?,
            log_lines_dropped: register(
                &registry,
                IntCounter::new("log_lines_dropped_total", "Access log lines lost to a slow destination"),
            )?,
            attempts: counter("attempts_total", "Calls to providers", &["provider", "result"])?,
            cost: register(&registry, CounterVec::new(cost, &["tenant", "route"]))?,
            budget_limit: budget("budget_limit_usd", "What a budget allows in each period")?,
            budget_spent: budget("budget_spent_usd", "What has been spent of a budget in this period")?,
            in_flight: register(&registry, IntGauge::new("in_flight", "Requests being served"))?,
            instance_up: register(&registry, IntGaugeVec::new(up, &["provider", "instance", "model"]))?,
            canary_rolled_back: register(&registry, IntGaugeVec::new(rolled_back, &["route", "target"]))?,
            mirrors_skipped: counter("mirrors_skipped_total", "Copies not sent, for want of room", &["route"])?,
            registry,
        })
    }

    /// Adds a metric that a stage keeps for itself. Its name gets the `tokenweir_` prefix.
    pub fn register<C: Collector + Clone + 'static>(&self, made: prometheus::Result<C>) -> prometheus::Result<C> {
        register(&self.registry, made)
    }

    pub fn count_attempt(&self, provider: &str, result: AttemptResult) {
        self.attempts.with_label_values(&[provider, result.label()]).inc();
    }

    pub fn gather(&self) -> Vec<prometheus::proto::MetricFamily> {
        self.registry.gather()
    }

    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.gather())
    }
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> prometheus::Result<C> {
    let collector = made?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
