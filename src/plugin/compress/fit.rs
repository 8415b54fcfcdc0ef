//! Rewrites a request to fit its budget. What changes least comes first, for the provider's prompt cache:
//!
//! ```text
//! system prompt | digest, old tool calls | turns since the cut | excerpts for the question | the last turns
//! ```

use std::ops::Range;

use memchr::memmem;
use serde_json::json;

use super::layout::{Budget, Layout};
use super::rounds::{Round, stale_count};
use crate::plugin::talk::{Archive, BlockKind, Language, Question, Rules, Spoken, tokens};
use crate::plugin::{Conversation, Kind, Message, Role};
use crate::wire::json::Json;
use crate::wire::request::Edit;
use crate::wire::{Endpoint, Request};

/// For the heading of some excerpts, the assent to them, and their two messages.
const FRAME_TOKENS: u64 = 24;
/// More would seldom find more, and no prompt cache holds it.
const MOST_RECALL_TOKENS: u64 = 800;
const MAX_CACHE_MARKS: usize = 4;

/// How the tokens that the recent turns leave are spent.
struct Allowance {
    /// The oldest rounds, which go altogether.
    dropped_rounds: usize,
    digest: u64,
    /// The digest and the question's excerpts together.
    excerpts: u64,
}

pub fn fit(request: &Request, budget: Budget, rules: &Rules, summary: Option<&str>) -> Vec<Edit> {
    let conversation = Conversation::of(request);
    let layout = Layout::of(request, &conversation, budget);
    let Some(&first) = layout.turns.first() else { return Vec::new() };
    let (start, mut changes) = (layout.turns[layout.cut()], conversation.changes());

    let recent = Round::recent(&conversation, &layout, start);
    let stale = &recent[..stale_count(&recent, &layout, start, budget.keep_turns)];
    let question_before = |end: usize| {
        let openings = layout.blocks_in(0..end).iter().rev().filter(|block| block.kind == BlockKind::Opening);
        let mut asked = openings.map(|block| conversation.messages[block.messages.start].text());
        Question::new(&asked.next().unwrap_or_default(), &asked.next().unwrap_or_default())
    };
    stale.iter().for_each(|round| round.shorten(&mut changes, &question_before(round.messages.start), rules));
    // What a reference stands for is at the provider, so nobody here can tell what depends on it.
    if start == first || request.endpoint() == Endpoint::Responses && conversation.messages.iter().any(is_reference) {
        return changes.finish();
    }

    let mut whole = layout.tokens(start..layout.end()) - stale.iter().map(Round::saving).sum::<u64>();
    for block in layout.blocks_in(first..start) {
        match block.kind {
            BlockKind::Standing => whole += layout.tokens(block.messages.clone()),
            BlockKind::Opening | BlockKind::Answer => block.messages.clone().for_each(|at| changes.remove(at)),
            BlockKind::Round => {}
        }
    }
    let rounds = Round::all(&conversation, &layout, first..start);
    let allowance = Allowance::new(&layout, &rounds, whole);
    let (dropped, kept) = rounds.split_at(allowance.dropped_rounds);
    dropped.iter().flat_map(|round| round.messages.clone()).for_each(|position| changes.remove(position));
    kept.iter().for_each(|round| round.strip(&mut changes));

    let texts = spoken(&conversation, &layout, first..start, &rounds, allowance.dropped_rounds);
    let mut archive = Archive::new(&texts, rules);
    let language = Language::of(&conversation.messages[first].text());
    let summary = summary.map(|summary| format!("{}{summary}\n", language.pick("summary: ", "摘要：")));
    let summary = summary.filter(|summary| tokens(summary) + FRAME_TOKENS <= allowance.excerpts).unwrap_or_default();
    let facts = archive.take_facts(allowance.digest.saturating_sub(tokens(&summary) + FRAME_TOKENS));
    let digest = summary + &facts;
    let mut room = allowance.excerpts.saturating_sub(FRAME_TOKENS);
    // Calls that stay need a message before them and an answer after them.
    if !digest.is_empty() || !kept.is_empty() {
        room = room.saturating_sub(tokens(&digest) + FRAME_TOKENS);
        changes.insert(first, Role::User, language.quote(&digest));
        match may_mark_for_cache(request, &conversation.messages[start..]) {
            true => {
                let text = json!({"type": "text", "text": language.assent(), "cache_control": {"type": "ephemeral"}});
                changes.insert_json(start, json!({"role": "assistant", "content": [text]}).to_string());
            }
            false => changes.insert(start, Role::Assistant, language.assent()),
        }
    }

    let question = question_before(layout.end());
    let relevant = archive.take_relevant(&question, room.min(MOST_RECALL_TOKENS));
    if !relevant.is_empty() {
        let last_turns = layout.turns[layout.turns.len() - budget.keep_turns];
        changes.insert(last_turns, Role::User, language.quote(&relevant));
        changes.insert(last_turns, Role::Assistant, language.assent());
    }
    changes.finish()
}

