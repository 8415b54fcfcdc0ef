//! Reads answers the slow and obvious way, sharing no code with the translation.

use serde_json::Value;

use super::Dialect;

#[derive(Debug, Default, PartialEq)]
pub struct Said {
    /// Refusals included.
    pub text: String,
    /// Names and arguments.
    pub calls: Vec<(String, Value)>,
    pub stop: &'static str,
}

/// The JSON values in a body: its events, or the body itself.
pub fn values(dialect: Dialect, mut body: &[u8]) -> Vec<Value> {
    match serde_json::from_slice(body) {
        Ok(Value::Array(chunks)) => return chunks,
        Ok(whole) => return vec![whole],
        Err(_) if dialect == Dialect::Bedrock => {}
        Err(_) => {
            let lines = std::str::from_utf8(body).unwrap().lines().filter_map(|line| line.strip_prefix("data:"));
            return lines
                .filter(|data| data.trim() != "[DONE]")
                .map(|data| serde_json::from_str(data).unwrap())
                .collect();
        }
    }
    let mut events = Vec::new();
    while !body.is_empty() {
        let [length, headers] = [0, 4].map(|at| u32::from_be_bytes(body[at..at + 4].try_into().unwrap()) as usize);
        events.push(serde_json::from_slice(&body[12 + headers..length - 4]).unwrap());
        body = &body[length..];
    }
    events
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[derive(Default)]
struct Notes {
    text: String,
    calls: Vec<(Value, String, String)>,
    reason: String,
    refused: bool,
}

impl Notes {
    fn call(&mut self, index: &Value, name: &Value, arguments: &Value) {
        if !text(name).is_empty() {
            self.calls.push((index.clone(), text(name).into(), String::new()));
        }
        if let Some((_, _, so_far)) = self.calls.iter_mut().rfind(|call| call.0 == *index) {
            match arguments {
                Value::Object(object) if !object.is_empty() => *so_far = arguments.to_string(),
                fragment => *so_far += text(fragment),
            }
        }
    }

    fn prose(&mut self, said: &Value, refusal: &Value) {
        self.text.extend([text(said), text(refusal)]);
        self.refused |= !text(refusal).is_empty();
    }

    fn reason(&mut self, reason: &Value) {
        self.reason += text(reason);
    }

    fn read(&mut self, dialect: Dialect, value: &Value) {
        let none = &Value::Null;
        match dialect {
            Dialect::Chat => {
                for choice in list(&value["choices"]).iter().filter(|choice| choice["index"].as_u64() < Some(1)) {
                    let message = choice.get("delta").unwrap_or(&choice["message"]);
                    self.prose(&message["content"], &message["refusal"]);
                    list(&message["content"]).iter().for_each(|part| self.prose(&part["text"], none));
                    for call in list(&message["tool_calls"]) {
                        self.call(&call["index"], &call["function"]["name"], &call["function"]["arguments"]);
                    }
                    self.reason(&choice["finish_reason"]);
                    self.reason(&choice["native_finish_reason"]);
                }
            }
            Dialect::Responses => {
                let response = value.get("response").unwrap_or(value);
                for item in list(&response["output"]).iter().filter(|item| item["type"] != "reasoning") {
                    list(&item["content"]).iter().for_each(|part| self.prose(&part["text"], &part["refusal"]));
                    self.call(
                        &item["call_id"],
                        if item["type"] == "function_call" { &item["name"] } else { none },
                        &item["arguments"],
                    );
                }
                self.reason(&response["incomplete_details"]["reason"]);
            }
            Dialect::Anthropic => {
                for block in list(&value["content"]).iter().chain([&value["content_block"], &value["delta"]]) {
                    self.prose(&block["text"], none);
                    let name = if block["type"] == "tool_use" { &block["name"] } else { none };
                    self.call(
                        value.get("index").unwrap_or(&block["id"]),
                        name,
                        block.get("input").unwrap_or(&block["partial_json"]),
                    );
                }
                let ending = value.get("delta").unwrap_or(value);
                self.prose(none, &ending["stop_details"]["explanation"]);
                self.reason(&ending["stop_reason"]);
            }
            Dialect::Gemini => {
                for part in
                    list(&value["candidates"][0]["content"]["parts"]).iter().filter(|part| part["thought"] != true)
                {
                    self.prose(&part["text"], none);
                    self.call(none, &part["functionCall"]["name"], &part["functionCall"]["args"]);
                }
                self.reason(&value["candidates"][0]["finishReason"]);
                self.reason(&value["promptFeedback"]["blockReason"]);
            }
            Dialect::Bedrock => {
                for block in
                    list(&value["output"]["message"]["content"]).iter().chain([&value["start"], &value["delta"]])
                {
                    self.prose(&block["text"], none);
                    self.call(&value["contentBlockIndex"], &block["toolUse"]["name"], &block["toolUse"]["input"]);
                }
                self.reason(&value["stopReason"]);
            }
        }
    }
}

pub fn said(dialect: Dialect, body: &[u8]) -> Said {
    let mut notes = Notes::default();
    values(dialect, body).iter().for_each(|value| notes.read(dialect, value));
    let says = |words: &[&str]| words.iter().any(|word| notes.reason.to_lowercase().contains(word));
    let stop = match () {
        () if says(&["length", "max_"]) => "length",
        () if notes.refused || says(&["filter", "refusal", "safety", "guardrail", "recitation", "prohibited"]) => {
            "refused"
        }
        () if says(&["tool_"]) || !notes.calls.is_empty() => "tools",
        () => "end",
    };
    let arguments = |text: &str| serde_json::from_str(text).unwrap_or(serde_json::json!({}));
    let calls = notes.calls.iter().map(|(_, name, text)| (name.clone(), arguments(text))).collect();
    Said { text: notes.text, calls, stop }
}

/// The input and output tokens that a client is told of.
pub fn usage(dialect: Dialect, body: &[u8]) -> (u64, u64) {
    let values = values(dialect, body);
    let report = values.iter().rev().find_map(|value| value.get("response").unwrap_or(value).get("usage"));
    let sum = |names: &[&str]| names.iter().filter_map(|name| report?[name].as_u64()).sum();
    let input = sum(&["prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]);
    (input, sum(&["completion_tokens", "output_tokens"]))
}
