//! Puts a conversation's past into a request:
//!
//! ```text
//! system prompt | excerpts | the window of turns | the unfinished turn's tool calls | what the client sent
//! ```

use super::arrival::Arrival;
use super::history::{Exchange, Turn};
use super::rounds;
use crate::plugin::talk::{Archive, Language, Question, Rules, Spoken, tokens};
use crate::plugin::{Conversation, Role};
use crate::wire::request::Edit;
use crate::wire::{ApiError, Request};

#[derive(Clone, Copy)]
pub struct Sizes {
    pub keep_turns: usize,
    pub window_tokens: u64,
    pub recall_tokens: u64,
}

pub struct Recall {
    pub edits: Vec<Edit>,
    /// To be stored with its answer.
    pub exchange: Exchange,
    pub turns: usize,
    pub window: usize,
    pub recalled_tokens: u64,
}

/// Providers refuse an empty message.
pub fn or_blank(text: &str) -> &str {
    if text.trim().is_empty() { "[no text]" } else { text }
}

pub fn recall(
    request: &Request,
    arrival: Arrival,
    stored: &[Exchange],
    sizes: Sizes,
    cosine: impl Fn(&str) -> Option<f32>,
) -> Result<Recall, ApiError> {
    let mut turns = Turn::all(stored);
    let open = take_open(&mut turns, &arrival);
    let asked = arrival.user.as_deref().or(open.map(|open| open.user)).ok_or_else(unknown_call)?;
    let (count, previous) = (turns.len(), turns.last().map_or("", |turn| turn.user));

    // A client that sends its own last turns gets only excerpts of those that it has left out.
    let has_window = turns.iter().rev().take(2).any(|turn| arrival.earlier.contains(turn.user));
    // One that regenerates or edits its last turn has taken that turn back.
    turns.pop_if(|last| has_window && !arrival.earlier.contains(last.user));
    turns.retain(|turn| !has_window || !arrival.earlier.contains(turn.user));
    let window = if has_window { 0 } else { window(&turns, sizes) };
    let (position, older) = (if has_window { arrival.first } else { arrival.start }, turns.len() - window);

    let texts = spoken(&turns, older);
    let mut archive = Archive::new(&texts, &Rules::default());
    let excerpts = archive.take_both(&Question::new(asked, previous), cosine, sizes.recall_tokens);

    let conversation = Conversation::of(request);
    let mut changes = conversation.changes();
    if !excerpts.is_empty() {
        let language = Language::of(asked);
        changes.insert(position, Role::User, language.quote(&excerpts));
        changes.insert(position, Role::Assistant, language.assent());
    }
    for turn in &turns[older..] {
        changes.insert(position, Role::User, or_blank(turn.user));
        changes.insert(position, Role::Assistant, or_blank(&turn.answer()));
    }
    if let Some(open) = open.filter(|_| arrival.user.is_none()) {
        changes.insert(position, Role::User, or_blank(open.user));
        let rounds = rounds::messages(open, request.endpoint(), arrival.has_calls);
        rounds.iter().for_each(|message| changes.insert_json(position, message.to_string()));
    }

    let Arrival { user, mut rounds, .. } = arrival;
    let exchange = match open {
        Some(_) => Exchange::new(None, rounds.pop().unwrap_or_default()),
        None => Exchange::new(user, rounds.concat()),
    };
    Ok(Recall { edits: changes.finish(), exchange, turns: count, window, recalled_tokens: tokens(&excerpts) })
}

/// Takes the last turn, if the request's results are for one of its calls.
fn take_open<'a>(turns: &mut Vec<Turn<'a>>, arrival: &Arrival) -> Option<Turn<'a>> {
    let round = if arrival.user.is_some() { arrival.rounds.last() } else { arrival.rounds.first() };
    let open = turns.last()?.until_call(&round?.first()?.id)?;
    let is_same = arrival.user.as_ref().is_none_or(|user| user == open.user);
    turns.pop_if(|_| is_same).map(|_| open)
}

/// The very last turn is kept however long, since the next message so often refers to it.
fn window(turns: &[Turn<'_>], sizes: Sizes) -> usize {
    let mut size = 0;
    let fits = |(position, turn): &(usize, &Turn<'_>)| {
        size += tokens(turn.user) + tokens(&turn.answer());
        *position == 0 || size <= sizes.window_tokens
    };
    turns.iter().rev().take(sizes.keep_turns).enumerate().take_while(fits).count()
}

/// All of the `older` first turns, and what tools said in the rest.
pub fn spoken<'a>(turns: &[Turn<'a>], older: usize) -> Vec<Spoken<'a>> {
    let mut texts = Vec::new();
    for (turn, stored) in turns.iter().enumerate() {
        let mut add = |role, text: &'a str| {
            texts.extend((turn < older || role == Role::Tool).then(|| Spoken { turn, role, text: text.into() }));
        };
        add(Role::User, stored.user);
        for exchange in stored.exchanges {
            exchange.results.iter().for_each(|result| add(Role::Tool, &result.text));
            add(Role::Assistant, &exchange.answer);
        }
    }
    texts
}

fn unknown_call() -> ApiError {
    let message = "These tool results are for no call in the conversation's last turn, which may have expired. Send \
        them with the user's message and the calls.";
    ApiError::bad_request("unknown_tool_call", message)
}
