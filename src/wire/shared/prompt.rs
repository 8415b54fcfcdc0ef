//! A request in the shared form.

use super::adjusted::Notes;
use super::read::Field;
use super::seal::Seal;
use super::write::{Put, Raw, put};
use super::{Call, Effort, Text, Thinking, Tool, ToolChoice, Translation, Unsupported};
use crate::wire::json::Json;

#[derive(Debug, Default)]
pub struct Prompt<'a> {
    /// The conversation, part by part. Neighbours with one role make a turn.
    pub entries: Vec<Entry<'a>>,
    pub tools: Vec<Tool<'a>>,
    pub tool_choice: Option<ToolChoice<'a>>,
    pub parallel_calls: Option<bool>,
    pub thinking: Option<Thinking>,
    pub max_tokens: Option<u64>,
    pub format: Option<Format<'a>>,
    pub stop: Vec<Text<'a>>,
    /// What the client's dialect calls those two, for errors.
    pub format_field: &'static str,
    pub stop_field: &'static str,
    pub stream: bool,
    /// The answer must continue the last assistant turn.
    pub prefill: bool,
    /// The client wants the conversation summarised, and not continued.
    pub compacts: bool,
    // The rest tune the answer without changing what was asked, so a target that lacks one goes without, and the
    // client is told.
    pub temperature: Option<Json<'a>>,
    pub top_p: Option<Json<'a>>,
    pub top_k: Option<Json<'a>>,
    pub seed: Option<Json<'a>>,
    pub frequency_penalty: Option<Json<'a>>,
    pub presence_penalty: Option<Json<'a>>,
    pub verbosity: Option<Text<'a>>,
    pub user: Option<Text<'a>>,
    pub cache_key: Option<Text<'a>>,
    /// Asks for a cache marker at the end of the conversation.
    cache_all: Option<Cache>,
    pub(super) notes: Notes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    /// Tools' results are the user's too.
    User,
    Assistant,
}

#[derive(Debug)]
pub struct Entry<'a> {
    pub role: Role,
    pub part: Part<'a>,
    /// The provider should cache the prompt up to and including this part.
    pub cache: Option<Cache>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Short,
    Hour,
}

