//! A turn as a chat completion.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Turn, fresh_id};

const STOPS: [&str; 3] = ["length", "tool_calls", "stop"];

pub fn whole(turn: &Turn, model: &str) -> Value {
    let mut message = json!({"role": "assistant", "content": turn.text, "refusal": null});
    if let Some(thought) = &turn.thought {
        message["reasoning_content"] = json!(thought.text);
    }
    if !turn.calls.is_empty() {
        let calls = turn.calls.iter().map(|call| {
            let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
            json!({"id": call.id, "type": "function", "function": function})
        });
        message["tool_calls"] = calls.collect();
    }
    json!({
        "id": fresh_id("chatcmpl-"), "object": "chat.completion", "created": 1767225600, "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": null, "finish_reason": turn.stop(STOPS)}],
        "usage": usage(turn),
    })
}

pub fn events(turn: &Turn, model: &str, include_usage: bool) -> Vec<Bytes> {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(turn.thought.iter().map(|thought| json!({"reasoning_content": thought.text})));
    deltas.extend(turn.pieces().map(|piece| json!({"content": piece})));
    for (index, call) in turn.calls.iter().enumerate() {
        let function = json!({"name": call.name, "arguments": ""});
        deltas.push(json!({"tool_calls": [{"index": index, "id": call.id, "type": "function", "function": function}]}));
        deltas.extend(
            call.halves().map(|half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]})),
        );
    }
    let choice = |delta, reason| (json!([{"index": 0, "delta": delta, "finish_reason": reason}]), Value::Null);
    let chunks = deltas.into_iter().map(|delta| choice(delta, None)).chain([choice(json!({}), Some(turn.stop(STOPS)))]);
    let id = fresh_id("chatcmpl-");
    let events = chunks.chain(include_usage.then(|| (json!([]), usage(turn)))).map(|(choices, usage)| {
        let chunk = json!({
            "id": id, "object": "chat.completion.chunk", "created": 1767225600, "model": model,
            "choices": choices, "usage": usage,
        });
        format!("data: {chunk}\n\n").into()
    });
    events.chain(["data: [DONE]\n\n".into()]).collect()
}

fn usage(Turn { input_tokens, output_tokens, .. }: &Turn) -> Value {
    json!({"prompt_tokens": input_tokens, "completion_tokens": output_tokens, "total_tokens": input_tokens + output_tokens})
}
