//! The queue of finished spans, and the thread that encodes them and posts them to the collector.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::{Arc, Once};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts};
use prost::Message;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::otlp::{self, ExportRequest, ExportResponse, KeyValue, Resource, ResourceSpans, Scope, ScopeSpans, Value};
use crate::config::{Config, TracingConfig};
use crate::telemetry::Metrics;

const BATCH: usize = 512;
const EXPORT_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// The longest that a collector can hold up the end of the process.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

pub struct Tracer {
    queue: Mutex<Queue>,
    wake: Notify,
    thread: Once,
    /// In the queue, or on their way.
    pending: IntGauge,
    exported: IntCounter,
    dropped: IntCounter,
    failed: IntCounter,
}

#[derive(Default)]
struct Queue {
    /// `None` while tracing is off.
    config: Option<Arc<TracingConfig>>,
    spans: VecDeque<otlp::Span>,
}

impl Tracer {
    pub fn new(config: &Config, metrics: &Metrics) -> prometheus::Result<Arc<Self>> {
        let spans = IntCounterVec::new(Opts::new("trace_spans_total", "Spans, by what became of them"), &["result"]);
        let spans = metrics.register(spans)?;
        let [exported, dropped, failed] =
            ["exported", "dropped", "failed"].map(|name| spans.with_label_values(&[name]));
        let pending = metrics.register(IntGauge::new("trace_spans_pending", "Spans waiting for the collector"))?;
        let (queue, wake, thread) = (Mutex::default(), Notify::new(), Once::new());
        let tracer = Arc::new(Self { queue, wake, thread, pending, exported, dropped, failed });
        tracer.configure(config);
        Ok(tracer)
    }

    /// Takes effect from the next batch. There is no thread until tracing is first on.
    pub fn configure(self: &Arc<Self>, config: &Config) {
        self.queue.lock().config.clone_from(&config.tracing.active);
        if config.tracing.active.is_some() {
            self.thread.call_once(|| {
                if let Err(error) = self.clone().spawn() {
                    log::error!("cannot start the thread that exports traces, so spans will be lost: {error}");
                }
            });
        }
    }

    fn spawn(self: Arc<Self>) -> std::io::Result<()> {
        let export = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(self.export()),
            Err(error) => log::error!("cannot export traces, so spans will be lost: {error}"),
        };
        std::thread::Builder::new().name("traces".into()).spawn(export).map(drop)
    }

    /// A request's spans go in together or not at all.
    pub(super) fn submit(&self, spans: Vec<otlp::Span>) {
        let mut queue = self.queue.lock();
        let (before, room) = (queue.spans.len(), queue.config.as_ref().map_or(0, |config| config.queue));
        if before + spans.len() > room {
            return self.dropped.inc_by(spans.len() as u64);
        }
        self.pending.add(spans.len() as i64);
        queue.spans.extend(spans);
        if queue.spans.len() >= BATCH.min(room / 2) {
            self.wake.notify_one();
        }
    }

    pub(super) fn count_excess(&self) {
        self.dropped.inc();
    }

    /// Gives the spans that are waiting a short time to leave.
    pub async fn flush(&self) {
        let emptied = async {
            while self.pending.get() > 0 {
                self.wake.notify_one();
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _given_up = timeout(FLUSH_LIMIT, emptied).await;
    }

    async fn export(&self) {
        let instance = format!("{:032x}", fastrand::u128(..));
        let (mut collector, mut is_failing) = (None, false);
        loop {
            if self.queue.lock().spans.len() < BATCH {
                let _due = timeout(EXPORT_EVERY, self.wake.notified()).await;
            }
            let (config, batch) = {
                let mut queue = self.queue.lock();
                let size = queue.spans.len().min(BATCH);
                (queue.config.clone(), queue.spans.drain(..size).collect::<Vec<_>>())
            };
            let count = batch.len() as u64;
            match config {
                Some(config) if count > 0 => {
                    let body = encode(batch, &config.service_name, &instance);
                    let result = Collector::deliver(&mut collector, config, body).await;
                    if let (Err(error), false) = (&result, is_failing) {
                        log::warn!(
                            "cannot export traces, so spans are being lost: {error}. Check that the collector takes OTLP over HTTP (usually on port 4318)."
                        );
                    }
                    is_failing = result.is_err();
                    let lost = result.map_or(count, |rejected| rejected.min(count));
                    self.failed.inc_by(lost);
                    self.exported.inc_by(count - lost);
                }
                _ => self.dropped.inc_by(count),
            }
            self.pending.sub(count as i64);
        }
    }
}

fn encode(spans: Vec<otlp::Span>, service: &str, instance: &str) -> Bytes {
    let version = env!("CARGO_PKG_VERSION");
    let attributes = [("service.name", service), ("service.version", version), ("service.instance.id", instance)];
    let attributes = attributes.map(|(key, text)| KeyValue::new(key, Value::Text(text.into()))).into();
    let scope = Some(Scope { name: "tokenweir".into(), version: version.into() });
    let scope_spans = vec![ScopeSpans { scope, spans: spans.into_iter().map(|span| span.encode_to_vec()).collect() }];
    let resource_spans = vec![ResourceSpans { resource: Some(Resource { attributes }), scope_spans }];
    ExportRequest { resource_spans }.encode_to_vec().into()
}

struct Collector {
    config: Arc<TracingConfig>,
    client: reqwest::Client,
}

impl Collector {
    /// Returns how many spans the collector rejected. `known` keeps the connection for as long as the settings last.
    async fn deliver(known: &mut Option<Self>, config: Arc<TracingConfig>, body: Bytes) -> Result<u64, String> {
        let collector = match known.take().filter(|known| Arc::ptr_eq(&known.config, &config)) {
            Some(same) => known.insert(same),
            None => known.insert(Self::new(config).map_err(describe)?),
        };
        let mut sent = collector.post(body.clone()).await;
        let may_pass = match &sent {
            Ok(response) => matches!(response.status().as_u16(), 502..=504),
            Err(error) => !error.is_timeout(),
        };
        if may_pass {
            sleep(RETRY_AFTER).await;
            sent = collector.post(body).await;
        }
        let mut response = sent.map_err(describe)?;
        if !response.status().is_success() {
            return Err(format!("the collector answered {}", response.status()));
        }
        // A few bytes, if there are any.
        let verdict = response.chunk().await.ok().flatten().and_then(|body| ExportResponse::decode(body).ok());
        Ok(verdict.and_then(|verdict| verdict.partial_success).map_or(0, |partial| partial.rejected_spans))
    }

    fn new(config: Arc<TracingConfig>) -> reqwest::Result<Self> {
        let mut headers = HeaderMap::new();
        for (name, secret) in &config.headers {
            headers.extend(HeaderValue::from_str(secret.expose()).ok().map(|value| (name.0.clone(), value)));
        }
        // A redirect would take the headers elsewhere.
        let client = reqwest::Client::builder().default_headers(headers).redirect(reqwest::redirect::Policy::none());
        Ok(Self { client: client.timeout(config.timeout).build()?, config })
    }

    async fn post(&self, body: Bytes) -> reqwest::Result<reqwest::Response> {
        let request = self.client.post(self.config.url.expose());
        request.header(CONTENT_TYPE, "application/x-protobuf").body(body).send().await
    }
}

/// The innermost cause. The URL is left out, since it may hold a credential.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
