//! Decides which turns are old. It replays the conversation from its start, so that every request of it, on any host
//! and with no state, finds the same cuts: the prompt's prefix changes in steps, and not with each turn.

use std::ops::Range;

use crate::plugin::talk::{Block, BlockKind, blocks};
use crate::plugin::{Conversation, Message};
use crate::wire::json::Json;
use crate::wire::{Endpoint, Request};

/// What the question's excerpts can count on, if the budget is not small.
const RECALL_TOKENS: u64 = 600;

#[derive(Clone, Copy)]
pub struct Budget {
    pub max_tokens: u64,
    pub keep_turns: usize,
}

/// The tokens that the system prompt and the tools leave, and how they are divided.
pub struct Shares {
    pub all: u64,
    /// For turns that are kept whole.
    pub recent: u64,
    /// For what is kept of older turns whatever the question.
    pub digest: u64,
    /// For what bears on the question.
    pub recall: u64,
    /// What older turns get even when the last turns leave nothing.
    pub least: u64,
}

pub struct Layout {
    pub blocks: Vec<Block>,
    /// The position of each turn's first message.
    pub turns: Vec<usize>,
    pub shares: Shares,
    /// The first turn that is kept whole, after each step so far.
    pub cuts: Vec<usize>,
    /// The tokens before each message, and after the last.
    sums: Vec<u64>,
}

impl Layout {
    pub fn of(request: &Request, conversation: &Conversation<'_>, budget: Budget) -> Self {
        let blocks = blocks(&conversation.messages);
        // Several messages of the user's in a row open one turn.
        let runs = blocks.chunk_by(|a, b| a.kind == b.kind).filter(|run| run[0].kind == BlockKind::Opening);
        let turns: Vec<_> = runs.map(|run| run[0].messages.start).collect();
        let mut sums = vec![0];
        conversation.messages.iter().for_each(|message| sums.push(sums[sums.len() - 1] + weigh(message)));

        let is_beside = |name: &str, value: Json<'_>| {
            (value.is_array() || value.is_object()) && !matches!(name, "messages" | "input" | "system" | "metadata")
        };
        let beside = request.fields().filter(|(name, value)| is_beside(name, *value));
        let fixed =
            beside.map(|(_, value)| value.weight().tokens()).sum::<u64>() + turns.first().map_or(0, |at| sums[*at]);
        let all = budget.max_tokens.saturating_sub(fixed);
        let recall = RECALL_TOKENS.min(all / 20 * 9);
        let recent = (all - recall) / 10 * 7;
        let shares = Shares { all, recent, digest: all - recall - recent, recall, least: budget.max_tokens / 8 };

        let mut layout = Self { blocks, turns, shares, cuts: Vec::new(), sums };
        layout.cuts = layout.replay(budget.keep_turns);
        layout
    }

    fn replay(&self, keep_turns: usize) -> Vec<usize> {
        let (mut cuts, mut cut, mut turns) = (Vec::new(), 0, 0_usize);
        for block in &self.blocks {
            turns += usize::from(self.turns.get(turns) == Some(&block.messages.start));
            let end = block.messages.end;
            let was_sent = matches!(block.kind, BlockKind::Opening | BlockKind::Round) || end == self.end();
            let size = |cut: usize| self.tokens(self.turns[cut]..end);
            let limit = if cut == 0 { self.shares.all } else { self.shares.recent };
            if was_sent && turns - cut > keep_turns && size(cut) > limit {
                let last = turns - keep_turns;
                cut = (cut + 1..last).find(|cut| size(*cut) <= self.shares.recent / 2).unwrap_or(last);
                cuts.push(cut);
            }
        }
        cuts
    }

    pub fn cut(&self) -> usize {
        self.cuts.last().copied().unwrap_or(0)
    }

    pub fn end(&self) -> usize {
        self.sums.len() - 1
    }

    pub fn tokens(&self, messages: Range<usize>) -> u64 {
        self.sums[messages.end] - self.sums[messages.start]
    }

    pub fn blocks_in(&self, messages: Range<usize>) -> &[Block] {
        let first_at = |position| self.blocks.partition_point(|block| block.messages.start < position);
        &self.blocks[first_at(messages.start)..first_at(messages.end)]
    }

    pub fn turn_of(&self, position: usize) -> usize {
        self.turns.partition_point(|start| *start <= position).saturating_sub(1)
    }
}

/// At least what the message adds to the request's estimate.
fn weigh(message: &Message<'_>) -> u64 {
    const MOST_MARKUP: u64 = 200;
    let by_size = message.json.weight().tokens();
    if !message.has_media && by_size < message.tokens() + MOST_MARKUP {
        return by_size + 2;
    }
    // Images and sealed reasoning do not go by their size.
    let alone = [br#"{"model":"any","input":["#, message.json.raw(), b"]}"].concat();
    Request::parse(Endpoint::Responses, alone.into()).map_or(by_size, |alone| alone.facts().prompt_tokens)
}
