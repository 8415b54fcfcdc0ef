//! The shared form, into a Messages request for a provider.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::wire::shared::claude::{self, Settings};
use crate::wire::shared::names::CallIds;
use crate::wire::shared::seal::SealKind;
use crate::wire::shared::write::{Quoted, item, member, put};
use crate::wire::shared::{
    Effort, Entry, Format, Media, Part, Prompt, Role, Source, Target, Text, ToolChoice, Translation, Unsupported, turns,
};

pub fn write_request(prompt: &Prompt<'_>, target: &Target<'_>, out: &mut Vec<u8>) -> Translation {
    let settings = Settings::new(prompt, target);
    let (system, mut conversation) = prompt.split_system();
    claude::arrange(&mut conversation, true);
    put!(out, r#"{"model":"#, Quoted(target.model.as_bytes()), r#","max_tokens":"#, settings.max_tokens);
    if !system.is_empty() {
        item!(out, r#""system":"#);
        blocks(system.iter().copied(), true, out)?;
    }
    item!(out, r#""messages":["#);
    for (role, turn) in turns(&conversation) {
        item!(out, r#"{"role":""#, if role == Role::Assistant { "assistant" } else { "user" }, r#"","content":"#);
        blocks(turn.iter().copied(), true, out)?;
        put!(out, "}");
    }
    put!(out, "]");
    tools(prompt, out);
    settings.put_thinking(out);
    if prompt.format.is_some() || settings.effort.is_some() {
        item!(out, r#""output_config":{"#);
        match &prompt.format {
            Some(Format::Schema { schema, .. }) => {
                item!(out, r#""format":{"type":"json_schema","schema":"#, schema, "}")
            }
            Some(Format::AnyObject) => return Err(Unsupported::new(prompt.format_field)),
            None => {}
        }
        member(out, "effort", settings.effort.map(Effort::word));
        put!(out, "}");
    }
    prompt.put_sampling(out, "temperature", settings.temperature);
    prompt.put_sampling(out, "top_p", settings.top_p);
    prompt.put_sampling(out, "top_k", settings.top_k);
    if prompt.stop.iter().any(|stop| stop.is_blank()) {
        return Err(Unsupported::new(prompt.stop_field));
    }
    member(out, "stop_sequences", prompt.stop_list());
    // Anthropic refuses a long id, and one that looks like an address.
    if let Some(user) = prompt.user.filter(|user| user.0.len() <= 256 && !user.0.contains(&b'@')) {
        item!(out, r#""metadata":{"user_id":"#, user, "}");
    }
    member(out, "stream", prompt.stream.then_some(true));
    put!(out, "}");
    Ok(())
}

fn tools(prompt: &Prompt<'_>, out: &mut Vec<u8>) {
    if prompt.tools.is_empty() {
        return;
    }
    item!(out, r#""tools":["#);
    for tool in &prompt.tools {
        item!(out, "{");
        tool.put_members("input_schema", out);
        member(out, "strict", tool.strict.then_some(true));
        member(out, "cache_control", tool.cache);
        put!(out, "}");
    }
    put!(out, "]");
    let serial = prompt.parallel_calls == Some(false);
    let Some(choice) = prompt.tool_choice.as_ref().or(serial.then_some(&ToolChoice::Auto)) else { return };
    item!(out, r#""tool_choice":{"type":"#);
    match choice {
        ToolChoice::None => return put!(out, r#""none"}"#),
        ToolChoice::Auto => put!(out, r#""auto""#),
        ToolChoice::Required => put!(out, r#""any""#),
        ToolChoice::Named(name) => put!(out, r#""tool","name":"#, Text(name)),
    }
    member(out, "disable_parallel_tool_use", serial.then_some(true));
    put!(out, "}");
}

fn blocks<'e, 'a: 'e>(entries: impl Iterator<Item = &'e Entry<'a>>, marked: bool, out: &mut Vec<u8>) -> Translation {
    put!(out, "[");
    for entry in entries {
        block(&entry.part, out)?;
        member(out, "cache_control", entry.cache.filter(|_| marked && !matches!(entry.part, Part::Thought(..))));
        put!(out, "}");
    }
    put!(out, "]");
    Ok(())
}

/// Leaves the block open, for a cache marker.
fn block(part: &Part<'_>, out: &mut Vec<u8>) -> Translation {
    match part {
        Part::Text(text) => item!(out, r#"{"type":"text","text":"#, text),
        Part::Image(image) => {
            item!(out, r#"{"type":"image","source":"#);
            source(image.source, out);
        }
        Part::Document(file) => document(file, out)?,
        Part::Thought(_, seal) if seal.kind == SealKind::Redacted => {
            item!(out, r#"{"type":"redacted_thinking","data":"#, seal.payload);
        }
        Part::Thought(text, seal) => {
            item!(out, r#"{"type":"thinking","thinking":"#, text, r#","signature":"#, seal.payload);
        }
        Part::Call(call) => {
            item!(out, r#"{"type":"tool_use","id":"#, Text(&CallIds::Plain.fit(call.id)));
            item!(out, r#""name":"#, Text(&call.name), r#","input":"#);
            call.arguments.put_object(out);
        }
        Part::Outcome(outcome) => {
            item!(out, r#"{"type":"tool_result","tool_use_id":"#, Text(&CallIds::Plain.fit(outcome.id)));
            member(out, "is_error", outcome.failed.then_some(true));
            item!(out, r#""content":"#);
            match outcome.content.as_slice() {
                [Entry { part: Part::Text(text), .. }] if !text.is_blank() => put!(out, text),
                parts => blocks(parts.iter().filter(|entry| !entry.text().is_some_and(Text::is_blank)), false, out)?,
            }
        }
    }
    Ok(())
}

fn document(file: &Media<'_>, out: &mut Vec<u8>) -> Translation {
    item!(out, r#"{"type":"document","source":"#);
    match file.source {
        Source::Base64 { mime, data } if !mime.0.ends_with(b"/pdf") => {
            let bytes = mime.0.starts_with(b"text").then(|| BASE64_STANDARD.decode(data.decoded().as_bytes()).ok());
            let text = bytes.flatten().and_then(|bytes| String::from_utf8(bytes).ok());
            let text = text.ok_or_else(|| Unsupported::kind("content", mime.0))?;
            put!(out, r#"{"type":"text","media_type":"text/plain","data":"#, Quoted(text.as_bytes()), "}");
        }
        other => source(other, out),
    }
    member(out, "title", file.name);
    Ok(())
}

fn source(source: Source<'_>, out: &mut Vec<u8>) {
    match source {
        Source::Url(url) => put!(out, r#"{"type":"url","url":"#, url, "}"),
        Source::Base64 { mime, data } => put!(out, r#"{"type":"base64","media_type":"#, mime, r#","data":"#, data, "}"),
    }
}
