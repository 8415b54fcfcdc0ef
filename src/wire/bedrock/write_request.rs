//! The shared form, into a Converse request.

use crate::wire::shared::claude::{self, Settings};
use crate::wire::shared::names::CallIds;
use crate::wire::shared::seal::SealKind;
use crate::wire::shared::write::{Joined, Quoted, item, member, put};
use crate::wire::shared::{
    Cache, Call, Entry, Format, Media, Outcome, Part, Prompt, Role, Source, Target, Text, ToolChoice, Translation,
    Unsupported, turns,
};

/// Any other model is taken for Claude, since the ARN of a profile does not say whose it is.
const OTHER_MAKERS: &[&str] = &[
    "ai21",
    "amazon",
    "cohere",
    "deepseek",
    "google",
    "meta",
    "minimax",
    "mistral",
    "moonshot",
    "moonshotai",
    "nvidia",
    "openai",
    "qwen",
    "writer",
    "zai",
];

/// The end of a media type, and Bedrock's word for it.
const FORMATS: &[(&str, &str)] = &[
    ("/png", "png"),
    ("/jpeg", "jpeg"),
    ("/jpg", "jpeg"),
    ("/gif", "gif"),
    ("/webp", "webp"),
    ("/pdf", "pdf"),
    ("/csv", "csv"),
    ("/html", "html"),
    ("/plain", "txt"),
    ("/markdown", "md"),
    ("/msword", "doc"),
    (".document", "docx"),
    (".ms-excel", "xls"),
    (".sheet", "xlsx"),
];

struct Body<'o> {
    out: &'o mut Vec<u8>,
    /// Tool blocks are refused in a request that offers no tools, so the history is then told as text.
    offers_tools: bool,
    caches: bool,
    documents: u64,
}

