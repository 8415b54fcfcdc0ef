//! The shared form, into a Responses answer for a client.

use crate::wire::shared::seal::MARK;
use crate::wire::shared::write::{Put, Raw, compact, item, member, put};
use crate::wire::shared::{Answer, Block, BlockKind, Frames, Stop, Text, Writer, openai};
use crate::wire::{Class, Request};

/// The settings that a response repeats, with their defaults.
const ECHOED: &[(&str, &str)] = &[
    ("temperature", "null"),
    ("top_p", "null"),
    ("max_output_tokens", "null"),
    ("tool_choice", "\"auto\""),
    ("parallel_tool_calls", "true"),
    ("metadata", "{}"),
];

pub struct AnswerWriter {
    echo: Vec<u8>,
    sequence: u64,
}

/// An item's id, from its answer and position.
struct ItemId<'a>(&'a Answer, BlockKind, usize);

pub fn response_id(answer: &Answer) -> String {
    ["resp_", MARK, &answer.nonce].concat()
}

impl AnswerWriter {
    pub fn new(request: &Request) -> Self {
        let mut echo = Vec::with_capacity(192);
        for (name, default) in ECHOED {
            let sent = request.get(name).map(compact);
            member(&mut echo, name, Some(Raw(sent.as_deref().unwrap_or(default.as_bytes()))));
        }
        Self { echo, sequence: 0 }
    }

