//! Instances from DNS, active health checks, and providers' rate-limit headers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::*;

#[tokio::test]
async fn a_discovered_address_is_an_instance_and_is_called_by_the_hosts_name() {
    let main = sound_provider().await;
    let host = format!("localhost:{}", main.address().port());
    let gateway = Setup::standard(&format!("http://{host}/v1")).provider("discover: on").start().await;
    gateway.chat().send().await.assert_answered();
    gateway
        .until_metric("tokenweir_instance_up", &[("instance", &format!("http://{host}/v1 at 127.0.0.1"))], 1.0)
        .await;
    assert_eq!(gateway.metric("tokenweir_instance_up", &[]).await, Some(1.0));
    gateway.chat().send().await.assert_answered();
    assert_eq!(last_request(&main).header("host"), Some(&*host));
}

#[tokio::test]
async fn an_instance_that_fails_its_checks_gets_no_calls_until_it_passes() {
    let sick = Arc::new(AtomicBool::new(true));
    let is_sick = sick.clone();
    let main = provider(move |request| match request.path == "/health" && is_sick.load(Relaxed) {
        true => Reply::new(503),
        false => openai::answer(request),
    });
    let (main, backup) = (main.await, sound_provider().await);
    let setup =
        Setup::with_backup(&main, &backup).provider("health_check: { path: /health, every: 20ms, timeout: 30s }");
    let gateway = setup.start().await;
    for (up, provider) in [(0.0, "backup"), (1.0, "main")] {
        gateway.until_metric("tokenweir_instance_up", &[("provider", "main")], up).await;
        let answer = gateway.chat().send().await;
        assert_fields(&gateway.log_of(&answer).await, json!({"provider": provider, "attempts": 1}));
        sick.store(false, Relaxed);
    }
    assert_contains(&gateway.stderr(), "on its health check it answered 503");
    assert_eq!(main.requests()[0].header("authorization"), Some(&*format!("Bearer {MAIN_KEY}")));
}

/// A provider with 40 requests to give, that refills after `reset`.
async fn running_dry(reset: &'static str) -> Simulator {
    provider(move |request| match 39_u64.checked_sub(request.sequence) {
        None => Fault::Throttled.reply(request),
        Some(left) => openai::answer(request)
            .header("x-ratelimit-limit-requests", "40")
            .header("x-ratelimit-remaining-requests", &left.to_string())
            .header("x-ratelimit-reset-requests", reset),
    })
    .await
}

#[tokio::test]
async fn a_nearly_empty_provider_is_left_before_it_answers_429() {
    for (setting, expected) in [("headroom: 5%", 38), ("headroom: 0%", 44)] {
        let (main, backup) = (running_dry("1m").await, sound_provider().await);
        let gateway = Setup::with_backup(&main, &backup).provider(setting).start().await;
        for _ in 0..44 {
            gateway.chat().send().await.assert_answered();
        }
        assert_eq!(main.received(), expected, "{setting}");
    }
}

#[tokio::test]
async fn a_nearly_empty_provider_still_serves_when_it_has_refilled_or_is_the_last_one() {
    let (refilling, backup) = (running_dry("20ms").await, sound_provider().await);
    let gateway = Setup::with_backup(&refilling, &backup).provider("headroom: 100%").start().await;
    gateway.chat().send().await.assert_answered();
    eventually("its return", async || (gateway.chat().send().await.provider() == "main").then_some(())).await;

    let (low, closed) = (running_dry("1m").await, ClosedPort::new());
    let gateway = Setup::with_backup(&low, &closed).provider("headroom: 100%").start().await;
    gateway.chat().send().await.assert_answered();
    let answer = gateway.chat().send().await;
    assert_fields(
        &gateway.log_of(&answer).await,
        json!({"provider": "main", "choice": "last_resort", "outcome": "ok"}),
    );
}
