//! Tool calls with their results: which output is stale, and what is saved by removing it.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::layout::Layout;
use crate::plugin::talk::{Archive, BlockKind, Question, Rules, Spoken};
use crate::plugin::{Changes, Conversation, Kind, Part, Role};

const STUB: &str = "[old output removed]";
const STUB_TOKENS: u64 = 6;
/// A result this short stays, until the same call is made again.
const SHORT_RESULT_TOKENS: u64 = 24;
/// For the excerpt of a stale result in the last turns.
const EXCERPT_TOKENS: u64 = 60;

pub struct Round<'a> {
    pub messages: Range<usize>,
    pub tokens: u64,
    pub outputs: Vec<Output<'a>>,
}

/// A result that can give way to the stub.
pub struct Output<'a> {
    pub part: Part<'a>,
    /// The same call has been made since.
    pub is_superseded: bool,
    /// For the excerpt that stays after the stub.
    room: u64,
}

impl<'a> Round<'a> {
    /// The rounds among these messages, oldest first.
    pub fn all(conversation: &Conversation<'a>, layout: &Layout, among: Range<usize>) -> Vec<Self> {
        let (mut rounds, mut later) = (Vec::new(), HashSet::default());
        for block in layout.blocks_in(among).iter().rev().filter(|block| block.kind == BlockKind::Round) {
            let messages = &conversation.messages[block.messages.clone()];
            let calls = messages.iter().flat_map(|message| &message.parts).filter(|part| part.kind.is_call());
            let calls: HashMap<_, _> = calls.map(|call| (call.call_id(), (call.tool(), call.text()))).collect();
            // What a provider's own tool found stands in the assistant's message, and must go back as it came.
            let parts =
                messages.iter().filter(|message| message.role != Role::Assistant).flat_map(|message| &message.parts);
            let outputs = parts.filter(|part| part.kind == Kind::ToolResult).filter_map(|part| {
                let is_superseded = calls.get(&part.call_id()).is_some_and(|call| later.contains(call));
                let longest_kept = if is_superseded { STUB_TOKENS } else { SHORT_RESULT_TOKENS };
                (part.tokens() > longest_kept).then_some(Output { part: *part, is_superseded, room: 0 })
            });
            let (messages, outputs) = (block.messages.clone(), outputs.collect());
            rounds.push(Self { tokens: layout.tokens(messages.clone()), messages, outputs });
            later.extend(calls.into_values());
        }
        rounds.reverse();
        rounds
    }

    /// The rounds from `start` on. The model is still at work on their results, so each keeps an excerpt.
    pub fn recent(conversation: &Conversation<'a>, layout: &Layout, start: usize) -> Vec<Self> {
        let mut rounds = Self::all(conversation, layout, start..layout.end());
        // A long run's excerpts alone would outgrow the budget.
        let outputs = rounds.iter().flat_map(|round| &round.outputs).filter(|output| !output.is_superseded);
        if outputs.count() as u64 * EXCERPT_TOKENS > layout.shares.least {
            return rounds;
        }
        for round in &mut rounds {
            round.outputs.retain(|output| output.is_superseded || output.part.tokens() > 2 * EXCERPT_TOKENS);
            round
                .outputs
                .iter_mut()
                .filter(|output| !output.is_superseded)
                .for_each(|output| output.room = EXCERPT_TOKENS);
        }
        rounds
    }

    /// An excerpt depends only on its output and its turn's question, so later requests repeat it.
    pub fn shorten(&self, changes: &mut Changes<'a>, question: &Question, rules: &Rules) {
        for output in &self.outputs {
            let texts = [Spoken { turn: 0, role: Role::Tool, text: output.part.text() }];
            let kept = Archive::new(&texts, rules).take_gist(question, output.room);
            changes.replace(&output.part, format!("{STUB}\n{kept}").trim_end().to_owned());
        }
    }

    pub fn saving(&self) -> u64 {
        self.outputs.iter().map(|output| output.part.tokens() - STUB_TOKENS - output.room).sum::<u64>().min(self.tokens)
    }

    pub fn bare_tokens(&self) -> u64 {
        self.tokens - self.saving()
    }

    pub fn strip(&self, changes: &mut Changes<'a>) {
        self.outputs.iter().for_each(|output| changes.replace(&output.part, STUB));
    }
}

/// How many of the rounds since `start` lose their output. An agent's one turn can outgrow any budget, so there all but
/// the last `keep` rounds are old. They go in steps too.
pub fn stale_count(rounds: &[Round<'_>], layout: &Layout, start: usize, keep: usize) -> usize {
    let limit = layout.shares.all.saturating_sub(layout.shares.least);
    let (mut stale, mut saved) = (0, 0);
    let ends = rounds.iter().map(|round| round.messages.end).zip(1..).chain([(layout.end(), rounds.len())]);
    for (end, count) in ends {
        let size = layout.tokens(start..end);
        if size - saved > limit {
            while stale + keep < count && size - saved > limit / 2 {
                saved += rounds[stale].saving();
                stale += 1;
            }
        }
    }
    stale
}