    pub(super) fn event(
        &mut self,
        class: Class,
        kind: &str,
        frames: &mut Frames,
        members: impl FnOnce(&Self, &mut Vec<u8>),
    ) {
        frames.push(class, |out| {
            put!(out, "event: response.", kind, "\ndata: {\"type\":\"response.", kind, r#"","sequence_number":"#);
            put!(out, self.sequence, ",");
            members(self, out);
            put!(out, "}");
        });
        self.sequence += 1;
    }

    /// An event about the inside of the answer's last item.
    fn inner(
        &mut self,
        class: Class,
        kind: &str,
        answer: &Answer,
        frames: &mut Frames,
        rest: impl FnOnce(&mut Vec<u8>),
    ) {
        let block = answer.blocks.last().map(|block| block.kind).unwrap_or_default();
        self.event(class, kind, frames, |_, out| {
            put!(
                out,
                r#""item_id":"#,
                ItemId(answer, block, answer.position()),
                r#","output_index":"#,
                answer.position()
            );
            match block {
                BlockKind::Text | BlockKind::Refusal => put!(out, r#","content_index":0"#),
                BlockKind::Thought => put!(out, r#","summary_index":0"#),
                BlockKind::Call | BlockKind::CustomCall => {}
            }
            rest(out);
        });
    }

    fn item_event(&mut self, class: Class, done: bool, answer: &Answer, block: &Block, frames: &mut Frames) {
        self.event(class, if done { "output_item.done" } else { "output_item.added" }, frames, |_, out| {
            put!(out, r#""output_index":"#, answer.position(), r#","item":"#);
            output_item(answer, answer.position(), block, done, out);
        });
    }

    pub(super) fn response(&self, answer: &Answer, done: bool, out: &mut Vec<u8>, items: impl FnOnce(&mut Vec<u8>)) {
        put!(out, r#"{"id":""#, response_id(answer).as_str(), r#"","object":"response","created_at":"#);
        put!(out, answer.created, r#","model":"#, Text(&answer.model), r#","status":""#);
        match cut_by(answer).filter(|_| done) {
            Some(reason) => put!(out, r#"incomplete","incomplete_details":{"reason":""#, reason, "\"}"),
            None => put!(out, if done { "completed" } else { "in_progress" }, r#"","incomplete_details":null"#),
        }
        put!(out, r#","error":null,"instructions":null,"tools":[],"store":false"#, Raw(&self.echo), r#","output":["#);
        items(out);
        put!(out, "]");
        if let Some(usage) = answer.usage.filter(|_| done) {
            item!(out, r#""usage":"#);
            openai::put_usage(usage, ["input", "output"], out);
        }
        put!(out, "}");
    }

    fn lifecycle(&mut self, class: Class, kind: &str, answer: &Answer, frames: &mut Frames) {
        self.event(class, kind, frames, |writer, out| {
            put!(out, r#""response":"#);
            writer.response(answer, class == Class::End, out, |out| output_items(answer, out));
        });
    }
}

impl Writer for AnswerWriter {
    fn whole(&self, answer: &Answer, out: &mut Vec<u8>) {
        self.response(answer, true, out, |out| output_items(answer, out));
    }

    fn repeats_text(&self) -> bool {
        true
    }

    fn begin(&mut self, answer: &Answer, frames: &mut Frames) {
        self.lifecycle(Class::Opening, "created", answer, frames);
        self.lifecycle(Class::Opening, "in_progress", answer, frames);
    }

    fn open(&mut self, answer: &Answer, block: &Block, frames: &mut Frames) {
        let class = if block.kind.is_call() { Class::Content } else { Class::Opening };
        self.item_event(class, false, answer, block, frames);
        let kind = match block.kind {
            BlockKind::Text | BlockKind::Refusal => "content_part.added",
            BlockKind::Thought if block.seal.is_empty() => "reasoning_summary_part.added",
            _ => return,
        };
        self.inner(class, kind, answer, frames, |out| item!(out, r#""part":"#, Content(block)));
    }

    fn delta(&mut self, answer: &Answer, block: &Block, text: Text<'_>, frames: &mut Frames) {
        let (kind, rest) = match block.kind {
            BlockKind::Text => ("output_text.delta", r#","logprobs":[]"#),
            BlockKind::Refusal => ("refusal.delta", ""),
            BlockKind::Thought => ("reasoning_summary_text.delta", ""),
            BlockKind::Call => ("function_call_arguments.delta", ""),
            BlockKind::CustomCall => ("custom_tool_call_input.delta", ""),
        };
        self.inner(Class::Content, kind, answer, frames, |out| item!(out, r#""delta":"#, text, rest));
    }

    fn close(&mut self, answer: &Answer, block: &Block, frames: &mut Frames) {
        let (kind, key, part) = match block.kind {
            BlockKind::Text => ("output_text.done", r#""logprobs":[],"text":"#, Some("content_part.done")),
            BlockKind::Refusal => ("refusal.done", r#""refusal":"#, Some("content_part.done")),
            BlockKind::Thought => ("reasoning_summary_text.done", r#""text":"#, Some("reasoning_summary_part.done")),
            BlockKind::Call => ("function_call_arguments.done", r#""arguments":"#, None),
            BlockKind::CustomCall => ("custom_tool_call_input.done", r#""input":"#, None),
        };
        if block.kind != BlockKind::Thought || !block.body.is_empty() {
            self.inner(Class::Content, kind, answer, frames, |out| {
                item!(out, key, Text(&block.body));
                member(out, "name", (block.kind == BlockKind::Call).then_some(Text(&block.name)));
            });
            if let Some(kind) = part {
                self.inner(Class::Content, kind, answer, frames, |out| item!(out, r#""part":"#, Content(block)));
            }
        }
        self.item_event(Class::Content, true, answer, block, frames);
    }

    fn end(&mut self, answer: &Answer, frames: &mut Frames) {
        self.lifecycle(Class::End, if cut_by(answer).is_some() { "incomplete" } else { "completed" }, answer, frames);
    }
}

pub(super) fn cut_by(answer: &Answer) -> Option<&'static str> {
    match answer.stop {
        Stop::Length => Some("max_output_tokens"),
        Stop::Filtered => Some("content_filter"),
        Stop::End | Stop::ToolCalls => None,
    }
}

fn output_items(answer: &Answer, out: &mut Vec<u8>) {
    for (position, block) in answer.blocks.iter().enumerate() {
        item!(out, "");
        output_item(answer, position, block, true, out);
    }
}

fn output_item(answer: &Answer, position: usize, block: &Block, done: bool, out: &mut Vec<u8>) {
    let status = Text(match done {
        false => b"in_progress",
        true if position == answer.position() && cut_by(answer).is_some() => b"incomplete",
        true => b"completed",
    });
    let content = (done && !block.body.is_empty()).then_some(Content(block));
    put!(out, r#"{"id":"#, ItemId(answer, block.kind, position), r#","type":"#);
    match block.kind {
        BlockKind::Text | BlockKind::Refusal => {
            put!(out, r#""message","role":"assistant","status":"#, status, r#","content":"#, content.as_slice());
        }
        BlockKind::Thought => {
            put!(out, r#""reasoning","summary":"#, content.as_slice());
            member(out, "encrypted_content", done.then_some(Text(&block.seal)));
        }
        BlockKind::Call => put!(out, r#""function_call","arguments":"#, Text(&block.body)),
        BlockKind::CustomCall => put!(out, r#""custom_tool_call","input":"#, Text(&block.body)),
    }
    if block.kind.is_call() {
        item!(out, r#""status":"#, status, r#","call_id":"#, Text(&block.call_id), r#","name":"#, Text(&block.name));
        member(out, "namespace", Text(&block.namespace).filled());
    }
    put!(out, "}");
}

/// The one part inside a message or a reasoning item.
struct Content<'a>(&'a Block);

impl Put for Content<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        let opening = match self.0.kind {
            BlockKind::Refusal => r#"{"type":"refusal","refusal":"#,
            BlockKind::Thought => r#"{"type":"summary_text","text":"#,
            _ => r#"{"type":"output_text","annotations":[],"logprobs":[],"text":"#,
        };
        put!(out, opening, Text(&self.0.body), "}");
    }
}

impl Put for ItemId<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        let prefix = match self.1 {
            BlockKind::Text | BlockKind::Refusal => "\"msg_",
            BlockKind::Thought => "\"rs_",
            BlockKind::Call => "\"fc_",
            BlockKind::CustomCall => "\"ctc_",
        };
        put!(out, prefix, MARK, self.0.nonce.as_str(), self.2, "\"");
    }
}
