//! The few changes that a chat request needs before another vendor than its history's will take it.

use memchr::memmem;

use super::write_request::put_thought_signature;
use crate::wire::Request;
use crate::wire::gemini::FOREIGN_SIGNATURE;
use crate::wire::json::Json;
use crate::wire::quirks::{CallIds, Quirks, Replay};
use crate::wire::request::{Edit, Facts};
use crate::wire::shared::Text;
use crate::wire::shared::read::Field;
use crate::wire::shared::seal::is_marked;
use crate::wire::shared::write::{item, member, put};

pub fn adapt(request: &Request, quirks: &Quirks, edits: &mut Vec<Edit>) {
    edits.extend(
        quirks.refused_fields.iter().filter(|name| request.get(name).is_some()).map(|name| Edit::remove(*name)),
    );
    if quirks.only_max_tokens
        && let Some(cap) = request.get("max_completion_tokens")
    {
        edits.extend([Edit::remove("max_completion_tokens"), Edit::set("max_tokens", cap.raw().to_vec())]);
    }
    let Some(messages) =
        request.get("messages").filter(|messages| may_need_changes(messages.raw(), request.facts(), quirks))
    else {
        return;
    };
    let (mut out, mut changed) = (b"[".to_vec(), false);
    for original in messages.items() {
        changed |= message(original, quirks, &mut out);
    }
    if changed {
        put!(&mut out, "]");
        edits.push(Edit::set("messages", out));
    }
}

/// A quick look, which spares nearly every request a second scan.
fn may_need_changes(messages: &[u8], facts: &Facts, quirks: &Quirks) -> bool {
    const KEY: &[u8] = b"\"tool_call_id\"";
    let odd_id = |at: usize| {
        let id = messages.get(at + KEY.len()..).and_then(|rest| rest.split(|byte| *byte == b'"').nth(1));
        id.is_some_and(|id| !quirks.call_ids.accepts(Text(id)))
    };
    let signs_calls = quirks.thought_signatures || quirks.reasoning == Replay::Required;
    facts.has_seals && is_marked(messages)
        || quirks.reasoning == Replay::Refused && memmem::find(messages, b"\"reasoning_").is_some()
        || signs_calls && memmem::find(messages, KEY).is_some()
        || quirks.call_ids != CallIds::Any && memmem::find_iter(messages, KEY).any(odd_id)
}

/// Copies one message, and says whether it had to change.
fn message(original: Json<'_>, quirks: &Quirks, out: &mut Vec<u8>) -> bool {
    if !original.is_object() {
        item!(out, original);
        return false;
    }
    let [details, reasoning, calls] =
        Field::of(original).pick(&["reasoning_details", "reasoning_content", "tool_calls"]);
    let foreign = details.0.is_some_and(|details| is_marked(details.raw())) || quirks.reasoning == Replay::Refused;
    let needs_reasoning = quirks.reasoning == Replay::Required && calls.is_set() && (foreign || reasoning.0.is_none());
    let mut changed = needs_reasoning;
    item!(out, "{");
    for (key, value) in original.members() {
        match key {
            b"reasoning_details" | b"reasoning_content" if foreign => changed = true,
            b"reasoning_content" if needs_reasoning => {}
            b"tool_call_id" => changed |= id(key, value, quirks, out),
            b"tool_calls" if value.is_array() => {
                item!(out, r#""tool_calls":["#);
                value.items().enumerate().for_each(|(position, one)| changed |= call(one, position == 0, quirks, out));
                put!(out, "]");
            }
            _ => item!(out, Text(key), ":", value),
        }
    }
    member(out, "reasoning_content", needs_reasoning.then_some(Text::default()));
    put!(out, "}");
    changed
}

fn call(original: Json<'_>, first: bool, quirks: &Quirks, out: &mut Vec<u8>) -> bool {
    let unsigned = first && quirks.thought_signatures && original.get("extra_content").is_none();
    let mut changed = unsigned;
    item!(out, "{");
    for (key, value) in original.members() {
        match key {
            b"id" => changed |= id(key, value, quirks, out),
            _ => item!(out, Text(key), ":", value),
        }
    }
    if unsigned {
        put_thought_signature(FOREIGN_SIGNATURE, out);
    }
    put!(out, "}");
    changed
}

fn id(key: &[u8], value: Json<'_>, quirks: &Quirks, out: &mut Vec<u8>) -> bool {
    let refused = Text::of(value).filter(|id| !quirks.call_ids.accepts(*id));
    match refused {
        Some(id) => item!(out, Text(key), ":", Text(&quirks.call_ids.fit(id))),
        None => item!(out, Text(key), ":", value),
    }
    refused.is_some()
}
