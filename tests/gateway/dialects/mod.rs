//! Any client dialect reaches any kind of provider.

mod compaction;
mod corpus;
mod faults;
mod kinds;
#[path = "../../../src/wire/translate/tests/oracle.rs"]
mod oracle;
mod pinning;
mod sdk;
mod unsupported;
mod vendors;
mod wildcards;

use tokenweir::simulator::{Turn, dialect_of};
use tokenweir::wire::Dialect;

use crate::support::*;

const CLIENTS: [Dialect; 3] = [Dialect::Chat, Dialect::Responses, Dialect::Anthropic];

/// Each provider's name, its dialect, and the settings that make it so.
const PROVIDERS: [(&str, Dialect, &str); 6] = [
    ("chat", Dialect::Chat, "api: chat"),
    ("responses", Dialect::Responses, "api: responses"),
    ("azure", Dialect::Chat, "kind: azure, api: chat"),
    ("anthropic", Dialect::Anthropic, "kind: anthropic"),
    ("gemini", Dialect::Gemini, "kind: gemini"),
    ("bedrock", Dialect::Bedrock, "kind: bedrock"),
];

/// Every client with every provider's name, plain and streamed.
fn pairs() -> impl Iterator<Item = (Dialect, &'static str, bool)> {
    let pairs = CLIENTS.into_iter().flat_map(|client| PROVIDERS.map(|(name, ..)| (client, name)));
    pairs
        .flat_map(|(client, name)| [false, true].map(|streamed| (client, name, streamed)))
        .inspect(|pair| println!("{pair:?}"))
}

fn dialect_named(provider: &str) -> Dialect {
    PROVIDERS.iter().find(|(name, ..)| *name == provider).unwrap().1
}

/// One simulator stands for every provider, each below a path of its name, and for a twin of each, `NAME2`. A model
/// of a provider's name routes to it; `route` is added to those routes, with `NAME` standing for that name.
fn every_kind(simulator: &Simulator, route: &str) -> Setup {
    let (mut providers, mut routes) = (String::new(), String::new());
    for (name, _, settings) in PROVIDERS {
        for name in [name.to_owned(), format!("{name}2")] {
            let url = format!("http://{}/{name}/v1", simulator.address());
            providers +=
                &format!("  {name}: {{ {settings}, url: \"{url}\", key: \"${{MAIN_KEY}}\", ejection: off }}\n");
        }
        let targets = if route.contains("targets:") { "" } else { "targets: [{ provider: NAME }], " };
        routes += &format!("  - {{ model: NAME, retries: 0, {targets}{route} }}\n").replace("NAME", name);
    }
    Setup::new(&format!("providers:\n{providers}routes:\n{routes}tenants:\n  shop:\n    keys: [\"${{SHOP_KEY}}\"]\n"))
}

/// The name of the provider that a request was for.
fn addressee(request: &Request) -> &str {
    request.path.split('/').nth(1).unwrap()
}

fn history_key(client: Dialect) -> &'static str {
    if client == Dialect::Responses { "input" } else { "messages" }
}

fn ask(gateway: &Gateway, client: Dialect, model: &str, streamed: bool) -> Call {
    let body = json!({"model": model, history_key(client): [{"role": "user", "content": "Hi"}], "stream": streamed});
    let post = |path| gateway.post(path, body.to_string());
    match client {
        Dialect::Anthropic => {
            post("/v1/messages").with(json!({"max_tokens": 50})).header("anthropic-version", "2023-06-01")
        }
        Dialect::Responses => post("/v1/responses"),
        _ if streamed => post("/v1/chat/completions").with(json!({"stream_options": {"include_usage": true}})),
        _ => post("/v1/chat/completions"),
    }
}

#[track_caller]
fn said(client: Dialect, response: &Received) -> oracle::Said {
    assert_eq!(response.status, 200, "{response}");
    oracle::said(client, &response.body)
}

/// Asserts this status and an error in the client's shape, and returns its message.
#[track_caller]
fn error_for(client: Dialect, response: &Received, status: u16) -> String {
    if client != Dialect::Anthropic {
        return response.assert_error(status);
    }
    assert_eq!((response.status, &response.json()["type"]), (status, &json!("error")), "{response}");
    response.json()["error"]["message"].as_str().unwrap().to_owned()
}

async fn any_vendor() -> Simulator {
    provider(|request| Turn::default().reply(request)).await
}
