//! A provider's fault is invisible until content has been sent.

use std::iter::repeat_with;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokenweir::simulator::{flaky, sound};

use crate::support::*;

#[track_caller]
fn assert_from_backup(response: &Received) {
    assert_eq!((response.assert_answered().provider(), response.header("x-tokenweir-attempts")), ("backup", "2"));
}

/// Replies with the status and the error code that the request's `status` and `code` name.
async fn erring_provider() -> Simulator {
    provider(|request| {
        let asked = request.json();
        openai::error(asked["status"].as_u64().unwrap() as u16, asked["code"].as_str().unwrap(), "It went wrong.")
    })
    .await
}

#[tokio::test]
async fn the_backup_hides_every_fault_before_content_on_every_endpoint() {
    let main =
        provider(|request| Fault::QUICK[request.json()["fault"].as_u64().unwrap() as usize].reply(request)).await;
    let backup = sound_provider().await;
    for protocol in ["http: http1", "http: http2"] {
        let gateway = Setup::with_backup(&main, &backup).provider("ejection: off").provider(protocol).start().await;
        for (index, fault) in Fault::QUICK.iter().enumerate() {
            for (endpoint, streamed) in Endpoint::modes() {
                println!("{protocol}, {fault:?}, {endpoint:?}, streamed: {streamed}");
                let response = gateway.call(endpoint).streamed_if(streamed).with(json!({"fault": index})).send().await;
                assert_eq!(response.assert_answered().provider(), "backup");
            }
        }
    }
    assert_eq!(last_request(&backup).header("authorization"), Some(format!("Bearer {BACKUP_KEY}").as_str()));
}

#[tokio::test]
async fn a_refused_connection_fails_over() {
    let (main, backup) = (ClosedPort::new(), sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).start().await;
    let response = gateway.chat().send().await;
    assert_from_backup(&response);
    assert_fields(&gateway.log_of(&response).await, json!({"provider": "backup", "attempts": 2, "outcome": "ok"}));
}

#[tokio::test]
async fn errors_that_are_not_the_clients_fault_fail_over() {
    let (main, backup) = (erring_provider().await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).provider("ejection: off").target("model: ours").start().await;
    for (status, code) in [
        (408, "timeout"),
        (429, "rate_limit_exceeded"),
        (500, "server_error"),
        (502, "bad_gateway"),
        (504, "gateway_timeout"),
        (529, "overloaded_error"),
        (402, "billing_error"),
        (429, "insufficient_quota"),
        (400, "Arrearage"),
        (401, "invalid_api_key"),
        (404, "model_not_found"),
        (400, "model_not_found"),
    ] {
        println!("{status} {code}");
        assert_from_backup(&gateway.chat().with(json!({"status": status, "code": code})).send().await);
    }
}

#[tokio::test]
async fn the_clients_own_errors_pass_through_unchanged_and_cost_no_health() {
    let (main, backup) = (erring_provider().await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).provider("ejection: { after: 1, for: 1h }").start().await;
    for (status, code) in [(400, "invalid_value"), (404, "model_not_found"), (413, "too_large"), (422, "invalid")] {
        for streamed in [false, true] {
            let response =
                gateway.chat().streamed_if(streamed).with(json!({"status": status, "code": code})).send().await;
            assert_eq!(response.assert_error(status), "It went wrong.");
            assert_eq!(response.json()["error"]["code"], code);
            assert_fields(&gateway.log_of(&response).await, json!({"outcome": "client_error"}));
        }
    }
    assert_eq!(backup.received(), 0);
}

#[tokio::test]
async fn a_stream_that_ends_or_fails_with_no_content_fails_over() {
    let main = provider(|request| {
        let answer = Answer::to(request);
        match request.json()["model"].as_str().unwrap() {
            "empty" => answer.header(),
            "opening" => answer.begin(),
            "pings" => answer.begin().send(": ping\n\n\n\n").send(answer.failure("No.")),
            _ => answer.begin().send(concat!(
                "event: response.failed\n",
                r#"data: {"type":"response.failed","response":{"error":{"code":"server_error","message":"No."}}}"#,
                "\n\n"
            )),
        }
    })
    .await;
    let backup = sound_provider().await;
    let gateway = Setup::with_backup(&main, &backup).start().await;
    for endpoint in Endpoint::STREAMING {
        for model in ["empty", "opening", "pings"] {
            assert_from_backup(&gateway.call(endpoint).model(model).streamed().send().await);
        }
    }
    assert_from_backup(&gateway.call(Responses).model("failed").streamed().send().await);
}

