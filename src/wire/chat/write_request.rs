//! The shared form, into a chat request for a provider.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::wire::gemini::signature_of;
use crate::wire::json::Json;
use crate::wire::quirks::{EffortField, Replay};
use crate::wire::shared::seal::{Issuer, SealKind};
use crate::wire::shared::write::{Joined, Quoted, item, member, put};
use crate::wire::shared::{
    Entry, Format, Outcome, Part, Prompt, Role, Source, Target, Text, Translation, Unsupported, openai, turns,
};

pub fn write_request(prompt: &Prompt<'_>, target: &Target<'_>, out: &mut Vec<u8>) -> Translation {
    let quirks = target.quirks;
    if prompt.prefill && !quirks.prefill {
        return Err(Unsupported::prefill());
    }
    put!(out, r#"{"model":"#, Quoted(target.model.as_bytes()), r#","messages":["#);
    let mut entries: Vec<_> = prompt.entries.iter().collect();
    if !quirks.late_system {
        prompt.note_system_moved();
        entries.sort_by_key(|entry| entry.role != Role::System);
    }
    for (role, turn) in turns(&entries) {
        match role {
            Role::System => message(r#""role":"system""#, turn, target, out)?,
            Role::User => user(turn, target, out)?,
            Role::Assistant => assistant(turn, target, out),
        }
    }
    put!(out, "]");
    if !prompt.tools.is_empty() {
        item!(out, r#""tools":["#);
        for tool in &prompt.tools {
            item!(out, r#"{"type":"function","function":{"#);
            tool.put_members("parameters", out);
            member(out, "strict", tool.strict.then_some(true));
            put!(out, "}}");
        }
        put!(out, "]");
    }
    openai::put_tool_choice(prompt, [r#""function":{"#, "}"], out);
    if let Some(format) = &prompt.format {
        if !quirks.json_schema && matches!(format, Format::Schema { .. }) {
            return Err(Unsupported::new(prompt.format_field));
        }
        item!(out, r#""response_format":"#);
        openai::put_format(format, [r#""json_schema":{"#, "}"], out);
    }
    match (openai::effort(prompt, target), quirks.effort) {
        (Some(effort), EffortField::Flat) => item!(out, r#""reasoning_effort":"#, effort.word()),
        (Some(effort), EffortField::Nested) => item!(out, r#""reasoning":{"effort":"#, effort.word(), "}"),
        _ => prompt.note_reasoning(false),
    }
    member(out, quirks.max_tokens_field, prompt.max_tokens);
    member(out, "stop", prompt.stop_list());
    prompt.put_sampling(out, quirks.seed_field, prompt.seed);
    prompt.put_sampling(out, "top_k", prompt.top_k.filter(|_| quirks.top_k));
    prompt.put_sampling(out, "frequency_penalty", prompt.frequency_penalty);
    prompt.put_sampling(out, "presence_penalty", prompt.presence_penalty);
    member(out, "verbosity", prompt.verbosity.filter(|_| quirks.openai_hints));
    member(out, "stream_options", (prompt.stream && quirks.include_usage).then_some(r#"{"include_usage":true}"#));
    openai::put_settings(prompt, target, out);
    put!(out, "}");
    Ok(())
}

/// Results come first. A tool message holds only text, so a result's files join the user's message after it.
fn user(turn: &[&Entry<'_>], target: &Target<'_>, out: &mut Vec<u8>) -> Translation {
    for (entry, outcome) in turn.iter().filter_map(|entry| Some((entry, entry.outcome()?))) {
        let id = target.quirks.call_ids.fit(outcome.id);
        item!(out, r#"{"role":"tool","tool_call_id":"#, Text(&id), r#","content":"#);
        let text = Joined(outcome.texts(), "\\n");
        match entry.cache.filter(|_| target.quirks.cache_control) {
            Some(cache) => put!(out, r#"[{"type":"text","text":"#, text, r#","cache_control":"#, cache, "}]}"),
            None => put!(out, text, "}"),
        }
    }
    let files = turn.iter().filter_map(|entry| entry.outcome()).flat_map(Outcome::media);
    let rest: Vec<_> = files.chain(turn.iter().copied().filter(|entry| entry.outcome().is_none())).collect();
    if rest.is_empty() { Ok(()) } else { message(r#""role":"user""#, &rest, target, out) }
}

fn message(role: &str, parts: &[&Entry<'_>], target: &Target<'_>, out: &mut Vec<u8>) -> Translation {
    let marker = |entry: &Entry<'_>| entry.cache.filter(|_| target.quirks.cache_control);
    item!(out, "{", role, r#","content":"#);
    if parts.iter().all(|entry| entry.text().is_some() && marker(entry).is_none()) {
        put!(out, Joined(parts.iter().filter_map(|entry| entry.text()), "\\n\\n"), "}");
        return Ok(());
    }
    put!(out, "[");
    for entry in parts {
        match &entry.part {
            Part::Text(text) => item!(out, r#"{"type":"text","text":"#, text),
            Part::Image(image) => {
                item!(out, r#"{"type":"image_url","image_url":{"url":"#, image.source);
                member(out, "detail", image.detail.filter(|detail| detail.0 != b"original"));
                put!(out, "}");
            }
            Part::Document(file) if target.quirks.documents && matches!(file.source, Source::Base64 { .. }) => {
                let name = file.name.unwrap_or(Text(b"document.pdf"));
                item!(out, r#"{"type":"file","file":{"filename":"#, name, r#","file_data":"#, file.source, "}");
            }
            Part::Document(_) => return Err(Unsupported::kind("content", b"document")),
            _ => continue,
        }
        member(out, "cache_control", marker(entry));
        put!(out, "}");
    }
    put!(out, "]}");
    Ok(())
}

fn assistant(turn: &[&Entry<'_>], target: &Target<'_>, out: &mut Vec<u8>) {
    let texts = turn.iter().filter_map(|entry| entry.text());
    let mut calls = turn.iter().filter_map(|entry| entry.call()).enumerate().peekable();
    let (has_text, has_calls) = (texts.clone().next().is_some(), calls.peek().is_some());
    if !has_text && !has_calls {
        return;
    }
    item!(out, r#"{"role":"assistant","content":"#, has_text.then_some(Joined(texts, "\\n\\n")));
    reasoning(turn, has_calls, target, out);
    if has_calls {
        item!(out, r#""tool_calls":["#);
        for (position, call) in calls {
            let id = target.quirks.call_ids.fit(call.id);
            item!(out, r#"{"id":"#, Text(&id), r#","type":"function","function":{"name":"#, Text(&call.name));
            item!(out, r#""arguments":"#);
            call.arguments.put_string(out);
            put!(out, "}");
            if position == 0 && target.quirks.thought_signatures {
                put_thought_signature(signature_of(turn), out);
            }
            put!(out, "}");
        }
        put!(out, "]");
    }
    put!(out, "}");
}

pub(super) fn put_thought_signature(signature: Text<'_>, out: &mut Vec<u8>) {
    item!(out, r#""extra_content":{"google":{"thought_signature":"#, signature, "}}");
}

fn reasoning(turn: &[&Entry<'_>], has_calls: bool, target: &Target<'_>, out: &mut Vec<u8>) {
    let own = turn.iter().filter_map(|entry| match entry.part {
        Part::Thought(text, seal) if seal.issuer == Issuer::named(target.provider) => Some((text, seal)),
        _ => None,
    });
    let any = own.clone().next().is_some();
    let text = Joined(own.clone().map(|(text, _)| text), "");
    match target.quirks.reasoning {
        // A provider that sent details takes them back, whatever it is called.
        _ if own.clone().any(|(_, seal)| seal.kind == SealKind::Detail) => {
            item!(out, r#""reasoning_details":["#);
            for (text, seal) in own.filter(|(_, seal)| seal.kind == SealKind::Detail) {
                let packed = BASE64_STANDARD.decode(seal.payload.decoded().as_bytes()).unwrap_or_default();
                let Ok(detail) = Json::parse(&packed) else { continue };
                item!(out, "{");
                detail.members().for_each(|(key, value)| item!(out, Text(key), ":", value));
                member(out, "text", detail.get("signature").map(|_| text));
                put!(out, "}");
            }
            put!(out, "]");
        }
        Replay::In(field) => member(out, field, any.then_some(text)),
        Replay::Required => member(out, "reasoning_content", (any || has_calls).then_some(text)),
        Replay::Never | Replay::Refused => {}
    }
}
