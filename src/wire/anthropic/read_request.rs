//! A client's Messages request, into the shared form.

use crate::wire::Request;
use crate::wire::json::{Json, Scanner};
use crate::wire::shared::names::tool_name;
use crate::wire::shared::read::{Field, attempt, each, fields, gather};
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::{
    Arguments, Cache, Call, Effort, Entry, Format, Media, Outcome, Part, Prompt, Role, Source, Target, Text, Thinking,
    Tool, ToolChoice, Translation, Unsupported, openai,
};

pub fn read_request<'a>(request: &'a Request, target: &Target<'_>) -> Translation<Prompt<'a>> {
    let mut prompt = Prompt::new("output_config.format");
    let (mut system, mut effort) = (Vec::new(), None);
    for (name, value) in request.fields() {
        let value = Field::of(value);
        match &*name {
            "system" if content(&mut value.scanner(), target, &mut system)? => {}
            "messages" if each(&mut value.scanner(), |scanner| message(scanner, target, &mut prompt.entries))? => {}
            "tools" if each(&mut value.scanner(), |scanner| tool(scanner, target, &mut prompt.tools))? => {}
            "tool_choice" => tool_choice(value, &mut prompt)?,
            "thinking" => prompt.thinking = Thinking::read(value),
            "output_config" => {
                let [level, wanted] = value.pick(&["effort", "format"]);
                effort = Effort::read(level);
                prompt.format = format(wanted).or(prompt.format);
            }
            "output_format" => prompt.format = format(value).or(prompt.format),
            "metadata" => prompt.user = value.get("user_id").text().filled(),
            _ => prompt.setting(&name, value)?,
        }
    }
    if let (Some(effort), None | Some(Thinking::Effort(_))) = (effort, prompt.thinking) {
        // Levels above `high` are not the same from vendor to vendor.
        prompt.thinking = Some(Thinking::Effort(effort.min(Effort::High)));
    }
    openai::assign(&mut system, Role::System)?;
    if let Some(Entry { part: Part::Text(text), .. }) = system.first_mut() {
        *text = Text(without_billing_header(text.0));
    }
    prompt.entries.splice(..0, system);
    let mut prompt = prompt.complete()?;
    prompt.prefill = prompt.entries.last().is_some_and(|last| last.role == Role::Assistant && last.text().is_some());
    Ok(prompt)
}

/// Claude Code opens its system prompt with a line that changes on every call, and would spoil the prompt cache.
pub fn without_billing_header(escaped: &[u8]) -> &[u8] {
    if !escaped.starts_with(b"x-anthropic-billing-header:") {
        return escaped;
    }
    memchr::memmem::find(escaped, b"\\n").and_then(|end| escaped.get(end + 2..)).unwrap_or_default()
}

fn format(value: Field<'_>) -> Option<Format<'_>> {
    // OpenAI's strict mode refuses optional properties, which Anthropic's allows.
    Some(Format::Schema { name: Text(b"output"), description: None, schema: value.get("schema").0?, strict: None })
}

fn tool<'a>(scanner: &mut Scanner<'a>, target: &Target<'_>, into: &mut Vec<Tool<'a>>) -> Translation {
    let [kind, name, description, schema, strict, cache] =
        fields(scanner, &["type", "name", "description", "input_schema", "strict", "cache_control"], &[])?;
    if !matches!(kind.word(), b"" | b"custom") {
        return target.leave_out("tools", kind.word());
    }
    into.push(Tool {
        name: name.text(),
        description: description.word().into(),
        schema: schema.0,
        strict: strict.is_set(),
        cache: Cache::read(cache),
        ..Tool::default()
    });
    Ok(())
}

fn tool_choice<'a>(value: Field<'a>, prompt: &mut Prompt<'a>) -> Translation {
    let [kind, name, serial] = value.pick(&["type", "name", "disable_parallel_tool_use"]);
    prompt.parallel_calls = serial.flag().map(|serial| !serial);
    prompt.tool_choice = match kind.word() {
        _ if !value.is_set() => None,
        b"auto" => Some(ToolChoice::Auto),
        b"none" => Some(ToolChoice::None),
        b"any" => Some(ToolChoice::Required),
        b"tool" => Some(ToolChoice::Named(tool_name(Text::default(), name.text()))),
        _ => return Err(Unsupported::new("tool_choice")),
    };
    Ok(())
}

