//! A span that is under way. It ends when dropped, so a cancelled stage is recorded too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;

use super::context::{TRACEPARENT, TRACESTATE, TraceParent};
use super::otlp::{self, KeyValue, Kind, Status, Value};
use super::{SpanId, Trace};

/// Clients choose some of the text, such as a model's name.
const MAX_TEXT: usize = 256;

/// One word, so that a stage that is not traced carries no more.
pub struct Span(Box<Open>);

struct Open {
    trace: Arc<Trace>,
    id: SpanId,
    started: Instant,
    /// Set if it ended before it was dropped.
    ended: Option<Instant>,
    data: otlp::Span,
}

impl Span {
    /// Without a `parent`, it is the server span's child.
    pub(super) fn begin(trace: &Arc<Trace>, parent: Option<SpanId>, kind: Kind, name: String) -> Self {
        Self::new(trace, (SpanId::random(), parent.or(Some(trace.own.span))), kind, name, Instant::now())
    }

    pub(super) fn server(trace: &Arc<Trace>, name: String, duration: Duration) -> Self {
        let (started, _) = trace.started;
        let mut span = Self::new(trace, (trace.own.span, trace.caller), Kind::Server, name, started);
        span.end_at(Some(started + duration));
        span
    }

    fn new(
        trace: &Arc<Trace>,
        (id, parent): (SpanId, Option<SpanId>),
        kind: Kind,
        mut name: String,
        started: Instant,
    ) -> Self {
        name.truncate(name.floor_char_boundary(MAX_TEXT));
        name.shrink_to(MAX_TEXT);
        let data = otlp::Span {
            trace_id: trace.own.trace.0.into(),
            span_id: id.to_bytes().into(),
            trace_state: trace.state.clone(),
            parent_span_id: parent.map(|parent| parent.to_bytes().into()).unwrap_or_default(),
            name,
            kind: kind as i32,
            attributes: Vec::with_capacity(if matches!(kind, Kind::Internal) { 4 } else { 16 }),
            ..Default::default()
        };
        Self(Box::new(Open { trace: trace.clone(), id, started, ended: None, data }))
    }

    pub(super) fn id(&self) -> SpanId {
        self.0.id
    }

    pub(super) fn age(&self) -> Duration {
        self.0.started.elapsed()
    }

    pub(super) fn start_at(&mut self, moment: Instant) {
        self.0.started = moment;
    }

    pub(super) fn end_at(&mut self, moment: Option<Instant>) {
        self.0.ended = moment;
    }

    /// A value of `None` is left out.
    pub(super) fn set(&mut self, key: &'static str, value: impl Attribute) -> &mut Self {
        self.0.data.attributes.extend(value.into_value().map(|value| KeyValue::new(key, value)));
        self
    }

    /// `kind` comes from a small set. Only the first counts.
    pub fn fail(&mut self, kind: &str) {
        if self.0.data.status.replace(Status::ERROR).is_none() {
            self.set("error.type", kind);
        }
    }

    /// Makes this span the parent of whatever receives these headers.
    pub fn propagate(&self, headers: &mut HeaderMap) {
        self.0.trace.propagate(Some(self.0.id), headers);
    }
}

impl Trace {
    pub(super) fn propagate(&self, span: Option<SpanId>, headers: &mut HeaderMap) {
        if let Some(value) = (TraceParent { span: span.unwrap_or(self.own.span), ..self.own }).header() {
            headers.insert(&TRACEPARENT, value);
        }
        // State that came without a valid parent belongs to some other trace.
        if self.caller.is_none() {
            headers.remove(&TRACESTATE);
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.data.start_time_unix_nano = self.trace.unix_nanos(self.started);
        self.data.end_time_unix_nano = self.trace.unix_nanos(self.ended.unwrap_or_else(Instant::now));
        self.trace.record(std::mem::take(&mut self.data));
    }
}

pub(super) trait Attribute {
    fn into_value(self) -> Option<Value>;
}

impl Attribute for &str {
    fn into_value(self) -> Option<Value> {
        Some(Value::Text(self.get(..self.floor_char_boundary(MAX_TEXT))?.into()))
    }
}

impl Attribute for bool {
    fn into_value(self) -> Option<Value> {
        Some(Value::Flag(self))
    }
}

impl Attribute for u64 {
    fn into_value(self) -> Option<Value> {
        self.try_into().ok().map(Value::Whole)
    }
}

impl Attribute for f64 {
    fn into_value(self) -> Option<Value> {
        Some(Value::Real(self))
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn into_value(self) -> Option<Value> {
        self?.into_value()
    }
}