#[tokio::test]
async fn a_stall_before_content_fails_over_however_lively_it_looks() {
    let main = provider(|request| match request.json()["model"].as_str().unwrap() {
        "silent" => Fault::Stall.reply(request),
        "opened" => Fault::OpeningThenStall.reply(request),
        _ => {
            let pings = repeat_with(|| [Step::Send(": ping\n\n".into()), Step::Pause(Duration::from_millis(20))]);
            Answer::to(request).begin().generate(pings.flatten())
        }
    })
    .await;
    let backup = sound_provider().await;
    let gateway = Setup::with_backup(&main, &backup).route("timeouts: { first_token: 2s }").start().await;
    for call in ["silent", "opened", "pinging"].map(|model| gateway.chat().model(model).streamed().spawn()) {
        assert_from_backup(&call.await.unwrap());
    }
    soon("the stalled connections to close", main.until_idle()).await;
}

#[tokio::test]
async fn tool_calls_and_reasoning_are_content_and_an_empty_answer_is_an_answer() {
    let main = provider(|request| {
        let (answer, delta) = (Answer::to(request), &request.json()["delta"]);
        match delta {
            Value::Null => answer.begin().send(answer.ending()),
            _ => {
                answer.begin().send(format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}))).close()
            }
        }
    })
    .await;
    let backup = sound_provider().await;
    let gateway = Setup::with_backup(&main, &backup).start().await;
    gateway.chat().streamed().send().await.assert_says("");
    for delta in [
        json!({"tool_calls": [{"index": 0, "id": "call_1", "function": {"name": "f", "arguments": "{"}}]}),
        json!({"reasoning_content": "Hmm"}),
        json!({"reasoning": "Hmm"}),
        json!({"refusal": "No"}),
    ] {
        gateway.chat().streamed().with(json!({"delta": delta})).send().await.assert_ends_in_error();
    }
    assert_eq!(backup.received(), 0);
}

#[tokio::test]
async fn after_the_held_header_is_sent_failover_goes_on_unseen() {
    for backup_works in [true, false] {
        let gate = Gate::new();
        let held = gate.clone();
        let main = provider(move |request| Answer::to(request).begin().wait(&held).close()).await;
        let backup = provider(flaky(if backup_works { 0.0 } else { 1.0 }, 1)).await;
        let gateway = Setup::with_backup(&main, &backup).top("hold_header: 100ms\nheartbeat: 50ms").start().await;
        let mut stream = gateway.chat().streamed().open().await;
        stream.until(|so_far| so_far.text().contains(": keep-alive")).await;
        assert!(stream.so_far.events().is_empty(), "the opening was not held: {}", stream.so_far);
        gate.open();
        let response = stream.finish().await;
        if backup_works {
            response.assert_answered();
        } else {
            response.assert_ends_in_error();
        }
    }
}

#[tokio::test]
async fn a_context_that_is_too_long_moves_only_to_a_larger_window() {
    let (main, backup) = (erring_provider().await, sound_provider().await);
    let setup = Setup::standard(&main).backup(&backup).target("context_window: 8000").route(
        "fallback: [{ provider: backup, model: small, context_window: 4000 }, \
         { provider: backup, model: large, context_window: 128000 }]",
    );
    let gateway = setup
        .first_route(
            "{ model: cramped, targets: [{ provider: main, context_window: 8000 }], \
             fallback: [{ provider: backup, context_window: 8000 }] }",
        )
        .start()
        .await;
    let too_long = gateway.chat().with(json!({"status": 400, "code": "context_length_exceeded"}));
    assert_from_backup(&too_long.clone().send().await);
    assert_eq!(last_request(&backup).json()["model"], "large");
    too_long.model("cramped").send().await.assert_error(400);
    assert_eq!(backup.received(), 1);
}

#[tokio::test]
async fn when_every_target_throttles_the_last_wait_hint_reaches_the_client() {
    let throttling = |wait| provider(move |request| Fault::Throttled.reply(request).header("retry-after", wait));
    let (main, backup) = (throttling("30").await, throttling("7").await);
    for streamed in [false, true] {
        let gateway = Setup::with_backup(&main, &backup).start().await;
        let response = gateway.chat().streamed_if(streamed).send().await;
        response.assert_error(429);
        assert_eq!(response.header("retry-after"), "7");
    }
    assert_eq!((main.received(), backup.received()), (2, 2), "a long hint forbids a repeat");
}

