//! Carries a request to a provider of another dialect, and its answer back.

mod edits;
mod reply;
mod signature;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::time::SystemTime;

use bytes::Bytes;
pub use edits::edited;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use reply::{Reply, Stream};
pub use signature::Signature;

use super::request::Edit;
use super::shared::read::Field;
use super::shared::write::put;
use super::shared::{Sequencer, Writer};
pub use super::shared::{Target, Unsupported};
use super::{Dialect, Endpoint, Request, anthropic, bedrock, chat, gemini, responses};

/// A model's name may be the client's, and must stay one segment of the path.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Translated {
    /// Below the provider's base URL, with any query.
    pub path: String,
    pub body: Bytes,
    pub reply: Reply,
    /// The settings that the target lacks, or takes only in another form.
    pub adjusted: Vec<&'static str>,
}

/// Translates a request for a target whose dialect is not the client's. `now` dates the answer.
pub fn request(request: &Request, target: &Target<'_>, now: SystemTime) -> Result<Translated, Unsupported> {
    let size: usize = request.fields().map(|(_, value)| value.raw().len()).sum();
    let mut body = Vec::with_capacity(size + size / 8 + 256);
    let (prompt, writer): (_, Box<dyn Writer>) = match request.endpoint() {
        Endpoint::Chat => {
            let wants_usage = request.facts().wants_usage || target.always_usage;
            (chat::read_request(request, target)?, Box::new(chat::AnswerWriter::new(wants_usage)))
        }
        Endpoint::Responses | Endpoint::Compact => match responses::read_request(request, target)? {
            prompt if prompt.compacts => (prompt, Box::new(responses::CompactionWriter::new(request))),
            prompt => (prompt, Box::new(responses::AnswerWriter::new(request))),
        },
        Endpoint::Messages => (anthropic::read_request(request, target)?, Box::new(anthropic::AnswerWriter)),
        Endpoint::Embeddings if target.dialect == Dialect::Gemini => {
            let reply = Reply::embeddings(gemini::Embeddings::write_request(request, target, &mut body)?);
            return Ok(Translated {
                path: model_path(target, ":batchEmbedContents")?,
                body: body.into(),
                reply,
                adjusted: Vec::new(),
            });
        }
        other => return Err(Unsupported::new(other.path())),
    };
    match target.dialect {
        Dialect::Chat => chat::write_request(&prompt, target, &mut body),
        Dialect::Responses => responses::write_request(&prompt, target, &mut body),
        Dialect::Anthropic => anthropic::write_request(&prompt, target, &mut body),
        Dialect::Gemini => gemini::write_request(&prompt, target, &mut body),
        Dialect::Bedrock => bedrock::write_request(&prompt, target, &mut body),
    }?;
    let path = match (target.dialect, prompt.stream) {
        (Dialect::Chat, _) => Endpoint::Chat.path().into(),
        (Dialect::Responses, _) => Endpoint::Responses.path().into(),
        (Dialect::Anthropic, _) => Endpoint::Messages.path().into(),
        (Dialect::Gemini, false) => model_path(target, ":generateContent")?,
        (Dialect::Gemini, true) => model_path(target, ":streamGenerateContent?alt=sse")?,
        (Dialect::Bedrock, false) => model_path(target, "/converse")?,
        (Dialect::Bedrock, true) => model_path(target, "/converse-stream")?,
    };
    let takes_verbosity = target.quirks.openai_hints && matches!(target.dialect, Dialect::Chat | Dialect::Responses);
    prompt.adjust_if(prompt.verbosity.is_some() && !takes_verbosity, "verbosity");
    let created = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let sequencer = Sequencer::new(&prompt, target, writer, created);
    Ok(Translated {
        path,
        body: body.into(),
        reply: Reply::new(sequencer, target.dialect, request.endpoint().dialect()),
        adjusted: prompt.adjusted(),
    })
}

/// The edits that a request needs although the target speaks its dialect: none, unless its history comes from another
/// vendor, it has a tool that the target drops, or the provider's quirks demand one.
pub fn adapt(request: &Request, target: &Target<'_>) -> Vec<Edit> {
    let mut edits = Vec::new();
    match request.endpoint() {
        Endpoint::Chat => chat::adapt(request, target.quirks, &mut edits),
        _ if !request.facts().has_seals => {}
        Endpoint::Responses | Endpoint::Compact => responses::adapt(request, &mut edits),
        Endpoint::Messages | Endpoint::CountTokens => anthropic::adapt(request, &mut edits),
        Endpoint::Completions | Endpoint::Embeddings | Endpoint::Rerank => {}
    }
    if !target.drop_tools.is_empty() {
        let tools = Field(request.get("tools"));
        let (dropped, kept): (Vec<_>, Vec<_>) =
            tools.items().partition(|tool| target.drops_tool(tool.get("type").word()));
        match (dropped.is_empty(), kept.is_empty()) {
            (true, _) => {}
            (false, true) => edits.extend(["tools", "tool_choice", "parallel_tool_calls"].map(Edit::remove)),
            (false, false) => {
                let mut list = Vec::new();
                put!(&mut list, kept.as_slice());
                edits.push(Edit::set("tools", list));
            }
        }
    }
    edits
}

/// The answer to `count_tokens` when no target can count: an estimate from sizes.
pub fn estimated_count(request: &Request) -> Bytes {
    format!(r#"{{"input_tokens":{}}}"#, request.facts().prompt_tokens).into()
}

fn model_path(target: &Target<'_>, action: &str) -> Result<String, Unsupported> {
    let (folder, model) = match target.dialect {
        Dialect::Gemini => ("/models/", target.model.trim_start_matches("models/")),
        _ => ("/model/", target.model),
    };
    Ok(format!("{folder}{}{action}", path_segment(model)?))
}

/// A model's name as one segment of a path.
pub fn path_segment(model: &str) -> Result<impl Display, Unsupported> {
    if model.bytes().all(|byte| byte == b'.') {
        return Err(Unsupported::new("model"));
    }
    Ok(utf8_percent_encode(model, SEGMENT))
}
