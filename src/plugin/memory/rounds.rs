//! Writes the tool calls of an unfinished turn back into a request that brings only their results.

use serde_json::{Value, json};

use super::history::{Call, Exchange, Turn};
use super::recall::or_blank;
use crate::wire::Endpoint;

/// The messages after the user's. The request has the last round's results, and maybe its calls.
pub fn messages(turn: Turn<'_>, endpoint: Endpoint, has_last_calls: bool) -> Vec<Value> {
    let Some((last, earlier)) = turn.exchanges.split_last() else { return Vec::new() };
    let mut messages = Vec::new();
    for exchange in earlier.iter().filter(|exchange| !exchange.calls.is_empty()) {
        messages.extend(calls(exchange, endpoint));
        messages.extend(results(turn, &exchange.calls, endpoint));
    }
    messages.extend(calls(last, endpoint).into_iter().filter(|_| !has_last_calls));
    messages
}

fn calls(exchange: &Exchange, endpoint: Endpoint) -> Vec<Value> {
    let (text, calls) = (Some(&exchange.answer).filter(|text| !text.trim().is_empty()), exchange.calls.iter());
    match endpoint {
        Endpoint::Responses => {
            let calls = calls.map(|Call { id, name, arguments }| {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
            });
            text.map(|text| json!({"role": "assistant", "content": text})).into_iter().chain(calls).collect()
        }
        Endpoint::Messages => {
            let calls = calls.map(|Call { id, name, arguments }| {
                let input = serde_json::from_str(arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
                json!({"type": "tool_use", "id": id, "name": name, "input": input})
            });
            let text = text.map(|text| json!({"type": "text", "text": text}));
            vec![json!({"role": "assistant", "content": Value::from_iter(text.into_iter().chain(calls))})]
        }
        _ => {
            let calls = calls.map(|Call { id, name, arguments }| {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
            });
            vec![json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)})]
        }
    }
}

fn results(turn: Turn<'_>, calls: &[Call], endpoint: Endpoint) -> Vec<Value> {
    let each = calls.iter().map(|Call { id, .. }| {
        let text = or_blank(turn.results().rfind(|result| result.id == *id).map_or("", |result| &result.text));
        match endpoint {
            Endpoint::Responses => json!({"type": "function_call_output", "call_id": id, "output": text}),
            Endpoint::Messages => json!({"type": "tool_result", "tool_use_id": id, "content": text}),
            _ => json!({"role": "tool", "tool_call_id": id, "content": text}),
        }
    });
    match endpoint {
        Endpoint::Messages => vec![json!({"role": "user", "content": Value::from_iter(each)})],
        _ => each.collect(),
    }
}
