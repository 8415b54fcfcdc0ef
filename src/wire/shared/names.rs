//! Tool names and call ids that any vendor accepts. Each is a function of the original alone, so a call and its
//! result still match, and the prompt's prefix stays the same from turn to turn.

use std::borrow::Cow;

use ring::digest::{SHA256, digest};

use super::Text;

const MAX_NAME: usize = 64;

/// What a vendor demands of a tool call's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallIds {
    /// Anything goes.
    Any,
    /// At most 40 characters.
    Short,
    /// At most 40 letters, digits, `_` and `-`, which suits all vendors but one.
    Plain,
    NineAlphanumerics,
}

impl CallIds {
    pub fn accepts(self, id: Text<'_>) -> bool {
        match self {
            Self::Any => true,
            Self::Short => id.0.len() <= 40,
            Self::Plain => (1..=40).contains(&id.0.len()) && id.0.iter().all(is_plain),
            Self::NineAlphanumerics => id.0.len() == 9 && id.0.iter().all(u8::is_ascii_alphanumeric),
        }
    }

    pub fn fit(self, id: Text<'_>) -> Cow<'_, [u8]> {
        match self {
            _ if self.accepts(id) => Cow::Borrowed(id.0),
            Self::NineAlphanumerics => fingerprint(id.0).take(9).collect(),
            _ => b"call_".iter().copied().chain(fingerprint(id.0).take(24)).collect(),
        }
    }
}

/// One flat name for a tool that may be in a namespace, or have a name that is too long or too odd for some vendor.
pub fn tool_name<'a>(namespace: Text<'_>, name: Text<'a>) -> Cow<'a, [u8]> {
    let whole = match namespace.0 {
        [] => Cow::Borrowed(name.0),
        [.., b'_', b'_'] => [namespace.0, name.0].concat().into(),
        _ => [namespace.0, b"__", name.0].concat().into(),
    };
    if whole.len() <= MAX_NAME && whole.iter().all(is_plain) {
        return whole;
    }
    let readable = whole.iter().take(MAX_NAME - 9).map(|byte| if is_plain(byte) { *byte } else { b'_' });
    readable.chain(*b"_").chain(fingerprint(&whole).take(8)).collect()
}

fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// Up to 32 letters and digits that stand for `bytes`.
pub fn fingerprint(bytes: &[u8]) -> impl Iterator<Item = u8> + use<> {
    let hash: [u8; 32] = digest(&SHA256, bytes).as_ref().try_into().unwrap_or_default();
    hash.into_iter().map(|byte| match byte % 62 {
        digit @ ..10 => b'0' + digit,
        upper @ ..36 => b'A' + (upper - 10),
        lower => b'a' + (lower - 36),
    })
}
