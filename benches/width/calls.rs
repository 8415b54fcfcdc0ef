//! The CPU time of one call.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::try_join_all;
use rcgen::CertifiedKey;
use reqwest::{Certificate, ClientBuilder};
use serde_json::Value;
use tokenweir::simulator::{self, Options, Reply, Request, Simulator, Turn, dialect_of, tls_config};
use tokenweir::wire::Endpoint::{self, Chat, Embeddings, Messages, Responses};

use crate::bodies::{self, CHINESE, ENGLISH, ESCAPES, history, question, text};
use crate::rig::machine::{COLLECTOR, PROVIDER, PROXY, SPARE_PROVIDER};
use crate::rig::{Rig, client};
use crate::{Cost, Result, SCALES, print_row};

const CONNECTIONS: usize = 4;
const WARM_UP: Duration = Duration::from_millis(50);
const LENGTH: Duration = Duration::from_millis(400);

const PROVIDERS: [(&str, &str); 5] = [
    ("chat", "api: chat"),
    ("Responses", "api: responses"),
    ("Anthropic", "kind: anthropic"),
    ("Gemini", "kind: gemini"),
    ("Bedrock", "kind: bedrock"),
];

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Plain,
    /// On both sides, as is the next.
    Tls,
    TlsHttp2,
}

