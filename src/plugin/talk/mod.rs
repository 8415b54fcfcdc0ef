//! What the plugins for long conversations share. `docs/conversations.md` is their manual.

mod admin;
mod archive;
mod entities;
mod owner;
mod question;
mod store;
mod turns;

pub use admin::{Desk, unavailable};
pub use archive::{Archive, Rules, Spoken};
pub use owner::Owner;
pub use question::{Question, each_term, ends};
pub use store::{Address, Bounds, DEFAULT_LIFETIME, Shelf, Store};
use tokio::sync::Semaphore;
pub use turns::{Block, BlockKind, blocks};

use super::{Context, Kind, Lane, Message, Output, Result};
use crate::prose::is_cjk;
use crate::wire::{Endpoint, Request, TextWeight};

/// Whether the request is a list of messages for a model to answer.
pub fn is_dialogue(request: &Request) -> bool {
    matches!(request.endpoint(), Endpoint::Chat | Endpoint::Responses | Endpoint::Messages)
}

/// A call that a plugin makes carries the client's headers, but is no part of the client's conversation.
pub fn is_clients_dialogue(context: &Context<'_>) -> bool {
    context.call_details().depth == 0 && is_dialogue(context.request())
}

/// A request that changes route may meet a second entry of one kind, which knows the first by its `header`.
pub fn is_first_to_see(context: &Context<'_>, header: &str) -> bool {
    is_clients_dialogue(context) && context.response_header(header).is_none()
}

/// Tells the client, the access log and the trace.
pub fn report(context: &mut Context<'_>, header: &str, what: &str) -> Result<()> {
    context.note(what);
    context.set_header(header, what)
}

/// A message's own text, without the tool results that share it.
pub fn words(message: &Message<'_>) -> String {
    let texts = message.parts.iter().filter(|part| part.kind == Kind::Text).map(|part| part.text());
    texts.collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// Whether the user reads this lane. Of several choices, the first counts.
pub fn is_said(lane: Lane, endpoint: Endpoint) -> bool {
    matches!(lane.kind, Kind::Text | Kind::Refusal) && (endpoint != Endpoint::Chat || lane.slot == 0)
}

pub fn said(answer: &Output, endpoint: Endpoint) -> String {
    answer.lanes().into_iter().filter(|(lane, _)| is_said(*lane, endpoint)).map(|(_, text)| text).collect()
}

/// As the gateway will estimate the text once it is in a request.
pub fn tokens(text: &str) -> u64 {
    let count = |wanted: fn(&u8) -> bool| text.bytes().filter(wanted).count();
    let escapes = count(|byte| matches!(byte, b'"' | b'\\' | ..b' '));
    TextWeight::of_bytes(text.len() + escapes, count(|byte| !byte.is_ascii()), 0).tokens()
}

/// Does work on a text of this many tokens where it holds up no other request: here if it is short, or else on one of
/// a few other threads.
pub async fn off_thread<T: Send + 'static>(tokens: u64, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    const MOST_TOKENS_IN_PLACE: u64 = 8192;
    static THREADS: Semaphore = Semaphore::const_new(8);
    if tokens <= MOST_TOKENS_IN_PLACE {
        return Ok(work());
    }
    let thread = THREADS.acquire().await?;
    Ok(tokio::task::spawn_blocking(move || (work(), thread)).await?.0)
}

/// Of the gateway's own words. A model tends to answer in the language that it last read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    English,
    Chinese,
}

impl Language {
    pub fn of(text: &str) -> Self {
        let start = || text.chars().take(400);
        let is_japanese_or_korean =
            start().any(|letter| matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}'));
        let (chinese, latin) = (start().filter(|letter| is_cjk(*letter)), start().filter(char::is_ascii_alphabetic));
        if chinese.count() * 6 > latin.count() && !is_japanese_or_korean { Self::Chinese } else { Self::English }
    }

    pub fn pick<T>(self, english: T, chinese: T) -> T {
        if self == Self::Chinese { chinese } else { english }
    }

    /// Excerpts go in as the user's words, and never as the system's: a tool or a stranger may have written them.
    pub fn quote(self, excerpts: &str) -> String {
        format!("{}\n{excerpts}", self.pick("[Excerpts from earlier in this conversation]", "[此前对话的摘录]"))
    }

    /// The assistant's answer to [`Self::quote`], for models whose roles must alternate.
    pub fn assent(self) -> &'static str {
        self.pick("Noted.", "好的。")
    }
}
