//! Where spans go, and what a bad collector costs.

use rustix::process::Signal;

use super::SPANS;
use crate::support::*;

#[tokio::test]
async fn the_environment_alone_turns_tracing_on_and_the_last_spans_leave_at_exit() {
    let (collector, main) = (provider(|_| Reply::new(200)).await, sound_provider().await);
    let setup = || {
        Setup::standard(&main)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}/otlp/", collector.address()))
            .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20abc=, x-team=edge")
    };
    for off in [setup().top("tracing: off"), setup().env("OTEL_SDK_DISABLED", "true")] {
        let gateway = off.start().await;
        let answer = gateway.chat().send().await;
        assert_eq!(gateway.log_of(&answer).await.get("trace_id"), None);
    }

    let gateway = setup().start().await;
    gateway.chat().send().await.assert_answered();
    gateway.end_with(Signal::TERM).await;
    let batch = last_request(&collector);
    assert_eq!(batch.path, "/otlp/v1/traces");
    assert_eq!((batch.header("authorization"), batch.header("x-team")), (Some("Basic abc="), Some("edge")));
}

#[tokio::test]
async fn a_reload_rotates_the_collectors_key() {
    let collector = provider(|batch| Reply::new(if batch.header("x-key") == Some("second-key") { 200 } else { 401 }));
    let (collector, main) = (collector.await, sound_provider().await);
    let setting =
        format!("tracing: {{ endpoint: 'http://{}', headers: {{ x-key: {{ file: key }} }} }}", collector.address());
    let setup = Setup::standard(&main).env("OTEL_EXPORTER_OTLP_HEADERS", "x-other=not-for-this-collector");
    let gateway = setup.file("key", "first-key\n").top(&setting).start().await;
    gateway.chat().send().await.assert_answered();
    gateway.until_metric(SPANS, &[("result", "failed")], 2.0).await;
    assert_contains(&gateway.stderr(), "the collector answered 401");

    gateway.edit("key", "first", "second");
    gateway.change(Signal::HUP, "reload", "ok").await;
    gateway.chat().send().await.assert_answered();
    gateway.until_metric(SPANS, &[("result", "exported")], 2.0).await;
    assert_eq!(last_request(&collector).header("x-other"), None);
}

#[tokio::test]
async fn a_dead_collector_costs_a_counter_and_one_warning() {
    let (dead, main) = (ClosedPort::new(), sound_provider().await);
    let setting = format!("tracing: {{ endpoint: '{}?token=hush-hush' }}", dead.base_url());
    let gateway = Setup::standard(&main).top(&setting).start().await;
    for lost in [2.0, 4.0] {
        gateway.chat().send().await.assert_answered();
        gateway.until_metric(SPANS, &[("result", "failed")], lost).await;
    }
    assert_eq!(gateway.stderr().matches("cannot export traces").count(), 1);
    assert_lacks(&gateway.stderr(), "hush");
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_requests_nor_the_exit() {
    let (stalled, main) = (provider(|_| Reply::new(200).before_header(Step::Stall)).await, sound_provider().await);
    let setting = format!("tracing: {{ endpoint: 'http://{}', queue: 10, timeout: 1h }}", stalled.address());
    let gateway = Setup::standard(&main).top(&setting).start().await;
    gateway.chat().send().await.assert_answered();
    soon("the first batch", stalled.until_received(1)).await;
    for _ in 0..25 {
        gateway.chat().send().await.assert_answered();
    }
    gateway.until_metric(SPANS, &[("result", "dropped")], 40.0).await;
    assert_eq!(gateway.metric("tokenweir_trace_spans_pending", &[]).await, Some(12.0));
    gateway.end_with(Signal::TERM).await;
}

#[tokio::test]
async fn a_batch_is_tried_again_and_spans_that_are_rejected_are_counted() {
    // `partial_success { rejected_spans: 1 }`
    let partly = || Reply::new(200).send(&b"\x0a\x02\x08\x01"[..]);
    let collector = provider(move |batch| if batch.sequence == 0 { Reply::new(503) } else { partly() }).await;
    let main = sound_provider().await;
    let setting = format!("tracing: {{ endpoint: 'http://{}/v1/traces' }}", collector.address());
    let gateway = Setup::standard(&main).top(&setting).start().await;
    gateway.chat().send().await.assert_answered();
    gateway.until_metric(SPANS, &[("result", "exported")], 1.0).await;
    gateway.until_metric(SPANS, &[("result", "failed")], 1.0).await;
    assert_eq!(last_request(&collector).path, "/v1/traces");
}

#[tokio::test]
async fn mistakes_in_the_settings_are_named() {
    let nowhere = ClosedPort::new();
    let setup = || Setup::standard(&nowhere);
    for (setup, message) in [
        (setup().top("tracing: { sample: 5% }"), "has no `endpoint`"),
        (setup().top("tracing: { endpoint: 'localhost:4318' }"), "not an http or https URL"),
        (setup().env("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"), "OTEL_EXPORTER_OTLP_ENDPOINT is not"),
        (setup().route("capture: on"), "Set `admin.key`"),
        (setup().first_route("{ paths: [/x], capture: on, targets: [{ provider: main }] }"), "has no `capture`"),
    ] {
        let checked = setup.run("check", &[]).await;
        assert!(!checked.succeeded, "{message}");
        assert_contains(&checked.output, message);
    }
}
