//! Strings that go from one body to another without being decoded.

use std::borrow::Cow;

use crate::wire::TextWeight;
use crate::wire::json::{self, Json};

/// The bytes between a JSON string's quotes, still escaped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text<'a>(pub &'a [u8]);

impl<'a> Text<'a> {
    pub fn of(value: Json<'a>) -> Option<Self> {
        value.raw().strip_prefix(b"\"")?.strip_suffix(b"\"").map(Self)
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn filled(self) -> Option<Self> {
        (!self.is_empty()).then_some(self)
    }

    pub fn or(self, other: Self) -> Self {
        self.filled().unwrap_or(other)
    }

    /// Whether it holds only white space, which several vendors refuse as a text block.
    pub fn is_blank(self) -> bool {
        let mut rest = self.0;
        while let [b' ', after @ ..] | [b'\\', b'n' | b'r' | b't', after @ ..] = rest {
            rest = after;
        }
        rest.is_empty()
    }

    pub fn decoded(self) -> Cow<'a, str> {
        json::unescape(self.0).unwrap_or_else(|| String::from_utf8_lossy(self.0))
    }

    /// The JSON object that this string spells, if it spells one.
    pub fn as_object(self) -> Option<Cow<'a, str>> {
        json::unescape(self.0).filter(|text| Json::parse(text.as_bytes()).is_ok_and(Json::is_object))
    }

    pub fn weight(self) -> TextWeight {
        let non_ascii = self.0.iter().filter(|byte| !byte.is_ascii()).count();
        let escapes = self.0.windows(2).filter(|pair| pair == b"\\u").count();
        TextWeight::of_bytes(self.0.len(), non_ascii, escapes)
    }
}
