//! The cache.

mod coalescing;
mod embeddings;
mod exact;
mod forms;
mod freshness;
mod operations;
mod semantic;

use crate::support::*;

const EXACT: &str = "cache: { match: exact }";
const OTHER_KEY: &str = "tw-other-0b8d2f6a4c1e";
const ADMIN_KEY: &str = "admin-7d1f3b5a9c2e";

fn cached(main: &Simulator, setting: &str) -> Setup {
    let admin = format!("admin: {{ listen: 127.0.0.1:0, key: {ADMIN_KEY} }}");
    Setup::standard(main).top(&admin).route(setting).other_tenant(&format!("other: {{ keys: [{OTHER_KEY}] }}"))
}

fn status(response: &Received) -> &str {
    response.header("x-tokenweir-cache")
}

/// Sends a call that must succeed, with this status.
async fn expect(wanted: &str, call: Call) -> Received {
    let response = call.send().await;
    assert_eq!((response.status, status(&response)), (200, wanted), "{response}");
    response
}

/// A small call that the cache may keep.
fn stateless(gateway: &Gateway, endpoint: Endpoint) -> Call {
    gateway.call(endpoint).with(json!({"store": false}))
}

/// A provider whose every answer is different: `answer 0`, `answer 1` and so on.
async fn counting_provider() -> Simulator {
    provider(|request| Answer::to(request).text(format!("answer {}", request.sequence)).reply()).await
}

fn admin_url(gateway: &Gateway) -> String {
    gateway.stderr().lines().find_map(|line| line.strip_prefix("tokenweir: admin on ")).unwrap().to_owned()
}

/// Runs `tokenweir cache ARGUMENTS` against a gateway, in the folder of `files`.
async fn command(gateway: &Gateway, files: Setup, arguments: &[&str]) -> (bool, String) {
    let url = admin_url(gateway);
    let arguments = [&["cache"], arguments, &["--admin", &url]].concat();
    let done = files.env("TOKENWEIR_ADMIN_KEY", ADMIN_KEY).run_as(&arguments).await;
    (done.succeeded, done.output)
}

async fn purge(gateway: &Gateway, arguments: &[&str]) -> String {
    let (succeeded, output) = command(gateway, Setup::new(""), &[&["purge"], arguments].concat()).await;
    assert!(succeeded, "{output}");
    output
}

async fn until_shared(gateway: &Gateway, count: usize) {
    gateway.until_metric("tokenweir_cache_waiting", &[], count as f64).await;
}
