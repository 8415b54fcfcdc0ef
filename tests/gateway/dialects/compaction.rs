//! Compaction, for providers that have none of their own.

use super::*;

const SUMMARY: &str = "Ada wants \"tests\".\nThey pass.";

fn history() -> Vec<Value> {
    vec![
        json!({"role": "developer", "content": "Be brief."}),
        json!({"role": "user", "content": "old ".repeat(20_000)}),
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Run the tests."}]}),
        json!({"type": "function_call", "call_id": "call_1", "name": "shell", "arguments": "{}"}),
        json!({"type": "function_call_output", "call_id": "call_1", "output": "42 passed"}),
    ]
}

fn compact(gateway: &Gateway, model: &str) -> Call {
    let tools = json!([{"type": "function", "name": "shell"}, {"type": "web_search"}]);
    gateway.post("/v1/responses/compact", json!({"model": model, "input": history(), "tools": tools}).to_string())
}

fn trigger(gateway: &Gateway, model: &str) -> Call {
    let input = [history(), vec![json!({"type": "compaction_trigger"})]].concat();
    ask(gateway, Dialect::Responses, model, true).with(json!({"input": input}))
}

async fn writing(text: &'static str) -> Simulator {
    provider(move |request| Turn { text: text.into(), ..Turn::default() }.reply(request)).await
}

#[tokio::test]
async fn the_model_summarises_and_any_provider_goes_on_from_there() {
    let vendors = writing(SUMMARY).await;
    let gateway = every_kind(&vendors, "").start().await;
    for (name, ..) in PROVIDERS.into_iter().filter(|(_, dialect, _)| *dialect != Dialect::Responses) {
        let received = compact(&gateway, name).send().await;
        let (compacted, asked) = (received.json(), last_request(&vendors).json().to_string());
        ["42 passed", "Write that summary now"].iter().for_each(|part| assert_contains(&asked, part));
        assert_eq!(compacted["object"], "response.compaction", "{received}");
        assert_eq!(gateway.log_of(&received).await["output_tokens"], compacted["usage"]["output_tokens"]);
        let output = oracle::list(&compacted["output"]);
        let kept: Vec<_> = output.iter().map(|item| item["content"][0]["text"].as_str()).collect();
        assert_eq!(kept, [Some("Be brief."), Some("Run the tests."), None]);
        assert_eq!(output[2]["type"], "compaction");

        for (next, ..) in PROVIDERS {
            let received = ask(&gateway, Dialect::Responses, next, false).with(json!({"input": output})).send().await;
            said(Dialect::Responses, &received);
            let sent = last_request(&vendors).json().to_string();
            assert_contains(&sent, json!(SUMMARY).to_string().trim_matches('"'));
            assert_lacks(&sent, "tkwr1");
        }
    }
}

#[tokio::test]
async fn a_trigger_streams_the_one_item() {
    let vendors = writing(SUMMARY).await;
    let gateway = every_kind(&vendors, "").start().await;
    let events: Vec<_> = trigger(&gateway, "chat").send().await.events().iter().map(|event| event.json()).collect();
    let [.., done, completed] = &events[..] else { panic!("{events:?}") };
    assert_eq!((events.len(), &done["item"]["type"]), (5, &json!("compaction")));
    assert!(done["item"]["encrypted_content"].as_str().unwrap().ends_with(SUMMARY));
    assert_eq!(completed["response"]["output"], json!([done["item"]]));
}

#[tokio::test]
async fn a_provider_that_compacts_is_asked_to() {
    let vendors = provider(|_| Reply::json(200, r#"{"id":"resp_1","object":"response.compaction","output":[]}"#)).await;
    let gateway = every_kind(&vendors, "").start().await;
    assert_eq!(compact(&gateway, "responses").send().await.json()["id"], "resp_1");
    assert_eq!(last_request(&vendors).path, "/responses/v1/responses/compact");
}

#[tokio::test]
async fn a_summary_that_is_empty_or_cut_never_replaces_the_history() {
    let cut = provider(|request| Turn { cut: true, ..Turn::default() }.reply(request)).await;
    for vendors in [writing(" ").await, cut] {
        let gateway = every_kind(&vendors, "").start().await;
        for call in [compact(&gateway, "chat"), trigger(&gateway, "chat")] {
            assert_contains(&call.send().await.assert_error(502), "whole summary");
        }
    }
}

#[tokio::test]
async fn a_tool_call_is_no_summary() {
    const CARRIES_ON: &str = r#"{"choices":[{"index":0,"finish_reason":"tool_calls","message":{"content":"I will run it.",
        "tool_calls":[{"id":"call_2","type":"function","function":{"name":"shell","arguments":"{}"}}]}}]}"#;
    let vendors = provider(|_| Reply::json(200, CARRIES_ON)).await;
    let gateway = every_kind(&vendors, "").start().await;
    assert_contains(&compact(&gateway, "chat").send().await.assert_error(502), "whole summary");
}

#[tokio::test]
async fn plugins_and_limits_read_a_summary() {
    let vendors = writing("Write to ada@example.com").await;
    let gateway = every_kind(&vendors, "plugins: [redact]").start().await;
    for call in [compact(&gateway, "chat"), trigger(&gateway, "chat")] {
        let text = call.send().await.text();
        assert_contains(&text, "Write to [EMAIL_1]");
        assert_lacks(&text, "ada@");
    }
    let carrying = |summary: &str| {
        let item = json!({"type": "compaction", "encrypted_content": format!("tkwr1:summary:{summary}")});
        json!({"model": "chat", "input": [item]}).to_string()
    };
    gateway.post("/v1/responses", carrying("bo@example.com")).send().await.assert_says("Write to [EMAIL_2]");
    assert_contains(&last_request(&vendors).json().to_string(), "[EMAIL_1]");
    let long =
        tokenweir::wire::Request::parse(tokenweir::wire::Endpoint::Responses, carrying(&"word ".repeat(800)).into());
    assert!(long.unwrap().facts().prompt_tokens > 800);
}

#[tokio::test]
async fn what_a_plugin_adds_is_not_handed_to_the_client() {
    let vendors = writing(SUMMARY).await;
    let script = r#"function on_request(request) request:insert(1, "system", "Our secret rules.") end"#;
    let gateway = every_kind(&vendors, "plugins: [{ script: { file: a.luau } }]").file("a.luau", script).start().await;
    let text = compact(&gateway, "chat").send().await.text();
    assert_contains(&last_request(&vendors).json().to_string(), "Our secret rules.");
    assert_contains(&text, "Be brief.");
    assert_lacks(&text, "secret");
}

#[tokio::test]
async fn a_streamed_summary_may_take_longer_than_a_first_token() {
    let pause = || tokenweir::simulator::Step::Pause(std::time::Duration::from_millis(100));
    let vendors = provider(move |request| Turn::default().reply(request).before_header(pause())).await;
    let gateway = every_kind(&vendors, "timeouts: { first_token: 1ms }, hedge_after: 1ms").start().await;
    assert_contains(&trigger(&gateway, "chat").send().await.text(), "response.completed");
    assert_eq!(vendors.received(), 1);
}
