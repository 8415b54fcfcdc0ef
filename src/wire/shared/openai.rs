//! The parts of a request that OpenAI's two dialects have in common. Chat wraps in an object what Responses spells
//! flat, so one reader serves both.

use std::borrow::Cow;

use super::names::tool_name;
use super::read::{Field, each, fields, gather};
use super::write::{item, member, put};
use super::{
    Cache, Effort, Entry, Format, Media, Part, Prompt, Role, Source, Target, Text, Thinking, Tool, ToolChoice,
    Translation, Unsupported,
};
use crate::wire::Usage;
use crate::wire::json::{Json, Scanner};

pub fn role(word: Field<'_>) -> Option<Role> {
    match word.word() {
        b"system" | b"developer" => Some(Role::System),
        b"user" => Some(Role::User),
        b"assistant" => Some(Role::Assistant),
        _ => None,
    }
}

/// Reads a string or a list of parts. They are the user's until [`assign`] says otherwise.
pub fn content<'a>(scanner: &mut Scanner<'a>, into: &mut Vec<Entry<'a>>) -> Translation<bool> {
    if !each(scanner, |scanner| part(scanner).map(|entry| into.push(entry)))? {
        into.extend(Entry::read_text(Json::next(scanner)?)?);
    }
    Ok(true)
}

/// Gives a message's parts its role, which may have come after them.
pub fn assign(entries: &mut [Entry<'_>], role: Role) -> Translation {
    for entry in entries {
        if role != Role::User && matches!(entry.part, Part::Image(_) | Part::Document(_)) {
            return Err(Unsupported::new("content (a file outside a user message)"));
        }
        entry.role = role;
    }
    Ok(())
}

fn part<'a>(scanner: &mut Scanner<'a>) -> Translation<Entry<'a>> {
    let names = &[
        "type",
        "text",
        "refusal",
        "image_url",
        "url",
        "detail",
        "file_data",
        "file_url",
        "file_id",
        "filename",
        "cache_control",
        "prompt_cache_breakpoint",
    ];
    let [kind, text, refusal, image_url, url, detail, data, file_url, file_id, name, cache, breakpoint] =
        fields(scanner, names, &["image_url", "file"])?;
    let media = |source| Media { source, name: name.text().filled(), detail: detail.text().filled() };
    let part = match kind.word() {
        _ if file_id.is_set() => return Err(Unsupported::new("file_id")),
        b"text" | b"input_text" | b"output_text" | b"refusal" => Part::Text(text.or(refusal).text()),
        b"image_url" | b"input_image" => Part::Image(media(source(image_url.or(url).text()))),
        b"file" | b"input_file" => Part::Document(media(match source(data.or(file_url).text()) {
            Source::Url(bare) if data.is_set() && !bare.0.starts_with(b"http") => {
                Source::Base64 { mime: Text(b"application/pdf"), data: bare }
            }
            source => source,
        })),
        other => return Err(Unsupported::kind("content", other)),
    };
    Ok(Entry { role: Role::User, part, cache: Cache::read(cache.or(breakpoint)) })
}

fn source(url: Text<'_>) -> Source<'_> {
    let inline = || {
        let rest = url.0.strip_prefix(b"data:")?;
        let (head, data) = rest.split_at_checked(memchr::memchr(b',', rest)?)?;
        let mime = head.strip_suffix(b";base64")?.split(|byte| *byte == b';').next()?;
        Some(Source::Base64 { mime: Text(mime), data: Text(data.get(1..)?) })
    };
    inline().unwrap_or(Source::Url(url))
}

pub fn tools<'a>(scanner: &mut Scanner<'a>, target: &Target<'_>, into: &mut Vec<Tool<'a>>) -> Translation<bool> {
    each(scanner, |scanner| {
        let first_inner = into.len();
        let names = &["type", "name", "description", "parameters", "strict", "format", "cache_control"];
        let [kind, name, description, schema, strict, format, cache] =
            gather(scanner, names, &["function", "custom"], |scanner, key| match key {
                b"tools" => tools(scanner, target, into),
                _ => Ok(false),
            })?;
        match kind.word() {
            kind if target.drops_tool(kind) => into.truncate(first_inner),
            b"namespace" => into.iter_mut().skip(first_inner).for_each(|tool| tool.namespace = name.text()),
            kind @ (b"function" | b"custom" | b"") => into.push(Tool {
                name: name.text(),
                description: with_grammar(description.text(), format),
                schema: schema.0,
                strict: strict.is_set(),
                freeform: kind == b"custom",
                cache: Cache::read(cache),
                ..Tool::default()
            }),
            other => return Err(Unsupported::kind("tools", other)),
        }
        Ok(())
    })
}

/// A function cannot have a grammar, so the model is told of it.
fn with_grammar<'a>(description: Text<'a>, format: Field<'a>) -> Cow<'a, [u8]> {
    let [syntax, definition] = format.pick_within(&["syntax", "definition"], &["grammar"]);
    if !definition.is_set() {
        return description.0.into();
    }
    [description.0, b"\\n\\n`input` must match this ", syntax.word(), b" grammar:\\n", definition.word()]
        .concat()
        .into()
}

