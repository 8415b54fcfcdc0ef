//! Gateways that share a real Redis. Most rates are per day, so that nothing refills while a test runs.

mod crowds;
mod limits;
mod money;
mod outages;
mod state;
mod topologies;

use http::Method;

use crate::support::*;

const ADMIN: &str = "admin: { listen: 127.0.0.1:0, key: admin-key }";

/// The time limit is long, so that a loaded machine is not taken for an outage.
fn on(redis: &Redis, settings: &str) -> String {
    format!("redis: {{ url: '{}', timeout: 10s, {settings} }}", redis.url())
}

fn limited(main: &Simulator, limits: &str) -> Setup {
    Setup::standard(main).tenant(&format!("limits: {{ {limits}, max_wait: 0s }}"))
}

/// Two gateways that have met.
async fn pair(setup: impl Fn() -> Setup) -> [Gateway; 2] {
    let gateways = tokio::join!(setup().start(), setup().start()).into();
    until_sharing(&gateways).await;
    gateways
}

async fn until_sharing(gateways: &[Gateway; 2]) {
    for gateway in gateways {
        gateway.until_metric("tokenweir_redis_up", &[], 1.0).await;
        gateway.until_metric("tokenweir_fleet_hosts", &[], 2.0).await;
    }
}

async fn until_alone(gateways: &[Gateway; 2]) {
    for gateway in gateways {
        gateway.until_metric("tokenweir_redis_up", &[], 0.0).await;
    }
}

fn capped(gateway: &Gateway, max_tokens: u64) -> Call {
    gateway.chat().with(json!({"max_tokens": max_tokens}))
}

/// How many of these calls, made one after another, are answered. The rest must meet a limit.
async fn answered(calls: impl IntoIterator<Item = Call>) -> usize {
    let mut count = 0;
    for call in calls {
        let response = call.send().await;
        match response.status {
            200 => count += 1,
            _ => drop(response.assert_error(429)),
        }
    }
    count
}

/// Chats that go to each gateway in turn.
fn in_turn(gateways: &[Gateway], count: usize) -> impl Iterator<Item = Call> {
    gateways.iter().cycle().take(count).map(Gateway::chat)
}

/// Waits until a call for `max_tokens` is refused with this many tokens left.
async fn until_tokens_left(gateway: &Gateway, max_tokens: u64, left: u64) {
    eventually(&format!("{left} tokens to be left"), async || {
        let refused = capped(gateway, max_tokens).send().await;
        refused.assert_error(429);
        refused.headers.get("x-ratelimit-remaining-tokens").filter(|shown| **shown == *left.to_string()).map(drop)
    })
    .await;
}

async fn until_answered(call: Call) -> Received {
    eventually("an answer", async || Some(call.clone().send().await).filter(|response| response.status == 200)).await
}

async fn until_received(provider: &Simulator, count: usize) {
    eventually("the provider to be called", async || (provider.requests().len() >= count).then_some(())).await;
}

fn admin(gateway: &Gateway, method: Method, path: &str) -> Call {
    let diagnostics = gateway.stderr();
    let url = diagnostics.lines().find_map(|line| line.strip_prefix("tokenweir: admin on ")).unwrap();
    Call::new(&gateway.client, method, format!("{url}/admin/{path}")).key("admin-key")
}

/// The month's total, once it has this many attempts.
async fn until_bill(gateway: &Gateway, attempts: u64) -> Value {
    eventually(&format!("a bill of {attempts} attempts"), async || {
        let total = admin(gateway, Method::GET, "usage").send().await.json()["total"].take();
        (total["attempts"] == attempts).then_some(total)
    })
    .await
}
