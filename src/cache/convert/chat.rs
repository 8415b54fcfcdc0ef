//! Chat and text completions.

use super::{Node, Stream};
use crate::wire::Endpoint;
use crate::wire::json::Json;

/// No answer has more choices, or a message more tool calls.
const MAX_POSITIONS: usize = 1024;
const REASONING: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_details"];

pub fn assemble<'a>(endpoint: Endpoint, chunks: &[Json<'a>]) -> Option<Node<'a>> {
    let mut answer = Node::EMPTY_OBJECT;
    for (name, value) in chunks.iter().flat_map(|chunk| chunk.members()) {
        match name {
            // Padding, which hides the length of each piece.
            b"obfuscation" | b"p" => {}
            b"choices" => {
                value.items().try_for_each(|piece| add_choice(at_index(answer.field(name)?, piece)?, piece))?
            }
            b"id" | b"created" | b"object" | b"usage" if value.is_blank() => {}
            b"id" | b"created" | b"object" | b"usage" => answer.set(name, value)?,
            _ => answer.field(name)?.settle(value)?,
        }
    }
    // A plain answer always reports its usage, and clients count on that.
    answer.get("usage")?;
    let choices = answer.field("choices")?.items()?;
    choices.sort_by_key(Node::index);
    if endpoint == Endpoint::Chat {
        choices.iter_mut().try_for_each(|choice| finish_message(choice.field("message")?))?;
        answer.set("object", Node::text("chat.completion"))?;
    }
    Some(answer)
}

/// The item of a list that a piece belongs to.
fn at_index<'n, 'a>(list: &'n mut Node<'a>, piece: Json<'a>) -> Option<&'n mut Node<'a>> {
    let (items, index) = (list.items().filter(|items| items.len() < MAX_POSITIONS)?, piece.get("index")?.as_u64()?);
    let position = items.iter().position(|item| item.index() == Some(index)).unwrap_or_else(|| {
        items.push(Node::object([("index", Node::number(index))]));
        items.len() - 1
    });
    items.get_mut(position)
}

fn add_choice<'a>(choice: &mut Node<'a>, piece: Json<'a>) -> Option<()> {
    piece.members().try_for_each(|(name, value)| match name {
        b"delta" => add_delta(choice.field("message")?, value),
        b"text" => choice.field(name)?.append(value),
        b"logprobs" if value.is_object() => {
            value.members().try_for_each(|(list, tokens)| choice.field(name)?.field(list)?.append(tokens))
        }
        b"index" | b"finish_reason" | b"content_filter_results" => choice.field(name)?.settle(value),
        _ => once(choice.field(name)?, value),
    })
}

fn add_delta<'a>(message: &mut Node<'a>, delta: Json<'a>) -> Option<()> {
    delta.members().try_for_each(|(name, value)| {
        let field = message.field(name)?;
        match name {
            b"content" if value.is_array() => None,
            b"content" | b"refusal" | b"reasoning_content" | b"reasoning" | b"annotations" => field.append(value),
            b"tool_calls" => value.items().try_for_each(|piece| add_pieces(at_index(field, piece)?, piece)),
            b"reasoning_details" => value.items().try_for_each(|piece| add_pieces(at_index(field, piece)?, piece)),
            b"function_call" => add_pieces(field, value),
            b"role" | b"channel" => field.settle(value),
            _ => once(field, value),
        }
    })
}

/// Adds to a tool call or a block of reasoning, whose text comes in pieces and whose other fields come whole.
fn add_pieces<'a>(whole: &mut Node<'a>, piece: Json<'a>) -> Option<()> {
    piece.members().try_for_each(|(name, value)| match name {
        b"function" | b"custom" => add_pieces(whole.field(name)?, value),
        b"arguments" | b"input" | b"text" | b"summary" => whole.field(name)?.append(value),
        _ => whole.field(name)?.settle(value),
    })
}

/// An unknown field that comes twice might be meant to be joined, or to be replaced.
fn once<'a>(field: &mut Node<'a>, value: Json<'a>) -> Option<()> {
    (field.is_blank() || value.is_blank()).then(|| field.settle(value))?
}

fn finish_message(message: &mut Node<'_>) -> Option<()> {
    message.field("role")?.settle(Json::trusted(br#""assistant""#))?;
    let has = |name| message.get(name).is_some_and(|value| !value.is_blank());
    let (has_calls, has_other) = (has("tool_calls"), has("function_call") || has("refusal"));
    if has_calls {
        let calls = message.field("tool_calls")?.items()?;
        calls.sort_by_key(Node::index);
        calls.iter_mut().try_for_each(|call| call.remove("index").map(drop))?;
    }
    let content = message.field("content")?;
    if content.is_blank() && (has_calls || has_other) {
        *content = Node::NULL;
    }
    Some(())
}

pub fn spread(endpoint: Endpoint, answer: Json<'_>, stream: &mut Stream) -> Option<()> {
    let mut envelope = Node::from(answer);
    let usage = envelope.remove("usage").filter(|usage| !usage.is_blank());
    envelope.set("choices", Node::EMPTY_LIST)?;
    if endpoint == Endpoint::Chat {
        envelope.set("object", Node::text("chat.completion.chunk"))?;
    }
    for choice in answer.get("choices")?.items() {
        choice.get("finish_reason")?;
        let pieces = if endpoint == Endpoint::Chat { pieces(choice)? } else { vec![choice.into()] };
        for piece in pieces {
            stream.data(&envelope.clone().with("choices", Node::List(vec![piece]))?);
        }
    }
    if let Some(usage) = usage {
        stream.data(&envelope.with("usage", usage)?);
    }
    stream.data(&Node::raw("[DONE]"));
    Some(())
}

/// A choice in the order in which a model writes it: role, reasoning, text, each tool call, and the finish.
fn pieces(choice: Json<'_>) -> Option<Vec<Node<'_>>> {
    let (mut last, index) = (Node::from(choice), choice.get("index")?);
    let mut message = last.remove("message")?;
    if message.get("content").is_some_and(|content| !content.json().is_some_and(Json::is_string)) {
        return None;
    }
    let mut deltas = vec![Node::object([("role", message.remove("role")?)])];
    deltas.extend(REASONING.iter().filter_map(|name| Some(Node::object([(*name, message.remove(name)?)]))));
    let mut calls = message.remove("tool_calls").unwrap_or(Node::NULL);
    deltas.push(message);
    for (position, call) in calls.items()?.drain(..).enumerate() {
        let call = call.with("index", Node::number(position as u64))?;
        deltas.push(Node::object([("tool_calls", Node::List(vec![call]))]));
    }
    let piece = |delta| Node::object([("index", index.into()), ("delta", delta), ("finish_reason", Node::NULL)]);
    Some(deltas.into_iter().map(piece).chain([last.with("delta", Node::EMPTY_OBJECT)?]).collect())
}
