//! The official Python SDK, with nothing changed but its base URL and key.

use std::process::Stdio;

use tokio::process::Command;

use crate::support::*;

/// Runs a scenario of `tests/sdk/openai_client.py`, and returns what it saw.
async fn run_sdk(base_url: &str, scenario: &str) -> Value {
    let python = std::env::var_os("TOKENWEIR_PYTHON")
        .expect("set TOKENWEIR_PYTHON to a Python that has tests/sdk/requirements.txt installed, or run `make test`");
    let mut command = Command::new(python);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk/openai_client.py")).arg(scenario);
    command.env_clear().env("OPENAI_BASE_URL", base_url).env("OPENAI_API_KEY", SHOP_KEY);
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let done = tokio::time::timeout(PATIENCE * 4, running).await.expect("the SDK hung").expect("Python did not start");
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    serde_json::from_slice(&done.stdout).unwrap()
}

fn sound_answers() -> Value {
    json!({
        "chat": TEXT, "chat_streamed": TEXT, "chat_assembled": TEXT, "completion": TEXT, "completion_streamed": TEXT,
        "response": TEXT, "response_streamed": TEXT, "embedding_sizes": [8, 8],
    })
}

#[tokio::test]
async fn the_sdk_understands_the_simulator() {
    let provider = sound_provider().await;
    assert_fields(&run_sdk(&provider.url(), "answers").await, sound_answers());
}

#[tokio::test]
async fn the_sdk_keeps_getting_answers_when_the_first_provider_is_killed() {
    let (mut main, backup) = (sound_provider().await, sound_provider().await);
    let route = "{ model: chat, targets: [{ provider: main }], fallback: [{ provider: backup }] }";
    let gateway = Setup::standard(&main).backup(&backup).first_route(route).start().await;
    let base_url = format!("{}/v1", gateway.url);

    let seen = run_sdk(&base_url, "answers").await;
    assert_fields(&seen, sound_answers());
    assert!(seen["models"].as_array().unwrap().contains(&json!("chat")), "{seen}");
    assert_eq!(backup.received(), 0);

    let _port = ClosedPort::left_by(&mut main).await;
    assert_fields(&run_sdk(&base_url, "answers").await, sound_answers());
    assert_eq!(backup.received(), 8);
    // The SDK retries unseen, so only the gateway can say that it never had to.
    assert_eq!(gateway.metric("tokenweir_requests_total", &[("outcome", "failed")]).await.unwrap_or(0.0), 0.0);
}

#[tokio::test]
async fn the_sdk_raises_the_right_exceptions_and_multiplies_no_retries() {
    let main = provider(|request| {
        let answer = Answer::to(request).text("onetwo");
        match request.json()["model"].as_str().unwrap() {
            "cut" => answer.begin().send(answer.delta("one")).close(),
            "quiet" => {
                let begun = answer.begin().send(answer.delta("one"));
                begun.pause(std::time::Duration::from_millis(300)).send(answer.delta("two")).send(answer.ending())
            }
            _ => Fault::ServerError.reply(request),
        }
    })
    .await;
    let setup = Setup::standard(&main).top("heartbeat: 50ms").route("retries: 1");
    let gateway = setup.tenant("models: [cut, quiet, down]").start().await;
    assert_eq!(
        run_sdk(&format!("{}/v1", gateway.url), "faults").await,
        json!({
            "wrong_key": "AuthenticationError", "forbidden_model": "PermissionDeniedError",
            "provider_down": "InternalServerError", "chat_cut": "APIError", "response_cut": "APIError",
            "chat_with_heartbeats": "onetwo", "response_with_heartbeats": "onetwo",
        })
    );
    assert_eq!(main.requests().iter().filter(|request| request.json()["model"] == "down").count(), 2);
}
