//! Requests, tokens and concurrency, per tenant, per model and per provider.
//!
//! Most rates here are per day, so that nothing refills while a test runs.

use futures_util::{StreamExt, stream::FuturesUnordered};

use crate::support::*;

async fn limited(main: &Simulator, limits: &str) -> Gateway {
    Setup::standard(main).tenant(&format!("limits: {{ {limits}, max_wait: 0s }}")).start().await
}

fn capped(gateway: &Gateway, max_tokens: u64) -> Call {
    gateway.chat().with(json!({"max_tokens": max_tokens}))
}

/// Asserts an answer, and waits until the gateway has closed its books on it.
async fn settle(gateway: &Gateway, call: Call) {
    gateway.log_of(call.send().await.assert_answered()).await;
}

#[track_caller]
fn assert_limited(response: &Received, unit: &str) {
    response.assert_error(429);
    assert!(response.header("retry-after").parse::<u64>().unwrap() >= 1, "{response}");
    for figure in ["limit", "remaining", "reset"] {
        assert!(!response.header(&format!("x-ratelimit-{figure}-{unit}")).is_empty());
    }
}

#[tokio::test]
async fn a_request_over_the_rate_is_refused_and_other_tenants_are_not() {
    let main = sound_provider().await;
    let setup = Setup::standard(&main).tenant("limits: { requests: 2/day }");
    let gateway = setup.other_tenant("lab: { keys: [lab-key], limits: { requests: 2/day } }").start().await;
    for _ in 0..2 {
        gateway.chat().send().await.assert_answered();
    }
    let refused = gateway.chat().send().await;
    assert_limited(&refused, "requests");
    assert_eq!(main.received(), 2);
    assert_fields(&gateway.log_of(&refused).await, json!({"outcome": "refused", "status": 429, "tenant": "shop"}));
    gateway.until_metric("tokenweir_refusals_total", &[("tenant", "shop")], 1.0).await;
    gateway.chat().key("lab-key").send().await.assert_answered();
}

#[tokio::test]
async fn burst_sets_the_buckets_capacity() {
    let main = sound_provider().await;
    let gateway = limited(&main, "requests: { rate: 100/day, burst: 1 }").await;
    gateway.chat().send().await.assert_answered();
    assert_limited(&gateway.chat().send().await, "requests");
}

#[tokio::test]
async fn of_five_calls_at_once_only_the_one_that_fits_is_admitted() {
    let (main, gate) = holding_provider().await;
    let gateway = limited(&main, "tokens: 100/day").await;
    let mut calls: FuturesUnordered<_> = (0..5).map(|_| capped(&gateway, 60).send()).collect();
    for _ in 0..4 {
        assert_limited(&calls.next().await.unwrap(), "tokens");
    }
    gate.open();
    calls.next().await.unwrap().assert_answered();
    assert_eq!(main.received(), 1);
}

#[tokio::test]
async fn the_largest_output_cap_is_reserved_for_every_choice_and_the_rest_is_returned() {
    for (endpoint, fields, leaves_room) in [
        (Chat, json!({"max_tokens": 200}), true),
        (Chat, json!({"max_tokens": 1, "max_completion_tokens": 10_000}), false),
        (Chat, json!({"max_tokens": 10_000, "max_completion_tokens": 1}), false),
        (Chat, json!({"max_tokens": 200, "n": 8}), false),
        (Chat, json!({}), false),
        (Responses, json!({"max_output_tokens": 200}), true),
        (Responses, json!({"max_output_tokens": 10_000}), false),
        (Embeddings, json!({}), true),
    ] {
        let (main, gate) = holding_provider().await;
        let gateway = limited(&main, "tokens: 1000/day").await;
        let held = gateway.call(endpoint).with(fields.clone()).spawn();
        soon("the first call", main.until_received(1)).await;
        assert_eq!(capped(&gateway, 100).send().await.status, if leaves_room { 200 } else { 429 }, "{fields}");
        gate.open();
        gateway.log_of(held.await.unwrap().assert_answered()).await;
        capped(&gateway, 800).send().await.assert_answered();
    }
}

