//! The bytes of the Responses API.

use super::{Answer, quoted};

const OPENING_EVENTS: usize = 4;

pub(super) fn plain(answer: &Answer) -> String {
    let (input, output, total) = answer.tokens();
    let usage = format!(
        r#"{{"input_tokens":{input},"input_tokens_details":{{"cached_tokens":0,"cache_write_tokens":0}},"output_tokens":{output},"output_tokens_details":{{"reasoning_tokens":0}},"total_tokens":{total}}}"#
    );
    response(answer, "completed", &item(answer, "completed", &part(&answer.text)), &usage)
}

pub(super) fn opening(answer: &Answer) -> String {
    let begun = format!(r#""response":{}"#, response(answer, "in_progress", "", "null"));
    [
        event("response.created", 0, &begun),
        event("response.in_progress", 1, &begun),
        event(
            "response.output_item.added",
            2,
            &format!(r#""output_index":0,"item":{}"#, item(answer, "in_progress", "")),
        ),
        event("response.content_part.added", 3, &format!(r#"{},"part":{}"#, place(answer), part(""))),
    ]
    .concat()
}

pub(super) fn delta(answer: &Answer, index: usize, text: &str) -> String {
    let fields = format!(r#"{},"delta":{},"logprobs":[]"#, place(answer), quoted(text));
    event("response.output_text.delta", OPENING_EVENTS + index, &fields)
}

pub(super) fn ending(answer: &Answer) -> String {
    let next = OPENING_EVENTS + answer.event_count();
    let (place, text, part) = (place(answer), quoted(&answer.text), part(&answer.text));
    let item = item(answer, "completed", &part);
    [
        event("response.output_text.done", next, &format!(r#"{place},"text":{text},"logprobs":[]"#)),
        event("response.content_part.done", next + 1, &format!(r#"{place},"part":{part}"#)),
        event("response.output_item.done", next + 2, &format!(r#""output_index":0,"item":{item}"#)),
        event("response.completed", next + 3, &format!(r#""response":{}"#, plain(answer))),
    ]
    .concat()
}

pub(super) fn failure(message: &str) -> String {
    event("error", OPENING_EVENTS, &format!(r#""code":"server_error","message":{},"param":null"#, quoted(message)))
}

fn event(kind: &str, sequence: usize, fields: &str) -> String {
    format!("event: {kind}\ndata: {{\"type\":\"{kind}\",\"sequence_number\":{sequence},{fields}}}\n\n")
}

fn response(answer: &Answer, status: &str, output: &str, usage: &str) -> String {
    let Answer { serial, model, .. } = answer;
    format!(
        r#"{{"id":"resp_{serial:016x}","object":"response","created_at":1767225600,"status":"{status}","error":null,"incomplete_details":null,"model":{model},"output":[{output}],"parallel_tool_calls":true,"tool_choice":"auto","tools":[],"usage":{usage}}}"#
    )
}

fn item(answer: &Answer, status: &str, content: &str) -> String {
    let serial = answer.serial;
    format!(
        r#"{{"id":"msg_{serial:016x}","type":"message","status":"{status}","role":"assistant","content":[{content}]}}"#
    )
}

fn part(text: &str) -> String {
    format!(r#"{{"type":"output_text","annotations":[],"text":{}}}"#, quoted(text))
}

fn place(answer: &Answer) -> String {
    format!(r#""item_id":"msg_{:016x}","output_index":0,"content_index":0"#, answer.serial)
}
