//! A validating JSON scanner that yields spans and builds nothing.

use std::ops::Range;

use wide::u8x16;

use super::string;
use crate::wire::TextWeight;

/// Deep enough for any real schema, and shallow enough to recurse on.
pub const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("invalid JSON at byte {0}")]
    Syntax(usize),
    #[error("JSON nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

type Scanned<T> = Result<T, JsonError>;

/// Checks JSON's grammar, but not that strings are UTF-8.
#[derive(Clone)]
pub struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: usize,
    non_ascii: usize,
    unicode_escapes: usize,
}

/// A place in the input, from which [`Scanner::weight_since`] measures.
#[derive(Clone, Copy)]
pub struct Mark {
    pub at: usize,
    non_ascii: usize,
    unicode_escapes: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, depth: 0, non_ascii: 0, unicode_escapes: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.bytes.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                other => return other.copied(),
            }
        }
    }

    /// Marks the start of the next value.
    #[inline]
    pub fn mark(&mut self) -> Mark {
        self.peek();
        Mark { at: self.at, non_ascii: self.non_ascii, unicode_escapes: self.unicode_escapes }
    }

    /// The estimated tokens in everything scanned since `mark`.
    pub fn weight_since(&self, mark: Mark) -> TextWeight {
        let escapes = self.unicode_escapes - mark.unicode_escapes;
        TextWeight::of_bytes(self.at - mark.at, self.non_ascii - mark.non_ascii, escapes)
    }

    /// Fails unless only white space is left.
    pub fn end(&mut self) -> Scanned<()> {
        self.peek().map_or(Ok(()), |_| Err(self.error()))
    }

    /// Passes over any value and returns its bytes.
    pub fn value(&mut self) -> Scanned<&'a [u8]> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'"') => self.string().map(drop),
            Some(b'{') => self.object(|scanner, _| scanner.value().map(drop)),
            // An embeddings answer is millions of numbers, which are spared a call each.
            Some(b'[') => self.array(|scanner| match scanner.peek() {
                Some(b'-'..=b'9') => scanner.number(),
                _ => scanner.value().map(drop),
            }),
            Some(b't') => self.literal(b"true"),
            Some(b'f') => self.literal(b"false"),
            Some(b'n') => self.literal(b"null"),
            _ => self.number(),
        }?;
        Ok(self.slice(start..self.at))
    }

    /// Passes over a value whose length an earlier scan has found. It adds no weight.
    pub fn skip(&mut self, length: usize) {
        self.at += length;
    }

    /// Calls `member` with each key, still escaped. It must consume that key's value.
    #[inline]
    pub fn object<E: From<JsonError>>(
        &mut self,
        mut member: impl FnMut(&mut Self, &'a [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.sequence(b'{', b'}', |scanner| {
            let key = scanner.key()?;
            member(scanner, key)
        })
    }

    /// Calls `item` before each item, which it must consume.
    #[inline]
    pub fn array<E: From<JsonError>>(&mut self, item: impl FnMut(&mut Self) -> Result<(), E>) -> Result<(), E> {
        self.sequence(b'[', b']', item)
    }

    /// Like [`Self::object`], but passes over a value of any other type.
    #[inline]
    pub fn if_object(&mut self, member: impl FnMut(&mut Self, &'a [u8]) -> Scanned<()>) -> Scanned<()> {
        if self.peek() == Some(b'{') { self.object(member) } else { self.value().map(drop) }
    }

    /// Like [`Self::array`], but passes over a value of any other type.
    #[inline]
    pub fn if_array(&mut self, item: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        if self.peek() == Some(b'[') { self.array(item) } else { self.value().map(drop) }
    }

    #[inline]
    pub(in crate::wire) fn sequence<E: From<JsonError>>(
        &mut self,
        open: u8,
        close: u8,
        mut each: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.expect(open)?;
        if self.depth == MAX_DEPTH {
            return Err(JsonError::TooDeep.into());
        }
        self.depth += 1;
        if !self.eat(close) {
            loop {
                each(self)?;
                if !self.eat(b',') {
                    break;
                }
            }
            self.expect(close)?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Reads `"key":`.
    #[inline]
    pub(in crate::wire) fn key(&mut self) -> Scanned<&'a [u8]> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// Returns the bytes between the quotes, still escaped.
    #[inline]
    pub fn string(&mut self) -> Scanned<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at;
        let extent =
            string::measure(self.slice(start..self.bytes.len())).map_err(|at| JsonError::Syntax(start + at))?;
        self.non_ascii += extent.non_ascii;
        self.unicode_escapes += extent.unicode_escapes;
        self.at = start + extent.length + 1;
        Ok(self.slice(start..start + extent.length))
    }

    #[inline]
    fn number(&mut self) -> Scanned<()> {
        self.accept(|byte| byte == b'-');
        if !self.accept(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.accept(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.accept(|byte| matches!(byte, b'e' | b'E')) {
            self.accept(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Ok(())
    }

    #[inline]
    fn digits(&mut self) -> Scanned<()> {
        let rest = self.slice(self.at..self.bytes.len());
        // A loop would guess wrong at the end of nearly every number.
        let lane = rest.first_chunk().map(|start| string::within(u8x16::from_array(*start), b'0', b'9'));
        let count = match lane.map(|digits| digits.to_bitmask().trailing_ones() as usize) {
            Some(count @ ..16) => count,
            _ => rest.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        };
        self.at += count;
        if count == 0 { Err(self.error()) } else { Ok(()) }
    }

    #[inline]
    fn literal(&mut self, word: &[u8]) -> Scanned<()> {
        if self.slice(self.at..self.at + word.len()) != word {
            return Err(self.error());
        }
        self.at += word.len();
        Ok(())
    }

    #[inline]
    fn accept(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|&byte| wanted(byte));
        self.at += usize::from(found);
        found
    }

    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.error()) }
    }

    #[inline]
    fn slice(&self, range: Range<usize>) -> &'a [u8] {
        self.bytes.get(range).unwrap_or_default()
    }

    fn error(&self) -> JsonError {
        JsonError::Syntax(self.at)
    }
}
