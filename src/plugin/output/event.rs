//! One event: its bytes, and the texts in them.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use super::ToolCall;
use crate::plugin::text::{Kind, encode, span, splice};
use crate::wire::json::{Json, JsonError, quote};
use crate::wire::sse::Frame;
use crate::wire::{Class, Dialect, Endpoint};

/// One run of text in an answer. A stream sends it in pieces, and may interleave it with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub kind: Kind,
    /// The choice, the content block or the output item.
    pub slot: u32,
    /// Tells apart the lanes of one kind in a slot.
    pub part: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    End,
    Length,
    ToolCalls,
    /// The provider's safety filter, or a refusal that it marks as one.
    Filtered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Piece,
    /// All of its lane.
    Whole,
    /// Repeats what earlier events have said in this lane. Plugins do not see it; it follows their edits.
    Recap(Lane),
}

#[derive(Clone, Debug)]
pub struct Text {
    pub lane: Lane,
    pub(super) form: Form,
    pub(super) value: String,
    pub(super) span: Range<usize>,
    /// Whether `value` is no longer what the bytes say.
    pub(super) dirty: bool,
    /// Whether the answer now says something else, as opposed to saying it in another event.
    pub(super) edited: bool,
}

impl Text {
    pub fn get(&self) -> &str {
        &self.value
    }

    pub fn set(&mut self, text: impl Into<String>) {
        let text = text.into();
        self.edited |= text != self.value;
        self.put(text);
    }

    pub(super) fn put(&mut self, text: String) {
        self.dirty |= text != self.value;
        self.value = text;
    }

    pub(super) fn add_to(&self, lane: &mut String) {
        if self.form != Form::Piece {
            lane.clear();
        }
        lane.push_str(&self.value);
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub(super) endpoint: Endpoint,
    pub(in crate::plugin) class: Class,
    pub(super) bytes: Bytes,
    /// Where the JSON is in `bytes`.
    pub(super) data: Range<usize>,
    pub(super) texts: SmallVec<[Text; 1]>,
    pub(super) calls: Vec<ToolCall>,
    /// These spell the text out once more, so they go when it changes.
    pub(super) logprobs: Vec<Range<usize>>,
    pub(super) opens: Option<u32>,
    pub(super) closes: SmallVec<[u32; 2]>,
    pub(super) stop: Option<Stop>,
}

impl Event {
    pub(in crate::plugin) fn bare(endpoint: Endpoint, class: Class, bytes: Bytes) -> Self {
        let (texts, calls, logprobs, closes) = Default::default();
        Self { endpoint, class, bytes, data: 0..0, texts, calls, logprobs, opens: None, closes, stop: None }
    }

