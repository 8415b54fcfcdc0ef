//! A provider's Responses event or whole response, into the shared form.

use super::{inspect_event, inspect_whole};
use crate::wire::json::{Json, JsonError, Scanner};
use crate::wire::shared::read::{Field, fields};
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::{CallPiece, Event, Events, Stop, Text, weigh};
use crate::wire::{Class, Reading};

pub fn read_event<'a>(data: &'a [u8], reading: &mut Reading, events: &mut Events<'a>) -> Result<Class, JsonError> {
    let mut scanner = Scanner::new(data);
    let [kind, delta, slot, summary_index, item, response] =
        fields(&mut scanner, &["type", "delta", "output_index", "summary_index", "item", "response"], &[])?;
    scanner.end()?;
    match kind.word().strip_prefix(b"response.").unwrap_or_default() {
        b"output_text.delta" => events.push(Event::Text(delta.text())),
        b"refusal.delta" => events.push(Event::Refusal(delta.text())),
        b"reasoning_summary_text.delta" | b"reasoning_text.delta" | b"reasoning.delta" => {
            events.push(Event::Thought(delta.text()));
        }
        b"function_call_arguments.delta" => {
            events.push(Event::Call(CallPiece { slot: slot.count(), arguments: delta, ..CallPiece::default() }));
        }
        b"reasoning_summary_part.added" if summary_index.count() > Some(0) => events.push(Event::Thought(PARAGRAPH)),
        b"output_item.added" => {
            let [kind, id, name] = item.pick(&["type", "call_id", "name"]);
            let piece = CallPiece { slot: slot.count(), id: id.text(), name: name.text(), ..CallPiece::default() };
            events.extend((kind.word() == b"function_call").then_some(Event::Call(piece)));
        }
        b"output_item.done" => {
            events.push(Event::Recap);
            output_item(item, slot.count(), events);
        }
        b"created" => events.push(start(response)),
        b"completed" | b"incomplete" => events.push(stop(response)),
        _ => {}
    }
    // Nearly every event is a delta, and needs no second look.
    if delta.is_set() && weigh(events, reading) {
        return Ok(Class::Content);
    }
    inspect_event(data, reading)
}

pub fn read_whole<'a>(body: &'a [u8], reading: &mut Reading, events: &mut Events<'a>) -> Result<Class, JsonError> {
    let class = inspect_whole(body, reading)?;
    let response = Field::of(Json::trusted(body.trim_ascii()));
    events.push(start(response));
    (0..).zip(response.get("output").items()).for_each(|(slot, item)| output_item(item, Some(slot), events));
    events.push(stop(response));
    Ok(class)
}

const PARAGRAPH: Text<'static> = Text(b"\\n\\n");

fn start(response: Field<'_>) -> Event<'_> {
    let [id, model] = response.pick(&["id", "model"]);
    Event::Start { id: id.text(), model: model.text() }
}

fn stop(response: Field<'_>) -> Event<'_> {
    let [status, details] = response.pick(&["status", "incomplete_details"]);
    let stop = match (status.word(), details.get("reason").word()) {
        (_, b"content_filter") => Stop::Filtered,
        (b"incomplete", _) | (_, b"max_output_tokens") => Stop::Length,
        _ => Stop::End,
    };
    Event::Stop(stop, Text::default())
}

fn output_item<'a>(item: Field<'a>, slot: Option<u64>, events: &mut Events<'a>) {
    let [kind, id, content, summary, sealed, call_id, name, arguments] =
        item.pick(&["type", "id", "content", "summary", "encrypted_content", "call_id", "name", "arguments"]);
    match kind.word() {
        b"message" => events.extend(content.items().map(|part| match part.pick(&["text", "refusal"]) {
            [_, refusal] if refusal.is_set() => Event::Refusal(refusal.text()),
            [text, _] => Event::Text(text.text()),
        })),
        b"reasoning" => {
            let parts = if content.is_set() { content } else { summary };
            for (position, part) in parts.items().enumerate() {
                events.extend((position > 0).then_some(Event::Thought(PARAGRAPH)));
                events.push(Event::Thought(part.get("text").text()));
            }
            let seal = |payload| Event::Seal(Seal { id: id.text(), ..Seal::new(SealKind::Encrypted, payload) });
            events.extend(sealed.text().filled().map(seal));
        }
        b"function_call" => {
            events.push(Event::Call(CallPiece { slot, id: call_id.text(), name: name.text(), arguments }));
        }
        _ => {}
    }
}
