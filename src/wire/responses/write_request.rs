//! The shared form, into a Responses request for a provider.

use crate::wire::shared::names::{CallIds, fingerprint};
use crate::wire::shared::seal::{Issuer, Seal, SealKind};
use crate::wire::shared::write::{Joined, Quoted, item, member, put};
use crate::wire::shared::{
    Effort, Entry, Part, Prompt, Role, Source, Target, Text, Translation, Unsupported, openai, turns,
};

pub fn write_request(prompt: &Prompt<'_>, target: &Target<'_>, out: &mut Vec<u8>) -> Translation {
    if prompt.prefill {
        return Err(Unsupported::prefill());
    }
    if !prompt.stop.is_empty() {
        return Err(Unsupported::new(prompt.stop_field));
    }
    // The client's dialect has no way to name a stored response, so none is made.
    put!(out, r#"{"model":"#, Quoted(target.model.as_bytes()), r#","store":false,"input":["#);
    let entries: Vec<_> = prompt.entries.iter().collect();
    for (role, turn) in turns(&entries) {
        match role {
            Role::System => text_message("system", turn, out),
            Role::User => user(turn, out),
            Role::Assistant => assistant(turn, Issuer::named(target.provider), out),
        }
    }
    put!(out, "]");
    if !prompt.tools.is_empty() {
        item!(out, r#""tools":["#);
        for tool in &prompt.tools {
            item!(out, r#"{"type":"function","#);
            tool.put_members("parameters", out);
            item!(out, r#""strict":"#, tool.strict, "}");
        }
        put!(out, "]");
    }
    openai::put_tool_choice(prompt, ["", ""], out);
    let verbosity = prompt.verbosity.filter(|_| target.quirks.openai_hints);
    if prompt.format.is_some() || verbosity.is_some() {
        item!(out, r#""text":{"#);
        if let Some(format) = &prompt.format {
            item!(out, r#""format":"#);
            openai::put_format(format, ["", ""], out);
        }
        member(out, "verbosity", verbosity);
        put!(out, "}");
    }
    if let Some(effort) = openai::effort(prompt, target) {
        item!(out, r#""reasoning":{"effort":"#, effort.word());
        member(out, "summary", (effort != Effort::None).then_some(Text(b"auto")));
        put!(out, "}");
    }
    prompt.note_reasoning(openai::may_reason(target.model));
    prompt.adjust_if(prompt.max_tokens.is_some_and(|cap| cap < target.quirks.min_output_tokens), "max_tokens");
    member(out, "include", openai::may_reason(target.model).then_some(r#"["reasoning.encrypted_content"]"#));
    member(out, "max_output_tokens", prompt.max_tokens.map(|cap| cap.max(target.quirks.min_output_tokens)));
    openai::put_settings(prompt, target, out);
    put!(out, "}");
    Ok(())
}

fn text_message(role: &str, parts: &[&Entry<'_>], out: &mut Vec<u8>) {
    let text = Joined(parts.iter().filter_map(|entry| entry.text()), "\\n\\n");
    item!(out, r#"{"type":"message","role":""#, role, r#"","content":"#, text, "}");
}

fn user(turn: &[&Entry<'_>], out: &mut Vec<u8>) {
    for outcome in turn.iter().filter_map(|entry| entry.outcome()) {
        item!(out, r#"{"type":"function_call_output","call_id":"#, Text(&CallIds::Plain.fit(outcome.id)));
        item!(out, r#""output":"#);
        match outcome.media().next() {
            None => put!(out, Joined(outcome.texts(), "\\n")),
            Some(_) => parts(outcome.content.iter(), out),
        }
        put!(out, "}");
    }
    let mut rest = turn.iter().copied().filter(|entry| entry.outcome().is_none()).peekable();
    if rest.peek().is_some() {
        item!(out, r#"{"type":"message","role":"user","content":"#);
        parts(rest, out);
        put!(out, "}");
    }
}

fn parts<'e, 'a: 'e>(entries: impl Iterator<Item = &'e Entry<'a>>, out: &mut Vec<u8>) {
    put!(out, "[");
    for entry in entries {
        match &entry.part {
            Part::Text(text) => item!(out, r#"{"type":"input_text","text":"#, text, "}"),
            Part::Image(image) => {
                let detail = image.detail.unwrap_or(Text(b"auto"));
                item!(out, r#"{"type":"input_image","image_url":"#, image.source, r#","detail":"#, detail, "}");
            }
            Part::Document(file) => match file.source {
                Source::Url(url) => item!(out, r#"{"type":"input_file","file_url":"#, url, "}"),
                data => {
                    let name = file.name.unwrap_or(Text(b"document.pdf"));
                    item!(out, r#"{"type":"input_file","filename":"#, name, r#","file_data":"#, data, "}");
                }
            },
            _ => {}
        }
    }
    put!(out, "]");
}

fn assistant(turn: &[&Entry<'_>], issuer: Issuer, out: &mut Vec<u8>) {
    // Reasoning that nothing follows is refused.
    let last = turn.iter().rposition(|entry| !matches!(entry.part, Part::Thought(..)));
    let said = last.and_then(|last| turn.get(..=last)).unwrap_or_default();
    for run in said.chunk_by(|one, next| one.text().is_some() && next.text().is_some()) {
        match run.first().map(|entry| &entry.part) {
            Some(Part::Text(_)) => text_message("assistant", run, out),
            Some(Part::Thought(text, seal)) if seal.issuer == issuer => reasoning(*text, *seal, out),
            Some(Part::Call(call)) => {
                item!(out, r#"{"type":"function_call","call_id":"#, Text(&CallIds::Plain.fit(call.id)));
                item!(out, r#""name":"#, Text(&call.name), r#","arguments":"#);
                call.arguments.put_string(out);
                put!(out, "}");
            }
            _ => {}
        }
    }
}

fn reasoning(text: Text<'_>, seal: Seal<'_>, out: &mut Vec<u8>) {
    match seal.kind {
        SealKind::Encrypted => {
            item!(out, r#"{"type":"reasoning","encrypted_content":"#, seal.payload);
            member(out, "id", seal.id.filled());
            item!(out, r#""summary":["#);
            if !text.is_empty() {
                put!(out, r#"{"type":"summary_text","text":"#, text, "}");
            }
            put!(out, "]}");
        }
        SealKind::Plain => {
            let id: Vec<_> = b"rs_".iter().copied().chain(fingerprint(text.0)).collect();
            item!(out, r#"{"type":"reasoning","id":"#, Text(&id));
            item!(out, r#""summary":[],"content":[{"type":"reasoning_text","text":"#, text, "}]}");
        }
        _ => {}
    }
}
