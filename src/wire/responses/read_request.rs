//! A client's Responses request, into the shared form.

use super::compaction::{INTRODUCTION, ask_for_summary, summary as our_summary};
use crate::wire::json::Scanner;
use crate::wire::shared::names::tool_name;
use crate::wire::shared::read::{Field, attempt, each, gather};
use crate::wire::shared::seal::Seal;
use crate::wire::shared::{
    Arguments, Call, Entry, Outcome, Part, Prompt, Role, Target, Translation, Unsupported, openai,
};
use crate::wire::{Endpoint, Request};

pub fn read_request<'a>(request: &'a Request, target: &Target<'_>) -> Translation<Prompt<'a>> {
    let mut prompt = Prompt::new("text.format");
    prompt.compacts = request.endpoint() == Endpoint::Compact;
    let (mut tools, mut choice, mut instructions) = (Field::default(), Field::default(), None);
    for (name, value) in request.fields() {
        let value = Field::of(value);
        match &*name {
            "instructions" if value.text().filled().is_some() => instructions = Some(value.text()),
            "input" if each(&mut value.scanner(), |scanner| item(scanner, target, &mut prompt))? => {}
            "input" if value.text().filled().is_some() => {
                prompt.entries.push(Entry::new(Role::User, Part::Text(value.text())));
            }
            "tools" => tools = value,
            "image" if prompt.compacts => {}
            "tool_choice" => choice = value,
            "text" => {
                let [format, verbosity] = value.pick(&["format", "verbosity"]);
                prompt.format = openai::format(format, prompt.format_field)?;
                prompt.verbosity = verbosity.text().filled();
            }
            "reasoning" => prompt.thinking = openai::reasoning(value),
            "include" if !value.items().any(|wanted| wanted.word().ends_with(b"logprobs")) => {}
            _ => prompt.setting(&name, value)?,
        }
    }
    prompt.entries.splice(..0, instructions.map(|text| Entry::new(Role::System, Part::Text(text))));
    if prompt.compacts {
        ask_for_summary(&mut prompt);
        return prompt.complete();
    }
    let from_input = std::mem::take(&mut prompt.tools);
    if !openai::tools(&mut tools.scanner(), target, &mut prompt.tools)? {
        prompt.setting("tools", tools)?;
    }
    prompt.tools.extend(from_input);
    openai::tool_choice(choice, &mut prompt)?;
    prompt.complete()
}

fn item<'a>(scanner: &mut Scanner<'a>, target: &Target<'_>, prompt: &mut Prompt<'a>) -> Translation {
    let Prompt { entries, tools, compacts, .. } = prompt;
    let first = entries.len();
    let mut content = Ok(true);
    let names = &[
        "type",
        "role",
        "call_id",
        "name",
        "namespace",
        "arguments",
        "input",
        "summary",
        "encrypted_content",
        "tools",
    ];
    let [kind, role, call_id, name, namespace, arguments, input, summary, sealed, more_tools] =
        gather(scanner, names, &[], |scanner, key| {
            let read = |scanner: &mut _| openai::content(scanner, entries);
            Ok::<_, Unsupported>(matches!(key, b"content" | b"output") && attempt(scanner, &mut content, read))
        })?;
    let kind = kind.word();
    if matches!(kind, b"" | b"message") {
        content?;
        let role = openai::role(role).ok_or_else(|| Unsupported::new("input[].role"))?;
        return openai::assign(entries.get_mut(first..).unwrap_or_default(), role);
    }
    let parts = entries.drain(first..).collect();
    let call = |arguments| Call { id: call_id.text(), name: tool_name(namespace.text(), name.text()), arguments };
    let entry = match kind {
        b"function_call" => Entry::new(Role::Assistant, Part::Call(call(Arguments::read(arguments)))),
        b"custom_tool_call" => Entry::new(Role::Assistant, Part::Call(call(Arguments::Freeform(input.text())))),
        b"function_call_output" | b"custom_tool_call_output" => {
            content?;
            Entry::new(Role::User, Part::Outcome(Outcome { id: call_id.text(), content: parts, failed: false }))
        }
        b"reasoning" => {
            // What OpenAI itself encrypted means nothing to any other vendor.
            let Some(seal) = Seal::open(sealed.text()) else { return Ok(()) };
            let text = summary.items().next().unwrap_or_default().get("text").text();
            Entry::new(Role::Assistant, Part::Thought(text, seal))
        }
        b"compaction" if let Some(text) = our_summary(sealed.text()) => {
            entries.push(Entry::new(Role::User, Part::Text(INTRODUCTION)));
            Entry::new(Role::User, Part::Text(text))
        }
        b"compaction_trigger" => {
            *compacts = true;
            return Ok(());
        }
        b"additional_tools" => return openai::tools(&mut more_tools.scanner(), target, tools).map(drop),
        other => return target.leave_out("input", other),
    };
    entries.push(entry);
    Ok(())
}