struct Case {
    name: String,
    size: (usize, &'static str),
    endpoint: Endpoint,
    body: Box<dyn Fn(usize) -> String>,
    transport: Transport,
    /// Settings of the provider and of the route, in YAML.
    provider: &'static str,
    route: String,
}

fn case<B: ToString>(name: &str, size: (usize, &'static str), body: impl Fn(usize) -> B + 'static) -> Case {
    let (name, body) = (name.into(), Box::new(move |size| body(size).to_string()));
    Case { name, size, endpoint: Chat, body, transport: Transport::Plain, provider: "", route: String::new() }
}

fn prose(name: &str, sample: &'static str) -> Case {
    case(name, (20, "KB"), move |size| question(Chat, text(sample, size)))
}

fn agent(name: &str, endpoint: Endpoint) -> Case {
    Case { endpoint, ..case(name, (50, "messages"), move |size| history(endpoint, size)) }
}

fn streamed(name: &str, endpoint: Endpoint) -> Case {
    let body = move |size: usize| {
        let mut body = question(endpoint, format!("Words: {size}."));
        body["stream"] = Value::Bool(true);
        body
    };
    Case { endpoint, ..case(name, (100, "events"), body) }
}

fn cases() -> Vec<Case> {
    let tools = |name| case(name, (20, "tools"), |size| bodies::with_tools(Chat, question(Chat, "Hi"), size));
    let embeddings = |name| Case { endpoint: Embeddings, ..case(name, (205, "inputs"), bodies::embeddings) };
    let cache = || "cache: { match: exact }".to_owned();
    let mut cases = vec![
        prose("English", ENGLISH),
        prose("Chinese", CHINESE),
        case("Chinese as `\\u` escapes", (20, "KB"), |size| bodies::ascii_only(&question(Chat, text(CHINESE, size)))),
        prose("Escape-heavy text", ESCAPES),
        Case { transport: Transport::Tls, ..prose("TLS", ENGLISH) },
        Case { transport: Transport::TlsHttp2, ..prose("TLS and HTTP/2", ENGLISH) },
        Case { transport: Transport::TlsHttp2, ..streamed("TLS and HTTP/2, streamed", Chat) },
        case("Image", (2, "MB"), bodies::image),
        Case { provider: "kind: anthropic", ..case("Image to Anthropic", (2, "MB"), bodies::image) },
        tools("Tools"),
        Case { provider: "kind: gemini", ..tools("Tools to Gemini") },
        embeddings("Embeddings"),
        Case { route: cache(), ..embeddings("Embeddings, cached") },
        Case { route: cache(), ..agent("Exact hit", Chat) },
        Case { route: cache(), ..streamed("Exact hit, streamed", Chat) },
    ];
    for (client, endpoint) in [("Chat", Chat), ("Responses", Responses), ("Messages", Messages)] {
        for (name, provider) in PROVIDERS {
            cases.push(Case { provider, ..agent(&format!("{client} to {name}"), endpoint) });
            cases.push(Case { provider, ..streamed(&format!("{client} to {name}, streamed"), endpoint) });
        }
    }
    let script = concat!("script: { file: '", env!("CARGO_MANIFEST_DIR"), "/plugins/simplest.luau' }");
    for plugin in [
        script,
        &format!("callout: {{ url: 'http://{COLLECTOR}' }}"),
        "redact",
        "compress: { max_tokens: 4000 }",
        "escalate",
        "watch",
    ] {
        let (name, route) = (plugin.split(':').next().unwrap_or_default(), format!("plugins: [{plugin}]"));
        cases.push(Case { route: route.clone(), ..agent(&format!("Plugin `{name}`"), Chat) });
        cases.push(Case { route, ..streamed(&format!("Plugin `{name}`, streamed"), Chat) });
    }
    cases
}

/// As many words as the prompt asks for.
fn answer(request: &Request) -> Reply {
    let start = String::from_utf8_lossy(&request.body[..request.body.len().min(400)]);
    match start.split_once("Words: ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok()) {
        Some(words) if dialect_of(request).is_some() => {
            Turn { text: "word ".repeat(words), ..Turn::default() }.reply(request)
        }
        _ if request.path.ends_with(Embeddings.path()) => Reply::json(200, vectors(&request.json()["input"])),
        _ => simulator::sound()(request),
    }
}

fn vectors(inputs: &Value) -> String {
    let vector = (0..768).map(|_| (fastrand::f32() / 10.0 - 0.05).to_string()).collect::<Vec<_>>().join(",");
    let item = |index| format!(r#"{{"object":"embedding","index":{index},"embedding":[{vector}]}}"#);
    let data = (0..inputs.as_array().map_or(0, Vec::len)).map(item).collect::<Vec<_>>().join(",");
    format!(r#"{{"object":"list","data":[{data}],"model":"any","usage":{{"prompt_tokens":9,"total_tokens":9}}}}"#)
}

pub async fn run(rig: &Rig) -> Result<()> {
    let CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let (folder, certificate, key) = (tempfile::tempdir()?, cert.pem(), signing_key.serialize_pem());
    let [certificate_file, key_file] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name));
    std::fs::write(&certificate_file, &certificate).and_then(|()| std::fs::write(&key_file, &key))?;
    let tls = Options { tls: Some(tls_config(&certificate, &key)?), ..Options::default() };
    let (plain, secure) =
        (Simulator::start(PROVIDER, answer).await?, Simulator::start_with(SPARE_PROVIDER, tls, answer).await?);
    let _callout = Simulator::start(COLLECTOR, |_| Reply::json(200, r#"{"action":"allow"}"#)).await?;

    for case in cases().iter().filter(|case| rig.wants(&case.name)) {
        let trusting =
            || Ok::<_, reqwest::Error>(client().tls_certs_only([Certificate::from_pem(certificate.as_bytes())?]));
        let secured = |http| {
            let listener = format!("tls: {{ cert: {certificate_file:?}, key: {key_file:?} }}");
            (listener, format!("url: '{}', ca: {certificate_file:?}, http: http{http}", secure.url()))
        };
        let mut costs = [Cost::default(); 2];
        for (cost, scale) in costs.iter_mut().zip(SCALES) {
            let (client, (listener, provider)) = match case.transport {
                Transport::Plain => (client(), (String::new(), format!("url: '{}'", plain.url()))),
                Transport::Tls => (trusting()?.http1_only(), secured(1)),
                Transport::TlsHttp2 => (trusting()?.http2_prior_knowledge(), secured(2)),
            };
            let config = format!(
                "{listener}\nthreads: 1\naccess_log: 'off'\nproviders: {{ main: {{ key: provider-key, {provider}, {} }} }}\n\
                 routes: [{{ model: any, targets: [{{ provider: main }}], {} }}]\ntenants: {{ all: {{ keys: [all] }} }}",
                case.provider, case.route
            );
            *cost =
                measure(rig, &config, client, case, scale).await.map_err(|error| format!("{}: {error}", case.name))?;
        }
        print_row(&case.name, case.size, costs);
    }
    Ok(())
}

async fn measure(rig: &Rig, config: &str, client: ClientBuilder, case: &Case, scale: usize) -> Result<Cost> {
    let (gateway, client) = (rig.gateway(config).await?, client.build()?);
    let scheme = if case.transport == Transport::Plain { "http" } else { "https" };
    let (url, body) =
        (format!("{scheme}://{PROXY}/v1{}", case.endpoint.path()), Bytes::from((case.body)(case.size.0 * scale)));
    let call = async || -> Result<()> {
        let response = client.post(&url).bearer_auth("all").body(body.clone()).send().await?;
        match (response.status(), response.text().await?) {
            (status, text) if status.is_success() && !text.contains("\"error\":{") => Ok(()),
            (status, text) => Err(format!("{status}: {text:.300}").into()),
        }
    };
    load(&call, WARM_UP).await?;
    gateway.cost_of(load(&call, LENGTH)).await
}

/// Keeps a few connections busy, and counts the calls.
pub async fn load(call: &impl AsyncFn() -> Result<()>, length: Duration) -> Result<u32> {
    let deadline = Instant::now() + length;
    let connection = async |_| -> Result<u32> {
        let mut calls = 0;
        while calls == 0 || Instant::now() < deadline {
            call().await?;
            calls += 1;
        }
        Ok(calls)
    };
    Ok(try_join_all((0..CONNECTIONS).map(connection)).await?.iter().sum())
}