/// Needs the prompt's tools to have been read.
pub fn tool_choice<'a>(choice: Field<'a>, prompt: &mut Prompt<'a>) -> Translation {
    let named = |tool: Field<'a>| {
        let [namespace, name] = tool.pick_within(&["namespace", "name"], &["function", "custom"]);
        tool_name(namespace.text(), name.text())
    };
    let [kind, mode, allowed] = choice.pick_within(&["type", "mode", "tools"], &["allowed_tools"]);
    if kind.word() == b"allowed_tools" {
        let allowed: foldhash::HashSet<_> = allowed.items().map(named).collect();
        prompt.tools.retain(|tool| allowed.contains(&tool.wire_name()) || allowed.contains(tool.namespace.0));
    }
    prompt.tool_choice = match mode.or(kind).or(choice).word() {
        _ if !choice.is_set() => None,
        b"auto" => Some(ToolChoice::Auto),
        b"none" => Some(ToolChoice::None),
        b"required" | b"any" => Some(ToolChoice::Required),
        b"function" | b"custom" => Some(ToolChoice::Named(named(choice))),
        _ => return Err(Unsupported::new("tool_choice")),
    };
    Ok(())
}

pub fn format<'a>(value: Field<'a>, field: &str) -> Translation<Option<Format<'a>>> {
    let [kind, name, description, schema, strict] =
        value.pick_within(&["type", "name", "description", "schema", "strict"], &["json_schema"]);
    Ok(match (kind.word(), schema.0) {
        (b"" | b"text", _) => None,
        (b"json_object" | b"json_schema", None) => Some(Format::AnyObject),
        (b"json_object" | b"json_schema", Some(schema)) => Some(Format::Schema {
            name: name.text().or(Text(b"output")),
            description: description.text().filled(),
            schema,
            strict: strict.flag(),
        }),
        _ => return Err(Unsupported::new(field)),
    })
}

/// Reads a `reasoning` object, with the members that OpenRouter adds.
pub fn reasoning(value: Field<'_>) -> Option<Thinking> {
    let [effort, budget, enabled] = value.pick(&["effort", "max_tokens", "enabled"]);
    let switch = enabled.flag().map(|on| if on { Thinking::Effort(Effort::Medium) } else { Thinking::Off });
    Effort::read(effort).map(Thinking::Effort).or(budget.count().map(Thinking::Budget)).or(switch)
}

/// OpenAI's older models refuse every reasoning setting.
pub fn may_reason(model: &str) -> bool {
    !["gpt-3", "gpt-4", "chatgpt-"].iter().any(|family| model.starts_with(family))
}

pub fn effort(prompt: &Prompt<'_>, target: &Target<'_>) -> Option<Effort> {
    prompt.thinking?.effort().filter(|_| may_reason(target.model))
}

/// Writes the settings that both dialects spell alike.
pub fn put_settings(prompt: &Prompt<'_>, target: &Target<'_>, out: &mut Vec<u8>) {
    // OpenAI's reasoning models refuse these two while they reason.
    let reasons = ["gpt-5", "o1", "o3", "o4"].iter().any(|family| target.model.starts_with(family));
    if !reasons || effort(prompt, target) == Some(Effort::None) {
        prompt.put_sampling(out, "temperature", prompt.temperature);
        prompt.put_sampling(out, "top_p", prompt.top_p);
    }
    member(out, "parallel_tool_calls", prompt.parallel_calls);
    member(out, "stream", prompt.stream.then_some(true));
    if target.quirks.openai_hints {
        member(out, "user", prompt.user.filter(|user| user.0.len() <= 64));
        member(out, "prompt_cache_key", prompt.cache_key);
    }
}

/// `wrapper` is what chat puts around a name.
pub fn put_tool_choice(prompt: &Prompt<'_>, wrapper: [&str; 2], out: &mut Vec<u8>) {
    let Some(choice) = &prompt.tool_choice else { return };
    item!(out, r#""tool_choice":"#);
    match choice {
        ToolChoice::Auto => put!(out, r#""auto""#),
        ToolChoice::None => put!(out, r#""none""#),
        ToolChoice::Required => put!(out, r#""required""#),
        ToolChoice::Named(name) => {
            put!(out, r#"{"type":"function","#, wrapper[0], r#""name":"#, Text(name), wrapper[1], "}");
        }
    }
}

/// `wrapper` is what chat puts around a schema.
pub fn put_format(format: &Format<'_>, wrapper: [&str; 2], out: &mut Vec<u8>) {
    let Format::Schema { name, description, schema, strict } = format else {
        return put!(out, r#"{"type":"json_object"}"#);
    };
    put!(out, r#"{"type":"json_schema","#, wrapper[0], r#""name":"#, name, r#","schema":"#, schema);
    member(out, "description", *description);
    member(out, "strict", *strict);
    put!(out, wrapper[1], "}");
}

/// The dialects differ only in their words for input and output.
pub fn put_usage(usage: Usage, [input, output]: [&str; 2], out: &mut Vec<u8>) {
    put!(out, "{\"", input, r#"_tokens":"#, usage.input, ",\"", output, r#"_tokens":"#, usage.output);
    item!(out, r#""total_tokens":"#, usage.total());
    item!(out, "\"", input, r#"_tokens_details":{"cached_tokens":"#, usage.cached_input);
    item!(out, r#""cache_write_tokens":"#, usage.cache_write, "}");
    item!(out, "\"", output, r#"_tokens_details":{"reasoning_tokens":"#, usage.reasoning, "}}");
}