pub fn write_request(prompt: &Prompt<'_>, target: &Target<'_>, out: &mut Vec<u8>) -> Translation {
    let maker = target.model.split(['.', '/']).find(|word| OTHER_MAKERS.contains(word));
    let (system, mut conversation) = prompt.split_system();
    claude::arrange(&mut conversation, maker.is_none());
    let offers_tools = !prompt.tools.is_empty() && !matches!(prompt.tool_choice, Some(ToolChoice::None));
    let mut body = Body { out, offers_tools, caches: matches!(maker, None | Some("amazon")), documents: 0 };
    put!(body.out, "{");
    if !system.is_empty() {
        item!(body.out, r#""system":"#);
        body.blocks(&system)?;
    }
    item!(body.out, r#""messages":["#);
    if conversation.first().is_some_and(|first| first.role == Role::Assistant) {
        // The user must speak first.
        item!(body.out, r#"{"role":"user","content":[{"text":"."}]}"#);
    }
    for (role, turn) in turns(&conversation) {
        item!(body.out, r#"{"role":""#, if role == Role::Assistant { "assistant" } else { "user" }, r#"","content":"#);
        body.blocks(turn)?;
        put!(body.out, "}");
    }
    put!(body.out, "]");
    if offers_tools {
        tools(prompt, maker.is_none(), out);
    }
    match &prompt.format {
        Some(Format::Schema { name, schema, .. }) => {
            item!(out, r#""outputConfig":{"textFormat":{"type":"json_schema","structure":{"jsonSchema":{"name":"#);
            put!(out, name, r#","schema":"#, Quoted(schema.raw()), "}}}}");
        }
        Some(Format::AnyObject) => return Err(Unsupported::new(prompt.format_field)),
        None => {}
    }
    settings(prompt, target, maker.is_none(), out);
    put!(out, "}");
    Ok(())
}

fn settings(prompt: &Prompt<'_>, target: &Target<'_>, is_claude: bool, out: &mut Vec<u8>) {
    let settings = match is_claude {
        true => Settings::new(prompt, target),
        false => Settings {
            temperature: prompt.temperature.map(claude::at_most_one),
            top_p: prompt.top_p,
            ..Settings::default()
        },
    };
    prompt.note_reasoning(is_claude);
    prompt.adjust_if(!is_claude && prompt.tools.iter().any(|tool| tool.strict), "strict");
    item!(out, r#""inferenceConfig":{"#);
    member(out, "maxTokens", prompt.max_tokens.or(settings.budget.map(|_| settings.max_tokens)));
    prompt.put_sampling(out, "temperature", settings.temperature);
    prompt.put_sampling(out, "topP", settings.top_p);
    member(out, "stopSequences", prompt.stop_list());
    put!(out, "}");
    if settings.budget.is_some() || settings.effort.is_some() || settings.top_k.is_some() {
        item!(out, r#""additionalModelRequestFields":{"#);
        settings.put_thinking(out);
        if let Some(effort) = settings.effort {
            item!(out, r#""output_config":{"effort":"#, effort.word(), "}");
        }
        prompt.put_sampling(out, "top_k", settings.top_k);
        put!(out, "}");
    }
}

fn tools(prompt: &Prompt<'_>, is_claude: bool, out: &mut Vec<u8>) {
    item!(out, r#""toolConfig":{"tools":["#);
    for tool in &prompt.tools {
        item!(out, r#"{"toolSpec":{"#);
        tool.put_members(r#"inputSchema":{"json"#, out);
        put!(out, "}");
        member(out, "strict", (tool.strict && is_claude).then_some(true));
        put!(out, "}}");
        cache_point(tool.cache.filter(|_| is_claude), out);
    }
    put!(out, "]");
    match &prompt.tool_choice {
        Some(ToolChoice::Required) => item!(out, r#""toolChoice":{"any":{}}"#),
        Some(ToolChoice::Named(name)) => item!(out, r#""toolChoice":{"tool":{"name":"#, Text(name), "}}"),
        _ => {}
    }
    put!(out, "}");
}

fn cache_point(cache: Option<Cache>, out: &mut Vec<u8>) {
    match cache {
        Some(Cache::Short) => item!(out, r#"{"cachePoint":{"type":"default"}}"#),
        Some(Cache::Hour) => item!(out, r#"{"cachePoint":{"type":"default","ttl":"1h"}}"#),
        None => {}
    }
}

impl Body<'_> {
    fn blocks(&mut self, entries: &[&Entry<'_>]) -> Translation {
        put!(self.out, "[");
        for entry in entries {
            self.block(&entry.part)?;
            cache_point(entry.cache.filter(|_| self.caches), self.out);
        }
        put!(self.out, "]");
        Ok(())
    }

    fn block(&mut self, part: &Part<'_>) -> Translation {
        match part {
            Part::Text(text) => item!(self.out, r#"{"text":"#, text, "}"),
            Part::Image(image) => {
                item!(self.out, r#"{"image":{"#);
                self.media(image)?;
            }
            Part::Document(file) => {
                // Names must differ, and may hold few characters.
                self.documents += 1;
                let name = file.name.unwrap_or(Text(b"document")).decoded();
                let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
                let name = format!("{} ({})", words.take(8).collect::<Vec<_>>().join(" "), self.documents);
                item!(self.out, r#"{"document":{"name":"#, Quoted(name.trim().as_bytes()));
                self.media(file)?;
            }
            Part::Thought(_, seal) if seal.kind == SealKind::Redacted => {
                item!(self.out, r#"{"reasoningContent":{"redactedContent":"#, seal.payload, "}}");
            }
            Part::Thought(text, seal) => {
                item!(self.out, r#"{"reasoningContent":{"reasoningText":{"text":"#, text);
                item!(self.out, r#""signature":"#, seal.payload, "}}}");
            }
            Part::Call(call) => self.call(call),
            Part::Outcome(outcome) => self.outcome(outcome)?,
        }
        Ok(())
    }

    fn media(&mut self, media: &Media<'_>) -> Translation {
        let Source::Base64 { mime, data } = media.source else {
            return Err(Unsupported::new("content (an image or file given by URL)"));
        };
        let known = FORMATS.iter().find(|(ending, _)| mime.0.ends_with(ending.as_bytes()));
        let (_, format) = known.ok_or_else(|| Unsupported::kind("content", mime.0))?;
        item!(self.out, r#""format":""#, format, r#"","source":{"bytes":"#, data, "}}}");
        Ok(())
    }

    fn call(&mut self, call: &Call<'_>) {
        if self.offers_tools {
            item!(self.out, r#"{"toolUse":{"toolUseId":"#, Text(&CallIds::Plain.fit(call.id)));
            item!(self.out, r#""name":"#, Text(&call.name), r#","input":"#);
            call.arguments.put_object(self.out);
            put!(self.out, "}}");
        } else {
            let mut told = [b"Called the tool ", &*call.name, b" with "].concat();
            call.arguments.put_object(&mut told);
            item!(self.out, r#"{"text":"#, Quoted(&told), "}");
        }
    }

    fn outcome(&mut self, outcome: &Outcome<'_>) -> Translation {
        if !self.offers_tools {
            let told = [Text(b"The tool returned:")].into_iter().chain(outcome.texts());
            item!(self.out, r#"{"text":"#, Joined(told, "\\n"), "}");
            return outcome.media().try_for_each(|entry| self.block(&entry.part));
        }
        item!(self.out, r#"{"toolResult":{"toolUseId":"#, Text(&CallIds::Plain.fit(outcome.id)));
        member(self.out, "status", outcome.failed.then_some(Text(b"error")));
        item!(self.out, r#""content":["#);
        for entry in outcome.content.iter().filter(|entry| !entry.text().is_some_and(Text::is_blank)) {
            self.block(&entry.part)?;
        }
        put!(self.out, "]}}");
        Ok(())
    }
}
