//! A client's chat request, into the shared form.

use crate::wire::Request;
use crate::wire::json::Scanner;
use crate::wire::shared::names::tool_name;
use crate::wire::shared::read::{Field, each, fields, gather};
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::{
    Arguments, Cache, Call, Entry, Outcome, Part, Prompt, Role, Target, Text, Thinking, Translation, Unsupported,
    openai,
};

pub fn read_request<'a>(request: &'a Request, target: &Target<'_>) -> Translation<Prompt<'a>> {
    let mut prompt = Prompt::new("response_format");
    let mut choice = Field::default();
    for (name, value) in request.fields() {
        let value = Field::of(value);
        match &*name {
            "messages" if each(&mut value.scanner(), |scanner| message(scanner, &mut prompt))? => {}
            "tools" if openai::tools(&mut value.scanner(), target, &mut prompt.tools)? => {}
            "tool_choice" => choice = value,
            "response_format" => prompt.format = openai::format(value, prompt.format_field)?,
            "reasoning" => prompt.thinking = prompt.thinking.or(openai::reasoning(value)),
            "thinking" => prompt.thinking = Thinking::read(value).or(prompt.thinking),
            "modalities" if value.items().all(|modality| modality.word() == b"text") => {}
            // An empty object turns the search on.
            "web_search_options" if value.0.is_some() => {
                target.leave_out("tools", b"web_search").map_err(|_| Unsupported::new(&name))?;
            }
            // In chat it only keeps a copy for the vendor's dashboard.
            "store" => {}
            _ => prompt.setting(&name, value)?,
        }
    }
    openai::tool_choice(choice, &mut prompt)?;
    prompt.complete()
}

fn message<'a>(scanner: &mut Scanner<'a>, prompt: &mut Prompt<'a>) -> Translation {
    let entries = &mut prompt.entries;
    let first = entries.len();
    let mut calls = Vec::new();
    let names =
        &["role", "name", "tool_call_id", "refusal", "reasoning_details", "cache_control", "audio", "function_call"];
    let [role, name, call_id, refusal, details, cache, audio, legacy_call] =
        gather(scanner, names, &[], |scanner, key| match key {
            b"content" => openai::content(scanner, entries),
            b"tool_calls" => each(scanner, |scanner| call(scanner, &mut calls)),
            _ => Ok(false),
        })?;
    if audio.is_set() || legacy_call.is_set() {
        return Err(Unsupported::new(if audio.is_set() { "messages[].audio" } else { "messages[].function_call" }));
    }
    if role.word() == b"tool" {
        let content = entries.split_off(first);
        let cache = content.iter().find_map(|entry| entry.cache);
        let part = Part::Outcome(Outcome { id: call_id.text(), content, failed: false });
        entries.push(Entry { role: Role::User, part, cache });
    } else {
        let role = openai::role(role).ok_or_else(|| Unsupported::new("messages[].role"))?;
        entries.extend(refusal.text().filled().map(|text| Entry::new(role, Part::Text(text))));
        openai::assign(entries.get_mut(first..).unwrap_or_default(), role)?;
        if details.is_set() {
            entries.splice(first..first, details.items().filter_map(thought));
        }
        entries.append(&mut calls);
    }
    if let Some(last) = entries.get_mut(first..).and_then(<[_]>::last_mut) {
        last.cache = last.cache.or(Cache::read(cache));
    }
    // A tool's name is known from its call.
    prompt.adjust_if(name.is_set() && role.word() != b"tool", "message_name");
    Ok(())
}

fn thought(detail: Field<'_>) -> Option<Entry<'_>> {
    let [text, signature] = detail.pick(&["text", "signature"]);
    Some(Entry::new(Role::Assistant, Part::Thought(text.text(), Seal::open(signature.text())?)))
}

fn call<'a>(scanner: &mut Scanner<'a>, into: &mut Vec<Entry<'a>>) -> Translation {
    let [id, name, arguments, input, signature] = fields(
        scanner,
        &["id", "name", "arguments", "input", "thought_signature"],
        &["function", "custom", "extra_content", "google"],
    )?;
    if let Some(signature) = signature.text().filled() {
        into.push(Entry::new(Role::Assistant, Part::Thought(Text::default(), Seal::new(SealKind::Gemini, signature))));
    }
    let arguments = if input.0.is_some() { Arguments::Freeform(input.text()) } else { Arguments::read(arguments) };
    let call = Call { id: id.text(), name: tool_name(Text::default(), name.text()), arguments };
    into.push(Entry::new(Role::Assistant, Part::Call(call)));
    Ok(())
}
