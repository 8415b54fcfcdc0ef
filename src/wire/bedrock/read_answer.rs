//! A Converse event or whole answer, into the shared form.

use super::Message;
use crate::wire::json::{Json, JsonError, Scanner};
use crate::wire::shared::read::{Field, fields};
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::{CallPiece, Event, Events, Stop, Text, weigh};
use crate::wire::{Class, Reading, Usage};

pub fn read_event<'a>(
    message: &Message<'a>,
    reading: &mut Reading,
    events: &mut Events<'a>,
) -> Result<Class, JsonError> {
    let names = &["contentBlockIndex", "delta", "start", "stopReason", "usage"];
    let [index, delta, start, reason, usage] = fields(&mut Scanner::new(message.payload), names, &[])?;
    block(delta.or(start), index.count(), events);
    let class = conclude(reason, usage, reading, events);
    Ok(if message.kind == b"metadata" { Class::End } else { class })
}

pub fn read_whole<'a>(body: &'a [u8], reading: &mut Reading, events: &mut Events<'a>) -> Result<Class, JsonError> {
    let [content, reason, usage] =
        Field::of(Json::parse(body)?).pick_within(&["content", "stopReason", "usage"], &["output", "message"]);
    (0..).zip(content.items()).for_each(|(slot, item)| block(item, Some(slot), events));
    Ok(conclude(reason, usage, reading, events))
}

/// Reads a whole block, or the start of one, or a delta.
fn block<'a>(block: Field<'a>, slot: Option<u64>, events: &mut Events<'a>) {
    let [text, reasoning, call, cited] = block.pick(&["text", "reasoningContent", "toolUse", "citationsContent"]);
    events.extend(text.text().filled().map(Event::Text));
    events.extend(cited.get("content").items().map(|part| Event::Text(part.get("text").text())));
    let [thought, signature, redacted] =
        reasoning.pick_within(&["text", "signature", "redactedContent"], &["reasoningText"]);
    events.extend(thought.text().filled().map(Event::Thought));
    for (kind, payload) in [(SealKind::Claude, signature), (SealKind::Redacted, redacted)] {
        events.extend(payload.text().filled().map(|payload| Event::Seal(Seal::new(kind, payload))));
    }
    let [kind, id, name, arguments] = call.pick(&["type", "toolUseId", "name", "input"]);
    if call.is_set() && kind.word() != b"server_tool_use" {
        events.push(Event::Call(CallPiece { slot, id: id.text(), name: name.text(), arguments }));
    }
}

fn conclude(reason: Field<'_>, report: Field<'_>, reading: &mut Reading, events: &mut Events<'_>) -> Class {
    if report.is_set() {
        let names = &["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens"];
        let [fresh, cached_input, cache_write, output] = report.pick(names).map(|field| field.count().unwrap_or(0));
        reading.report(Usage {
            input: fresh + cached_input + cache_write,
            output,
            cached_input,
            cache_write,
            reasoning: 0,
        });
        let long_lived = report.get("cacheDetails").items().find(|detail| detail.get("ttl").word() == b"1h");
        reading.cache_write_1h =
            long_lived.unwrap_or_default().get("inputTokens").count().unwrap_or(0).min(cache_write);
    }
    if reason.is_set() {
        let stop = match reason.word() {
            b"max_tokens" | b"model_context_window_exceeded" => Stop::Length,
            b"guardrail_intervened" | b"content_filtered" | b"refusal" => Stop::Filtered,
            b"malformed_model_output" | b"malformed_tool_use" => return Class::Error,
            _ => Stop::End,
        };
        reading.finished_choices = 1;
        events.push(Event::Stop(stop, Text::default()));
    }
    if weigh(events, reading) { Class::Content } else { Class::Opening }
}
