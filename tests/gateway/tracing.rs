//! Traces, as an independent receiver decodes them.

mod capture;
mod export;

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";
const SPANS: &str = "tokenweir_trace_spans_total";
const ERROR: &str = "STATUS_CODE_ERROR";

/// `tests/sdk/otlp_receiver.py`.
struct Receiver {
    url: String,
    lines: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

/// One request's spans in the order of their starts, and so the server span first.
struct Trace(Vec<Value>);

impl Receiver {
    async fn start() -> Self {
        let python = std::env::var_os("TOKENWEIR_PYTHON").expect("set TOKENWEIR_PYTHON, or run `make test`");
        let mut command = Command::new(python);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk/otlp_receiver.py"));
        let mut process = command.env_clear().stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = soon("the receiver", lines.next_line()).await.unwrap().expect("the receiver did not start");
        Self { url: format!("http://127.0.0.1:{port}"), lines, _process: process }
    }

    fn setting(&self, more: &str) -> String {
        format!("tracing: {{ endpoint: '{}', {more} }}", self.url)
    }

    /// The gateway sends a request's server span after its others.
    async fn next_trace(&mut self) -> Trace {
        let mut spans: Vec<Value> = Vec::new();
        while spans.last().is_none_or(|span| span["kind"] != "SPAN_KIND_SERVER") {
            let line = soon("a span", self.lines.next_line()).await.unwrap().unwrap();
            spans.push(serde_json::from_str(&line).unwrap());
        }
        spans.sort_by_key(|span| span["start"].as_u64());
        for span in &spans {
            assert_eq!(span["trace"], spans[0]["trace"]);
            assert!(span["start"].as_u64() <= span["end"].as_u64(), "{span}");
        }
        Trace(spans)
    }
}

impl Trace {
    /// Each span's name, indented by its depth.
    fn outline(&self) -> Vec<String> {
        let parent = |span: &&Value| self.0.iter().find(|other| other["id"] == span["parent"]);
        let depth = |span| std::iter::successors(Some(span), parent).count() - 1;
        self.0.iter().map(|span| format!("{}{}", " ".repeat(depth(span)), span["name"].as_str().unwrap())).collect()
    }

    fn named(&self, name: &str) -> &Value {
        self.0.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("no {name} in {:?}", self.outline()))
    }
}

fn as_parent(span: &Value) -> String {
    format!("00-{}-{}-01", span["trace"].as_str().unwrap(), span["id"].as_str().unwrap())
}

fn with_script(setup: Setup, source: &str) -> Setup {
    setup.file("own.luau", source).route("plugins: [{ script: { file: own.luau }, name: own }]")
}

