//! What each stage's span is called, and what it says. For a request that is not sampled, each is one branch.

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};

use super::otlp::Kind;
use super::{Span, SpanId};
use crate::call::{Answer, Call};
use crate::config::ProviderKind;
use crate::money::Usd;
use crate::routing::Candidate;
use crate::telemetry::{AttemptResult, Journal, Outcome};
use crate::upstream::Provider;
use crate::wire::request::OUTPUT_CAP_FIELDS;
use crate::wire::{Endpoint, Usage};

/// Where an attempt goes.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub provider: &'a Provider,
    pub candidate: Candidate<'a>,
}

impl Call {
    /// Lets a service that is asked on this call's behalf continue the trace.
    pub fn trace_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        self.journal.trace().inspect(|trace| trace.propagate(self.span, &mut headers));
        headers
    }

    fn begin_span(&self, kind: Kind, name: impl FnOnce() -> String) -> Option<Span> {
        Some(Span::begin(self.journal.trace()?, self.span, kind, name()))
    }
}

impl Span {
    /// For a call that a plugin or the cache makes. The call's stages become its children.
    pub fn nested_call(call: &mut Call) -> Option<Self> {
        if call.depth == 0 {
            return None;
        }
        let span = call.begin_span(Kind::Internal, || format!("call {}", call.request.facts().model))?;
        call.span = Some(span.id());
        Some(span)
    }

    pub fn end_call(mut self, answer: &Answer) {
        self.set("tokenweir.outcome", answer.outcome.label()).set("tokenweir.reason", answer.reason.as_deref());
        if answer.outcome != Outcome::Ok {
            self.fail(answer.outcome.label());
        }
    }

    pub fn queue(call: &Call) -> Option<Self> {
        let mut span = call.begin_span(Kind::Internal, || "queue".into())?;
        span.set("tokenweir.priority", u64::from(call.priority.get()));
        Some(span)
    }

    /// `refusal` is the code with which the wait was given up.
    pub fn end_wait(mut self, refusal: Option<&str>) {
        refusal.inspect(|code| self.fail(code));
    }

    /// Records a look-up that has just come to its result.
    pub fn cache_lookup(call: &Call, result: &str) {
        if let Some(since) = call.cache.looking_since
            && let Some(mut span) = call.begin_span(Kind::Internal, || "cache".into())
        {
            span.start_at(since);
            span.set("tokenweir.cache.result", result);
        }
    }

    pub fn attempt(call: &Call, to: Destination<'_>, model: &str) -> Option<Self> {
        let (request, facts) = (&call.request, call.request.facts());
        let operation = || operation(request.endpoint(), to.provider.vendor.kind);
        let mut span = call.begin_span(Kind::Client, || format!("{} {model}", operation()))?;
        let is_kept = |field: &str| to.candidate.target.edits.iter().all(|edit| edit.field != field);
        let number = |field| request.get(field).filter(|_| is_kept(field)).and_then(|value| value.as_f64());
        let output_cap = facts.output_cap.filter(|_| OUTPUT_CAP_FIELDS.iter().all(|field| is_kept(field)));
        span.address(to)
            .set("gen_ai.operation.name", operation())
            .set("gen_ai.provider.name", provider_name(to.provider.vendor.kind))
            .set("gen_ai.request.model", model)
            .set("gen_ai.request.stream", facts.stream)
            .set("gen_ai.request.max_tokens", output_cap)
            .set("gen_ai.request.temperature", number("temperature"))
            .set("gen_ai.request.top_p", number("top_p"));
        Some(span)
    }

    /// For an attempt at a request that is passed through unread.
    pub fn passage(journal: &Journal, to: Destination<'_>) -> Option<Self> {
        let trace = journal.trace()?;
        let mut span = Self::begin(trace, None, Kind::Client, trace.method.unwrap_or("HTTP").into());
        span.address(to).set("http.request.method", trace.method.unwrap_or("_OTHER"));
        Some(span)
    }

    fn address(&mut self, Destination { provider, candidate }: Destination<'_>) -> &mut Self {
        let (host, port) = provider.instances[candidate.instance].host_and_port();
        self.set("server.address", host)
            .set("server.port", u64::from(port))
            .set("tokenweir.provider", &*provider.name)
            .set("tokenweir.choice", candidate.reason.label().unwrap_or("only"))
    }

