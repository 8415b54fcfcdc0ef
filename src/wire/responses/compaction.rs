//! Compaction, for a provider that has none: its model writes a summary, and the client keeps that in a `compaction`
//! item. The gateway stores nothing, and any provider can go on from the summary.

use super::write_answer::{AnswerWriter, cut_by, response_id};
use crate::wire::json::Json;
use crate::wire::shared::read::Field;
use crate::wire::shared::seal::{MARK, SUMMARY};
use crate::wire::shared::write::{Comma, Raw, item, put};
use crate::wire::shared::{Answer, Block, BlockKind, Entry, Frames, Part, Prompt, Role, Stop, Text, Writer, openai};
use crate::wire::{Class, Endpoint, Request};

const INSTRUCTION: Text<'static> = Text(
    b"The conversation above is about to be replaced by a summary, from which you will carry on. Write that summary now. \
      Give the user's goal and constraints, the decisions made, what has been done and found, and what remains to do. \
      Keep the exact names, paths, commands, numbers and errors that are still needed. Include what any earlier summary \
      said that still matters. Reply with the summary alone, and call no tool.",
);
pub const INTRODUCTION: Text<'static> =
    Text(b"The earlier part of this conversation was replaced by the following summary. Carry on from it.\\n\\n");

/// The user's latest messages stay beside the summary, up to this size.
const KEPT_BYTES: usize = 64 << 10;

/// The summary in an `encrypted_content`, if it is one of ours.
pub(in crate::wire) fn summary(sealed: Text<'_>) -> Option<Text<'_>> {
    sealed.0.strip_prefix(SUMMARY.as_bytes()).map(Text)
}

/// Whether an `encrypted_content` is one of ours, and so is text that a model will read.
pub fn is_summary(sealed: Json<'_>) -> bool {
    Text::of(sealed).and_then(summary).is_some()
}

/// Turns a conversation into the request for its summary.
pub fn ask_for_summary(prompt: &mut Prompt<'_>) {
    prompt.entries.push(Entry::new(Role::User, Part::Text(INSTRUCTION)));
    prompt.tools.clear();
    prompt.format = None;
}

pub struct CompactionWriter {
    events: AnswerWriter,
    /// For `/responses/compact`, whose output replaces the history: each message's role and parts, as JSON.
    kept: Option<Vec<(&'static str, Vec<u8>)>>,
}

impl CompactionWriter {
    pub fn new(request: &Request) -> Self {
        let kept = (request.endpoint() == Endpoint::Compact).then(|| kept_messages(Field(request.sent_input())));
        Self { events: AnswerWriter::new(request), kept }
    }
}

fn kept_messages(input: Field<'_>) -> Vec<(&'static str, Vec<u8>)> {
    let parts = |content: Field<'_>| match content.0.filter(|content| content.is_array()) {
        Some(list) => list.raw().to_vec(),
        None => [br#"[{"type":"input_text","text":""#, content.word(), br#""}]"#].concat(),
    };
    let messages = input.items().filter_map(|item| {
        let [role, content] = item.pick(&["role", "content"]);
        let role = ["user", "developer", "system"].into_iter().find(|name| name.as_bytes() == role.word())?;
        Some((role, parts(content)))
    });
    let mut messages: Vec<_> = messages.chain(input.text().filled().map(|_| ("user", parts(input)))).collect();
    let mut room = KEPT_BYTES;
    messages.reverse();
    messages.retain(|(role, parts)| *role != "user" || room.checked_sub(parts.len()).map(|left| room = left).is_some());
    messages.reverse();
    messages
}

fn compaction_item(answer: &Answer, out: &mut Vec<u8>) {
    put!(out, r#"{"id":"cmp_"#, MARK, answer.nonce.as_str(), r#"","type":"compaction","encrypted_content":""#, SUMMARY);
    answer.bodies(BlockKind::Text).for_each(|text| put!(out, Raw(text.0)));
    put!(out, "\"}");
}

impl Writer for CompactionWriter {
    /// The client would throw its history away for it.
    fn objection(&self, answer: &Answer) -> Option<&'static str> {
        let is_empty = answer.bodies(BlockKind::Text).all(Text::is_blank);
        // Text beside a tool call is the next step of the work, and no summary.
        let carries_on = answer.stop == Stop::ToolCalls || answer.blocks.iter().any(|block| block.kind.is_call());
        (is_empty || carries_on || cut_by(answer).is_some())
            .then_some("the model did not write a whole summary of the conversation")
    }

    fn whole(&self, answer: &Answer, out: &mut Vec<u8>) {
        let Some(kept) = &self.kept else {
            return self.events.response(answer, true, out, |out| compaction_item(answer, out));
        };
        put!(out, r#"{"id":""#, response_id(answer).as_str(), r#"","object":"response.compaction","created_at":"#);
        put!(out, answer.created, r#","output":["#);
        for (position, (role, parts)) in kept.iter().enumerate() {
            item!(out, r#"{"id":"msg_"#, MARK, answer.nonce.as_str(), position, r#"","type":"message","#);
            put!(out, r#""status":"completed","role":""#, *role, r#"","content":"#, Raw(parts), "}");
        }
        put!(out, Comma);
        compaction_item(answer, out);
        put!(out, r#"],"usage":"#);
        openai::put_usage(answer.usage.unwrap_or_default(), ["input", "output"], out);
        put!(out, "}");
    }

    fn repeats_text(&self) -> bool {
        true
    }

    fn begin(&mut self, answer: &Answer, frames: &mut Frames) {
        self.events.begin(answer, frames);
    }

    fn open(&mut self, _: &Answer, _: &Block, _: &mut Frames) {}
    fn delta(&mut self, _: &Answer, _: &Block, _: Text<'_>, _: &mut Frames) {}
    fn close(&mut self, _: &Answer, _: &Block, _: &mut Frames) {}

    fn end(&mut self, answer: &Answer, frames: &mut Frames) {
        for kind in ["output_item.added", "output_item.done"] {
            self.events.event(Class::Content, kind, frames, |_, out| {
                put!(out, r#""output_index":0,"item":"#);
                compaction_item(answer, out);
            });
        }
        self.events.event(Class::End, "completed", frames, |events, out| {
            put!(out, r#""response":"#);
            events.response(answer, true, out, |out| compaction_item(answer, out));
        });
    }
}