#[tokio::test]
async fn one_trace_shows_plugins_the_cache_and_each_attempt_and_holds_no_text() {
    const PROMPT: &str = "the plans for project falcon";
    let mut receiver = Receiver::start().await;
    let main = provider(|_| openai::error(503, "overloaded", &format!("{PROMPT} with {MAIN_KEY}"))).await;
    let backup = charging_provider(12, 7).await;
    let source = r#"
        function on_request(request) assert(gateway.ask("small", request:question())) end
        function on_event(event, request) event:set_text(event:text()) end"#;
    let gateway = with_script(Setup::with_backup(&main, &backup), source)
        .route("cache: { match: exact }")
        .first_route("{ model: small, targets: [{ provider: backup }] }")
        .top(&receiver.setting("service_name: edge"))
        .start()
        .await;
    let call = gateway.chat().saying(PROMPT).streamed().with(json!({"temperature": 0, "max_tokens": 50}));
    let before = jiff::Timestamp::now().as_nanosecond();
    let answer =
        call.header("traceparent", &format!("00-{TRACE}-{CALLER}-01")).header("tracestate", "a=1").send().await;
    answer.assert_answered();

    let trace = receiver.next_trace().await;
    let outline = [
        "POST /v1/chat/completions",
        " plugin own on_request",
        "  call small",
        "   chat small",
        " cache",
        " chat chat",
        " chat chat",
        " plugin own on_event",
    ];
    assert_eq!(trace.outline(), outline);
    let [server, _, _, nested, cache, failed, answered, events] = &trace.0[..] else { unreachable!() };
    assert_fields(
        server,
        json!({
            "trace": TRACE, "parent": CALLER, "state": "a=1", "service.name": "edge", "status": "STATUS_CODE_UNSET",
            "tokenweir.request_id": answer.header("x-tokenweir-request-id"), "tokenweir.tenant": "shop",
            "tokenweir.outcome": "ok", "http.response.status_code": 200,
        }),
    );
    assert!((before..jiff::Timestamp::now().as_nanosecond()).contains(&server["start"].as_u64().unwrap().into()));
    assert_eq!(cache["tokenweir.cache.result"], "miss");
    assert_fields(failed, json!({"status": ERROR, "tokenweir.provider": "main", "http.response.status_code": 503}));
    assert_fields(
        answered,
        json!({
            "kind": "SPAN_KIND_CLIENT", "status": "STATUS_CODE_UNSET", "tokenweir.choice": "fallback",
            "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "chat",
            "gen_ai.request.stream": true, "gen_ai.request.temperature": 0.0, "gen_ai.request.max_tokens": 50,
            "gen_ai.usage.input_tokens": 12, "gen_ai.usage.output_tokens": 7,
            "server.address": "127.0.0.1", "server.port": backup.address().port(),
        }),
    );
    assert!(answered["gen_ai.response.time_to_first_chunk"].is_f64(), "{answered}");
    assert!(events["tokenweir.plugin.runs"].as_u64().unwrap() > 2, "{events}");

    for (request, span) in main.requests().iter().chain(&backup.requests()).zip([failed, nested, answered]) {
        assert_eq!(request.header("traceparent"), Some(&*as_parent(span)));
        assert_eq!(request.header("tracestate"), Some("a=1"));
    }
    assert_eq!(gateway.log_of(&answer).await["trace_id"], TRACE);
    for private in ["falcon", TEXT, MAIN_KEY, BACKUP_KEY, SHOP_KEY] {
        assert_lacks(&json!(trace.0).to_string(), private);
    }
    gateway.until_metric(SPANS, &[("result", "exported")], 8.0).await;

    gateway.chat().saying(PROMPT).streamed().with(json!({"temperature": 0, "max_tokens": 50})).send().await;
    assert_eq!(receiver.next_trace().await.named("cache")["tokenweir.cache.result"], "hit");
}

#[tokio::test]
async fn a_wait_in_the_queue_is_a_span_even_if_the_client_leaves() {
    let mut receiver = Receiver::start().await;
    let (main, gate) = holding_provider().await;
    let setup = Setup::standard(&main).provider("concurrency: 1").tenant("limits: { max_wait: 25s }");
    let gateway = setup.top(&receiver.setting("sample: 0%")).start().await;
    let traced = || gateway.chat().header("traceparent", &format!("00-{TRACE}-{CALLER}-01")).spawn();
    let depth = async |depth| gateway.until_metric("tokenweir_queue_depth", &[("provider", "main")], depth).await;
    let _untraced = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;

    let leaving = traced();
    depth(1.0).await;
    leaving.abort();
    let trace = receiver.next_trace().await;
    assert_eq!(trace.outline(), ["POST /v1/chat/completions", " queue"]);
    assert_eq!(trace.0[0]["tokenweir.outcome"], "cancelled");

    let staying = traced();
    depth(1.0).await;
    gate.open();
    staying.await.unwrap().assert_answered();
    let trace = receiver.next_trace().await;
    assert_eq!(trace.outline(), ["POST /v1/chat/completions", " queue", " chat chat"]);
    assert!(trace.0[1]["end"].as_u64() <= trace.0[2]["start"].as_u64());
}

