//! Anthropic Messages.

use super::{Node, Stream, kind};
use crate::wire::json::Json;

/// The fields of a block that come as deltas, with the type of each delta.
const TEXTS: [(&str, &str); 3] =
    [("text", "text_delta"), ("thinking", "thinking_delta"), ("signature", "signature_delta")];

pub fn assemble<'a>(events: &[Json<'a>]) -> Option<Node<'a>> {
    let mut message = Node::NULL;
    // Each block, and the text of its tool input.
    let mut blocks: Vec<(Node<'a>, Node<'a>)> = Vec::new();
    for &event in events {
        let index = event.get("index").and_then(Json::as_u64).map(|index| index as usize);
        match kind(event) {
            "message_start" => message = event.get("message")?.into(),
            "content_block_start" if index? == blocks.len() => {
                blocks.push((event.get("content_block")?.into(), Node::EMPTY_TEXT));
            }
            "content_block_delta" => add_delta(blocks.get_mut(index?)?, event.get("delta")?)?,
            "message_delta" => add_ending(&mut message, event)?,
            "content_block_stop" | "ping" => {}
            "message_stop" if event.members().count() == 1 => {}
            _ => return None,
        }
    }
    message.get("stop_reason")?;
    for (mut block, input) in blocks {
        let input = input.json()?.as_str()?;
        if !input.trim().is_empty() {
            // An input that the token limit cut has no plain form.
            block.set("input", Node::Raw(Json::parse(input.as_bytes()).ok()?.raw().to_vec().into()))?;
        }
        message.field("content")?.items()?.push(block);
    }
    Some(message)
}

fn add_delta<'a>((block, input): &mut (Node<'a>, Node<'a>), delta: Json<'a>) -> Option<()> {
    match kind(delta) {
        "input_json_delta" => input.append(delta.get("partial_json")?),
        "citations_delta" => {
            block.field("citations")?.items().map(|all| all.extend(delta.get("citation").map(Node::from)))
        }
        other => {
            let (field, _) = TEXTS.into_iter().find(|(_, kind)| *kind == other)?;
            block.field(field)?.append(delta.get(field)?)
        }
    }
}

fn add_ending<'a>(message: &mut Node<'a>, event: Json<'a>) -> Option<()> {
    event.members().try_for_each(|(name, value)| match name {
        b"type" => Some(()),
        b"delta" => value.members().try_for_each(|(name, value)| message.set(name, value)),
        b"usage" => {
            let mut counts = value.members().filter(|(_, count)| !count.is_null());
            counts.try_for_each(|(name, count)| message.field("usage")?.set(name, count))
        }
        _ => message.set(name, value),
    })
}

pub fn spread(answer: Json<'_>, stream: &mut Stream) -> Option<()> {
    let mut opening = Node::from(answer).with("content", Node::EMPTY_LIST)?;
    let mut ending = Node::EMPTY_OBJECT;
    for name in ["stop_reason", "stop_sequence"] {
        ending.set(name, std::mem::replace(opening.field(name)?, Node::NULL))?;
    }
    opening.field("usage")?.set("output_tokens", Node::number(0))?;
    stream.typed("message_start", [("message", opening)]);
    for (index, block) in answer.get("content")?.items().enumerate() {
        let index = || ("index", Node::number(index as u64));
        let (start, deltas) = pieces(block)?;
        stream.typed("content_block_start", [index(), ("content_block", start)]);
        deltas.into_iter().for_each(|delta| stream.typed("content_block_delta", [index(), ("delta", delta)]));
        stream.typed("content_block_stop", [index()]);
    }
    stream.typed("message_delta", [("delta", ending), ("usage", answer.get("usage")?.into())]);
    stream.typed("message_stop", []);
    Some(())
}

/// A block as it starts, and the deltas that fill it.
fn pieces(block: Json<'_>) -> Option<(Node<'_>, Vec<Node<'_>>)> {
    let (mut start, mut deltas) = (Node::from(block), Vec::new());
    let mut delta = |kind, field, value| deltas.push(Node::object([("type", Node::text(kind)), (field, value)]));
    match kind(block) {
        "text" | "thinking" => {
            for citation in block.get("citations").into_iter().flat_map(Json::items) {
                start.set("citations", Node::EMPTY_LIST)?;
                delta("citations_delta", "citation", citation.into());
            }
            for (field, kind) in TEXTS {
                if let Some(text) = block.get(field) {
                    start.set(field, Node::EMPTY_TEXT)?;
                    delta(kind, field, text.into());
                }
            }
        }
        "tool_use" => {
            start.set("input", Node::EMPTY_OBJECT)?;
            delta("input_json_delta", "partial_json", Node::text(std::str::from_utf8(block.get("input")?.raw()).ok()?));
        }
        "redacted_thinking" => {}
        _ => return None,
    }
    Some((start, deltas))
}
