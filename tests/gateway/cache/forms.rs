//! An answer stored as a stream serves a plain request, and the reverse.

use tokenweir::simulator::{Thought, ToolCall, Turn};

use super::*;

fn turn() -> Turn {
    let call = |id: &str, city| ToolCall { id: id.into(), name: "weather".into(), arguments: json!({"city": city}) };
    Turn {
        thought: Some(Thought { text: "Two cities, so two calls.".into(), signature: "c2lnbmVk".into() }),
        calls: vec![call("call_a", "Paris"), call("call_b", "北京")],
        ..Turn::default()
    }
}

/// An answer without the ids and dates that the provider makes up for each call.
fn substance(mut answer: Value) -> Value {
    match &mut answer {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = substance(item.take())),
        Value::Object(fields) => {
            let is_made_up = |name: &str, value: &Value| name == "id" && !value.to_string().contains("call_");
            fields.retain(|name, value| !value.is_null() && !is_made_up(name, value) && !name.starts_with("created"));
            fields.values_mut().for_each(|value| *value = substance(value.take()));
        }
        _ => {}
    }
    answer
}

fn calls(gateway: &Gateway) -> [(&'static str, Call); 3] {
    let messages = gateway.post("/v1/messages", Chat.body().to_string()).with(json!({"max_tokens": 100}));
    let messages = messages.header("anthropic-version", "2023-06-01");
    [("chat", gateway.chat()), ("responses", stateless(gateway, Responses)), ("anthropic", messages)]
}

/// The plain answer that a second gateway's cache makes from the first one's stream must be the provider's own.
#[tokio::test]
async fn both_ways_keep_tool_calls_reasoning_and_signatures_in_every_dialect() {
    let main = provider(|request| turn().reply(request)).await;
    for position in 0..3 {
        let kind = if position == 2 { "kind: anthropic" } else { "kind: openai" };
        let inner = cached(&main, EXACT).provider(kind).start().await;
        let (dialect, call) = calls(&inner)[position].clone();
        let plain = expect("miss", call.clone()).await.json();

        let other = call.with(json!({"temperature": 0}));
        expect("miss", other.clone().streamed()).await;
        assert_eq!(substance(expect("hit", other).await.json()), substance(plain.clone()), "{dialect}");

        let behind = Setup::standard(&format!("{}/v1", inner.url)).env("MAIN_KEY", SHOP_KEY);
        let (outer, before) = (behind.provider(kind).route(EXACT).start().await, main.received());
        let (_, call) = calls(&outer)[position].clone();
        expect("miss", call.clone().streamed()).await;
        let round_trip = expect("hit", call).await.json();
        assert_eq!((substance(round_trip.clone()), &round_trip["id"]), (substance(plain.clone()), &plain["id"]));
        assert_eq!(main.received(), before, "{dialect}");
    }
}

#[tokio::test]
async fn parallel_tool_calls_are_replayed_under_their_own_indices() {
    let main = provider(|request| turn().reply(request)).await;
    for kind in ["kind: openai", "kind: anthropic"] {
        let gateway = cached(&main, EXACT).provider(kind).start().await;
        expect("miss", gateway.chat()).await;
        let events = expect("hit", gateway.chat().streamed()).await.events();
        let (done, chunks) = events.split_last().unwrap();
        let choices: Vec<_> = chunks.iter().map(|chunk| chunk.json()["choices"][0].clone()).collect();
        let calls = choices.iter().filter_map(|choice| choice["delta"]["tool_calls"].get(0));
        let calls: Vec<_> =
            calls.map(|call| json!([call["index"], call["id"], call["function"]["arguments"]])).collect();
        assert_eq!(calls, [json!([0, "call_a", r#"{"city":"Paris"}"#]), json!([1, "call_b", r#"{"city":"北京"}"#])]);
        assert!(choices.iter().any(|choice| choice["delta"]["reasoning_content"] == "Two cities, so two calls."));
        assert_eq!((&choices.last().unwrap()["finish_reason"], &*done.data), (&json!("tool_calls"), "[DONE]"));
    }
}

#[tokio::test]
async fn a_stream_with_reasoning_is_replayed_byte_for_byte_also_when_translated() {
    let main = provider(|request| turn().reply(request)).await;
    for kind in ["kind: openai", "kind: anthropic"] {
        let gateway = cached(&main, EXACT).provider(kind).start().await;
        for (_, call) in calls(&gateway) {
            let first = expect("miss", call.clone().streamed()).await.text();
            assert_contains(&first, "cities");
            assert_eq!(expect("hit", call.clone().streamed()).await.text(), first);
            assert_contains(&expect("hit", call).await.text(), "Two cities, so two calls.");
        }
    }
}

#[tokio::test]
async fn each_caller_gets_the_usage_chunk_only_if_it_asks() {
    let main = charging_provider(10, 5).await;
    let gateway = cached(&main, EXACT).start().await;
    let totals = |response: Received| -> Vec<_> {
        let chunks = response.assert_answered().events().into_iter().filter(|event| event.data != "[DONE]");
        chunks.filter_map(|event| event.json()["usage"]["total_tokens"].as_u64()).collect()
    };
    let asking = json!({"stream": true, "stream_options": {"include_usage": true}});
    for (seed, first) in [json!({}), json!({"stream": true}), asking.clone()].into_iter().enumerate() {
        for endpoint in [Chat, Completions] {
            let call = gateway.call(endpoint).with(json!({"seed": seed}));
            let live = expect("miss", call.clone().with(first.clone())).await;
            assert_eq!(live.text().contains("total_tokens"), seed != 1, "{live}");
            assert_eq!(totals(expect("hit", call.clone().streamed()).await), [0; 0]);
            assert_eq!(totals(expect("hit", call.clone().with(asking.clone())).await), [15]);
            assert_eq!(expect("hit", call).await.assert_answered().json()["usage"]["total_tokens"], 15);
        }
    }
}

#[tokio::test]
async fn a_stream_that_has_no_certain_plain_form_misses() {
    let main = provider(|request| match Answer::to(request) {
        answer if answer.is_streamed() => {
            let piece = |text| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"musing": text}}]}));
            answer.begin().send(piece("hm")).send(piece("m")).send(answer.ending())
        }
        answer => answer.reply(),
    });
    let main = main.await;
    let gateway = cached(&main, EXACT).start().await;
    expect("miss", gateway.chat().streamed()).await;
    expect("hit", gateway.chat().streamed()).await;
    expect("miss", gateway.chat()).await.assert_answered();
}
