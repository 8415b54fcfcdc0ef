//! A Gemini chunk or whole answer, into the shared form.

use crate::wire::json::{Json, JsonError, Scanner};
use crate::wire::shared::read::{Field, each, fields, gather};
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::{CallPiece, Event, Events, Stop, Text, weigh};
use crate::wire::{Class, Reading, Usage};

pub fn read_answer<'a>(data: &'a [u8], reading: &mut Reading, events: &mut Events<'a>) -> Result<Class, JsonError> {
    let mut scanner = Scanner::new(data);
    let mut reason = Field::default();
    let names = &["responseId", "modelVersion", "usageMetadata", "blockReason", "error"];
    let [id, model, usage, blocked, error] =
        gather(&mut scanner, names, &["promptFeedback"], |scanner, key| match key {
            b"candidates" => each(scanner, |scanner| candidate(scanner, events).map(|given| reason = reason.or(given))),
            _ => Ok(false),
        })?;
    scanner.end()?;
    events.insert(0, Event::Start { id: id.text(), model: model.text() });
    report_usage(usage, reading);
    let stop = match reason.word() {
        _ if error.is_set() => return Ok(Class::Error),
        _ if blocked.is_set() => Some(Stop::Filtered),
        b"" | b"FINISH_REASON_UNSPECIFIED" => None,
        b"STOP" | b"OTHER" => Some(Stop::End),
        b"MAX_TOKENS" => Some(Stop::Length),
        b"MALFORMED_FUNCTION_CALL"
        | b"MALFORMED_RESPONSE"
        | b"UNEXPECTED_TOOL_CALL"
        | b"TOO_MANY_TOOL_CALLS"
        | b"MISSING_THOUGHT_SIGNATURE" => return Ok(Class::Error),
        // Safety, recitation, block lists, personal data and their like.
        _ => Some(Stop::Filtered),
    };
    if let Some(stop) = stop {
        reading.finished_choices = 1;
        events.push(Event::Stop(stop, Text::default()));
    }
    Ok(if weigh(events, reading) { Class::Content } else { Class::Opening })
}

/// Returns the reason to finish.
fn candidate<'a>(scanner: &mut Scanner<'a>, events: &mut Events<'a>) -> Result<Field<'a>, JsonError> {
    let first = events.len();
    let [index, reason] = gather(scanner, &["index", "finishReason"], &["content"], |scanner, key| match key {
        b"parts" => each(scanner, |scanner| part(scanner, events)),
        _ => Ok(false),
    })?;
    if index.count() > Some(0) {
        events.truncate(first);
        return Ok(Field::default());
    }
    Ok(reason)
}

fn part<'a>(scanner: &mut Scanner<'a>, events: &mut Events<'a>) -> Result<(), JsonError> {
    let [text, thought, signature, call, media] =
        fields(scanner, &["text", "thought", "thoughtSignature", "functionCall", "inlineData"], &[])?;
    events.extend(text.text().filled().map(if thought.is_set() { Event::Thought } else { Event::Text }));
    // No client dialect has a place for an image in an answer, so it goes into the text, as Markdown.
    if media.is_set() && !thought.is_set() {
        let [kind, data] = media.pick(&["mimeType", "data"]);
        events.extend([Text(b"![](data:"), kind.text(), Text(b";base64,"), data.text(), Text(b")")].map(Event::Text));
    }
    // Only a call's signature is checked on the next turn. One on text would give plain answers an empty thought.
    if call.is_set() {
        let [id, name, arguments] = call.pick(&["id", "name", "args"]);
        events.extend(signature.text().filled().map(|signature| Event::Seal(Seal::new(SealKind::Gemini, signature))));
        let arguments = arguments.or(Field::of(Json::trusted(b"{}")));
        events.push(Event::Call(CallPiece { slot: None, id: id.text(), name: name.text(), arguments }));
    }
    Ok(())
}

pub(super) fn report_usage(report: Field<'_>, reading: &mut Reading) {
    let names = &[
        "promptTokenCount",
        "toolUsePromptTokenCount",
        "cachedContentTokenCount",
        "candidatesTokenCount",
        "thoughtsTokenCount",
    ];
    let [prompt, tool_prompt, cached_input, said, reasoning] =
        report.pick(names).map(|field| field.count().unwrap_or(0));
    reading.report(Usage {
        input: prompt + tool_prompt,
        output: said + reasoning,
        cached_input,
        cache_write: 0,
        reasoning,
    });
}
