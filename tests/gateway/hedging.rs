//! `hedge_after` races a second target.

use std::time::Duration;

use crate::support::*;

/// Long enough after the hedge is due that a hedge, were there one, would win.
async fn slow_provider() -> Simulator {
    provider(|request| openai::answer(request).before_header(Step::Pause(Duration::from_millis(500)))).await
}

#[tokio::test]
async fn the_hedge_wins_over_a_stalled_target_which_is_cancelled() {
    for &fault in Fault::STALLS {
        let (main, backup) = (provider(move |request| fault.reply(request)).await, sound_provider().await);
        let gateway = Setup::with_backup(&main, &backup).route("hedge_after: 100ms").start().await;
        assert_eq!(gateway.chat().streamed().send().await.assert_answered().provider(), "backup");
        soon("the loser's connection to close", main.until_idle()).await;
    }
}

#[tokio::test]
async fn the_first_target_can_still_win_and_the_hedge_is_cancelled() {
    let ((main, gate), backup) = (holding_provider().await, provider(|request| Fault::Stall.reply(request)).await);
    let gateway = Setup::with_backup(&main, &backup).route("hedge_after: 50ms").start().await;
    let call = gateway.chat().streamed().spawn();
    soon("the hedge", backup.until_received(1)).await;
    gate.open();
    assert_eq!(call.await.unwrap().assert_answered().provider(), "main");
    soon("the loser's connection to close", backup.until_idle()).await;
}

#[tokio::test]
async fn a_hedge_that_fails_does_not_end_the_call() {
    let ((main, gate), backup) = (holding_provider().await, provider(|request| Fault::Overloaded.reply(request)).await);
    let gateway = Setup::with_backup(&main, &backup).route("hedge_after: 50ms").route("retries: 0").start().await;
    let call = gateway.chat().streamed().spawn();
    gateway.until_metric("tokenweir_attempts_total", &[("provider", "backup")], 1.0).await;
    gate.open();
    assert_eq!(call.await.unwrap().assert_answered().provider(), "main");
}

#[tokio::test]
async fn no_hedge_is_sent_when_it_is_not_due_not_allowed_or_not_affordable() {
    let (main, backup) = (slow_provider().await, sound_provider().await);
    let eager = || Setup::with_backup(&main, &backup).route("hedge_after: 20ms");
    for (why, setup, streamed) in [
        ("not due", Setup::with_backup(&main, &backup).route("hedge_after: 20s"), true),
        ("not a stream", eager(), false),
        ("not allowed", eager().tenant("providers: [main]"), true),
        ("not affordable", eager().tenant("limits: { tokens: 100/day }"), true),
    ] {
        let gateway = setup.start().await;
        gateway.chat().streamed_if(streamed).with(json!({"max_tokens": 60})).send().await.assert_answered();
        assert_eq!(backup.received(), 0, "{why}");
    }
}
