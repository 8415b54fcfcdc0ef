//! Reads prompts in any client dialect, in one pass and without copying them.

mod complexity;
#[cfg(test)]
mod tests;

pub use complexity::complexity;
use crc32fast::Hasher;

use crate::wire::Request;
use crate::wire::anthropic::without_billing_header;
use crate::wire::json::{JsonError, Scanner};

/// About a thousand tokens, which is the least that providers cache.
const LONG: usize = 4096;
/// Of one text, only this much at each end is hashed.
const SAMPLE: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Speaker {
    System,
    User,
    /// The model, or a tool that it called.
    Other,
}

/// The texts of one message, still escaped.
type Texts<'a> = smallvec::SmallVec<[&'a [u8]; 4]>;

/// Ends a scan, early or at an error. A request's JSON has been checked, so there is none.
struct Stop;

impl From<JsonError> for Stop {
    fn from(_: JsonError) -> Self {
        Self
    }
}

/// Shows `visit` each message in turn, until it returns false. A system prompt that has a field of its own comes first.
fn read<'a>(request: &'a Request, mut visit: impl FnMut(Speaker, &[&'a [u8]]) -> bool) {
    let (mut system, mut messages) = (None, None);
    for (name, value) in request.fields().filter(|(_, value)| !value.is_null()) {
        match &*name {
            "system" | "instructions" => system = Some(value),
            "messages" => messages = Some(value),
            "input" | "prompt" if !value.is_object() => messages = messages.or(Some(value)),
            _ => {}
        }
    }
    let mut texts = Texts::new();
    if let Some(system) = system
        && gather(&mut Scanner::new(system.raw()), &mut texts).is_ok()
    {
        visit(Speaker::System, &texts);
    }
    let Some(messages) = messages else { return };
    let mut one = |scanner: &mut Scanner<'a>| {
        texts.clear();
        let speaker = message(scanner, &mut texts)?;
        if visit(speaker, &texts) { Ok(()) } else { Err(Stop) }
    };
    let mut scanner = Scanner::new(messages.raw());
    let _stopped = if messages.is_array() { scanner.array(one) } else { one(&mut scanner) };
}

fn message<'a>(scanner: &mut Scanner<'a>, texts: &mut Texts<'a>) -> Result<Speaker, JsonError> {
    if scanner.peek() != Some(b'{') {
        // A bare text, or token ids.
        texts.push(if scanner.peek() == Some(b'"') { scanner.string()? } else { scanner.value()? });
        return Ok(Speaker::User);
    }
    let mut speaker = Speaker::Other;
    scanner.object(|scanner, key| match key {
        b"content" => gather(scanner, texts),
        b"role" => scanner.value().map(|role| match role {
            br#""system""# | br#""developer""# => speaker = Speaker::System,
            br#""user""# => speaker = Speaker::User,
            _ => {}
        }),
        _ => scanner.value().map(drop),
    })?;
    Ok(speaker)
}

/// Only text counts: clients move `cache_control` from turn to turn, and rewrite a string as a list of one block.
fn gather<'a>(scanner: &mut Scanner<'a>, texts: &mut Texts<'a>) -> Result<(), JsonError> {
    const MAX_TEXTS: usize = 256;
    match scanner.peek() {
        Some(b'"') if texts.len() < MAX_TEXTS => scanner.string().map(|text| texts.push(without_billing_header(text))),
        Some(b'[') => scanner.array(|scanner| gather(scanner, texts)),
        _ => scanner.if_object(|scanner, key| match key {
            b"text" => gather(scanner, texts),
            _ => scanner.value().map(drop),
        }),
    }
}

/// How a conversation began, which is the same at every turn. The hashes are the same on every host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Opening {
    /// Of everything before the model first spoke.
    pub conversation: u32,
    /// Of the system prompt and the start of the first message, if that is long: a document that many may ask about.
    pub long_message: Option<u32>,
    /// Of the start of the system prompt, if that is long.
    pub long_system: Option<u32>,
    /// Whether this is its first turn.
    pub is_new: bool,
}

impl Opening {
    pub fn of(request: &Request) -> Self {
        let mut opening = Self { is_new: true, ..Self::default() };
        let (mut hash, mut has_question) = (Hasher::new(), false);
        let (mut system, mut message) = (Start::new(&hash), None);
        read(request, |speaker, texts| {
            match speaker {
                // A greeting from the model, before the user has said anything, tells no conversations apart.
                Speaker::Other if has_question => opening.is_new = false,
                Speaker::User => {
                    has_question = true;
                    message.get_or_insert_with(|| Start::new(&hash)).add(texts);
                }
                _ => system.add(texts),
            }
            for text in texts.iter().filter(|_| opening.is_new) {
                let (head, rest) = text.split_at(text.len().min(SAMPLE));
                hash.update(head);
                hash.update(&rest[rest.len().saturating_sub(SAMPLE)..]);
            }
            opening.is_new
        });
        Self {
            conversation: hash.finalize(),
            long_message: message.and_then(Start::finish),
            long_system: system.finish(),
            ..opening
        }
    }
}

/// The first [`LONG`] bytes of some texts. They are hashed only if there are that many.
struct Start<'a> {
    after: Hasher,
    pieces: Texts<'a>,
    missing: usize,
}

impl<'a> Start<'a> {
    fn new(after: &Hasher) -> Self {
        Self { after: after.clone(), pieces: Texts::new(), missing: LONG }
    }

    fn add(&mut self, texts: &[&'a [u8]]) {
        for text in texts {
            let piece = &text[..text.len().min(self.missing)];
            self.missing -= piece.len();
            self.pieces.extend((!piece.is_empty()).then_some(piece));
        }
    }

    fn finish(mut self) -> Option<u32> {
        (self.missing == 0).then(|| {
            self.pieces.iter().for_each(|piece| self.after.update(piece));
            self.after.finalize()
        })
    }
}

/// A number from 0 up to 1 that looks random, and is always the same for the same pair. This is SplitMix64's finish.
pub(super) fn chance(key: u32, seed: u32) -> f64 {
    let mut bits = (u64::from(key) << 32 | u64::from(seed)).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits ^ bits >> 31) >> 11) as f64 / (1_u64 << 53) as f64
}
