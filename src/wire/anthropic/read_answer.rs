//! A provider's Messages event or whole message, into the shared form.

use crate::wire::json::{JsonError, Scanner};
use crate::wire::shared::read::{Field, fields};
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::{CallPiece, Event, Events, Stop, weigh};
use crate::wire::{Class, Reading, Usage};

pub fn read_answer<'a>(data: &'a [u8], reading: &mut Reading, events: &mut Events<'a>) -> Result<Class, JsonError> {
    let names = &[
        "type",
        "index",
        "text",
        "partial_json",
        "thinking",
        "signature",
        "content_block",
        "id",
        "model",
        "content",
        "usage",
        "stop_reason",
        "stop_sequence",
        "stop_details",
        "error",
    ];
    let mut scanner = Scanner::new(data);
    if scanner.peek() != Some(b'{') {
        return Err(JsonError::Syntax(scanner.position()));
    }
    let [
        kind,
        index,
        text,
        json,
        thinking,
        signature,
        opened,
        id,
        model,
        content,
        usage,
        reason,
        sequence,
        details,
        error,
    ] = fields(&mut scanner, names, &["delta", "message"])?;
    scanner.end()?;
    match kind.word() {
        b"error" => return Ok(Class::Error),
        _ if error.is_set() => return Ok(Class::Error),
        b"ping" => return Ok(Class::Filler),
        b"message_stop" => return Ok(Class::End),
        b"content_block_start" => block(opened, index.count(), events),
        b"content_block_delta" => {
            prose([text, thinking, signature], events);
            let piece = CallPiece { slot: index.count(), arguments: json, ..CallPiece::default() };
            events.extend(json.is_set().then_some(Event::Call(piece)));
        }
        _ => {
            events.extend(id.is_set().then_some(Event::Start { id: id.text(), model: model.text() }));
            (0..).zip(content.items()).for_each(|(slot, item)| block(item, Some(slot), events));
            merge_usage(usage, reading);
        }
    }
    if reason.is_set() {
        reading.finished_choices = 1;
        events.extend(details.get("explanation").text().filled().map(Event::Refusal));
        let stop = match reason.word() {
            b"max_tokens" | b"model_context_window_exceeded" => Stop::Length,
            b"refusal" => Stop::Filtered,
            _ => Stop::End,
        };
        events.push(Event::Stop(stop, sequence.text()));
    }
    Ok(match kind.word() {
        _ if weigh(events, reading) => Class::Content,
        b"message_start" | b"content_block_start" | b"content_block_stop" => Class::Opening,
        b"content_block_delta" if text.or(thinking).or(json).or(signature).0.is_some() => Class::Opening,
        b"message_delta" => Class::Usage,
        _ => Class::Content,
    })
}

fn prose<'a>([text, thinking, signature]: [Field<'a>; 3], events: &mut Events<'a>) {
    events.extend(text.text().filled().map(Event::Text));
    events.extend(thinking.text().filled().map(Event::Thought));
    events.extend(signature.text().filled().map(|signature| Event::Seal(Seal::new(SealKind::Claude, signature))));
}

fn block<'a>(block: Field<'a>, slot: Option<u64>, events: &mut Events<'a>) {
    let [kind, text, thinking, signature, data, id, name, input] =
        block.pick(&["type", "text", "thinking", "signature", "data", "id", "name", "input"]);
    match kind.word() {
        b"text" | b"thinking" => prose([text, thinking, signature], events),
        b"redacted_thinking" => events.push(Event::Seal(Seal::new(SealKind::Redacted, data.text()))),
        b"tool_use" => {
            let arguments = if input.is_set() { input } else { Field::default() };
            events.push(Event::Call(CallPiece { slot, id: id.text(), name: name.text(), arguments }));
        }
        _ => {}
    }
}

/// A later report may leave out or revise any count of an earlier one.
fn merge_usage(report: Field<'_>, reading: &mut Reading) {
    let [fresh, read, written, output, lifetimes, details] = report.pick(&[
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "output_tokens",
        "cache_creation",
        "output_tokens_details",
    ]);
    let earlier = reading.usage.unwrap_or_default();
    let cached_input = read.count().unwrap_or(earlier.cached_input);
    let cache_write = written.count().unwrap_or(earlier.cache_write);
    let usage = Usage {
        input: fresh.count().unwrap_or(earlier.fresh_input()) + cached_input + cache_write,
        output: output.count().unwrap_or(earlier.output),
        cached_input,
        cache_write,
        reasoning: details.get("thinking_tokens").count().unwrap_or(earlier.reasoning),
    };
    let long_lived = lifetimes.get("ephemeral_1h_input_tokens").count().unwrap_or(reading.cache_write_1h);
    reading.cache_write_1h = long_lived.min(cache_write);
    reading.report(usage);
}
