//! Where the passages go: in every dialect, and in the middle of a tool loop.

use tokenweir::simulator::Turn;

use super::*;

/// For each client: its path, the key of its history, and a question, a tool's call and its result.
fn tool_loops() -> [(&'static str, &'static str, Vec<Value>); 3] {
    let asked = json!({"role": "user", "content": VPN_QUESTION});
    let call = json!({"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}});
    let chat = vec![
        asked.clone(),
        json!({"role": "assistant", "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c1", "content": HOLIDAY_QUESTION}),
    ];
    let responses = vec![
        asked.clone(),
        json!({"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}),
        json!({"type": "function_call_output", "call_id": "c1", "output": HOLIDAY_QUESTION}),
    ];
    let messages = vec![
        asked,
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "look", "input": {}}]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": HOLIDAY_QUESTION}]}),
    ];
    [
        ("/v1/chat/completions", "messages", chat),
        ("/v1/responses", "input", responses),
        ("/v1/messages", "messages", messages),
    ]
}

/// The history that the provider was sent.
async fn forwarded(handbook: &Handbook, gateway: &Gateway, path: &str, key: &str, history: &[Value]) -> Vec<Value> {
    let mut body = json!({"model": "chat", key: history});
    if path == "/v1/messages" {
        body["max_tokens"] = json!(9);
    }
    let received = gateway.post(path, body.to_string()).send().await;
    assert_eq!((received.status, received.header(STATUS)), (200, "used"), "{received}");
    let sent = last_request(&handbook.provider).json();
    ["messages", "input", "contents"].iter().find_map(|key| sent[key].as_array().cloned()).unwrap()
}

async fn of_any_vendor() -> Handbook {
    let mut handbook = Handbook::indexed(NO_MODELS).await;
    handbook.provider = provider(|request| Turn::default().reply(request)).await;
    handbook
}

#[tokio::test]
async fn a_tool_loop_keeps_its_prefix_and_its_order_for_every_client_and_provider() {
    let handbook = of_any_vendor().await;
    for kind in ["api: chat", "api: responses", "kind: anthropic", "kind: gemini", "kind: bedrock"] {
        let gateway = handbook.routed("").provider(kind).start().await;
        for (path, key, history) in tool_loops() {
            let first = forwarded(&handbook, &gateway, path, key, &history[..1]).await;
            let second = forwarded(&handbook, &gateway, path, key, &history).await;
            let (start, rest) = second.split_at(first.len());
            assert_eq!((start, rest.len()), (&first[..], 2), "{kind} {path}");
            let start = json!(start).to_string();
            assert!(start.find("every 90 days").unwrap() < start.find(VPN_QUESTION).unwrap(), "{kind} {path}");
            assert!(!start.contains("25 days"), "a tool's result is no question");
            if kind.contains("gemini") || kind.contains("bedrock") {
                assert!(second.array_windows().all(|[a, b]| a["role"] != b["role"]), "{kind} {path}");
            }
        }
    }
}

#[tokio::test]
async fn passages_follow_a_tool_result_that_shares_the_users_message() {
    let (handbook, [.., (path, key, mut history)]) = (of_any_vendor().await, tool_loops());
    let gateway = handbook.routed("").provider("kind: anthropic").start().await;
    history[2]["content"].as_array_mut().unwrap().push(json!({"type": "text", "text": VPN_QUESTION}));
    let sent = forwarded(&handbook, &gateway, path, key, &history).await;
    assert_eq!((sent.len(), &sent[..2], &sent[2]["content"][0]), (3, &history[..2], &history[2]["content"][0]));
    let text = sent[2]["content"][1]["text"].as_str().unwrap();
    assert!(text.contains("every 90 days") && !text.contains("25 days") && text.ends_with(VPN_QUESTION), "{text}");
}

#[tokio::test]
async fn an_item_without_words_is_not_the_question() {
    let (handbook, [_, (path, key, mut history), _]) = (of_any_vendor().await, tool_loops());
    history[1] = json!({"type": "item_reference", "id": "fc_1"});
    let sent =
        forwarded(&handbook, &handbook.routed("").route("foreign_ids: true").start().await, path, key, &history).await;
    assert_eq!(sent[1..], history);
}

#[tokio::test]
async fn inline_passages_add_no_message() {
    let handbook = Handbook::indexed(NO_MODELS).await;
    handbook.routed("inline: true").start().await.chat().saying(VPN_QUESTION).send().await.assert_answered();
    let [only] = &handbook.sent()[..] else { panic!("{:?}", handbook.sent()) };
    assert!(
        only.starts_with("Reference material") && only.ends_with(&format!("</source>\n\n{VPN_QUESTION}")),
        "{only}"
    );
}
