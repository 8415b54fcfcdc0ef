//! The shared form, into a Messages answer for a client.

use crate::wire::Class;
use crate::wire::shared::seal::{Seal, SealKind};
use crate::wire::shared::write::{item, put};
use crate::wire::shared::{Answer, Block, BlockKind, Frames, Stop, Text, Writer};

pub struct AnswerWriter;

impl Writer for AnswerWriter {
    fn whole(&self, answer: &Answer, out: &mut Vec<u8>) {
        head(answer, out);
        for block in &answer.blocks {
            item!(out, "");
            content_block(block, signature(block), out);
        }
        put!(out, "],");
        stop(answer, out);
        usage(answer, out);
        put!(out, "}");
    }

    fn begin(&mut self, answer: &Answer, frames: &mut Frames) {
        event(Class::Opening, "message_start", frames, |out| {
            item!(out, r#""message":"#);
            head(answer, out);
            put!(out, r#"],"stop_reason":null,"stop_sequence":null"#);
            usage(answer, out);
            put!(out, "}");
        });
    }

    fn open(&mut self, answer: &Answer, block: &Block, frames: &mut Frames) {
        let class = if block.kind.is_call() || redacted(block).is_some() { Class::Content } else { Class::Opening };
        event(class, "content_block_start", frames, |out| {
            item!(out, r#""index":"#, answer.position(), r#","content_block":"#);
            content_block(block, Text::default(), out);
        });
    }

    fn delta(&mut self, answer: &Answer, block: &Block, text: Text<'_>, frames: &mut Frames) {
        let opening = match block.kind {
            BlockKind::Text | BlockKind::Refusal => r#""text_delta","text":"#,
            BlockKind::Thought => r#""thinking_delta","thinking":"#,
            BlockKind::Call | BlockKind::CustomCall => r#""input_json_delta","partial_json":"#,
        };
        delta(answer, opening, text, frames);
    }

    fn close(&mut self, answer: &Answer, block: &Block, frames: &mut Frames) {
        if block.kind == BlockKind::Thought && redacted(block).is_none() {
            delta(answer, r#""signature_delta","signature":"#, signature(block), frames);
        }
        event(Class::Content, "content_block_stop", frames, |out| item!(out, r#""index":"#, answer.position()));
    }

    fn end(&mut self, answer: &Answer, frames: &mut Frames) {
        event(Class::Content, "message_delta", frames, |out| {
            item!(out, r#""delta":{"#);
            stop(answer, out);
            put!(out, "}");
            usage(answer, out);
        });
        event(Class::End, "message_stop", frames, |_| {});
    }
}

fn event(class: Class, kind: &str, frames: &mut Frames, members: impl FnOnce(&mut Vec<u8>)) {
    frames.push(class, |out| {
        put!(out, "event: ", kind, "\ndata: {\"type\":\"", kind, "\"");
        members(out);
        put!(out, "}");
    });
}

fn delta(answer: &Answer, opening: &str, text: Text<'_>, frames: &mut Frames) {
    event(Class::Content, "content_block_delta", frames, |out| {
        put!(out, r#","index":"#, answer.position(), r#","delta":{"type":"#, opening, text, "}");
    });
}

fn head(answer: &Answer, out: &mut Vec<u8>) {
    put!(out, r#"{"id":"#, Text(&answer.id_or("msg_")), r#","type":"message","role":"assistant","model":"#);
    put!(out, Text(&answer.model), r#","content":["#);
}

/// Claude's own signatures stay as they are, so that they can go to Anthropic untranslated.
fn signature(block: &Block) -> Text<'_> {
    let wrapped = Text(&block.seal);
    Seal::open(wrapped).filter(|seal| seal.is_claudes()).map_or(wrapped, |seal| seal.payload)
}

fn redacted(block: &Block) -> Option<Text<'_>> {
    Seal::open(Text(&block.seal)).filter(|seal| seal.kind == SealKind::Redacted).map(|seal| seal.payload)
}

fn content_block(block: &Block, signature: Text<'_>, out: &mut Vec<u8>) {
    let body = Text(&block.body);
    match (block.kind, redacted(block)) {
        (BlockKind::Text | BlockKind::Refusal, _) => put!(out, r#"{"type":"text","text":"#, body, "}"),
        (BlockKind::Thought, Some(data)) => put!(out, r#"{"type":"redacted_thinking","data":"#, data, "}"),
        (BlockKind::Thought, None) => {
            put!(out, r#"{"type":"thinking","thinking":"#, body, r#","signature":"#, signature, "}");
        }
        (BlockKind::Call | BlockKind::CustomCall, _) => {
            put!(out, r#"{"type":"tool_use","id":"#, Text(&block.call_id), r#","name":"#, Text(&block.name));
            // Arguments that a token limit cut short are no object. The stop reason tells the client so.
            item!(out, r#""input":"#, body.as_object().as_deref().map_or("{}", str::trim), "}");
        }
    }
}

fn stop(answer: &Answer, out: &mut Vec<u8>) {
    let sequence = Text(&answer.stop_sequence).filled().filter(|_| answer.stop == Stop::End);
    let reason = match answer.stop {
        Stop::Length => "max_tokens",
        Stop::ToolCalls => "tool_use",
        Stop::Filtered => "refusal",
        Stop::End if answer.bodies(BlockKind::Refusal).next().is_some() => "refusal",
        Stop::End if sequence.is_some() => "stop_sequence",
        Stop::End => "end_turn",
    };
    put!(out, r#""stop_reason":""#, reason, r#"","stop_sequence":"#, sequence);
}

fn usage(answer: &Answer, out: &mut Vec<u8>) {
    let usage = answer.usage.unwrap_or_default();
    item!(out, r#""usage":{"input_tokens":"#, usage.fresh_input(), r#","output_tokens":"#, usage.output);
    item!(out, r#""cache_read_input_tokens":"#, usage.cached_input);
    item!(out, r#""cache_creation_input_tokens":"#, usage.cache_write);
    if usage.reasoning > 0 {
        item!(out, r#""output_tokens_details":{"thinking_tokens":"#, usage.reasoning, "}");
    }
    put!(out, "}");
}
