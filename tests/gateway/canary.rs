//! Canaries and mirrors.

use http::Method;

use crate::balancing::rate;
use crate::support::*;

const ADMIN_KEY: &str = "admin-key-4d2f";

/// `backup` is the canary.
fn trial(main: &Simulator, canary: &Simulator, settings: &str) -> Setup {
    let setup = Setup::standard(main).backup(canary);
    let setup = setup.route(&format!("canary: {{ target: {{ provider: backup, model: next }}, {settings} }}"));
    setup.top(&format!("admin: {{ listen: 127.0.0.1:0, key: {ADMIN_KEY} }}"))
}

fn question(gateway: &Gateway, number: usize) -> Call {
    gateway.chat().saying(format!("Question {number}"))
}

async fn state(gateway: &Gateway) -> Value {
    gateway.admin_call(Method::GET, "/admin/canaries").key(ADMIN_KEY).send().await.json()["canaries"][0].take()
}

#[tokio::test]
async fn a_canary_takes_whole_conversations_of_tenants_that_may_use_it() {
    let (main, canary) = (sound_provider().await, sound_provider().await);
    let setup = trial(&main, &canary, "share: 25%, slow_factor: 1000")
        .other_tenant("bank: { keys: [bank-key], providers: [main] }");
    let explained = setup.run("explain", &["--model", "chat", "--tenant", "shop"]).await.output;
    assert_contains(&explained, "canary: backup/next takes 25% of conversations");
    let gateway = setup.start().await;
    for number in 0..60 {
        let first = question(&gateway, number).send().await;
        let messages = json!([
            {"role": "user", "content": format!("Question {number}")},
            {"role": "assistant", "content": TEXT},
            {"role": "user", "content": "Go on"},
        ]);
        assert_eq!(gateway.chat().with(json!({"messages": messages})).send().await.provider(), first.provider());
        assert_eq!(question(&gateway, number).key("bank-key").send().await.provider(), "main");
    }
    assert!((2 * 8..=2 * 22).contains(&canary.received()), "{}", canary.received());
}

#[tokio::test]
async fn a_failing_canary_is_rolled_back_unseen_and_stays_out_until_it_is_reset() {
    let main = sound_provider().await;
    let canary = provider(|request| match Fault::QUICK.get(request.sequence as usize % 9) {
        Some(fault) => fault.reply(request),
        None => openai::error(400, "unsupported_parameter", "This model takes no such thing."),
    });
    let canary = canary.await;
    let gateway = trial(&main, &canary, "share: 25%").start().await;
    for number in 0..100 {
        assert_eq!(
            question(&gateway, number).streamed_if(number % 2 == 0).send().await.assert_answered().provider(),
            "main"
        );
    }
    let (verdict, tried) = (state(&gateway).await, canary.received());
    assert_eq!((&verdict["state"], &verdict["evidence"]["rolled_back_for"]), (&json!("rolled_back"), &json!("errors")));
    assert!(tried < 15, "{tried}");
    assert_eq!(gateway.metric("tokenweir_canary_rolled_back", &[("target", "backup/next")]).await, Some(1.0));
    assert_contains(&gateway.stderr(), "the canary backup/next of the route `*` is rolled back");

    let reset = |route: &str| gateway.admin_call(Method::POST, &format!("/admin/canaries/reset?route={route}"));
    reset("*").send().await.assert_error(401);
    reset("other").key(ADMIN_KEY).send().await.assert_error(404);
    assert_eq!(reset("*").key(ADMIN_KEY).send().await.json()["canaries"][0]["state"], "running");
    for number in 0..30 {
        question(&gateway, number).send().await.assert_answered();
    }
    assert!(canary.received() > tried);
}

