//! The shared form, into a `generateContent` request.

use foldhash::HashMap;

use crate::wire::shared::seal::SealKind;
use crate::wire::shared::write::{Joined, item, member, put};
use crate::wire::shared::{
    Entry, Format, Outcome, Part, Prompt, Role, Source, Target, Text, ToolChoice, Translation, Unsupported, turns,
};

/// What Gemini accepts on a call that it did not make.
pub const FOREIGN_SIGNATURE: Text<'static> = Text(b"skip_thought_signature_validator");

/// Gemini matches a result to its call by name and order. For each id: the call's position, and its name.
type Calls<'e> = HashMap<Text<'e>, (usize, Text<'e>)>;

pub fn write_request(prompt: &Prompt<'_>, target: &Target<'_>, out: &mut Vec<u8>) -> Translation {
    let (system, conversation) = prompt.split_system();
    put!(out, "{");
    if !system.is_empty() {
        item!(out, r#""systemInstruction":{"parts":["#);
        system.iter().for_each(|entry| part(&entry.part, out));
        put!(out, "]}");
    }
    item!(out, r#""contents":["#);
    let mut calls = Calls::default();
    for (role, turn) in turns(&conversation) {
        if role != Role::Assistant {
            user(turn, &calls, out)?;
        } else if turn.iter().any(|entry| !matches!(entry.part, Part::Thought(..))) {
            model(turn, &mut calls, out);
        }
    }
    put!(out, "]");
    tools(prompt, out);
    generation_config(prompt, target, out);
    put!(out, "}");
    Ok(())
}

/// The signature for the first call of a turn. The calls after it have none.
pub fn signature_of<'a>(turn: &[&Entry<'a>]) -> Text<'a> {
    let own = turn.iter().find_map(|entry| match entry.part {
        Part::Thought(_, seal) if seal.kind == SealKind::Gemini => Some(seal.payload),
        _ => None,
    });
    own.unwrap_or(FOREIGN_SIGNATURE)
}