fn message<'a>(scanner: &mut Scanner<'a>, target: &Target<'_>, entries: &mut Vec<Entry<'a>>) -> Translation {
    let first = entries.len();
    let [role] = gather(scanner, &["role"], &[], |scanner, key| match key {
        b"content" => content(scanner, target, entries),
        _ => Ok(false),
    })?;
    let role = openai::role(role).ok_or_else(|| Unsupported::new("messages[].role"))?;
    openai::assign(entries.get_mut(first..).unwrap_or_default(), role)
}

fn content<'a>(scanner: &mut Scanner<'a>, target: &Target<'_>, into: &mut Vec<Entry<'a>>) -> Translation<bool> {
    if !each(scanner, |scanner| block(scanner, target, into))? {
        into.extend(Entry::read_text(Json::next(scanner)?)?);
    }
    Ok(true)
}

fn block<'a>(scanner: &mut Scanner<'a>, target: &Target<'_>, into: &mut Vec<Entry<'a>>) -> Translation {
    let names = &[
        "type",
        "text",
        "id",
        "name",
        "input",
        "tool_use_id",
        "is_error",
        "cache_control",
        "thinking",
        "signature",
        "data",
        "media_type",
        "url",
        "file_id",
        "title",
        "context",
        "citations",
        "tool_name",
    ];
    let (mut inner, mut nested) = (Vec::new(), Ok(true));
    let [
        kind,
        text,
        id,
        name,
        input,
        call_id,
        failed,
        cache,
        thinking,
        signature,
        data,
        mime,
        url,
        file_id,
        title,
        context,
        citations,
        referred,
    ] = gather(scanner, names, &["source"], |scanner, key| {
        Ok::<_, Unsupported>(
            key == b"content" && attempt(scanner, &mut nested, |scanner| content(scanner, target, &mut inner)),
        )
    })?;
    let source = url.text().filled().map_or(Source::Base64 { mime: mime.text(), data: data.text() }, Source::Url);
    let media = Media { source, name: title.text().filled(), detail: None };
    let note = |field: Field<'a>| field.text().filled().map(|text| Entry::new(Role::User, Part::Text(text)));
    let part = match kind.word() {
        _ if file_id.is_set() => return Err(Unsupported::new("file_id")),
        b"text" => Part::Text(text.text()),
        b"tool_reference" => Part::Text(referred.text()),
        b"image" => Part::Image(media),
        b"document" | b"search_result" if citations.get("enabled").is_set() => {
            return Err(Unsupported::new("citations"));
        }
        b"document" if url.is_set() || mime.is_set() && mime.text().decoded() != "text/plain" => {
            into.extend(note(context));
            Part::Document(media)
        }
        b"document" | b"search_result" => {
            nested?;
            into.extend([title, context].into_iter().filter_map(note).chain(inner));
            Part::Text(data.text())
        }
        b"thinking" => {
            let native = signature.text().filled().map(|signature| Seal::new(SealKind::Claude, signature));
            Part::Thought(thinking.text(), Seal::open(signature.text()).or(native).unwrap_or_default())
        }
        b"redacted_thinking" => Part::Thought(Text::default(), Seal::new(SealKind::Redacted, data.text())),
        b"tool_use" => {
            let name = tool_name(Text::default(), name.text());
            Part::Call(Call { id: id.text(), name, arguments: Arguments::read(input) })
        }
        b"tool_result" => {
            nested?;
            Part::Outcome(Outcome { id: call_id.text(), content: inner, failed: failed.is_set() })
        }
        b"server_tool_use" if target.drops_tool(name.word()) => return Ok(()),
        other => return target.leave_out("content", other),
    };
    into.push(Entry { role: Role::User, part, cache: Cache::read(cache) });
    Ok(())
}
