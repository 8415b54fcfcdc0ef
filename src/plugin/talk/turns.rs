//! Where a list of messages can be cut without becoming invalid.

use std::ops::Range;

use foldhash::HashMap;

use crate::plugin::{Kind, Message, Role};
use crate::wire::json::Json;

/// Messages that stay or go together.
#[derive(Clone, Debug)]
pub struct Block {
    pub kind: BlockKind,
    pub messages: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// A system message, or a provider's own summary.
    Standing,
    /// The user's message, with which a turn begins.
    Opening,
    /// Tool calls, with the reasoning before them and their results.
    Round,
    Answer,
}

pub fn blocks(messages: &[Message<'_>]) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut calls = HashMap::default();
    for (position, message) in messages.iter().enumerate() {
        let kind = kind_of(message, blocks.last().is_some_and(|last| last.kind == BlockKind::Answer));
        let mut start = position;
        for part in &message.parts {
            match part.call_id() {
                Some(id) if part.kind.is_call() => _ = calls.insert(id, position),
                Some(id) if kind == BlockKind::Round => start = start.min(calls.remove(&id).unwrap_or(position)),
                _ => {}
            }
        }
        let joins = match blocks.last().map(|last| last.kind) {
            Some(BlockKind::Answer) => matches!(kind, BlockKind::Answer | BlockKind::Round),
            last => last == Some(BlockKind::Round) && kind == BlockKind::Round,
        };
        start = start.min(position - usize::from(joins));
        while let Some(joined) = blocks.pop_if(|last| last.messages.end > start) {
            start = start.min(joined.messages.start);
        }
        blocks.push(Block { kind, messages: start..position + 1 });
    }
    blocks
}

fn kind_of(message: &Message<'_>, follows_answer: bool) -> BlockKind {
    let is = |json: Json<'_>, kind: &str| json.get("type").and_then(Json::as_str).is_some_and(|own| own == kind);
    let has = |wanted: fn(Kind) -> bool| message.parts.iter().any(|part| wanted(part.kind));
    // A result that is empty, or only an image, has no text to be known by.
    let has_silent_result = || {
        let content = message.json.get("content").filter(|content| content.is_array());
        content.is_some_and(|content| content.items().any(|part| is(part, "tool_result")))
    };
    match message.role {
        Role::System => BlockKind::Standing,
        Role::Assistant => BlockKind::Answer,
        Role::Tool => BlockKind::Round,
        Role::User if has(|kind| kind == Kind::ToolResult) || follows_answer && has_silent_result() => BlockKind::Round,
        Role::User if has(|kind| kind == Kind::Text) || message.json.get("role").is_some() => BlockKind::Opening,
        Role::User if is(message.json, "compaction") => BlockKind::Standing,
        // Responses has items with no role for what the provider's own tools did.
        Role::User => BlockKind::Answer,
    }
}