impl Allowance {
    /// `whole` is the size of what is kept as it is.
    fn new(layout: &Layout, rounds: &[Round<'_>], whole: u64) -> Self {
        let shares = &layout.shares;
        let left = shares.all.saturating_sub(whole).max(shares.least);
        let (mut room, mut steady) = (left, left.min(shares.digest + shares.recall));
        // While an agent works on one question, nothing before it may change with each round.
        if layout.blocks.last().is_some_and(|last| last.kind == BlockKind::Round) {
            let mut halves = std::iter::successors(Some(shares.digest + shares.recall), |room| Some(room / 2));
            steady = halves.find(|room| *room <= left).unwrap_or(0).max(shares.least);
            room = steady;
        }
        let (mut dropped_rounds, mut calls) = (0, rounds.iter().map(Round::bare_tokens).sum::<u64>());
        if calls + shares.least > left {
            while calls > steady / 2 {
                calls -= rounds[dropped_rounds].bare_tokens();
                dropped_rounds += 1;
            }
        }
        let steady = steady.saturating_sub(calls);
        let digest = steady.saturating_sub(shares.recall).max(steady / 5);
        Self { dropped_rounds, digest, excerpts: room.saturating_sub(calls).max(shares.least) }
    }
}

/// The texts among these messages that will not be sent as they are. The first `dropped` of their `rounds` go whole.
pub fn spoken<'a>(
    conversation: &Conversation<'a>,
    layout: &Layout,
    among: Range<usize>,
    rounds: &[Round<'a>],
    dropped: usize,
) -> Vec<Spoken<'a>> {
    let (mut texts, mut rounds) = (Vec::new(), rounds.iter().enumerate());
    for block in layout.blocks_in(among).iter().filter(|block| block.kind != BlockKind::Standing) {
        let turn = layout.turn_of(block.messages.start);
        let round = (block.kind == BlockKind::Round).then(|| rounds.next()).flatten();
        let is_dropped = round.is_none_or(|(number, _)| number < dropped);
        for message in conversation.messages[block.messages.clone()].iter().filter(|_| is_dropped) {
            let said = message.parts.iter().filter(|part| part.kind == Kind::Text);
            texts.extend(said.map(|part| Spoken { turn, role: message.role, text: part.text() }));
        }
        let outputs = round.iter().flat_map(|(_, round)| &round.outputs).filter(|output| !output.is_superseded);
        texts.extend(outputs.map(|output| Spoken { turn, role: Role::Tool, text: output.part.text() }));
    }
    texts
}

fn is_reference(message: &Message<'_>) -> bool {
    let kind = || message.json.get("type").and_then(Json::as_str);
    message.parts.is_empty()
        && kind().map_or_else(|| message.json.get("role").is_none(), |kind| kind == "item_reference")
}

/// Anthropic caches only up to a mark, and the client's own marks lie beyond the excerpts that change with each
/// question. A client that uses marks gets one more, unless it has none to spare or a longer-lived one would follow.
fn may_mark_for_cache(request: &Request, following: &[Message<'_>]) -> bool {
    let marks = || {
        let within = |value: Json<'_>| memmem::find_iter(value.raw(), b"\"cache_control\"").count();
        request.fields().map(|(name, value)| within(value) + usize::from(name == "cache_control")).sum::<usize>()
    };
    let mut later = following.iter().map(|message| message.json).chain(request.get("cache_control"));
    request.endpoint() == Endpoint::Messages
        && (1..MAX_CACHE_MARKS).contains(&marks())
        && !later.any(|json| memmem::find(json.raw(), b"\"1h\"").is_some())
}
