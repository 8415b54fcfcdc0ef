//! One turn of a model, as any vendor would send it. It shares no code with the gateway's translation, but for
//! Bedrock's framing.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod responses;

use bytes::Bytes;
use serde_json::Value;

use super::openai::TEXT;
use super::{Reply, Request};
use crate::wire::Dialect;

#[derive(Clone, Debug)]
pub struct Turn {
    /// Reasoning, which comes first.
    pub thought: Option<Thought>,
    pub text: String,
    /// Splits a streamed text evenly over this many events. The default is one for each word.
    pub text_events: Option<usize>,
    pub calls: Vec<ToolCall>,
    /// Whether it ends on the token limit.
    pub cut: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Clone, Debug)]
pub struct Thought {
    pub text: String,
    /// Chat has no place for it.
    pub signature: String,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    /// Gemini leaves it out.
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Default for Turn {
    fn default() -> Self {
        Self {
            thought: None,
            text: TEXT.into(),
            text_events: None,
            calls: Vec::new(),
            cut: false,
            input_tokens: 10,
            output_tokens: 5,
        }
    }
}

/// The dialect of a request to generate, going by its path.
pub fn dialect_of(request: &Request) -> Option<Dialect> {
    match request.path.rsplit(['/', ':']).next()? {
        "completions" if request.path.ends_with("/chat/completions") => Some(Dialect::Chat),
        "responses" => Some(Dialect::Responses),
        "messages" => Some(Dialect::Anthropic),
        "generateContent" | "streamGenerateContent" => Some(Dialect::Gemini),
        "converse" | "converse-stream" => Some(Dialect::Bedrock),
        _ => None,
    }
}

impl Turn {
    /// The answer in the request's dialect, streamed if it asks for that. Each event is a step of its own.
    pub fn reply(&self, request: &Request) -> Reply {
        let (dialect, body) = (dialect_of(request).unwrap_or(Dialect::Chat), request.json());
        let model = body["model"].as_str().unwrap_or("simulated");
        let streamed =
            body["stream"] == true || request.path.ends_with("-stream") || request.path.contains(":streamGenerate");
        if !streamed {
            let whole = match dialect {
                Dialect::Chat => chat::whole(self, model),
                Dialect::Responses => responses::whole(self, model),
                Dialect::Anthropic => anthropic::whole(self, model),
                Dialect::Gemini => gemini::whole(self),
                Dialect::Bedrock => bedrock::whole(self),
            };
            return Reply::json(200, whole.to_string());
        }
        let events = match dialect {
            Dialect::Chat => chat::events(self, model, body["stream_options"]["include_usage"] == true),
            Dialect::Responses => responses::events(self, model),
            Dialect::Anthropic => anthropic::events(self, model),
            Dialect::Gemini => gemini::events(self),
            Dialect::Bedrock => bedrock::events(self),
        };
        let media_type =
            if dialect == Dialect::Bedrock { "application/vnd.amazon.eventstream" } else { "text/event-stream" };
        events.into_iter().fold(Reply::new(200).header("content-type", media_type), Reply::send)
    }

    /// Picks from a vendor's words for the token limit, for tool calls, and for the end.
    fn stop(&self, [cut, calls, end]: [&'static str; 3]) -> &'static str {
        match (self.cut, self.calls.is_empty()) {
            (true, _) => cut,
            (false, false) => calls,
            (false, true) => end,
        }
    }

    fn pieces(&self) -> impl Iterator<Item = &str> {
        let (mut rest, mut left) = (self.text.as_str(), self.text_events);
        std::iter::from_fn(move || {
            let word = rest.split_inclusive(' ').next()?;
            let length = left.map_or(word.len(), |left| rest.ceil_char_boundary(rest.len().div_ceil(left.max(1))));
            let (piece, after) = rest.split_at(length);
            (rest, left) = (after, left.map(|left| left.saturating_sub(1)));
            Some(piece)
        })
    }
}

impl ToolCall {
    /// The arguments as a stream brings them: neither piece is JSON by itself.
    fn halves(&self) -> [String; 2] {
        let mut first = self.arguments.to_string();
        let second = first.split_off(first.ceil_char_boundary(first.len() / 2));
        [first, second]
    }
}

/// An event that is named after its `type`.
fn named_event(data: &Value) -> Bytes {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or_default()).into()
}

fn fresh_id(prefix: &str) -> String {
    format!("{prefix}{:016x}", fastrand::u64(..))
}