#[tokio::test]
async fn a_short_wait_hint_is_waited_out() {
    // The provider judges the wait, and a slow machine can only lengthen it.
    let first_call = std::sync::OnceLock::new();
    let main = provider(move |request| {
        if first_call.get_or_init(std::time::Instant::now).elapsed() < Duration::from_millis(300) {
            Fault::Throttled.reply(request).header("retry-after-ms", "300")
        } else {
            openai::answer(request)
        }
    })
    .await;
    let gateway = Setup::standard(&main).route("retries: 1").start().await;
    gateway.chat().send().await.assert_answered();
    assert_eq!(main.received(), 2);
}

#[tokio::test]
async fn a_final_failure_has_the_status_of_its_cause() {
    let main = provider(|request| match request.json()["model"].as_str().unwrap() {
        "overloaded" => Fault::Overloaded.reply(request),
        "reset" => Fault::Reset.reply(request),
        "rejected" => openai::error(401, "invalid_api_key", "Wrong key."),
        _ => Fault::Stall.reply(request),
    })
    .await;
    let gateway = Setup::standard(&main).route("retries: 0").route("timeouts: { first_token: 2s }").start().await;
    for (model, status) in [("overloaded", 503), ("reset", 502), ("rejected", 502), ("stalled", 504)] {
        let response = gateway.chat().model(model).streamed().send().await;
        response.assert_error(status);
        assert_fields(&gateway.log_of(&response).await, json!({"outcome": "failed", "status": status}));
    }
}

#[tokio::test]
async fn repeats_are_bounded_and_sdks_are_told_not_to_multiply_them() {
    let main = provider(|request| Fault::ServerError.reply(request)).await;
    let gateway = Setup::standard(&main).provider("ejection: off").route("retries: 2").start().await;
    let response = gateway.chat().send().await;
    response.assert_error(500);
    assert_eq!((main.received(), response.header("x-should-retry")), (3, "false"));

    stream::iter(0..200).for_each_concurrent(50, async |_| drop(gateway.chat().send().await)).await;
    assert!(main.received() < 400, "201 calls became {} requests", main.received());
}

async fn ten_thousand_calls_past_a_flaky_primary(ejection: &str) -> u64 {
    const CALLS: usize = 10_000;
    let main = Simulator::start(ANY_PORT, flaky(0.3, 2027)).await.unwrap();
    let backup = Simulator::start(ANY_PORT, sound()).await.unwrap();
    let gateway = Setup::with_backup(&main, &backup).provider(ejection).start().await;
    let calls: Vec<_> =
        Endpoint::modes().map(|(endpoint, streamed)| gateway.call(endpoint).streamed_if(streamed)).collect();
    stream::iter(calls.iter().cycle().take(CALLS))
        .for_each_concurrent(16, async |call| {
            call.clone().send().await.assert_answered();
        })
        .await;
    gateway.until_metric("tokenweir_requests_total", &[("outcome", "ok")], CALLS as f64).await;
    assert!(main.received() > backup.received() / 100, "the primary was hardly tried");
    backup.received()
}

#[tokio::test]
async fn no_call_in_ten_thousand_fails_with_ejection_off() {
    let rescued = ten_thousand_calls_past_a_flaky_primary("ejection: off").await;
    assert!((2000..3500).contains(&rescued), "the backup took {rescued} calls");
}

#[tokio::test]
async fn no_call_in_ten_thousand_fails_with_ejection_on() {
    let rescued = ten_thousand_calls_past_a_flaky_primary("ejection: { after: 5, for: 100ms }").await;
    assert!(rescued > 2000, "the backup took {rescued} calls");
}

#[tokio::test]
async fn a_backup_that_lacks_the_model_does_not_end_failover() {
    let main = provider(|request| Fault::ServerError.reply(request)).await;
    let lacking = provider(|_| openai::error(404, "model_not_found", "The model does not exist.")).await;
    let sound = sound_provider().await;
    let setup = Setup::new(
        "providers: { a: { url: '${A}', key: k }, b: { url: '${B}' }, c: { url: '${C}' } }
routes:
  - { model: chat, targets: { provider: a }, fallback: [{ provider: b }, { provider: c }] }
  - { model: other, targets: { provider: a }, fallback: { provider: b }, retries: 0 }",
    );
    let gateway = setup.url("A", &main).url("B", &lacking).url("C", &sound).start().await;
    assert_eq!(gateway.chat().send().await.assert_answered().provider(), "c");
    gateway.chat().model("other").send().await.assert_error(500);
}
