//! One answer in each dialect: signed reasoning, text, and two parallel calls, with 30 tokens in and 9 out.

use super::*;
use crate::wire::bedrock::encode_frame;

pub const TEXT: &str = "北京 \"now\"\n";
pub const SIGNATURE: &str = "c2lnbmVk/+==";

pub fn events(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| format!("data: {value}\r\n\r\n")).collect()
}

pub fn chat_stream(deltas: &[Value], reason: &str) -> Vec<u8> {
    let chunks = deltas.iter().map(|delta| json!({"id": "c1", "choices": [{"index": 0, "delta": delta}]}));
    let ending = [
        json!({"choices": [{"delta": {}, "finish_reason": reason}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": 9}}),
    ];
    (events(chunks.chain(ending)) + "data: [DONE]\n\n").into()
}

pub fn answer(provider: Dialect, stream: bool, hit_limit: bool) -> Vec<u8> {
    let reason = |limit: &'static str, usual: &'static str| if hit_limit { limit } else { usual };
    let (one, two) = (json!({"city": "Oslo"}), json!({"zone": [1, "\\"]}));
    let whole = match provider {
        Dialect::Chat => {
            let call = |index, name, arguments: &str| json!({"index": index, "id": format!("functions.{name}:0"), "function": {"name": name, "arguments": arguments}});
            let more = |index, arguments: &str| json!({"tool_calls": [{"index": index, "id": "", "function": {"arguments": arguments}}]});
            let mut message = json!({"reasoning": "Hm.", "content": TEXT, "reasoning_details": [{"type": "reasoning.text", "signature": SIGNATURE}]});
            if stream {
                let opened = json!({"tool_calls": [call(0, "weather", "{\"city\":"), call(1, "time", "")]});
                let deltas = [message, opened, more(1, &two.to_string()), more(0, "\"Oslo\"}")];
                return chat_stream(&deltas, reason("length", "stop"));
            }
            message["tool_calls"] = json!([call(0, "weather", &one.to_string()), call(0, "time", &two.to_string())]);
            json!({"choices": [{"message": message, "finish_reason": reason("length", "tool_calls")}], "usage": {"prompt_tokens": 30, "completion_tokens": 9}})
        }
        Dialect::Responses => {
            let output = [
                json!({"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hm."}], "encrypted_content": SIGNATURE}),
                json!({"type": "message", "content": [{"text": TEXT}]}),
                json!({"type": "function_call", "call_id": "a", "name": "weather", "arguments": one.to_string()}),
                json!({"type": "function_call", "call_id": "b", "name": "time", "arguments": two.to_string()}),
            ];
            let status = reason("incomplete", "completed");
            let details = hit_limit.then(|| json!({"reason": "max_output_tokens"}));
            let whole = json!({"id": "r1", "status": status, "incomplete_details": details, "output": output, "usage": {"input_tokens": 30, "output_tokens": 9}});
            let done = |index: usize| json!({"type": "response.output_item.done", "output_index": index, "item": output[index]});
            if stream {
                return events([
                    json!({"type": "response.created", "response": {"id": "r1"}}),
                    done(0),
                    json!({"type": "response.output_text.delta", "delta": TEXT}),
                    done(1),
                    json!({"type": "response.output_item.added", "output_index": 2, "item": output[2]}),
                    json!({"type": "response.function_call_arguments.delta", "output_index": 2, "delta": one.to_string()}),
                    done(2),
                    done(3),
                    json!({"type": format!("response.{status}"), "response": whole}),
                ])
                .into();
            }
            whole
        }
        Dialect::Anthropic => {
            let call = |name, input: &Value| json!({"type": "tool_use", "id": name, "name": name, "input": input});
            let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 15, "cache_creation_input_tokens": 5, "cache_creation": {"ephemeral_1h_input_tokens": 4}, "output_tokens": if stream { 1 } else { 9 }});
            let stop = reason("max_tokens", "tool_use");
            let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
            let delta = |index, key: &str, value: &str| json!({"type": "content_block_delta", "index": index, "delta": {key: value}});
            if stream {
                return events([
                    json!({"type": "message_start", "message": {"id": "m1", "usage": usage}}),
                    delta(0, "thinking", "Hm."),
                    delta(0, "signature", SIGNATURE),
                    delta(1, "text", TEXT),
                    start(2, call("weather", &json!({}))),
                    delta(2, "partial_json", &one.to_string()),
                    start(3, call("time", &json!({}))),
                    delta(3, "partial_json", &two.to_string()),
                    json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 9}}),
                    json!({"type": "message_stop"}),
                ])
                .into();
            }
            let content = json!([{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}, {"type": "text", "text": TEXT}, call("weather", &one), call("time", &two)]);
            json!({"type": "message", "id": "m1", "content": content, "stop_reason": stop, "usage": usage})
        }
        Dialect::Gemini => {
            let parts = [
                json!({"text": "Hm.", "thought": true}),
                json!({"text": TEXT}),
                json!({"functionCall": {"name": "weather", "args": one}, "thoughtSignature": SIGNATURE}),
                json!({"functionCall": {"name": "time", "args": two}}),
            ];
            let usage = json!({"promptTokenCount": 30, "candidatesTokenCount": 6, "thoughtsTokenCount": 3});
            let chunk = |parts: &[Value], reason: Option<&str>| json!({"candidates": [{"content": {"parts": parts}, "finishReason": reason}], "usageMetadata": usage});
            let stop = Some(reason("MAX_TOKENS", "STOP"));
            if stream {
                return events([chunk(&parts[..2], None), chunk(&parts[2..], stop)]).into();
            }
            chunk(&parts, stop)
        }
        Dialect::Bedrock => {
            let usage = json!({"inputTokens": 10, "cacheReadInputTokens": 20, "outputTokens": 9});
            let stop = reason("max_tokens", "tool_use");
            let start = |index, name| {
                (
                    "contentBlockStart",
                    json!({"contentBlockIndex": index, "start": {"toolUse": {"toolUseId": name, "name": name}}}),
                )
            };
            let delta = |index, delta| ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}));
            if stream {
                let all = [
                    ("messageStart", json!({"role": "assistant"})),
                    delta(0, json!({"reasoningContent": {"text": "Hm."}})),
                    delta(0, json!({"reasoningContent": {"signature": SIGNATURE}})),
                    delta(1, json!({"text": TEXT})),
                    start(2, "weather"),
                    delta(2, json!({"toolUse": {"input": one.to_string()}})),
                    start(3, "time"),
                    delta(3, json!({"toolUse": {"input": two.to_string()}})),
                    ("messageStop", json!({"stopReason": stop})),
                    ("metadata", json!({"usage": usage})),
                ];
                return all.iter().flat_map(|(kind, event)| encode_frame(kind, event.to_string().as_bytes())).collect();
            }
            let call = |name, input| json!({"toolUse": {"toolUseId": name, "name": name, "input": input}});
            let content = json!([{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}}, {"text": TEXT}, call("weather", one), call("time", two)]);
            json!({"output": {"message": {"content": content}}, "stopReason": stop, "usage": usage})
        }
    };
    format!("{whole:#}").into()
}

