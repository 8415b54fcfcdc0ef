//! The cache.

mod exact;

use crate::support::*;

const EXACT: &str = "cache: { match: exact }";
const OTHER_KEY: &str = "tw-other-0b8d2f6a4c1e";

fn cached(main: &Simulator, setting: &str) -> Setup {
    Setup::standard(main).route(setting).other_tenant(&format!("other: {{ keys: [{OTHER_KEY}] }}"))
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
