//! An instance that keeps failing is taken out, and probed back in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

/// Fails calls for the model `chat` until the flag is set.
async fn ailing_provider() -> (Simulator, Arc<AtomicBool>) {
    let cured = Arc::new(AtomicBool::new(false));
    let flag = cured.clone();
    let simulator = provider(move |request| {
        let fails = request.json()["model"] == "chat" && !flag.load(Ordering::Relaxed);
        if fails { Fault::ServerError.reply(request) } else { openai::answer(request) }
    });
    (simulator.await, cured)
}

async fn answer_calls(gateway: &Gateway, count: usize) {
    for _ in 0..count {
        gateway.chat().send().await.assert_answered();
    }
}

#[tokio::test]
async fn a_failing_instance_is_taken_out_for_that_model_alone() {
    let ((main, _), backup) = (ailing_provider().await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).provider("ejection: { after: 3, for: 1h }").start().await;
    answer_calls(&gateway, 10).await;
    assert_eq!(main.received(), 3);
    gateway.until_metric("tokenweir_instance_up", &[("provider", "main"), ("model", "chat")], 0.0).await;
    assert_eq!(gateway.chat().model("other").send().await.provider(), "main");
}

#[tokio::test]
async fn with_ejection_off_the_primary_is_always_tried() {
    let ((main, _), backup) = (ailing_provider().await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).provider("ejection: off").start().await;
    answer_calls(&gateway, 10).await;
    assert_eq!(main.received(), 10);
}

#[tokio::test]
async fn a_recovered_instance_is_probed_back_in() {
    let ((main, cured), backup) = (ailing_provider().await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).provider("ejection: { after: 1, for: 200ms }").start().await;
    answer_calls(&gateway, 1).await;
    cured.store(true, Ordering::Relaxed);
    eventually("the primary to return", async || {
        (gateway.chat().send().await.assert_answered().provider() == "main").then_some(())
    })
    .await;
    gateway.until_metric("tokenweir_instance_up", &[("provider", "main"), ("model", "chat")], 1.0).await;
    assert_eq!(gateway.chat().send().await.provider(), "main");
}

#[tokio::test]
async fn when_all_are_out_they_are_still_tried() {
    let (main, cured) = ailing_provider().await;
    let gateway = Setup::standard(&main).provider("ejection: { after: 1, for: 1h }").start().await;
    gateway.chat().send().await.assert_error(500);
    cured.store(true, Ordering::Relaxed);
    answer_calls(&gateway, 1).await;
}

#[tokio::test]
async fn instances_share_the_load_and_cover_for_each_other() {
    let (mut first, second) = (sound_provider().await, sound_provider().await);
    let setup = Setup::new(
        r#"
        providers:
          pool: { url: ["${FIRST}", "${SECOND}"], key: "${MAIN_KEY}" }
        routes:
          - { model: "*", targets: [{ provider: pool }], retries: 0 }
        "#,
    );
    let gateway = setup.url("FIRST", &first).url("SECOND", &second).start().await;
    answer_calls(&gateway, 40).await;
    assert!(first.received() > 0 && second.received() > 0);
    let _port = ClosedPort::left_by(&mut first).await;
    answer_calls(&gateway, 20).await;
}

#[tokio::test]
async fn an_instance_that_keeps_breaking_its_streams_is_taken_out() {
    let main = provider(|request| Answer::to(request).begin().send(Answer::to(request).delta("one")).close()).await;
    let backup = sound_provider().await;
    let gateway = Setup::with_backup(&main, &backup).provider("ejection: { after: 2, for: 1h }").start().await;
    for _ in 0..2 {
        gateway.chat().streamed().send().await.assert_ends_in_error();
    }
    assert_eq!(gateway.chat().streamed().send().await.assert_answered().provider(), "backup");
}