#[tokio::test]
async fn the_assumed_output_can_be_set() {
    let (main, _never_opened) = holding_provider().await;
    let gateway = limited(&main, "tokens: 1000/day, assumed_output: 100").await;
    let _held = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn a_call_with_no_cap_gets_into_a_small_bucket_and_may_leave_a_debt() {
    let main = charging_provider(10, 500).await;
    let gateway = limited(&main, "tokens: 100/day").await;
    settle(&gateway, gateway.chat()).await;
    let refused = capped(&gateway, 1).send().await;
    assert_limited(&refused, "tokens");
    assert_eq!(refused.header("x-ratelimit-remaining-tokens"), "0");
}

#[tokio::test]
async fn a_prompt_that_can_never_fit_is_told_so_and_not_to_retry() {
    let main = sound_provider().await;
    let gateway = limited(&main, "tokens: 100/day").await;
    let response = gateway.chat().saying("many words ".repeat(1000)).send().await;
    assert_contains(&response.assert_error(413), "100");
    assert_eq!((response.header("x-should-retry"), main.received()), ("false", 0));
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn a_bucket_emptied_through_one_endpoint_refuses_them_all() {
    let main = charging_provider(5000, 0).await;
    for (spender, streamed) in Endpoint::modes() {
        let gateway = limited(&main, "tokens: 2000/day").await;
        settle(&gateway, gateway.call(spender).streamed_if(streamed)).await;
        for endpoint in Endpoint::ALL {
            assert_limited(&gateway.call(endpoint).send().await, "tokens");
        }
    }
}

#[tokio::test]
async fn a_failed_call_returns_its_reservation() {
    let main = provider(|request| match request.sequence {
        0 => Fault::ServerError.reply(request),
        1 => openai::error(400, "invalid_value", "No."),
        _ => openai::answer(request),
    })
    .await;
    let setup = Setup::standard(&main).route("retries: 0");
    let gateway = setup.tenant("limits: { tokens: 1000/day, concurrency: 1, max_wait: 0s }").start().await;
    for status in [500, 400, 200] {
        let response = capped(&gateway, 800).send().await;
        assert_eq!(response.status, status, "{response}");
        gateway.log_of(&response).await;
    }
}

#[tokio::test]
async fn failover_does_not_need_the_reservation_twice() {
    let (main, backup) = (provider(|request| Fault::Overloaded.reply(request)).await, sound_provider().await);
    let setup = Setup::with_backup(&main, &backup);
    let gateway = setup.tenant("limits: { tokens: 1000/day, requests: 1/day, concurrency: 1 }").start().await;
    capped(&gateway, 800).send().await.assert_answered();
}

#[tokio::test]
async fn an_aborted_stream_frees_its_slots() {
    let main = provider(|request| match Answer::to(request) {
        answer if answer.is_streamed() => answer.begin().send(answer.delta("one")).stall(),
        answer => answer.reply(),
    })
    .await;
    let setup = Setup::standard(&main).provider("concurrency: 1");
    let gateway = setup.tenant("limits: { concurrency: 1, max_wait: 0s }").start().await;
    let mut stream = gateway.chat().streamed().open().await;
    stream.until_content("one").await;
    gateway.chat().send().await.assert_error(429);
    drop(stream);
    gateway.log(2).await;
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn a_call_refused_for_concurrency_uses_none_of_the_rate() {
    let (main, gate) = holding_provider().await;
    let gateway = limited(&main, "requests: 2/day, concurrency: 1").await;
    let first = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    gateway.chat().send().await.assert_error(429);
    gate.open();
    gateway.log_of(first.await.unwrap().assert_answered()).await;
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn a_call_over_the_limit_waits_for_its_turn() {
    for limit in ["requests: { rate: 300/min, burst: 1 }", "tokens: { rate: 30000/min, burst: 200 }", "concurrency: 1"]
    {
        let main = charging_provider(10, 150).await;
        let gateway = Setup::standard(&main).tenant(&format!("limits: {{ {limit}, max_wait: 20s }}")).start().await;
        for call in [(); 3].map(|()| capped(&gateway, 150).spawn()) {
            call.await.unwrap().assert_answered();
        }
    }
}

#[tokio::test]
async fn waiting_ends_after_max_wait() {
    let (main, _never_opened) = holding_provider().await;
    let gateway = Setup::standard(&main).tenant("limits: { concurrency: 1, max_wait: 100ms }").start().await;
    let _held = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    let refused = gateway.chat().send().await;
    refused.assert_error(429);
    assert!(refused.headers.contains_key("retry-after"));
}

#[tokio::test]
async fn a_limit_on_some_models_leaves_the_others_alone() {
    for limit in ["requests: 1/day", "tokens: 100/day", "concurrency: 1"] {
        let (main, _never_opened) = holding_provider().await;
        let gateway = limited(&main, &format!(r#"models: {{ "big-*": {{ {limit} }} }}"#)).await;
        let _held = capped(&gateway, 60).model("big-1").spawn();
        soon("the first call", main.until_received(1)).await;
        capped(&gateway, 60).model("big-1").send().await.assert_error(429);
        capped(&gateway, 60).model("small").send().await.assert_answered();
    }
}

#[tokio::test]
async fn a_provider_at_its_limit_spills_to_the_backup_or_else_refuses() {
    for limit in ["limits: { requests: 1/day }", "limits: { tokens: 100/day }", "concurrency: 1"] {
        let ((main, _never_opened), backup) = (holding_provider().await, sound_provider().await);
        let setup = Setup::with_backup(&main, &backup).provider(limit).tenant("limits: { max_wait: 0s }");
        let gateway = setup.first_route("{ model: alone, targets: [{ provider: main }] }").start().await;
        let _held = capped(&gateway, 60).spawn();
        soon("the first call", main.until_received(1)).await;
        assert_eq!(capped(&gateway, 60).send().await.assert_answered().provider(), "backup", "{limit}");
        capped(&gateway, 60).model("alone").send().await.assert_error(429);
    }
}

#[tokio::test]
async fn limits_that_are_not_enforced_refuse_nothing_but_leave_a_trace() {
    let main = charging_provider(500, 500).await;
    let gateway = limited(&main, "requests: 1/day, tokens: 100/day, enforce: false").await;
    let within = gateway.log_of(capped(&gateway, 10).send().await.assert_answered()).await;
    let diagnostics = gateway.stderr();
    let over = gateway.log_of(capped(&gateway, 10).send().await.assert_answered()).await;
    let marked = over.as_object().unwrap().iter().any(|(field, value)| !value.is_null() && within[field].is_null());
    assert!(marked || gateway.stderr() != diagnostics, "nothing says that this would be refused: {over}");
}

#[tokio::test]
async fn the_margin_on_a_prompt_is_reserved_but_refuses_no_prompt_that_would_fit() {
    let image = json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]);
    for content in [image, json!("京".repeat(1000))] {
        for (limits, code) in [
            ("tokens: 1100/day", "token_limit_exceeded"),
            ("tokens: 2500/day", "token_limit_exceeded"),
            ("budget: 0.0011/day", "budget_reserved"),
            ("budget: 0.0025/day", "budget_reserved"),
        ] {
            let (main, gate) = holding_provider().await;
            let setup = Setup::standard(&main).top("prices: { chat: { input: 1, output: 1 } }");
            let gateway = setup.tenant(&format!("limits: {{ {limits}, max_wait: 0s }}")).start().await;
            let mut calls: FuturesUnordered<_> =
                (0..2).map(|_| capped(&gateway, 10).saying(content.clone()).send()).collect();
            assert_eq!(calls.next().await.unwrap().json()["error"]["code"], code, "{limits}");
            gate.open();
            calls.next().await.unwrap().assert_answered();
        }
    }
}
