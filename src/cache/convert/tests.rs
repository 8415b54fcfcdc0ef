use std::path::Path;

use serde_json::{Value, json};

use super::*;

fn plain(endpoint: Endpoint, stream: &[u8]) -> Option<String> {
    String::from_utf8(to_plain(endpoint, &Recording::parse(endpoint.dialect(), stream)?)?).ok()
}

fn chat(deltas: &[&str]) -> Option<String> {
    let chunk = |delta| format!("data: {{\"choices\":[{{\"index\":0,\"delta\":{delta}}}]}}\n\n");
    let end = r#"data: {"choices":[{"index":0,"finish_reason":"stop"}],"usage":{"prompt_tokens":1}}"#;
    plain(Endpoint::Chat, (deltas.iter().map(chunk).collect::<String>() + end + "\n\ndata: [DONE]\n\n").as_bytes())
}

#[test]
fn pieces_are_joined_as_they_were_spelled() {
    let answer = chat(&[r#"{"content":"\ud83d"}"#, r#"{"content":"\ude00","novel":{"z":1.0,"a":9007199254740993}}"#]);
    assert!(answer.unwrap().contains(r#""content":"\ud83d\ude00","novel":{"z":1.0,"a":9007199254740993}"#));
}

#[test]
fn interleaved_tool_calls_are_sorted_out() {
    let answer = chat(&[
        r#"{"tool_calls":[{"index":1,"id":"b","function":{"name":"g","arguments":"[2"}}]}"#,
        r#"{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"[1"},"extra":{"signature":"s"}}]}"#,
        r#"{"tool_calls":[{"index":1,"id":"","function":{"arguments":"]"}},{"index":0,"function":{"arguments":"]"}}]}"#,
    ]);
    let calls = json!([
        {"id": "a", "function": {"name": "f", "arguments": "[1]"}, "extra": {"signature": "s"}},
        {"id": "b", "function": {"name": "g", "arguments": "[2]"}},
    ]);
    let message = json!({"role": "assistant", "content": null, "tool_calls": calls});
    assert_eq!(serde_json::from_str::<Value>(&answer.unwrap()).unwrap()["choices"][0]["message"], message);
}

#[test]
fn what_is_in_doubt_is_refused() {
    for deltas in [
        [r#"{"tool_calls":[{"index":0,"id":"a"}]}"#, r#"{"tool_calls":[{"index":0,"id":"b"}]}"#],
        [r#"{"tool_calls":[{"id":"a"}]}"#, "{}"],
        [r#"{"novel":"ha"}"#, r#"{"novel":"ha"}"#],
        [r#"{"content":"a"}"#, r#"{"content":[{"type":"text","text":"b"}]}"#],
    ] {
        assert_eq!(chat(&deltas), None, "{deltas:?}");
    }
}

/// Without what says nothing: nulls, and empty texts and lists.
fn substance(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = substance(item.take())),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null() && *value != json!("") && *value != json!([]));
            fields.values_mut().for_each(|value| *value = substance(value.take()));
        }
        _ => {}
    }
    value
}

#[test]
fn recorded_answers_survive_the_round_trip() {
    let Some(corpus) = std::env::var_os("TOKENWEIR_CORPUS") else {
        return println!("skipped: TOKENWEIR_CORPUS is not set");
    };
    let (mut converted, mut refused) = (0, Vec::new());
    for file in Path::new(&corpus).join("wire/exchanges").read_dir().unwrap().flatten() {
        let exchange: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        let endpoint = match exchange["dialect"].as_str() {
            Some("openai-chat") => Endpoint::Chat,
            Some("openai-responses") => Endpoint::Responses,
            Some("anthropic-messages") => Endpoint::Messages,
            _ => continue,
        };
        let (name, body) = (file.file_name(), exchange["response"]["body"].as_str().unwrap());
        if exchange["response"]["status"] != 200 || name.to_string_lossy().contains("error") {
            continue;
        }
        let first =
            if body.trim_start().starts_with('{') { Some(body.into()) } else { plain(endpoint, body.as_bytes()) };
        let second = first.as_ref().and_then(|first| plain(endpoint, &to_stream(endpoint, first.as_bytes())?));
        let Some((first, second)) = first.zip(second) else {
            refused.push(name);
            continue;
        };
        let read = |text: &str| substance(serde_json::from_str(text).unwrap());
        assert_eq!(read(&second), read(&first), "{name:?}");
        converted += 1;
    }
    println!("converted {converted}, refused {refused:?}");
    assert!(converted >= 4 * refused.len().max(1), "converted {converted}, refused {refused:?}");
}
