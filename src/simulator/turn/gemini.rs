//! A turn in Gemini's `generateContent`.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Turn, fresh_id};

pub fn whole(turn: &Turn) -> Value {
    chunk(turn, &fresh_id(""), &parts(turn), true)
}

pub fn events(turn: &Turn) -> Vec<Bytes> {
    let (id, parts) = (fresh_id(""), parts(turn));
    let chunks = parts.chunks(1).zip(1..).map(|(part, number)| chunk(turn, &id, part, number == parts.len()));
    chunks.map(|chunk| format!("data: {chunk}\r\n\r\n").into()).collect()
}

fn parts(turn: &Turn) -> Vec<Value> {
    let thought = turn.thought.iter().map(|thought| json!({"text": thought.text, "thought": true}));
    let calls = turn.calls.iter().map(|call| json!({"functionCall": {"name": call.name, "args": call.arguments}}));
    let mut parts: Vec<_> = thought.chain(turn.pieces().map(|piece| json!({"text": piece}))).chain(calls).collect();
    // The signature is on the first call, or else on the last part.
    let signed = parts.len().saturating_sub(turn.calls.len().max(1));
    if let Some((thought, part)) = turn.thought.as_ref().zip(parts.get_mut(signed)) {
        part["thoughtSignature"] = json!(thought.signature);
    }
    parts
}

fn chunk(turn: &Turn, id: &str, parts: &[Value], last: bool) -> Value {
    let mut candidate = json!({"content": {"role": "model", "parts": parts}, "index": 0});
    let mut usage = json!({"promptTokenCount": turn.input_tokens});
    if last {
        candidate["finishReason"] = json!(turn.stop(["MAX_TOKENS", "STOP", "STOP"]));
        usage["candidatesTokenCount"] = json!(turn.output_tokens);
    }
    json!({"candidates": [candidate], "usageMetadata": usage, "modelVersion": "simulated", "responseId": id})
}
