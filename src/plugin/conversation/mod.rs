//! A request's messages, the same for every dialect. The view borrows the body, and decodes only what is asked for.

mod changes;
mod read;

use std::borrow::Cow;

pub use changes::Changes;

use super::text::{Kind, decode};
use crate::wire::json::Json;
use crate::wire::{Endpoint, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Also `developer`, and the top-level `system` and `instructions`.
    System,
    User,
    Assistant,
    /// A message that holds tool results and no other text, whatever its dialect calls it.
    Tool,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

pub struct Conversation<'a> {
    endpoint: Endpoint,
    /// A top-level system prompt comes first. Each prompt of a completion or an embedding is a user's message.
    pub messages: Vec<Message<'a>>,
    /// The field that holds the system prompt, if the dialect has one and the request uses it.
    system: Option<Json<'a>>,
    list: Option<Json<'a>>,
    /// Fields that hold text outside any message, such as a completion's `suffix`.
    others: Vec<(&'static str, Message<'a>)>,
}

#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub role: Role,
    pub parts: Vec<Part<'a>>,
    /// Whether it also holds what is not text: an image, a file, or signed reasoning, which must not be edited.
    pub has_media: bool,
    /// As the client wrote it.
    pub json: Json<'a>,
}

/// One text of a message.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    pub kind: Kind,
    value: Json<'a>,
    call_id: Option<Json<'a>>,
    tool: Option<Json<'a>>,
}

impl<'a> Conversation<'a> {
    pub fn of(request: &'a Request) -> Self {
        let endpoint = request.endpoint();
        let (system, list) = field_names(endpoint);
        let (system, list) = (system.and_then(|name| request.get(name)), request.get(list));
        let mut messages: Vec<_> = system.map(|value| read::content(value, Role::System)).into_iter().collect();
        match list {
            Some(list) if list.is_array() => messages.extend(list.items().map(read::message)),
            other => messages.extend(other.map(read::message)),
        }
        let others: &[_] = match endpoint {
            Endpoint::Chat => &["prediction"],
            Endpoint::Completions => &["suffix"],
            Endpoint::Responses => &["prompt"],
            _ => &[],
        };
        let others = others.iter().filter_map(|name| Some((*name, read::content(request.get(name)?, Role::User))));
        Self { endpoint, messages, system, list, others: others.collect() }
    }

    /// Every text that the model will read, tool definitions aside.
    pub fn parts(&self) -> impl Iterator<Item = &Part<'a>> {
        self.messages.iter().chain(self.others.iter().map(|(_, other)| other)).flat_map(|message| &message.parts)
    }

    /// The position of the last message that the user wrote.
    pub fn last_user(&self) -> Option<usize> {
        self.messages.iter().rposition(|message| message.role == Role::User)
    }

    /// The text of that message.
    pub fn question(&self) -> Cow<'a, str> {
        self.last_user().and_then(|position| self.messages.get(position)).map(Message::text).unwrap_or_default()
    }

    /// Starts a set of edits, to be given to [`Context::apply`](super::Context::apply).
    pub fn changes(&self) -> Changes<'_> {
        Changes::new(self)
    }

    /// The names of the tools that a request offers. A provider's own tool goes by its type.
    pub fn tools(request: &Request) -> Vec<String> {
        let tools = ["tools", "functions"].into_iter().filter_map(|field| request.get(field));
        tools.flat_map(Json::items).flat_map(read::tool_names).collect()
    }
}

/// The fields for the system prompt and for the messages.
fn field_names(endpoint: Endpoint) -> (Option<&'static str>, &'static str) {
    match endpoint {
        Endpoint::Chat => (None, "messages"),
        Endpoint::Completions => (None, "prompt"),
        Endpoint::Embeddings => (None, "input"),
        Endpoint::Rerank => (None, "documents"),
        Endpoint::Responses | Endpoint::Compact => (Some("instructions"), "input"),
        Endpoint::Messages | Endpoint::CountTokens => (Some("system"), "messages"),
    }
}

impl<'a> Message<'a> {
    /// Its text and tool results, a part to a line, without reasoning or tool calls.
    pub fn text(&self) -> Cow<'a, str> {
        let said = self.parts.iter().filter(|part| part.kind != Kind::Reasoning && !part.kind.is_call());
        said.map(Part::text).reduce(|all, next| Cow::Owned(all.into_owned() + "\n" + &next)).unwrap_or_default()
    }

    /// Estimated from its size.
    pub fn tokens(&self) -> u64 {
        self.parts.iter().map(Part::tokens).sum()
    }
}

impl<'a> Part<'a> {
    pub fn text(&self) -> Cow<'a, str> {
        decode(self.value)
    }

    /// What ties a tool call to its result.
    pub fn call_id(&self) -> Option<Cow<'a, str>> {
        self.call_id.map(decode)
    }

    /// The tool's name, for a call.
    pub fn tool(&self) -> Option<Cow<'a, str>> {
        self.tool.map(decode)
    }

    pub fn tokens(&self) -> u64 {
        self.value.weight().tokens()
    }
}
