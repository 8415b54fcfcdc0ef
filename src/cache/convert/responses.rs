//! The Responses API.

use super::{Node, Stream, kind};
use crate::wire::json::Json;

type Fields<'a> = Vec<(&'a str, Node<'a>)>;

/// The last event holds the whole response, unless a server has left some of the output out of it.
pub fn assemble<'a>(events: &[Json<'a>]) -> Option<Node<'a>> {
    let response = events.last()?.get("response")?;
    let items: Vec<_> = response.get("output")?.items().collect();
    let done = events.iter().filter(|event| kind(**event) == "response.output_item.done");
    let keeps = |(position, event): (usize, &Json<'_>)| {
        let is_sealed = |item: Json<'_>| item.get("encrypted_content").is_some();
        items.get(position).is_some_and(|item| is_sealed(*item) || !event.get("item").is_some_and(is_sealed))
    };
    (!items.is_empty() && done.enumerate().all(keeps)).then(|| response.into())
}

pub fn spread(answer: Json<'_>, stream: &mut Stream) -> Option<()> {
    let status = answer.get("status")?.as_str()?;
    let mut begun = Node::from(answer).with("status", Node::text("in_progress"))?.with("output", Node::EMPTY_LIST)?;
    begun = begun.with("usage", Node::NULL)?.with("incomplete_details", Node::NULL)?;
    emit(stream, "created", &[], [("response", begun.clone())]);
    emit(stream, "in_progress", &[], [("response", begun)]);
    for (index, item) in answer.get("output")?.items().enumerate() {
        spread_item(item, index as u64, stream)?;
    }
    emit(stream, &status, &[], [("response", answer.into())]);
    Some(())
}

fn spread_item(item: Json<'_>, index: u64, stream: &mut Stream) -> Option<()> {
    let streamed: &[&str] = match kind(item) {
        "message" => &["content"],
        "reasoning" => &["summary", "content"],
        "function_call" => &["arguments"],
        "custom_tool_call" => &["input"],
        _ => &[],
    };
    let streamed = || streamed.iter().filter_map(|field| Some((*field, item.get(field)?)));
    let mut begun = Node::from(item);
    for (field, value) in streamed() {
        begun.set(field, if value.is_array() { Node::EMPTY_LIST } else { Node::EMPTY_TEXT })?;
    }
    if item.get("status").is_some() {
        begun.set("status", Node::text("in_progress"))?;
    }
    let output = [("output_index", Node::number(index))];
    let place: Fields<'_> = item.get("id").map(|id| ("item_id", id.into())).into_iter().chain(output.clone()).collect();
    emit(stream, "output_item.added", &output, [("item", begun)]);
    for (field, value) in streamed() {
        match field {
            "arguments" => spread_text(stream, "function_call_arguments", &place, field, value),
            "input" => spread_text(stream, "custom_tool_call_input", &place, field, value),
            _ => {
                for (index, part) in value.items().enumerate() {
                    spread_part(part, index as u64, place.clone(), stream)?;
                }
            }
        }
    }
    emit(stream, "output_item.done", &output, [("item", item.into())]);
    Some(())
}

fn spread_part<'a>(part: Json<'a>, index: u64, mut place: Fields<'a>, stream: &mut Stream) -> Option<()> {
    let (frame, counter, text_event, field) = match kind(part) {
        "summary_text" => ("reasoning_summary_part", "summary_index", "reasoning_summary_text", "text"),
        "reasoning_text" => ("content_part", "content_index", "reasoning_text", "text"),
        "output_text" => ("content_part", "content_index", "output_text", "text"),
        "refusal" => ("content_part", "content_index", "refusal", "refusal"),
        _ => return None,
    };
    place.push((counter, Node::number(index)));
    let (mut begun, mut with_text) = (Node::from(part).with(field, Node::EMPTY_TEXT)?, place.clone());
    for list in ["annotations", "logprobs"].into_iter().filter(|list| part.get(list).is_some()) {
        begun.set(list, Node::EMPTY_LIST)?;
    }
    if text_event == "output_text" {
        with_text.push(("logprobs", part.get("logprobs").map_or(Node::EMPTY_LIST, Into::into)));
    }
    emit(stream, &format!("{frame}.added"), &place, [("part", begun)]);
    for (index, annotation) in part.get("annotations").into_iter().flat_map(Json::items).enumerate() {
        let fields = [("annotation_index", Node::number(index as u64)), ("annotation", annotation.into())];
        emit(stream, "output_text.annotation.added", &place, fields);
    }
    spread_text(stream, text_event, &with_text, field, part.get(field)?);
    emit(stream, &format!("{frame}.done"), &place, [("part", part.into())]);
    Some(())
}

fn spread_text<'a>(stream: &mut Stream, event: &str, place: &[(&'a str, Node<'a>)], field: &'a str, text: Json<'a>) {
    emit(stream, &format!("{event}.delta"), place, [("delta", text.into())]);
    emit(stream, &format!("{event}.done"), place, [(field, text.into())]);
}

fn emit<'a>(
    stream: &mut Stream,
    event: &str,
    place: &[(&'a str, Node<'a>)],
    fields: impl IntoIterator<Item = (&'a str, Node<'a>)>,
) {
    let sequence = [("sequence_number", Node::number(stream.events))];
    stream.typed(&format!("response.{event}"), sequence.into_iter().chain(place.iter().cloned()).chain(fields));
}