/// The request that a client makes after a whole answer with tool calls.
pub fn second_turn(client: Endpoint, answer: &Value) -> Value {
    let mut history = vec![json!({"role": "user", "content": "Hi"})];
    let with = |key: &'static str, items: &Value| {
        oracle::list(items).iter().filter_map(|item| item.get(key).cloned()).collect::<Vec<_>>()
    };
    let tools = match client {
        Endpoint::Chat => {
            let message = &answer["choices"][0]["message"];
            history.push(message.clone());
            history.extend(
                with("id", &message["tool_calls"])
                    .iter()
                    .map(|id| json!({"role": "tool", "tool_call_id": id, "content": "ok"})),
            );
            json!([{"type": "function", "function": {"name": "weather"}}])
        }
        Endpoint::Responses => {
            history.extend_from_slice(oracle::list(&answer["output"]));
            history.extend(
                with("call_id", &answer["output"])
                    .iter()
                    .map(|id| json!({"type": "function_call_output", "call_id": id, "output": "ok"})),
            );
            return json!({"input": history, "tools": [{"type": "function", "name": "weather"}]});
        }
        _ => {
            let results: Value = with("id", &answer["content"])
                .iter()
                .map(|id| json!({"type": "tool_result", "tool_use_id": id, "content": "ok"}))
                .collect();
            history.extend([
                json!({"role": "assistant", "content": answer["content"]}),
                json!({"role": "user", "content": results}),
            ]);
            json!([{"name": "weather", "input_schema": {"type": "object"}}])
        }
    };
    json!({"messages": history, "tools": tools})
}
