//! Keys: digests that are the same on every host, and that nobody can make collide.

use std::fmt;
use std::ops::Range;

use memchr::memmem;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::wire::json::{self, Json, JsonError, Scanner};

/// A longer text is written as its digest, so that a large body is never copied.
const LONGEST_INLINE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key(pub [u8; 32]);

impl Key {
    pub fn of(bytes: &[u8]) -> Self {
        Self(digest(&SHA256, bytes).as_ref().first_chunk().copied().unwrap_or_default())
    }

    /// The key of one question, or one input, in this context.
    pub fn with(self, value: Json<'_>) -> Self {
        let mut writer = KeyWriter::default();
        writer.bytes(&self.0).json(value, None);
        writer.finish()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| "a key must be 64 hexadecimal digits")
    }
}

#[derive(Clone, Copy)]
struct Hole {
    start: usize,
    length: usize,
}

/// Every part is delimited, so no two sequences of parts give the same bytes.
pub struct KeyWriter(Vec<u8>);

impl Default for KeyWriter {
    fn default() -> Self {
        Self(Vec::with_capacity(512))
    }
}

impl KeyWriter {
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        if bytes.len() > LONGEST_INLINE {
            self.0.push(b'#');
            self.0.extend(Key::of(bytes).0);
        } else {
            self.0.push(b'"');
            self.0.extend((bytes.len() as u16).to_be_bytes());
            self.0.extend_from_slice(bytes);
        }
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// Ends a list whose length varies.
    pub fn end(&mut self) -> &mut Self {
        self.0.push(b';');
        self
    }

    /// Writes a value without its white space, key order and choice of escapes. `hole` is a part of it to leave out.
    pub fn json(&mut self, value: Json<'_>, hole: Option<Json<'_>>) -> &mut Self {
        if let ([b'"', text @ .., b'"'], None) = (value.raw(), hole) {
            self.string(text);
            return self;
        }
        let start = |hole: Json<'_>| hole.raw().as_ptr().addr().checked_sub(value.raw().as_ptr().addr());
        let hole = hole.and_then(|hole| Some(Hole { start: start(hole)?, length: hole.raw().len() }));
        if self.value(&mut Scanner::new(value.raw()), hole).is_err() {
            self.bytes(value.raw());
        }
        self
    }

    pub fn finish(&self) -> Key {
        Key::of(&self.0)
    }

    pub fn written(&self) -> &[u8] {
        &self.0
    }

    fn value(&mut self, scanner: &mut Scanner<'_>, hole: Option<Hole>) -> Result<(), JsonError> {
        let first = scanner.peek();
        if let Some(hole) = hole.filter(|hole| hole.start == scanner.position()) {
            scanner.skip(hole.length);
            self.0.push(b'?');
            return Ok(());
        }
        match first {
            Some(b'"') => scanner.string().map(|text| self.string(text)),
            Some(b'{') => self.object(scanner, hole),
            Some(b'[') => {
                self.0.push(b'[');
                scanner.array(|scanner| self.value(scanner, hole))?;
                self.0.push(b']');
                Ok(())
            }
            _ => {
                self.0.push(b'=');
                self.bytes(scanner.value()?);
                Ok(())
            }
        }
    }

    fn object(&mut self, scanner: &mut Scanner<'_>, hole: Option<Hole>) -> Result<(), JsonError> {
        self.0.push(b'{');
        let start = self.0.len();
        let mut members: SmallVec<[(Range<usize>, usize); 8]> = SmallVec::new();
        scanner.object(|scanner, name| {
            let from = self.0.len();
            self.string(name);
            let name = from..self.0.len();
            self.value(scanner, hole).map(|()| members.push((name, self.0.len())))
        })?;
        // Stable, because which of two equal names comes last can matter to a provider.
        members.sort_by_key(|(name, _)| self.0.get(name.clone()));
        let end = self.0.len();
        members.into_iter().for_each(|(name, end)| self.0.extend_from_within(name.start..end));
        self.0.drain(start..end);
        self.0.push(b'}');
        Ok(())
    }

    /// Python writes `\u4f60` where JavaScript writes `你`.
    fn string(&mut self, escaped: &[u8]) {
        let respelled = memchr::memchr(b'\\', escaped).is_some()
            && (memmem::find(escaped, b"\\u").is_some() || memmem::find(escaped, b"\\/").is_some());
        let usual = respelled.then(|| json::unescape(escaped)).flatten().map(|text| json::quote(&text));
        let usual = usual.as_ref().and_then(|quoted| quoted.strip_prefix('"')?.strip_suffix('"'));
        self.bytes(usual.map_or(escaped, str::as_bytes));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::json::tests::any_value;

    fn key(text: &str) -> Key {
        Key([0; 32]).with(Json::parse(text.as_bytes()).unwrap())
    }

    #[test]
    fn spelling_does_not_count_but_meaning_does() {
        assert_eq!(
            key(r#"{"a":1,"b":{"x":"\u4f60\/\n","y":[]}}"#),
            key(r#"{ "b": {"y":[ ], "x":"你/\u000a"}, "a":1 }"#)
        );
        for (one, other) in [
            (r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#),
            ("[1,2]", "[2,1]"),
            ("[1,2]", "[12]"),
            (r#""1""#, "1"),
            (r#""a b""#, r#""a  b""#),
            (r#""\\u0041""#, r#""\u0041""#),
            ("9007199254740993", "9007199254740992"),
        ] {
            assert_ne!(key(one), key(other), "{one} and {other}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn keys_are_equal_just_when_values_are(one in any_value(), other in any_value()) {
            prop_assert_eq!(key(&one.to_string()), key(&format!("{one:#}")));
            prop_assert_eq!(key(&one.to_string()) == key(&other.to_string()), one == other);
        }
    }
}