    /// Reads one frame of a stream that `endpoint` answers with.
    pub fn from_frame(endpoint: Endpoint, class: Class, bytes: Bytes) -> Result<Self, JsonError> {
        let Frame { name, data } = Frame::parse(&bytes);
        let Some(data) = data.filter(|data| !matches!(data.trim_ascii(), b"" | b"[DONE]") && class != Class::Filler)
        else {
            return Ok(Self::bare(endpoint, class, bytes));
        };
        let Some(range) = span(&bytes, data.trim_ascii()) else {
            let one_line: Vec<_> = data.iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }).collect();
            let name = if name.is_empty() { Vec::new() } else { [b"event: ", name, b"\n"].concat() };
            return Self::from_frame(endpoint, class, [&name[..], b"data: ", &one_line, b"\n\n"].concat().into());
        };
        Self { data: range, ..Self::bare(endpoint, class, bytes) }.read(false)
    }

    /// Reads a plain answer.
    pub fn from_body(endpoint: Endpoint, body: Bytes) -> Result<Self, JsonError> {
        let data = span(&body, body.trim_ascii()).unwrap_or_default();
        Self { data, ..Self::bare(endpoint, Class::End, body) }.read(true)
    }

    pub fn class(&self) -> Class {
        self.class
    }

    /// Whether the answer ends here.
    pub fn is_last(&self) -> bool {
        self.class == Class::End
    }

    /// As it arrived, in the caller's dialect, for what this view leaves out.
    pub fn json(&self) -> Json<'_> {
        Json::trusted(self.bytes.get(self.data.clone()).unwrap_or_default())
    }

    /// What is new in this event: text, reasoning and tool arguments.
    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        self.texts.iter().filter(|text| !matches!(text.form, Form::Recap(_)))
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        self.texts.iter_mut().filter(|text| !matches!(text.form, Form::Recap(_)))
    }

    /// What the user would read.
    pub fn text(&self) -> String {
        self.texts().filter(|text| text.lane.kind == Kind::Text).map(Text::get).collect()
    }

    /// Replaces what the user would read. Returns false if the event has none to replace.
    pub fn set_text(&mut self, text: &str) -> bool {
        replace(self.texts_mut().filter(|text| text.lane.kind == Kind::Text), text)
    }

    /// The tool calls that this event names, without their arguments.
    pub fn calls(&self) -> &[ToolCall] {
        &self.calls
    }

    pub fn stop(&self) -> Option<Stop> {
        self.stop
    }

    /// Whether no more of `lane` follows this event.
    pub fn ends(&self, lane: Lane) -> bool {
        let moved_on = |other: Lane| other.slot == lane.slot && other.kind > lane.kind && !lane.kind.is_call();
        self.is_last()
            || self.closes.contains(&lane.slot)
            || self.texts().map(|text| text.lane).chain(self.calls.iter().map(|call| call.lane)).any(moved_on)
    }

    /// A new event that adds `text` to a lane of which this event has a piece, and says nothing else.
    pub fn sequel(&self, lane: Lane, text: &str) -> Result<Self, JsonError> {
        let (Lane { kind, slot, part }, text) = (lane, quote(text));
        let frame = match self.endpoint.dialect() {
            Dialect::Anthropic => {
                let (kind, key) = match kind {
                    Kind::Reasoning => ("thinking", "thinking"),
                    Kind::Arguments | Kind::ToolInput => ("input_json", "partial_json"),
                    _ => ("text", "text"),
                };
                let delta = format!(r#""index":{slot},"delta":{{"type":"{kind}_delta","{key}":{text}}}"#);
                named_frame("content_block_delta", &delta)
            }
            Dialect::Responses => {
                let kind = self.json().get("type").and_then(Json::as_str).unwrap_or_default();
                let kept = self.members_but(&["type", "delta", "logprobs", "obfuscation"]);
                let logprobs = if self.json().get("logprobs").is_some() { r#","logprobs":[]"# } else { "" };
                named_frame(&kind, &format!(r#"{kept}"delta":{text}{logprobs}"#))
            }
            _ if self.endpoint == Endpoint::Completions => self.chunk(slot, &format!(r#""text":{text}"#), "null"),
            _ => {
                let delta = match (kind, part) {
                    (Kind::Reasoning, 0) => format!(r#""reasoning_content":{text}"#),
                    (Kind::Reasoning, 1) => format!(r#""reasoning":{text}"#),
                    (Kind::Reasoning, _) => format!(
                        r#""reasoning_details":[{{"index":{},"type":"reasoning.text","text":{text}}}]"#,
                        part - 2
                    ),
                    (Kind::Refusal, _) => format!(r#""refusal":{text}"#),
                    (Kind::Arguments, u32::MAX) => format!(r#""function_call":{{"arguments":{text}}}"#),
                    (Kind::Arguments, _) => {
                        format!(r#""tool_calls":[{{"index":{part},"function":{{"arguments":{text}}}}}]"#)
                    }
                    (Kind::ToolInput, _) => format!(r#""tool_calls":[{{"index":{part},"custom":{{"input":{text}}}}}]"#),
                    (_, 0) => format!(r#""content":{text}"#),
                    _ => format!(r#""audio":{{"transcript":{text}}}"#),
                };
                self.chunk(slot, &format!(r#""delta":{{{delta}}}"#), "null")
            }
        };
        Self::from_frame(self.endpoint, Class::Content, frame)
    }

    /// A chat or completions chunk with this one's id and model.
    pub(super) fn chunk(&self, slot: u32, says: &str, finish: &str) -> Bytes {
        let head = self.members_but(&["choices", "usage", "obfuscation"]);
        format!("data: {{{head}\"choices\":[{{\"index\":{slot},{says},\"finish_reason\":{finish}}}]}}\n\n").into()
    }

    fn members_but(&self, left_out: &[&str]) -> String {
        members_but(self.json(), left_out)
    }

    pub(in crate::plugin) fn is_edited(&self) -> bool {
        self.texts.iter().any(|text| text.edited)
    }

    pub(in crate::plugin) fn size(&self) -> usize {
        self.bytes.len() + size_of::<Self>()
    }

    /// The bytes, with the edits.
    pub(in crate::plugin) fn render(&self) -> Bytes {
        let texts = self.texts.iter().filter(|text| text.dirty);
        let mut changes: SmallVec<[_; 2]> = texts.map(|text| (text.span.clone(), Some(text.get()))).collect();
        if changes.is_empty() {
            return self.bytes.clone();
        }
        changes.extend(self.logprobs.iter().map(|range| (range.clone(), None)));
        changes.sort_by_key(|(range, _)| range.start);
        let mut out = Vec::with_capacity(self.bytes.len() + 32);
        splice(&self.bytes, changes, &mut out, |text, old, out| match text {
            Some(text) => encode(text, old, out),
            None => out.extend_from_slice(if old.starts_with(b"[") { b"[]" } else { b"null" }),
        });
        out.into()
    }
}

/// Gives the first of `texts` all of `new`, and empties the rest.
pub(super) fn replace<'a>(texts: impl Iterator<Item = &'a mut Text>, new: &str) -> bool {
    let mut first = None;
    for text in texts {
        let repeats = first == Some(text.lane) && text.form == Form::Whole;
        text.set(if first.is_none() || repeats { new } else { "" });
        first.get_or_insert(text.lane);
    }
    first.is_some()
}

/// An object's other members, each followed by a comma.
pub(super) fn members_but(object: Json<'_>, left_out: &[&str]) -> String {
    let kept = object.members().filter(|(key, _)| !left_out.iter().any(|name| name.as_bytes() == *key));
    let bytes: Vec<_> = kept.flat_map(|(key, value)| [b"\"", key, b"\":", value.raw(), b","].concat()).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(super) fn named_frame(kind: &str, members: &str) -> Bytes {
    let comma = if members.is_empty() { "" } else { "," };
    format!("event: {}\ndata: {{\"type\":{}{comma}{members}}}\n\n", kind.escape_default(), quote(kind)).into()
}