#[derive(Debug)]
pub enum Part<'a> {
    Text(Text<'a>),
    Image(Media<'a>),
    Document(Media<'a>),
    Thought(Text<'a>, Seal<'a>),
    Call(Call<'a>),
    Outcome(Outcome<'a>),
}

#[derive(Debug)]
pub struct Media<'a> {
    pub source: Source<'a>,
    pub name: Option<Text<'a>>,
    pub detail: Option<Text<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    Url(Text<'a>),
    Base64 { mime: Text<'a>, data: Text<'a> },
}

/// A tool's result.
#[derive(Debug)]
pub struct Outcome<'a> {
    pub id: Text<'a>,
    pub content: Vec<Entry<'a>>,
    pub failed: bool,
}

#[derive(Debug)]
pub enum Format<'a> {
    AnyObject,
    Schema { name: Text<'a>, description: Option<Text<'a>>, schema: Json<'a>, strict: Option<bool> },
}

/// Fields about billing, tracing, delivery or the vendor's housekeeping: the question is the same without them.
const INCIDENTAL: &[&str] = &[
    "model",
    "stream_options",
    "metadata",
    "client_metadata",
    "service_tier",
    "speed",
    "prediction",
    "prompt_cache_retention",
    "prompt_cache_options",
    "context_management",
    "truncation",
    "max_tool_calls",
    "diagnostics",
    "user_profile_id",
    "workspace_id",
    "usage",
];

impl<'a> Prompt<'a> {
    pub fn new(format_field: &'static str) -> Self {
        Self { format_field, ..Self::default() }
    }

    pub fn stop_list(&self) -> Option<&[Text<'a>]> {
        Some(self.stop.as_slice()).filter(|list| !list.is_empty())
    }

    /// Reads a top-level field that is spelled alike in all dialects, and refuses one that nobody knows.
    pub fn setting(&mut self, name: &str, value: Field<'a>) -> Translation {
        match name {
            "max_tokens" | "max_completion_tokens" | "max_output_tokens" => {
                self.max_tokens = self.max_tokens.max(value.count().filter(|cap| *cap > 0));
            }
            "stop" | "stop_sequences" => {
                self.stop_field = if name == "stop" { "stop" } else { "stop_sequences" };
                self.stop = value.items().chain([value]).filter_map(|stop| stop.text().filled()).collect();
            }
            "stream" => self.stream = value.is_set(),
            "parallel_tool_calls" => self.parallel_calls = value.flag(),
            "temperature" => self.temperature = value.0,
            "top_p" => self.top_p = value.0,
            "top_k" => self.top_k = value.0,
            "seed" => self.seed = value.0,
            "frequency_penalty" => self.frequency_penalty = value.0,
            "presence_penalty" => self.presence_penalty = value.0,
            "reasoning_effort" => self.thinking = Effort::read(value).map(Thinking::Effort).or(self.thinking),
            "verbosity" => self.verbosity = value.text().filled(),
            "user" | "safety_identifier" => self.user = value.text().filled().or(self.user),
            "prompt_cache_key" => self.cache_key = value.text().filled(),
            "cache_control" => self.cache_all = Cache::read(value),
            "n" if value.count() <= Some(1) => {}
            "top_logprobs" if value.count() == Some(0) => {}
            _ if !value.is_set() || INCIDENTAL.contains(&name) => {}
            _ => return Err(Unsupported::new(name)),
        }
        Ok(())
    }

    /// Settles what depends on more than one field, once all have been read.
    pub fn complete(mut self) -> Translation<Self> {
        self.entries.retain(|entry| !matches!(entry.part, Part::Text(text) if text.is_empty()));
        if let Some(last) = self.entries.last_mut() {
            last.cache = last.cache.or(self.cache_all);
        }
        let offered = match &self.tool_choice {
            Some(ToolChoice::Required) => !self.tools.is_empty(),
            Some(ToolChoice::Named(name)) => self.tools.iter().any(|tool| tool.wire_name() == *name),
            _ => true,
        };
        if !offered {
            return Err(Unsupported::new("tool_choice"));
        }
        if self.tools.is_empty() {
            (self.tool_choice, self.parallel_calls) = (None, None);
        }
        Ok(self)
    }

    /// Separates the system text from the conversation, for dialects that keep it apart. Blank text is left out.
    /// They all need a turn, so system text with nothing after it stays in the conversation.
    pub fn split_system(&self) -> (Vec<&Entry<'a>>, Vec<&Entry<'a>>) {
        self.note_system_moved();
        let said = self.entries.iter().filter(|entry| !entry.text().is_some_and(Text::is_blank));
        let (system, conversation): (Vec<_>, Vec<_>) = said.partition(|entry| entry.role == Role::System);
        self.adjust_if(conversation.is_empty() && !system.is_empty(), "system_position");
        if conversation.is_empty() { (conversation, system) } else { (system, conversation) }
    }
}

pub fn turns<'e, 'a>(entries: &'e [&'e Entry<'a>]) -> impl Iterator<Item = (Role, &'e [&'e Entry<'a>])> {
    entries.chunk_by(|one, next| one.role == next.role).filter_map(|turn| Some((turn.first()?.role, turn)))
}

impl<'a> Entry<'a> {
    pub fn new(role: Role, part: Part<'a>) -> Self {
        Self { role, part, cache: None }
    }

    /// Reads content that is no list, and so must be a string or `null`.
    pub fn read_text(content: Json<'a>) -> Translation<Option<Self>> {
        match Text::of(content) {
            None if !content.is_null() => Err(Unsupported::new("content")),
            text => Ok(text.map(|text| Self::new(Role::User, Part::Text(text)))),
        }
    }

    pub fn text(&self) -> Option<Text<'a>> {
        if let Part::Text(text) = self.part { Some(text) } else { None }
    }

    pub fn call(&self) -> Option<&Call<'a>> {
        if let Part::Call(call) = &self.part { Some(call) } else { None }
    }

    pub fn outcome(&self) -> Option<&Outcome<'a>> {
        if let Part::Outcome(outcome) = &self.part { Some(outcome) } else { None }
    }
}

impl<'a> Outcome<'a> {
    pub fn texts(&self) -> impl Iterator<Item = Text<'a>> + Clone {
        self.content.iter().filter_map(Entry::text)
    }

    pub fn media(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.content.iter().filter(|entry| entry.text().is_none())
    }
}

impl Cache {
    pub fn read(marker: Field<'_>) -> Option<Self> {
        marker.is_set().then(|| if marker.get("ttl").word() == b"1h" { Self::Hour } else { Self::Short })
    }
}

impl Put for Cache {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, r#"{"type":"ephemeral""#, if *self == Self::Hour { r#","ttl":"1h"}"# } else { "}" });
    }
}

/// As a URL.
impl Put for Source<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Url(url) => url.put(out),
            Self::Base64 { mime, data } => put!(out, "\"data:", Raw(mime.0), ";base64,", Raw(data.0), "\""),
        }
    }
}
