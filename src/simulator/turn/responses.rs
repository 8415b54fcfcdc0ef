//! A turn in the Responses API.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Turn, fresh_id, named_event};

pub fn whole(turn: &Turn, model: &str) -> Value {
    let thought = turn.thought.iter().map(|thought| {
        let summary = json!([{"type": "summary_text", "text": thought.text}]);
        json!({"type": "reasoning", "id": fresh_id("rs_"), "summary": summary, "encrypted_content": thought.signature})
    });
    let message = (!turn.text.is_empty()).then(|| {
        let content = [part(&turn.text)];
        json!({"type": "message", "id": fresh_id("msg_"), "status": "completed", "role": "assistant", "content": content})
    });
    let calls = turn.calls.iter().map(|call| {
        json!({
            "type": "function_call", "id": fresh_id("fc_"), "status": "completed",
            "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string(),
        })
    });
    json!({
        "id": fresh_id("resp_"), "object": "response", "created_at": 1767225600, "model": model, "error": null,
        "status": turn.stop(["incomplete", "completed", "completed"]),
        "incomplete_details": turn.cut.then(|| json!({"reason": "max_output_tokens"})),
        "output": thought.chain(message).chain(calls).collect::<Value>(),
        "instructions": null, "metadata": {}, "temperature": 1, "top_p": 1,
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        "usage": {
            "input_tokens": turn.input_tokens, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": turn.output_tokens, "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": turn.input_tokens + turn.output_tokens,
        },
    })
}

pub fn events(turn: &Turn, model: &str) -> Vec<Bytes> {
    let response = whole(turn, model);
    let begun =
        with(&response, json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null}));
    let mut events = vec![json!({"type": "response.created", "response": begun})];
    for (index, item) in response["output"].as_array().into_iter().flatten().enumerate() {
        let (empty, inner) = if let Some(call) = turn.calls.iter().find(|call| item["call_id"] == call.id) {
            let deltas =
                call.halves().map(|half| json!({"type": "response.function_call_arguments.delta", "delta": half}));
            (json!({"arguments": ""}), deltas.to_vec())
        } else if item["type"] == "message" {
            let added = json!({"type": "response.content_part.added", "content_index": 0, "part": part("")});
            let deltas = turn.pieces().map(
                |piece| json!({"type": "response.output_text.delta", "content_index": 0, "delta": piece, "logprobs": []}),
            );
            (json!({"content": []}), [added].into_iter().chain(deltas).collect())
        } else {
            let text = &item["summary"][0]["text"];
            let delta = json!({"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": text});
            (json!({"summary": [], "encrypted_content": null}), vec![delta])
        };
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": with(item, empty)}));
        events.extend(inner.iter().map(|event| with(event, json!({"item_id": item["id"], "output_index": index}))));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    events.push(
        json!({"type": if turn.cut { "response.incomplete" } else { "response.completed" }, "response": response}),
    );
    events
        .iter()
        .zip(0..)
        .map(|(event, number)| named_event(&with(event, json!({"sequence_number": number}))))
        .collect()
}

fn part(text: &str) -> Value {
    json!({"type": "output_text", "annotations": [], "logprobs": [], "text": text})
}

fn with(object: &Value, changes: Value) -> Value {
    let members = [object, &changes].into_iter().filter_map(Value::as_object).flatten();
    members.map(|(key, value)| (key.clone(), value.clone())).collect()
}
