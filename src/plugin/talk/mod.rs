//! What the plugins for long conversations share. `docs/conversations.md` is their manual.

mod archive;
mod entities;
mod owner;
mod question;
mod turns;

pub use archive::{Archive, Rules, Spoken};
pub use owner::Owner;
pub use question::Question;
use tokio::sync::Semaphore;
pub use turns::{Block, BlockKind, blocks};

use super::Result;
use crate::prose::is_cjk;
use crate::wire::{Endpoint, Request, TextWeight};

/// Whether the request is a list of messages for a model to answer.
pub fn is_dialogue(request: &Request) -> bool {
    matches!(request.endpoint(), Endpoint::Chat | Endpoint::Responses | Endpoint::Messages)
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
