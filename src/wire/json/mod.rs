//! JSON as bytes. Nothing here builds a tree, so key order and number spellings survive.

mod scan;
mod string;

use std::borrow::Cow;

pub use scan::{JsonError, MAX_DEPTH, Mark, Scanner};

use super::TextWeight;

/// One valid JSON value, read on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(&'a [u8]);

impl<'a> Json<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, JsonError> {
        let mut scanner = Scanner::new(bytes);
        let value = Self::next(&mut scanner)?;
        scanner.end()?;
        Ok(value)
    }

    /// The scanner's next value.
    pub fn next(scanner: &mut Scanner<'a>) -> Result<Self, JsonError> {
        scanner.value().map(Self)
    }

    /// Wraps bytes that are known to be one value with no white space around it. Other bytes read as missing.
    pub fn trusted(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn raw(self) -> &'a [u8] {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == b"null"
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with(b"[")
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    /// Whether this is `null`, `false`, `""`, `[]` or `{}`: what providers write for "nothing here".
    pub fn is_blank(self) -> bool {
        match self.0 {
            b"null" | b"false" | b"\"\"" => true,
            [b'[' | b'{', inner @ .., _] => inner.trim_ascii_start().is_empty(),
            _ => false,
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        match self.0 {
            b"true" => Some(true),
            b"false" => Some(false),
            _ => None,
        }
    }

    pub fn as_f64(self) -> Option<f64> {
        std::str::from_utf8(self.0).ok()?.parse().ok()
    }

    /// A number that is not negative, however it is spelled (`100`, `100.0`, `1e2`), rounded up and saturating.
    pub fn as_u64(self) -> Option<u64> {
        let text = std::str::from_utf8(self.0).ok()?;
        text.parse().ok().or_else(|| self.as_f64().filter(|number| *number >= 0.0).map(|number| number.ceil() as u64))
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        unescape(self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?)
    }

    /// The estimated tokens in this value's text.
    pub fn weight(self) -> TextWeight {
        let mut scanner = Scanner::new(self.0);
        let mark = scanner.mark();
        scanner.value().map(|_| scanner.weight_since(mark)).unwrap_or_default()
    }

    /// The first member with this key. `null` counts as missing.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members()
            .find(|(name, _)| *name == key.as_bytes())
            .map(|(_, value)| value)
            .filter(|value| !value.is_null())
    }

    /// An object's keys, still escaped, with their values. Empty for any other type.
    pub fn members(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        self.elements(b'{', |scanner| Ok((scanner.key()?, Self::next(scanner)?)))
    }

    /// An array's items. Empty for any other type.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.elements(b'[', Self::next)
    }

    fn elements<T>(self, open: u8, read: impl Fn(&mut Scanner<'a>) -> Result<T, JsonError>) -> impl Iterator<Item = T> {
        let mut scanner = Scanner::new(self.0);
        let mut before = open;
        std::iter::from_fn(move || {
            scanner.eat(std::mem::replace(&mut before, b',')).then(|| read(&mut scanner).ok()).flatten()
        })
        .fuse()
    }
}

/// Decodes the bytes between a string's quotes. Fails on bad UTF-8 and on half a surrogate pair.
pub fn unescape(inner: &[u8]) -> Option<Cow<'_, str>> {
    if memchr::memchr(b'\\', inner).is_none() {
        return simdutf8::basic::from_utf8(inner).ok().map(Cow::Borrowed);
    }
    serde_json::from_slice(&[b"\"", inner, b"\""].concat()).ok().map(Cow::Owned)
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    pub fn any_value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<i16>().prop_map(|number| Value::from(f64::from(number) / 8.0)),
            "[a-z\"\\\\\n\u{1}北京😀 {}\\[\\],:]{0,40}".prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec(("[x-z\"京]{0,4}", inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    fn rebuild(json: Json<'_>) -> Value {
        if json.is_object() {
            json.members().map(|(key, value)| (unescape(key).unwrap().into_owned(), rebuild(value))).collect()
        } else if json.is_array() {
            json.items().map(rebuild).collect()
        } else if let Some(text) = json.as_str() {
            text.into()
        } else {
            serde_json::from_slice(json.raw()).unwrap()
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn reads_back_what_serde_wrote(value in any_value()) {
            for text in [value.to_string(), format!(" {value:#}\r\n")] {
                prop_assert_eq!(&rebuild(Json::parse(text.as_bytes()).unwrap()), &value);
            }
        }

        #[test]
        fn agrees_with_serde_on_damaged_text(value in any_value(), at: prop::sample::Index, byte in 0u8..128, cut: bool) {
            let mut text = value.to_string().into_bytes();
            let at = at.index(text.len());
            if cut { text.truncate(at) } else { text[at] = byte }
            let valid = serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok();
            prop_assert_eq!(Json::parse(&text).is_ok(), valid, "{}", text.escape_ascii());
        }
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_eq!(Json::parse(nested(MAX_DEPTH + 1).as_bytes()), Err(JsonError::TooDeep));
    }
}
