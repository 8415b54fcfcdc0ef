//! A turn in Bedrock's Converse.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Turn;
use crate::wire::bedrock::encode_frame;

const STOPS: [&str; 3] = ["max_tokens", "tool_use", "end_turn"];

pub fn whole(turn: &Turn) -> Value {
    let thought = turn.thought.iter().map(|thought| {
        json!({"reasoningContent": {"reasoningText": {"text": thought.text, "signature": thought.signature}}})
    });
    let text = (!turn.text.is_empty()).then(|| json!({"text": turn.text}));
    let calls = turn
        .calls
        .iter()
        .map(|call| json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}));
    let message = json!({"role": "assistant", "content": thought.chain(text).chain(calls).collect::<Value>()});
    json!({"output": {"message": message}, "stopReason": turn.stop(STOPS), "usage": usage(turn)})
}

pub fn events(turn: &Turn) -> Vec<Bytes> {
    let thought = turn.thought.iter().map(|thought| {
        let deltas = [json!({"text": thought.text}), json!({"signature": thought.signature})];
        (None, deltas.map(|delta| json!({"reasoningContent": delta})).to_vec())
    });
    let text = (!turn.text.is_empty()).then(|| (None, turn.pieces().map(|piece| json!({"text": piece})).collect()));
    let calls = turn.calls.iter().map(|call| {
        let deltas = call.halves().map(|half| json!({"toolUse": {"input": half}}));
        (Some(json!({"toolUse": {"toolUseId": call.id, "name": call.name}})), deltas.to_vec())
    });

    let mut events = vec![("messageStart", json!({"role": "assistant"}))];
    for (index, (start, deltas)) in thought.chain(text).chain(calls).enumerate() {
        events.extend(start.map(|start| ("contentBlockStart", json!({"contentBlockIndex": index, "start": start}))));
        events.extend(
            deltas.iter().map(|delta| ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}))),
        );
        events.push(("contentBlockStop", json!({"contentBlockIndex": index})));
    }
    events.push(("messageStop", json!({"stopReason": turn.stop(STOPS)})));
    events.push(("metadata", json!({"usage": usage(turn), "metrics": {"latencyMs": 1}})));
    events.iter().map(|(kind, payload)| encode_frame(kind, payload.to_string().as_bytes()).into()).collect()
}

fn usage(Turn { input_tokens, output_tokens, .. }: &Turn) -> Value {
    json!({"inputTokens": input_tokens, "outputTokens": output_tokens, "totalTokens": input_tokens + output_tokens})
}
