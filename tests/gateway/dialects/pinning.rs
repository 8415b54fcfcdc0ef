//! A follow-up goes back to whoever signed or stored what it refers to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

const TWINS: &str = "targets: [{ provider: NAME }, { provider: NAME2 }]";

/// The call that brings the results of the two tool calls in a plain answer.
fn follow_up(gateway: &Gateway, client: Dialect, model: &str, first: &Received, streamed: bool) -> Call {
    let (answer, mut history) = (first.json(), vec![json!({"role": "user", "content": "Hi"})]);
    let results = |items: &Value, kind: &str, result: fn(&Value, &str) -> Value| -> Vec<_> {
        let calls = oracle::list(items).iter().filter(|item| item["type"] == kind);
        calls.zip(["snow", "sun"]).map(|(call, text)| result(call, text)).collect()
    };
    match client {
        Dialect::Anthropic => {
            let result =
                |call: &Value, text: &str| json!({"type": "tool_result", "tool_use_id": call["id"], "content": text});
            history.push(json!({"role": "assistant", "content": answer["content"]}));
            history.push(json!({"role": "user", "content": results(&answer["content"], "tool_use", result)}));
        }
        Dialect::Responses => {
            let result = |call: &Value, text: &str| json!({"type": "function_call_output", "call_id": call["call_id"], "output": text});
            history.extend_from_slice(oracle::list(&answer["output"]));
            history.extend(results(&answer["output"], "function_call", result));
        }
        _ => {
            let result =
                |call: &Value, text: &str| json!({"role": "tool", "tool_call_id": call["id"], "content": text});
            let message = &answer["choices"][0]["message"];
            history.push(message.clone());
            history.extend(results(&message["tool_calls"], "function", result));
        }
    }
    let function = json!({"name": "weather", "parameters": {"type": "object"}});
    let tool = match client {
        Dialect::Anthropic => json!({"name": "weather", "input_schema": {"type": "object"}}),
        Dialect::Responses => json!({"type": "function", "name": "weather", "parameters": {"type": "object"}}),
        _ => json!({"type": "function", "function": function}),
    };
    ask(gateway, client, model, streamed).with(json!({history_key(client): history, "tools": [tool]}))
}

#[tokio::test]
async fn signed_reasoning_returns_to_its_issuer_on_every_pair() {
    let vendors = provider(vendors::agent).await;
    let gateway = every_kind(&vendors, TWINS).start().await;
    for (client, name, streamed) in pairs().filter(|(_, name, _)| dialect_named(name) != Dialect::Chat) {
        let first = ask(&gateway, client, name, false).send().await;
        // Unpinned, one of any two calls would go to the twin.
        for _ in 0..2 {
            let second = follow_up(&gateway, client, name, &first, streamed).send().await;
            assert_eq!((&*said(client, &second).text, second.provider()), ("snow and sun, signed", first.provider()));
        }
    }
}

#[tokio::test]
async fn another_vendor_takes_over_when_the_issuer_is_down() {
    let down = Arc::new(AtomicBool::new(false));
    let is_down = down.clone();
    let vendors = provider(move |request| match is_down.load(Relaxed) && addressee(request) != "gemini2" {
        true => openai::error(503, "overloaded", "Down."),
        false => vendors::agent(request),
    })
    .await;
    let gateway = every_kind(&vendors, "fallback: [{ provider: gemini2 }]").start().await;
    for (client, name, streamed) in pairs().filter(|(_, name, _)| *name != "gemini") {
        down.store(false, Relaxed);
        let first = ask(&gateway, client, name, false).send().await;
        down.store(true, Relaxed);
        let second = follow_up(&gateway, client, name, &first, streamed).send().await;
        assert_eq!((&*said(client, &second).text, second.provider()), ("snow and sun", "gemini2"));
    }
}

#[tokio::test]
async fn a_stored_response_is_continued_where_it_lives_or_refused_by_name() {
    let vendors = any_vendor().await;
    let gateway = every_kind(&vendors, "targets: [{ provider: NAME }, { provider: responses2 }]").start().await;
    for (name, ..) in PROVIDERS {
        let call = ask(&gateway, Dialect::Responses, name, false);
        // One from each target.
        for first in [call.clone().send().await, call.clone().send().await] {
            let second = call.clone().with(json!({"previous_response_id": first.json()["id"]})).send().await;
            if first.provider().starts_with("responses") {
                assert_eq!((second.status, second.provider()), (200, first.provider()));
            } else {
                assert_contains(&second.assert_error(400), "`previous_response_id`");
            }
        }
    }
}

#[tokio::test]
async fn a_signature_in_chat_returns_to_its_instance_whatever_a_tools_data_is_called() {
    let signing = |_: &Request| {
        let call =
            json!({"id": "c", "extra_content": {"google": {"thought_signature": fastrand::u64(..).to_string()}}});
        let message = json!({"role": "assistant", "tool_calls": [call]});
        Reply::json(200, json!({"choices": [{"message": message, "finish_reason": "stop"}]}).to_string())
    };
    let (one, other) = (provider(signing).await, provider(signing).await);
    let gateway =
        Setup::new(&format!("providers:\n  main: {{ url: ['{}', '{}'] }}", one.url(), other.url())).start().await;
    let first = gateway.chat().send().await.json();
    let history = json!([first["choices"][0]["message"], {"role": "tool", "content": "", "signature": "fn main()"}]);
    for _ in 0..4 {
        assert_eq!(gateway.chat().with(json!({"messages": history})).send().await.status, 200);
    }
    assert_eq!(one.received().max(other.received()), 5);
}
