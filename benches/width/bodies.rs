//! Requests that are large in one way each.

use serde_json::{Value, json};
use tokenweir::wire::Endpoint;

pub const ENGLISH: &str =
    "The tenant of the upper flat reported a damp patch on 3 May, and a plumber came the next week. ";
pub const CHINESE: &str = "楼上的住户在五月三日报告墙面渗水，维修人员于次周上门检查了管道。";
pub const ESCAPES: &str = "{\"path\": \"C:\\\\logs\\\\app\",\n\t\"line\": \"said \\\"no\\\"\"}\r\n";

pub fn text(sample: &str, kilobytes: usize) -> String {
    sample.repeat((kilobytes * 1000).div_ceil(sample.len()))
}

pub fn question(endpoint: Endpoint, content: impl Into<Value>) -> Value {
    request(endpoint, vec![json!({ "role": "user", "content": content.into() })])
}

fn request(endpoint: Endpoint, turns: Vec<Value>) -> Value {
    match endpoint {
        Endpoint::Responses => json!({ "model": "any", "store": false, "max_output_tokens": 500, "input": turns }),
        _ => json!({ "model": "any", "max_tokens": 500, "messages": turns }),
    }
}

/// An agent's history: a question, a tool's call, its result and an answer, over and over.
pub fn history(endpoint: Endpoint, messages: usize) -> Value {
    let round = |number: usize| {
        let (id, input) = (format!("call_{number}"), json!({ "flat": number }));
        let said = |role| json!({ "role": role, "content": format!("Case {number}. {}", ENGLISH.repeat(3)) });
        let result = format!("{ESCAPES}{CHINESE}{number}");
        let [call, result] = match endpoint {
            Endpoint::Responses => [
                json!({ "type": "function_call", "call_id": id, "name": "tool_0", "arguments": input.to_string() }),
                json!({ "type": "function_call_output", "call_id": id, "output": result }),
            ],
            Endpoint::Messages => [
                json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": "tool_0", "input": input }] }),
                json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": result }] }),
            ],
            _ => {
                let function = json!({ "name": "tool_0", "arguments": input.to_string() });
                [
                    json!({ "role": "assistant", "tool_calls": [{ "id": id, "type": "function", "function": function }] }),
                    json!({ "role": "tool", "tool_call_id": id, "content": result }),
                ]
            }
        };
        [said("user"), call, result, said("assistant")]
    };
    let turns = (0..).flat_map(round).take(messages / 4 * 4 + 1).collect();
    with_tools(endpoint, request(endpoint, turns), 1)
}

pub fn with_tools(endpoint: Endpoint, mut request: Value, count: usize) -> Value {
    let property = |kind| json!({ "type": kind, "description": ENGLISH });
    let properties = json!({ "flat": property("integer"), "since": property("string"), "urgent": property("boolean") });
    let schema = json!({ "type": "object", "properties": properties, "required": ["flat"] });
    let tool = |number| {
        let name = format!("tool_{number}");
        match endpoint {
            Endpoint::Responses => {
                json!({ "type": "function", "name": name, "description": ENGLISH, "parameters": schema })
            }
            Endpoint::Messages => json!({ "name": name, "description": ENGLISH, "input_schema": schema }),
            _ => {
                json!({ "type": "function", "function": { "name": name, "description": ENGLISH, "parameters": schema } })
            }
        }
    };
    request["tools"] = (0..count).map(tool).collect();
    request
}

pub fn image(megabytes: usize) -> Value {
    let url = format!("data:image/png;base64,{}", "iVBORw0KGgo+/Ab9".repeat(megabytes * 1_000_000 / 16));
    question(Endpoint::Chat, json!([{ "type": "image_url", "image_url": { "url": url } }]))
}

pub fn embeddings(inputs: usize) -> Value {
    let inputs: Vec<_> = (0..inputs).map(|number| format!("{number}. {ENGLISH}")).collect();
    json!({ "model": "any", "input": inputs })
}

/// As Python's `json.dumps` writes it, with `\u` for all that is not ASCII.
pub fn ascii_only(body: &Value) -> String {
    let escape = |letter: char| if letter.is_ascii() { letter.into() } else { format!("\\u{:04x}", u32::from(letter)) };
    body.to_string().chars().map(escape).collect()
}
