//! Text inside JSON: what it is, how it is read, and how it is replaced.

use std::borrow::Cow;
use std::ops::Range;

use crate::wire::escape;
use crate::wire::json::Json;

/// What a text is, in the order in which a model gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Reasoning,
    Text,
    Refusal,
    /// A tool call's arguments, as JSON text.
    Arguments,
    /// A custom tool's input, which is free text.
    ToolInput,
    /// Only in requests.
    ToolResult,
}

impl Kind {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Arguments | Self::ToolInput)
    }
}

/// A string's text, or any other value's JSON. Nothing can hide in it: what is not valid becomes U+FFFD.
pub(super) fn decode(value: Json<'_>) -> Cow<'_, str> {
    match value.raw() {
        [b'"', inner @ .., b'"'] => unescape(inner),
        other => String::from_utf8_lossy(other),
    }
}

pub(super) fn unescape(inner: &[u8]) -> Cow<'_, str> {
    let text = simdutf8::basic::from_utf8(inner).map_or_else(|_| String::from_utf8_lossy(inner), Cow::Borrowed);
    if memchr::memchr(b'\\', inner).is_none() {
        return text;
    }
    let (mut out, mut rest) = (String::with_capacity(text.len()), &*text);
    while let Some((plain, escaped)) = memchr::memchr(b'\\', rest.as_bytes()).and_then(|at| rest.split_at_checked(at)) {
        let (letter, length) = read_escape(escaped.as_bytes()).unwrap_or(('\\', 1));
        out.push_str(plain);
        out.push(letter);
        rest = escaped.get(length..).unwrap_or_default();
    }
    Cow::Owned(out + rest)
}

/// The character that the JSON escape at the start of `bytes` stands for, and the escape's length.
pub(super) fn read_escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0u16, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)? as u16))
    };
    let letter = match bytes.get(1)? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        same @ (b'"' | b'\\' | b'/') => char::from(*same),
        _ => {
            let first = unit(0)?;
            let second = (0xd800..0xdc00).contains(&first).then(|| unit(6)).flatten();
            let letter = char::decode_utf16([first].into_iter().chain(second)).next()?;
            return Some(letter.map_or((char::REPLACEMENT_CHARACTER, 6), |letter| (letter, 6 * letter.len_utf16())));
        }
    };
    Some((letter, 2))
}

/// Writes `text` to stand where `old` did: as a string, or as JSON where it was JSON and still is.
pub(super) fn encode(text: &str, old: &[u8], out: &mut Vec<u8>) {
    if !old.starts_with(b"\"") && Json::parse(text.as_bytes()).is_ok() {
        out.extend(text.bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    } else {
        out.push(b'"');
        escape(text.as_bytes(), out);
        out.push(b'"');
    }
}

/// An object's members, with their keys as the most lenient provider would read them, and without nulls.
pub(super) fn members(object: Json<'_>) -> impl Iterator<Item = (Cow<'_, [u8]>, Json<'_>)> {
    object.members().filter(|(_, value)| !value.is_null()).map(|(key, value)| {
        match key.iter().all(|byte| matches!(byte, b'_' | b'a'..=b'z')) {
            true => (Cow::Borrowed(key), value),
            false => (Cow::Owned(unescape(key).to_uppercase().to_lowercase().into_bytes()), value),
        }
    })
}

/// Where `inner` lies in `outer`, if it is a part of it.
pub(super) fn span(outer: &[u8], inner: &[u8]) -> Option<Range<usize>> {
    let start = inner.as_ptr().addr().checked_sub(outer.as_ptr().addr())?;
    (start + inner.len() <= outer.len()).then(|| start..start + inner.len())
}

/// Copies `bytes`, letting `write` fill each of the ranges, which are in order. One that overlaps an earlier is skipped.
pub(super) fn splice<T>(
    bytes: &[u8],
    changes: impl IntoIterator<Item = (Range<usize>, T)>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &[u8], &mut Vec<u8>),
) {
    let mut copied = 0;
    for (range, change) in changes {
        if let (Some(kept), Some(old)) = (bytes.get(copied..range.start), bytes.get(range.clone())) {
            out.extend_from_slice(kept);
            write(change, old, out);
            copied = range.end;
        }
    }
    out.extend_from_slice(bytes.get(copied..).unwrap_or_default());
}
