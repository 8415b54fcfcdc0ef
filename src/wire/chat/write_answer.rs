//! The shared form, into a chat answer for a client.

use crate::wire::shared::write::{Joined, Raw, item, member, put};
use crate::wire::shared::{Answer, Block, BlockKind, Frames, Stop, Text, Writer, openai};
use crate::wire::{Class, Usage};

pub struct AnswerWriter {
    wants_usage: bool,
    /// How every chunk begins.
    head: Vec<u8>,
    closed_calls: usize,
}

impl AnswerWriter {
    pub fn new(wants_usage: bool) -> Self {
        Self { wants_usage, head: Vec::new(), closed_calls: 0 }
    }

    fn chunk(&self, class: Class, finish: Option<Stop>, frames: &mut Frames, delta: impl FnOnce(&mut Vec<u8>)) {
        frames.push(class, |out| {
            put!(out, Raw(&self.head), r#"{"index":0,"delta":{"#);
            delta(out);
            put!(out, r#"},"finish_reason":"#, finish.map(finish_reason), "}]}");
        });
    }
}

impl Writer for AnswerWriter {
    fn whole(&self, answer: &Answer, out: &mut Vec<u8>) {
        let joined = |kind| answer.bodies(kind).any(|text| !text.is_empty()).then(|| Joined(answer.bodies(kind), ""));
        let mut calls = answer.blocks.iter().filter(|block| block.kind.is_call()).peekable();
        head(answer, "chat.completion", out);
        put!(out, r#"{"index":0,"message":{"role":"assistant","content":"#);
        match joined(BlockKind::Text) {
            None if calls.peek().is_none() && joined(BlockKind::Refusal).is_none() => put!(out, "\"\""),
            text => put!(out, text),
        }
        item!(out, r#""refusal":"#, joined(BlockKind::Refusal));
        member(out, "reasoning_content", joined(BlockKind::Thought));
        details(answer, out);
        if calls.peek().is_some() {
            item!(out, r#""tool_calls":["#);
            for block in calls {
                item!(out, "{");
                call(block, out);
                put!(out, "}");
            }
            put!(out, "]");
        }
        put!(out, r#"},"logprobs":null,"finish_reason":"#, finish_reason(answer.stop), "}]");
        if let Some(counts) = answer.usage {
            usage(counts, out);
        }
        put!(out, "}");
    }

    fn begin(&mut self, answer: &Answer, frames: &mut Frames) {
        put!(&mut self.head, "data: ");
        head(answer, "chat.completion.chunk", &mut self.head);
        self.chunk(Class::Opening, None, frames, |out| put!(out, r#""role":"assistant","content":"""#));
    }

    fn open(&mut self, _: &Answer, block: &Block, frames: &mut Frames) {
        if block.kind.is_call() {
            self.chunk(Class::Content, None, frames, |out| {
                put!(out, r#""tool_calls":[{"index":"#, self.closed_calls);
                call(block, out);
                put!(out, "}]");
            });
        }
    }

    fn delta(&mut self, _: &Answer, block: &Block, text: Text<'_>, frames: &mut Frames) {
        self.chunk(Class::Content, None, frames, |out| match block.kind {
            BlockKind::Text => put!(out, r#""content":"#, text),
            BlockKind::Refusal => put!(out, r#""refusal":"#, text),
            BlockKind::Thought => put!(out, r#""reasoning_content":"#, text),
            BlockKind::Call | BlockKind::CustomCall => {
                let (kind, body) = call_keys(block);
                put!(out, r#""tool_calls":[{"index":"#, self.closed_calls, ",", kind, ":{", body, ":", text, "}}]");
            }
        });
    }

    fn close(&mut self, _: &Answer, block: &Block, _: &mut Frames) {
        self.closed_calls += usize::from(block.kind.is_call());
    }

    fn end(&mut self, answer: &Answer, frames: &mut Frames) {
        self.chunk(Class::Content, Some(answer.stop), frames, |out| details(answer, out));
        if let Some(counts) = answer.usage.filter(|_| self.wants_usage) {
            frames.push(Class::Usage, |out| {
                put!(out, Raw(&self.head), "]");
                usage(counts, out);
                put!(out, "}");
            });
        }
        frames.push(Class::End, |out| put!(out, "data: [DONE]"));
    }
}

fn head(answer: &Answer, object: &str, out: &mut Vec<u8>) {
    put!(out, r#"{"id":"#, Text(&answer.id_or("chatcmpl-")), r#","object":""#, object, r#"","created":"#);
    put!(out, answer.created, r#","model":"#, Text(&answer.model), r#","choices":["#);
}

fn call_keys(block: &Block) -> (Text<'static>, Text<'static>) {
    match block.kind {
        BlockKind::CustomCall => (Text(b"custom"), Text(b"input")),
        _ => (Text(b"function"), Text(b"arguments")),
    }
}

fn call(block: &Block, out: &mut Vec<u8>) {
    let (kind, body) = call_keys(block);
    item!(out, r#""id":"#, Text(&block.call_id), r#","type":"#, kind, ",", kind, r#":{"name":"#, Text(&block.name));
    item!(out, body, ":", Text(&block.body), "}");
}

/// Signatures, in the field that OpenRouter made known. A stream sends them once and whole, since some SDKs join a
/// repeated field and others overwrite it.
fn details(answer: &Answer, out: &mut Vec<u8>) {
    let mut thoughts = answer.blocks.iter().filter(|block| block.kind == BlockKind::Thought).enumerate().peekable();
    if thoughts.peek().is_some() {
        item!(out, r#""reasoning_details":["#);
        for (index, block) in thoughts {
            item!(out, r#"{"index":"#, index, r#","type":"reasoning.text","text":"#, Text(&block.body));
            item!(out, r#""signature":"#, Text(&block.seal), "}");
        }
        put!(out, "]");
    }
}

fn finish_reason(stop: Stop) -> Text<'static> {
    Text(match stop {
        Stop::End => b"stop",
        Stop::Length => b"length",
        Stop::ToolCalls => b"tool_calls",
        Stop::Filtered => b"content_filter",
    })
}

fn usage(usage: Usage, out: &mut Vec<u8>) {
    item!(out, r#""usage":"#);
    openai::put_usage(usage, ["prompt", "completion"], out);
}
