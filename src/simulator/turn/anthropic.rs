//! A turn in Anthropic's Messages API.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Turn, fresh_id, named_event};

const STOPS: [&str; 3] = ["max_tokens", "tool_use", "end_turn"];

pub fn whole(turn: &Turn, model: &str) -> Value {
    let thought = turn
        .thought
        .iter()
        .map(|thought| json!({"type": "thinking", "thinking": thought.text, "signature": thought.signature}));
    let text = (!turn.text.is_empty()).then(|| json!({"type": "text", "text": turn.text}));
    let calls = turn
        .calls
        .iter()
        .map(|call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}));
    message(model, thought.chain(text).chain(calls).collect(), Some(turn.stop(STOPS)), usage(turn))
}

pub fn events(turn: &Turn, model: &str) -> Vec<Bytes> {
    let thought = turn.thought.iter().map(|thought| {
        let deltas = vec![
            json!({"type": "thinking_delta", "thinking": thought.text}),
            json!({"type": "signature_delta", "signature": thought.signature}),
        ];
        (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas)
    });
    let pieces = turn.pieces().map(|piece| json!({"type": "text_delta", "text": piece}));
    let text = (!turn.text.is_empty()).then(|| (json!({"type": "text", "text": ""}), pieces.collect()));
    let calls = turn.calls.iter().map(|call| {
        let deltas = call.halves().map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        (json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}), deltas.to_vec())
    });

    let begun = message(model, json!([]), None, json!({"input_tokens": turn.input_tokens, "output_tokens": 1}));
    let mut events = vec![json!({"type": "message_start", "message": begun}), json!({"type": "ping"})];
    for (index, (block, deltas)) in thought.chain(text).chain(calls).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let ending = json!({"stop_reason": turn.stop(STOPS), "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": ending, "usage": usage(turn)}));
    events.push(json!({"type": "message_stop"}));
    events.iter().map(named_event).collect()
}

fn message(model: &str, content: Value, stop: Option<&str>, usage: Value) -> Value {
    json!({
        "id": fresh_id("msg_"), "type": "message", "role": "assistant", "model": model,
        "content": content, "stop_reason": stop, "stop_sequence": null, "usage": usage,
    })
}

fn usage(turn: &Turn) -> Value {
    json!({"input_tokens": turn.input_tokens, "output_tokens": turn.output_tokens})
}
