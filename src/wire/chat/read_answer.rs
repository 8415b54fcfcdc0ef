//! A provider's chat chunk or whole answer, into the shared form.

use super::inspect;
use crate::wire::json::{JsonError, Scanner};
use crate::wire::shared::read::{each, fields, gather};
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::{CallPiece, Event, Events, Stop, Text, weigh};
use crate::wire::{Class, Reading};

pub fn read_answer<'a>(data: &'a [u8], reading: &mut Reading, events: &mut Events<'a>) -> Result<Class, JsonError> {
    // The id belongs first, wherever it is in the chunk.
    events.push(Event::Start { id: Text::default(), model: Text::default() });
    let mut plain = true;
    let mut scanner = Scanner::new(data);
    let [id, model, usage, groq, error] =
        gather(&mut scanner, &["id", "model", "usage", "x_groq", "error"], &[], |scanner, key| match key {
            b"choices" => each(scanner, |scanner| choice(scanner, events).map(|only_delta| plain &= only_delta)),
            _ => Ok(false),
        })?;
    scanner.end()?;
    if let Some(first) = events.first_mut() {
        *first = Event::Start { id: id.text(), model: model.text() };
    }
    // Nearly every chunk is a bare delta, and needs no second look.
    if plain && !usage.or(groq).or(error).is_set() && weigh(events, reading) {
        return Ok(Class::Content);
    }
    inspect(data, reading)
}

/// Says whether the choice held nothing but a delta.
fn choice<'a>(scanner: &mut Scanner<'a>, events: &mut Events<'a>) -> Result<bool, JsonError> {
    let first = events.len();
    let names = &["index", "finish_reason", "native_finish_reason", "stop_reason", "error"];
    let [index, reason, native, sequence, error] = gather(scanner, names, &[], |scanner, key| match key {
        b"delta" | b"message" => message(scanner, key == b"message", events).map(|()| true),
        _ => Ok(false),
    })?;
    if reason.is_set() {
        let stop = match (reason.word(), native.word()) {
            (b"length" | b"model_length", _) | (_, b"length" | b"max_tokens" | b"MAX_TOKENS") => Stop::Length,
            (b"content_filter", _) => Stop::Filtered,
            _ => Stop::End,
        };
        events.push(Event::Stop(stop, sequence.text()));
    }
    if index.count() > Some(0) {
        events.truncate(first);
    }
    Ok(!reason.is_set() && !error.is_set())
}

fn message<'a>(scanner: &mut Scanner<'a>, whole: bool, events: &mut Events<'a>) -> Result<(), JsonError> {
    let names = &["content", "reasoning_content", "reasoning", "reasoning_details", "refusal", "tool_calls"];
    let [content, reasoning_content, reasoning, details, refusal, calls] = fields(scanner, names, &[])?;
    let thought = reasoning_content.text().or(reasoning.text());
    events.extend(thought.filled().map(Event::Thought));
    for detail in details.items() {
        let [text, summary, signature, data] = detail.pick(&["text", "summary", "signature", "data"]);
        events.extend(text.or(summary).text().filled().filter(|_| thought.is_empty()).map(Event::Thought));
        events.extend(detail.0.filter(|_| signature.is_set() || data.is_set()).map(Event::Detail));
    }
    events.extend(content.text().filled().map(Event::Text));
    for part in content.items() {
        let [text, thinking] = part.pick(&["text", "thinking"]);
        events.extend(thinking.items().map(|inner| Event::Thought(inner.get("text").text())));
        events.extend(text.text().filled().map(Event::Text));
    }
    events.extend(refusal.text().filled().map(Event::Refusal));
    for (position, call) in (0..).zip(calls.items()) {
        let [index, id, name, arguments, signature] = call.pick_within(
            &["index", "id", "name", "arguments", "thought_signature"],
            &["function", "extra_content", "google"],
        );
        let seal = |signature: Text<'a>| Event::Seal(Seal::new(SealKind::Gemini, signature));
        events.extend(signature.text().filled().map(seal));
        let slot = if whole { Some(position) } else { index.count() };
        events.push(Event::Call(CallPiece { slot, id: id.text(), name: name.text(), arguments }));
    }
    Ok(())
}
