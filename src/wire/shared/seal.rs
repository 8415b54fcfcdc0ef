//! Reasoning signatures, which must return to the vendor that made them and reach no other.
//!
//! The gateway stores nothing. A signature travels through the client in whatever field its dialect keeps for one,
//! as `tkwr1:KIND:ISSUER:ID:PAYLOAD`.

use std::hash::Hasher;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::Text;
use super::write::{Raw, put};

/// Begins each wrapped signature, and appears in each item id that we make up.
pub const MARK: &str = "tkwr1";
/// Begins the `encrypted_content` of a compaction item that we make. The summary follows, as plain text.
pub const SUMMARY: &str = "tkwr1:summary:";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SealKind {
    /// Reasoning with no signature.
    #[default]
    Plain,
    /// Valid both at Anthropic and on Bedrock.
    Claude,
    Redacted,
    Gemini,
    /// A Responses `encrypted_content`.
    Encrypted,
    /// One of OpenRouter's `reasoning_details`, in base64.
    Detail,
}

/// Stands for a provider's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Issuer(u64);

#[derive(Clone, Copy, Debug, Default)]
pub struct Seal<'a> {
    pub kind: SealKind,
    pub issuer: Issuer,
    /// The id of the Responses item that held it.
    pub id: Text<'a>,
    pub payload: Text<'a>,
}

impl SealKind {
    const ALL: [Self; 6] = [Self::Plain, Self::Claude, Self::Redacted, Self::Gemini, Self::Encrypted, Self::Detail];

    fn word(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Claude => "claude",
            Self::Redacted => "redacted",
            Self::Gemini => "gemini",
            Self::Encrypted => "encrypted",
            Self::Detail => "detail",
        }
    }
}

impl Issuer {
    pub fn named(provider: &str) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(provider.as_bytes());
        Self(hasher.finish())
    }
}

impl<'a> Seal<'a> {
    pub fn new(kind: SealKind, payload: Text<'a>) -> Self {
        Self { kind, payload, ..Self::default() }
    }

    /// Reads a signature that we have wrapped.
    pub fn open(wrapped: Text<'a>) -> Option<Self> {
        let mut pieces = wrapped.0.strip_prefix(MARK.as_bytes())?.strip_prefix(b":")?.splitn(4, |byte| *byte == b':');
        let word = pieces.next()?;
        let kind = SealKind::ALL.into_iter().find(|kind| kind.word().as_bytes() == word)?;
        let issuer = Issuer(std::str::from_utf8(pieces.next()?).ok()?.parse().ok()?);
        Some(Self { kind, issuer, id: Text(pieces.next()?), payload: Text(pieces.next()?) })
    }

    pub fn wrap(self, issuer: Issuer) -> Vec<u8> {
        let id = if self.id.0.contains(&b':') { &[] } else { self.id.0 };
        let mut out = Vec::new();
        put!(&mut out, MARK, ":", self.kind.word(), ":", issuer.0, ":", Raw(id), ":", Raw(self.payload.0));
        out
    }

    pub fn is_claudes(self) -> bool {
        matches!(self.kind, SealKind::Claude | SealKind::Redacted)
    }
}

/// Whether anything that we made up may be in these bytes.
pub fn is_marked(bytes: &[u8]) -> bool {
    static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(MARK));
    FINDER.find(bytes).is_some()
}
