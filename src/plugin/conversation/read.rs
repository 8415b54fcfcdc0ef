//! Finds a message's texts. The dialects' keys do not clash, so one reader serves them all, and it reads every copy
//! of a repeated key, since providers disagree on which counts.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Message, Part, Role};
use crate::plugin::text::{Kind, decode, members};
use crate::wire::json::Json;
use crate::wire::responses::is_summary;

/// Results of the tools that the client runs, as opposed to the provider.
const CLIENTS_RESULTS: &[&str] = &["tool_result", "mcp_tool_result", "function_call_output", "custom_tool_call_output"];
const BLOCKS: &[&str] = &[
    "text",
    "input_text",
    "output_text",
    "image",
    "image_url",
    "input_image",
    "input_audio",
    "audio_url",
    "video_url",
    "file",
    "input_file",
    "document",
    "search_result",
    "tool_reference",
];
/// A block has one of these. A tool's own data may have a block's type too, as a directory listing has `file`.
const PAYLOADS: &[&str] = &[
    "text",
    "source",
    "data",
    "image",
    "image_url",
    "input_audio",
    "audio_url",
    "video_url",
    "file",
    "file_id",
    "file_data",
    "file_url",
    "tool_name",
];

/// What the objects around a text say about it.
#[derive(Clone, Copy)]
struct Around<'a> {
    kind: Kind,
    call_id: Option<Json<'a>>,
    tool: Option<Json<'a>>,
}

pub fn message(json: Json<'_>) -> Message<'_> {
    let mut message = content(json, Role::User);
    let is_result = |part: &Part<'_>| part.kind == Kind::ToolResult;
    if message.role == Role::User && !message.parts.is_empty() && message.parts.iter().all(is_result) {
        message.role = Role::Tool;
    }
    message
}

pub fn content(json: Json<'_>, role: Role) -> Message<'_> {
    let mut message = Message { role, parts: Vec::new(), has_media: false, json };
    message.read(json, Around { kind: Kind::Text, call_id: None, tool: None });
    message
}

pub fn tool_names(tool: Json<'_>) -> Vec<String> {
    let mut names = Vec::new();
    for (key, value) in members(tool) {
        match &*key {
            b"name" => names.push(decode(value).into_owned()),
            b"function" | b"custom" => names.extend(tool_names(value)),
            b"tools" => names.extend(value.items().flat_map(tool_names)),
            _ => {}
        }
    }
    if names.is_empty() {
        names.push(tool.get("type").map(decode).unwrap_or_default().into_owned());
    }
    names
}

impl<'a> Message<'a> {
    fn read(&mut self, value: Json<'a>, around: Around<'a>) {
        if value.is_string() {
            self.push(value, around);
        } else if value.is_array() {
            value.items().for_each(|item| self.read(item, around));
        } else if value.is_object() {
            self.read_object(value, around);
        }
    }

    /// A tool's result should be text or content blocks. Some servers take any JSON, and show the model all of it.
    fn read_result(&mut self, value: Json<'a>, around: Around<'a>) {
        let is_block = |item: Json<'_>| {
            item.get("type").is_some_and(|kind| BLOCKS.contains(&&*decode(kind)))
                && PAYLOADS.iter().any(|key| item.get(key).is_some())
        };
        if value.is_array() {
            value.items().filter(|item| !item.is_null()).for_each(|item| self.read_result(item, around));
        } else if is_block(value) {
            self.read_object(value, around);
        } else {
            self.push(value, around);
        }
    }

    fn push(&mut self, value: Json<'a>, Around { kind, call_id, tool }: Around<'a>) {
        self.parts.push(Part { kind, value, call_id, tool });
    }

    fn read_object(&mut self, object: Json<'a>, mut around: Around<'a>) {
        let fields: SmallVec<[_; 4]> = members(object).collect();
        let field = |name: &str| fields.iter().rfind(|(key, _)| **key == *name.as_bytes()).map(|(_, value)| *value);
        let (kind, role) = (field("type").map(decode).unwrap_or_default(), field("role").map(decode));
        let is_result = kind.ends_with("_output") || kind.ends_with("tool_result");
        let has_tool_role = matches!(role.as_deref(), Some("tool" | "function"));
        if std::ptr::eq(object.raw(), self.json.raw()) {
            self.role = role_of(role, &kind, is_result).unwrap_or(self.role);
            around.kind = if self.role == Role::Tool { Kind::ToolResult } else { around.kind };
        }
        if is_result {
            around.kind = Kind::ToolResult;
        } else if kind == "reasoning" {
            around.kind = Kind::Reasoning;
        }
        let own_id =
            field("id").filter(|_| !matches!(&*kind, "" | "message" | "reasoning") || field("function").is_some());
        around.call_id =
            ["call_id", "tool_call_id", "tool_use_id"].into_iter().find_map(field).or(own_id).or(around.call_id);
        let is_signed = field("signature").is_some_and(|signature| !signature.is_blank());
        self.has_media |=
            is_signed || ["image", "audio", "file", "redacted", "base64"].iter().any(|word| kind.contains(word));

        let is_clients_result = has_tool_role || CLIENTS_RESULTS.contains(&&*kind);

        let as_kind = |kind| Around { kind, ..around };
        let as_call = |kind| Around { kind, tool: field("name"), ..around };
        for (key, value) in &fields {
            match &**key {
                b"thinking" | b"text" if is_signed && (kind == "thinking" || kind == "reasoning.text") => {}
                b"content" | b"output" if is_clients_result => self.read_result(*value, as_kind(Kind::ToolResult)),
                b"content" | b"text" | b"source" | b"summary" | b"stdout" | b"stderr" | b"title" | b"context" => {
                    self.read(*value, around);
                }
                b"tool_calls" | b"function" | b"function_call" | b"custom" => self.read(*value, around),
                b"data" if kind == "text" => self.read(*value, around),
                b"encrypted_content" if is_summary(*value) => self.push(*value, around),
                b"variables" => value.members().for_each(|(_, variable)| self.read(variable, around)),
                b"output" => self.read(*value, as_kind(Kind::ToolResult)),
                b"refusal" => self.read(*value, as_kind(Kind::Refusal)),
                b"thinking" | b"reasoning" | b"reasoning_content" | b"reasoning_details" => {
                    self.read(*value, as_kind(Kind::Reasoning));
                }
                b"input" if value.is_string() => self.push(*value, as_call(Kind::ToolInput)),
                b"arguments" | b"input" | b"action" | b"operation" => self.push(*value, as_call(Kind::Arguments)),
                _ => {}
            }
        }
    }
}

fn role_of(role: Option<Cow<'_, str>>, kind: &str, is_result: bool) -> Option<Role> {
    Some(match role.as_deref() {
        Some("system" | "developer") => Role::System,
        Some("assistant") => Role::Assistant,
        Some("tool" | "function") => Role::Tool,
        None if is_result => Role::Tool,
        None if kind == "reasoning" || kind.ends_with("_call") => Role::Assistant,
        _ => return None,
    })
}
