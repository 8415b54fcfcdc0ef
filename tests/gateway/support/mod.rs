//! What every test needs: providers, a gateway in front of them, and a client.

mod call;
mod gateway;
mod pki;
mod providers;
mod raw;
mod received;
mod redis;
mod setup;
mod tunnel;

use std::time::Duration;

pub use call::{Call, Endpoint, Endpoint::*, client};
pub use gateway::Gateway;
pub use pki::Pki;
pub use providers::*;
pub use raw::RawClient;
pub use received::Received;
pub use redis::Redis;
pub use serde_json::{Value, json};
pub use setup::{BACKUP_KEY, MAIN_KEY, SHOP_KEY, Setup};
pub use tokenweir::simulator::openai::{self, Answer, TEXT};
pub use tokenweir::simulator::{Fault, Gate, Reply, Request, Simulator, Step};
pub use tunnel::Tunnel;

/// How long anything may take before a test gives up. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Awaits what must happen, and fails the test rather than hang. `what` completes "waiting for".
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks again and again until `check` has something.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    soon(what, async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    })
    .await
}

/// Asserts that `actual` has every field of `expected`, with the same value.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "`{name}` in {actual}");
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
