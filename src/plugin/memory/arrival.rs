//! What a request brings: the user's new message, or tool results, and perhaps earlier turns as well.

use foldhash::HashSet;

use super::history::ToolResult;
use crate::plugin::talk::{Block, BlockKind, blocks, words};
use crate::plugin::{Conversation, Kind, Message, Role};

pub struct Arrival {
    /// The position of the first message after the system prompt.
    pub first: usize,
    /// The position at which the current turn begins.
    pub start: usize,
    /// `None` if there are only tool results.
    pub user: Option<String>,
    /// The current turn's results, round by round.
    pub rounds: Vec<Vec<ToolResult>>,
    pub has_calls: bool,
    /// What the user said in earlier turns that the client sent itself.
    pub earlier: HashSet<String>,
}

impl Arrival {
    pub fn of(conversation: &Conversation<'_>) -> Option<Self> {
        let mut blocks = blocks(&conversation.messages);
        blocks.retain(|block| block.kind != BlockKind::Standing);
        let messages = |block: &Block| &conversation.messages[block.messages.clone()];
        // Several messages of the user's in a row open one turn.
        let runs = blocks.chunk_by(|a, b| a.kind == b.kind).filter(|run| run[0].kind == BlockKind::Opening);
        let text = |run: &[Block]| run.iter().flat_map(messages).map(words).collect::<Vec<_>>().join("\n");
        let mut openings: Vec<_> = runs.map(|run| (run[0].messages.start, text(run))).collect();

        let first = blocks.first()?.messages.start;
        // Results with the user's next words after them still belong to the stored turn that made the calls.
        if let [round, rest @ ..] = blocks.as_slice()
            && round.kind == BlockKind::Round
            && rest.iter().all(|block| block.kind == BlockKind::Opening)
            && !messages(round).iter().flat_map(|message| &message.parts).any(|part| part.kind.is_call())
        {
            let rounds = vec![results(&conversation.messages[first..])];
            return Some(Self {
                first,
                start: first,
                user: None,
                rounds,
                has_calls: false,
                earlier: HashSet::default(),
            });
        }
        let (start, user) = openings.pop().map_or((first, None), |(start, user)| (start, Some(user)));
        let rounds = || blocks.iter().filter(|block| block.kind == BlockKind::Round && block.messages.start >= start);
        let has_calls = rounds().flat_map(messages).flat_map(|message| &message.parts).any(|part| part.kind.is_call());
        let rounds: Vec<_> = rounds().map(messages).map(results).collect();
        let earlier = openings.into_iter().map(|(_, text)| text).collect();
        (user.is_some() || !rounds.is_empty()).then_some(Self { first, start, user, rounds, has_calls, earlier })
    }
}

fn results(round: &[Message<'_>]) -> Vec<ToolResult> {
    let mut results: Vec<ToolResult> = Vec::new();
    for part in round.iter().flat_map(|message| &message.parts).filter(|part| part.kind == Kind::ToolResult) {
        let id = part.call_id().unwrap_or_default().into_owned();
        match results.last_mut().filter(|last| last.id == id) {
            Some(last) => last.text.extend(["\n", &part.text()]),
            None => results.push(ToolResult { id, text: part.text().into_owned() }),
        }
    }
    // What the user says beside the results is kept with the last of them.
    let parts = round.iter().filter(|message| message.role == Role::User).flat_map(|message| &message.parts);
    if let Some(last) = results.last_mut() {
        for said in parts.filter(|part| part.kind == Kind::Text) {
            last.text.extend(["\nThe user added: ", &said.text()]);
        }
    }
    results
}