fn model<'e>(turn: &[&'e Entry<'_>], calls: &mut Calls<'e>, out: &mut Vec<u8>) {
    let mut signature = Some(signature_of(turn));
    item!(out, r#"{"role":"model","parts":["#);
    for (position, entry) in turn.iter().enumerate() {
        let Some(call) = entry.call() else {
            part(&entry.part, out);
            continue;
        };
        calls.insert(call.id, (position, Text(&call.name)));
        item!(out, r#"{"functionCall":{"name":"#, Text(&call.name));
        member(out, "id", call.id.filled());
        item!(out, r#""args":"#);
        call.arguments.put_object(out);
        put!(out, "}");
        member(out, "thoughtSignature", signature.take());
        put!(out, "}");
    }
    put!(out, "]}");
}

fn user(turn: &[&Entry<'_>], calls: &Calls<'_>, out: &mut Vec<u8>) -> Translation {
    let outcomes = turn.iter().filter_map(|entry| entry.outcome());
    let answered: Option<Vec<_>> = outcomes.clone().map(|outcome| Some((calls.get(&outcome.id)?, outcome))).collect();
    let mut answered = answered.ok_or_else(|| Unsupported::new("messages (a tool result without its call)"))?;
    answered.sort_by_key(|((position, _), _)| *position);
    item!(out, r#"{"role":"user","parts":["#);
    for ((_, name), outcome) in answered {
        item!(out, r#"{"functionResponse":{"name":"#, name);
        member(out, "id", outcome.id.filled());
        let key = if outcome.failed { r#""error":"# } else { r#""output":"# };
        item!(out, r#""response":{"#, key, Joined(outcome.texts(), "\\n"), "}}}");
    }
    outcomes.flat_map(Outcome::media).chain(turn.iter().copied()).for_each(|entry| part(&entry.part, out));
    put!(out, "]}");
    Ok(())
}

fn part(part: &Part<'_>, out: &mut Vec<u8>) {
    match part {
        Part::Text(text) => item!(out, r#"{"text":"#, text, "}"),
        Part::Image(media) | Part::Document(media) => match media.source {
            Source::Base64 { mime, data } => {
                item!(out, r#"{"inlineData":{"mimeType":"#, mime, r#","data":"#, data, "}}")
            }
            Source::Url(url) => {
                let mime = if matches!(part, Part::Image(_)) { image_type(url) } else { "application/pdf" };
                item!(out, r#"{"fileData":{"mimeType":""#, mime, r#"","fileUri":"#, url, "}}");
            }
        },
        _ => {}
    }
}

fn image_type(url: Text<'_>) -> &'static str {
    let path = url.0.split(|byte| matches!(byte, b'?' | b'#')).next().unwrap_or_default();
    match path.rsplit(|byte| *byte == b'.').next().unwrap_or_default().to_ascii_lowercase().as_slice() {
        b"png" => "image/png",
        b"webp" => "image/webp",
        b"gif" => "image/gif",
        _ => "image/jpeg",
    }
}

fn tools(prompt: &Prompt<'_>, out: &mut Vec<u8>) {
    if prompt.tools.is_empty() {
        return;
    }
    item!(out, r#""tools":[{"functionDeclarations":["#);
    for tool in &prompt.tools {
        item!(out, "{");
        tool.put_members("parametersJsonSchema", out);
        put!(out, "}");
    }
    put!(out, "]}]");
    let strict = prompt.tools.iter().any(|tool| tool.strict);
    let Some(choice) = prompt.tool_choice.as_ref().or(strict.then_some(&ToolChoice::Auto)) else { return };
    item!(out, r#""toolConfig":{"functionCallingConfig":{"mode":"#);
    match choice {
        ToolChoice::Auto => put!(out, if strict { r#""VALIDATED""# } else { r#""AUTO""# }),
        ToolChoice::None => put!(out, r#""NONE""#),
        ToolChoice::Required => put!(out, r#""ANY""#),
        ToolChoice::Named(name) => put!(out, r#""ANY","allowedFunctionNames":["#, Text(name), "]"),
    }
    put!(out, "}}");
}

fn generation_config(prompt: &Prompt<'_>, target: &Target<'_>, out: &mut Vec<u8>) {
    item!(out, r#""generationConfig":{"#);
    member(out, "maxOutputTokens", prompt.max_tokens);
    prompt.put_sampling(out, "temperature", prompt.temperature);
    prompt.put_sampling(out, "topP", prompt.top_p);
    prompt.put_sampling(out, "topK", prompt.top_k);
    prompt.put_sampling(
        out,
        "seed",
        prompt.seed.filter(|seed| seed.as_f64().is_some_and(|seed| seed.abs() <= f64::from(i32::MAX))),
    );
    // Models without penalties refuse even a zero.
    for (name, penalty) in
        [("frequencyPenalty", prompt.frequency_penalty), ("presencePenalty", prompt.presence_penalty)]
    {
        prompt.put_sampling(out, name, penalty.filter(|penalty| penalty.as_f64() != Some(0.0)));
    }
    member(out, "stopSequences", prompt.stop_list());
    member(out, "responseMimeType", prompt.format.as_ref().map(|_| Text(b"application/json")));
    if let Some(Format::Schema { schema, .. }) = prompt.format {
        item!(out, r#""responseJsonSchema":"#, schema);
    }
    let can_think = !["gemini-1", "gemini-2.0", "gemma"].iter().any(|family| target.model.contains(family));
    prompt.note_reasoning(can_think);
    if let Some(thinking) = prompt.thinking.filter(|_| can_think) {
        // The range that every model accepts. Pro models cannot stop thinking.
        let least = if target.model.contains("-pro") { 128 } else { 0 };
        let budget = thinking.budget().clamp(least, 24_576);
        item!(
            out,
            r#""thinkingConfig":{"thinkingBudget":"#,
            budget,
            r#","includeThoughts":"#,
            thinking.budget() > 0,
            "}"
        );
    }
    put!(out, "}");
}