#[tokio::test]
async fn the_caller_decides_what_is_sampled_and_an_invalid_parent_starts_a_new_trace() {
    let (collector, main) = (provider(|_| Reply::new(200)).await, sound_provider().await);
    let setting = |sample| format!("tracing: {{ endpoint: 'http://{}', sample: {sample} }}", collector.address());
    let gateway = Setup::standard(&main).top(&setting("100%")).start().await;

    let declined = format!("00-{TRACE}-{CALLER}-00");
    let answer = gateway.chat().header("traceparent", &declined).send().await;
    assert_eq!(last_request(&main).header("traceparent"), Some(&*declined));
    assert_eq!(gateway.log_of(&answer).await["trace_id"], TRACE);

    let invalid = [
        "nonsense".to_owned(),
        format!("00-{TRACE}-{CALLER}"),
        format!("00-{TRACE}-{CALLER}-01-more"),
        format!("ff-{TRACE}-{CALLER}-01"),
        format!("00-{}-{CALLER}-01", TRACE.to_uppercase()),
        format!("00-{:032}-{CALLER}-01", 0),
        format!("00-{TRACE}-{:016}-01", 0),
        format!("00-{TRACE}-{CALLER}-0é"),
    ];
    for parent in &invalid {
        let answer = gateway.chat().header("traceparent", parent).header("tracestate", "a=1").send().await;
        let (line, sent) = (gateway.log_of(&answer).await, last_request(&main));
        assert_ne!(line["trace_id"], TRACE, "{parent}");
        assert_eq!(sent.header("traceparent").unwrap().split('-').nth(1), line["trace_id"].as_str());
        assert_eq!(sent.header("tracestate"), None);
    }
    let later = gateway.chat().header("traceparent", &format!("01-{TRACE}-{CALLER}-01-more")).send().await;
    assert_eq!(gateway.log_of(&later).await["trace_id"], TRACE);
    gateway.until_metric(SPANS, &[], 2.0 * (invalid.len() + 1) as f64).await;

    let gateway = Setup::standard(&main).top(&setting("0%")).start().await;
    let answer = gateway.chat().send().await;
    assert_eq!(gateway.log_of(&answer).await.get("trace_id"), None);
    assert_eq!(last_request(&main).header("traceparent"), None);
}

#[tokio::test]
async fn refusals_failed_plugins_and_paths_that_pass_through_are_traced() {
    let mut receiver = Receiver::start().await;
    let main = provider(|_| Reply::json(200, "{}")).await;
    let gateway = with_script(Setup::standard(&main), "function on_request(request) error(request:question()) end")
        .first_route("{ paths: ['/v1/audio/*'], targets: [{ provider: main }] }")
        .top(&receiver.setting(""))
        .start()
        .await;

    gateway.chat().key("tw-wrong").send().await.assert_error(401);
    let trace = receiver.next_trace().await;
    assert_fields(&trace.0[0], json!({"parent": "", "tokenweir.outcome": "refused", "status": "STATUS_CODE_UNSET"}));

    gateway.chat().saying("falcon").send().await.assert_error(500);
    let trace = receiver.next_trace().await;
    assert_fields(&trace.0[0], json!({"status": ERROR, "tokenweir.reason": "plugin_failed"}));
    assert_fields(trace.named("plugin own on_request"), json!({"status": ERROR, "error.type": "plugin_failed"}));
    assert_lacks(&json!(trace.0).to_string(), "falcon");

    assert_eq!(gateway.post("/v1/audio/falcon?key=falcon", "{}").send().await.status, 200);
    let trace = receiver.next_trace().await;
    assert_eq!(trace.outline(), ["POST", " POST"]);
    assert_eq!(last_request(&main).header("traceparent"), Some(&*as_parent(&trace.0[1])));
    assert_lacks(&json!(trace.0).to_string(), "falcon");
}
