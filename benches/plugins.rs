//! What plugins add to a request and to an event, in one thread and without sockets: `cargo bench --bench plugins`.
//! Each figure is the fastest of many batches, less that of the same work with no plugin.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use tokenweir::call::{Answer, Body, Call, Caller, Event, Source, TenantId};
use tokenweir::config::Config;
use tokenweir::pipeline::Rehearsal;
use tokenweir::plugin::{Next, Result, Run, async_trait};
use tokenweir::snapshot::Snapshot;
use tokenweir::wire::{Class, Endpoint, Request};

const BATCHES: usize = 200;
const EVENTS: usize = 500;
const ENGLISH: &str = "I ordered 2 lamps on 14 March, and the follow-up said \"shipped\", but nothing has come so far. Could \
    you look into it and tell me whether they will be here before the weekend? If not, please send the money back.\n";
const CHINESE: &str = "我在3月14日订购了两盏台灯，通知说已经发货，但到现在还没有收到。请帮忙查一下周末之前能不能送到，如果不能，请退款。\n";

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (script, redact) = (compile("script: { file: plugins/simplest.luau }")?, compile("redact")?);
    println!("| Plugin | Work | Cost |\n|---|---|---|");
    for size in [1, 100] {
        let added = per_request(&script, chat(ENGLISH.repeat(size * 1000 / ENGLISH.len()))?).await?;
        println!("| script | a request of {size} KB | {:.2} µs |", added * 1e6);
    }
    for (name, prose) in [("English", ENGLISH), ("Chinese", CHINESE)] {
        for (found, ending) in [("nothing to mask", ""), ("an address to mask", " ada@example.com")] {
            let text = prose.repeat(100_000 / prose.len()) + ending;
            let speed = text.len() as f64 / per_request(&redact, chat(text)?).await? / 1e6;
            println!("| redact | 100 KB of {name}, {found} | {speed:.0} MB/s |");
        }
        println!("| redact | an event of {name} | {:.2} µs |", per_event(&redact, prose).await? * 1e6);
    }
    Ok(())
}

fn compile(plugin: &str) -> Result<Snapshot> {
    let yaml = format!("providers: {{ main: {{ url: 'http://127.0.0.1:1/v1' }} }}\nplugins:\n  - {plugin}");
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("bench.yaml");
    Ok(Snapshot::compile(Config::parse(&yaml, &file, &|_| None)?, &Default::default())?)
}

fn chat(text: String) -> Result<Request> {
    let body = json!({"model": "chat", "stream": true, "messages": [{"role": "user", "content": text}]});
    Ok(Request::parse(Endpoint::Chat, body.to_string().into())?)
}

fn template(snapshot: &Snapshot, request: Request) -> Result<Call> {
    let names = ["host", "accept", "authorization", "content-type", "content-length", "user-agent"];
    let headers =
        HeaderMap::from_iter(names.map(|name| (HeaderName::from_static(name), HeaderValue::from_static("x"))));
    Rehearsal::call(snapshot, &Caller::of_tenant(TenantId(0), None), &headers, request)
}

/// In seconds, for one of `count` runs.
async fn fastest(count: u32, mut work: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let mut best = f64::MAX;
    for _ in 0..BATCHES {
        let start = Instant::now();
        for _ in 0..count {
            work().await?;
        }
        best = best.min(start.elapsed().as_secs_f64() / f64::from(count));
    }
    Ok(best)
}

/// What the pipeline does around its call to the provider. The body is rendered, so that edits are paid for.
async fn pass(snapshot: Option<&Snapshot>, template: &Call, answer: Answer) -> Result<Answer> {
    let call = template.nested(template.request.clone())?;
    let Some(snapshot) = snapshot else {
        black_box(call.request.render(&[]));
        return Ok(answer);
    };
    let mut run = Run::new(call, usize::MAX);
    let Next::Ask = run.enter(snapshot.plugins.of_route(0)).await else { return Err("the request was stopped".into()) };
    black_box(run.onward()?.request.render(&[]));
    run.review(answer).await.map_err(|_| "the answer was stopped".into())
}

async fn per_request(snapshot: &Snapshot, request: Request) -> Result<f64> {
    let template = template(snapshot, request)?;
    let time = async |plugins| fastest(20, async || pass(plugins, &template, Answer::json("{}")).await.map(drop)).await;
    Ok(time(Some(snapshot)).await? - time(None).await?)
}

async fn per_event(snapshot: &Snapshot, prose: &str) -> Result<f64> {
    let (template, letters) = (template(snapshot, chat("Hi".into())?)?, prose.chars().collect::<Vec<_>>());
    let chunk = |piece: &[char]| {
        let choice = json!({"index": 0, "delta": {"content": String::from_iter(piece)}, "logprobs": null, "finish_reason": null});
        let chunk = json!({
            "id": "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT", "object": "chat.completion.chunk", "created": 1_741_569_952,
            "model": "gpt-4o-mini-2024-07-18", "system_fingerprint": "fp_06737a9306", "choices": [choice],
        });
        Event { bytes: format!("data: {chunk}\n\n").into(), class: Class::Content }
    };
    let end = Event { bytes: Bytes::from_static(b"data: [DONE]\n\n"), class: Class::End };
    let events: Vec<_> = letters.chunks(4).cycle().take(EVENTS).map(chunk).chain([end]).collect();
    let stream = async |plugins| {
        let answer = Answer::ok(HeaderMap::new(), Body::Stream(Box::new(Replay(events.clone().into_iter()))));
        let Body::Stream(mut source) = pass(plugins, &template, answer).await?.body else {
            return Err("no stream".into());
        };
        let mut last = None;
        while let Some(event) = source.next().await {
            last = Some(black_box(event).class);
        }
        if last == Some(Class::End) { Ok(()) } else { Err("the stream broke".into()) }
    };
    let with = fastest(1, async || stream(Some(snapshot)).await).await?;
    Ok((with - fastest(1, async || stream(None).await).await?) / EVENTS as f64)
}

struct Replay(std::vec::IntoIter<Event>);

#[async_trait]
impl Source for Replay {
    async fn next(&mut self) -> Option<Event> {
        self.0.next()
    }
}