#[tokio::test]
async fn a_refusal_counts_against_the_canary_only_if_a_stable_target_then_answers() {
    let refuse = || openai::error(400, "invalid_value", "No.");
    let main =
        provider(move |request| if request.json()["seed"] == 1 { refuse() } else { openai::answer(request) }).await;
    let canary = provider(move |_| refuse()).await;
    let gateway = trial(&main, &canary, "share: 25%").start().await;
    for number in 0..60 {
        question(&gateway, number).with(json!({"seed": 1})).send().await.assert_error(400);
    }
    assert!(canary.received() > 0);
    assert_eq!(state(&gateway).await["evidence"]["errors"]["canary"]["bad"], 0);
    for number in 0..100 {
        question(&gateway, number).send().await.assert_answered();
    }
    assert_eq!(state(&gateway).await["state"], "rolled_back");
}

#[tokio::test]
async fn bad_ratings_roll_a_canary_back_and_leave_none_of_its_answers_in_the_cache() {
    let (main, canary) = (sound_provider().await, provider(|request| Answer::to(request).text("Wrong").reply()).await);
    let gateway = trial(&main, &canary, "share: 25%, slow_factor: 1000").route("cache: { match: exact }").start().await;
    for number in 0..100 {
        let answer = question(&gateway, number).send().await;
        rate(&gateway, &answer, f64::from(answer.provider() == "main"), SHOP_KEY).await;
    }
    assert_eq!(state(&gateway).await["evidence"]["rolled_back_for"], "feedback");
    for number in 0..100 {
        question(&gateway, number).send().await.assert_says(TEXT);
    }
}

#[tokio::test]
async fn a_response_that_the_canary_stored_is_continued_there() {
    let (main, canary) = (sound_provider().await, sound_provider().await);
    let gateway = trial(&main, &canary, "share: 25%, slow_factor: 1000").start().await;
    for number in 0..20 {
        let first = gateway.call(Responses).with(json!({"input": format!("Question {number}")})).send().await;
        let next = gateway.call(Responses).with(json!({"previous_response_id": first.json()["id"]})).send().await;
        assert_eq!(next.assert_answered().provider(), first.provider());
    }
    assert!(canary.received() > 0 && main.received() > 0);
}

#[tokio::test]
async fn a_copy_is_billed_on_its_own_line_and_goes_only_where_the_tenant_may() {
    let (main, mirror) = (charging_provider(10, 5).await, charging_provider(1000, 2000).await);
    let setup = trial(&main, &mirror, "share: 100%, mirror: true").top("prices: { next: { input: 1, output: 2 } }");
    // One copy uses more than this.
    let setup =
        setup.tenant("limits: { tokens: 2000/day }").other_tenant("bank: { keys: [bank-key], providers: [main] }");
    let gateway = setup.start().await;
    gateway.chat().key("bank-key").send().await.assert_answered();
    for (round, streamed) in [false, true].into_iter().enumerate() {
        let answer = gateway.chat().streamed_if(streamed).send().await;
        assert_fields(
            &gateway.log_of(answer.assert_answered()).await,
            json!({"provider": "main", "output_tokens": 5, "attempts": 1}),
        );
        let log = gateway.log(3 + 2 * round).await;
        let copy = log.iter().find(|line| line["mirror_of"] == answer.header("x-tokenweir-request-id")).unwrap();
        let expected =
            json!({"tenant": "shop", "route": "* (mirror)", "model": "next", "outcome": "ok", "cost_usd": 0.005});
        assert_fields(copy, expected);
    }
    assert_eq!(mirror.received(), 2);
}

#[tokio::test]
async fn a_stalled_mirror_delays_nobody_and_holds_a_bounded_number_of_copies() {
    let (main, mirror) = (sound_provider().await, provider(|request| Fault::Stall.reply(request)).await);
    let gateway = trial(&main, &mirror, "share: 100%, mirror: true, max_mirrored: 3")
        .tenant("limits: { concurrency: 1 }")
        .start()
        .await;
    for number in 0..10 {
        question(&gateway, number).send().await.assert_answered();
    }
    soon("three copies", mirror.until_received(3)).await;
    assert_eq!(gateway.metric("tokenweir_mirrors_skipped_total", &[]).await, Some(7.0));
    assert_eq!(mirror.received(), 3);
}