    /// The provider's status is known, and a stream has brought its first content.
    pub fn answered(&mut self, status: StatusCode, is_stream: bool) {
        let waited = is_stream.then(|| self.age().as_secs_f64());
        self.set("http.response.status_code", u64::from(status.as_u16()))
            .set("gen_ai.response.time_to_first_chunk", waited);
    }

    /// The provider has answered a request that is passed through.
    pub fn passed(&mut self, status: StatusCode) {
        self.answered(status, false);
        if status.as_u16() >= 400 {
            self.fail(status.as_str());
        }
    }

    pub fn end_attempt(mut self, result: AttemptResult, (usage, estimated): (Usage, bool), cost: Option<Usd>) {
        let any = |tokens: u64| (tokens > 0).then_some(tokens);
        self.set("tokenweir.attempt.result", result.label())
            .set("gen_ai.usage.input_tokens", any(usage.input))
            .set("gen_ai.usage.output_tokens", any(usage.output))
            .set("gen_ai.usage.cache_read.input_tokens", any(usage.cached_input))
            .set("gen_ai.usage.cache_creation.input_tokens", any(usage.cache_write))
            .set("gen_ai.usage.reasoning.output_tokens", any(usage.reasoning))
            .set("tokenweir.usage_estimated", estimated.then_some(true))
            .set("tokenweir.cost_usd", cost.map(|cost| cost.as_f64()));
        if !matches!(result, AttemptResult::Ok | AttemptResult::Cancelled) {
            self.fail(result.label());
        }
    }
}

/// One hook of one plugin. It can be entered again and again, so that a stream's events make one span between them.
pub struct HookSpan {
    span: Span,
    /// The call's span from before the hook, and when the hook was entered.
    outer: (Option<SpanId>, Instant),
    runs: u64,
    busy: Duration,
}

impl HookSpan {
    /// Until [`Self::leave`], the calls that the plugin makes are this span's children.
    pub fn enter(slot: &mut Option<Box<Self>>, call: &mut Call, plugin: &str, hook: &str) {
        let Some(trace) = call.journal.trace() else { return };
        let outer = (call.span, Instant::now());
        let this = slot.get_or_insert_with(|| {
            let mut span = Span::begin(trace, call.span, Kind::Internal, format!("plugin {plugin} {hook}"));
            span.set("tokenweir.plugin.name", plugin).set("tokenweir.plugin.hook", hook);
            Box::new(Self { span, outer, runs: 0, busy: Duration::ZERO })
        });
        (this.outer, call.span) = (outer, Some(this.span.id()));
        this.runs += 1;
        this.span.end_at(None);
    }

    pub fn leave(&mut self, call: &mut Call, failed: bool) {
        let ((outer, entered), now) = (self.outer, Instant::now());
        call.span = outer;
        self.busy += now - entered;
        self.span.end_at(Some(now));
        if failed {
            self.span.fail("plugin_failed");
        }
    }
}

impl Drop for HookSpan {
    fn drop(&mut self) {
        self.span.set("tokenweir.plugin.runs", self.runs).set("tokenweir.plugin.busy_seconds", self.busy.as_secs_f64());
    }
}

fn operation(endpoint: Endpoint, kind: ProviderKind) -> &'static str {
    match endpoint {
        Endpoint::Embeddings => "embeddings",
        Endpoint::Completions => "text_completion",
        Endpoint::CountTokens => "count_tokens",
        Endpoint::Compact => "compact",
        _ if kind == ProviderKind::Gemini => "generate_content",
        Endpoint::Chat | Endpoint::Responses | Endpoint::Messages => "chat",
        Endpoint::Rerank => "rerank",
    }
}

fn provider_name(kind: ProviderKind) -> &'static str {
    match kind {
        ProviderKind::OpenAi => "openai",
        ProviderKind::Azure => "azure.ai.openai",
        ProviderKind::Anthropic => "anthropic",
        ProviderKind::Gemini => "gcp.gemini",
        ProviderKind::Bedrock => "aws.bedrock",
    }
}
