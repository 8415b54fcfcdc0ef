//! Writes JSON by appending pieces to a buffer.

use wide::u8x16;

use super::Text;
use super::read::Field;
use crate::wire::json::{Json, JsonError, Scanner};

pub trait Put {
    fn put(&self, out: &mut Vec<u8>);
}

/// Appends each piece. A `str` is JSON syntax and goes in as it is; data must be a [`Text`] or a [`Quoted`].
macro_rules! put {
    ($out:expr, $($piece:expr),+ $(,)?) => {{
        let out: &mut Vec<u8> = $out;
        $($crate::wire::shared::write::Put::put(&$piece, out);)+
    }};
}

/// Like `put!`, after a comma unless this is the first item or member.
macro_rules! item {
    ($out:expr, $($piece:expr),+ $(,)?) => {
        $crate::wire::shared::write::put!($out, $crate::wire::shared::write::Comma, $($piece),+)
    };
}

pub(crate) use {item, put};

/// Writes a member if it has a value.
pub fn member(out: &mut Vec<u8>, name: &str, value: Option<impl Put>) {
    if let Some(value) = value {
        item!(out, "\"", name, "\":", value);
    }
}

pub struct Comma;

/// Bytes that are already in the form that their place needs.
pub struct Raw<'a>(pub &'a [u8]);

/// Plain bytes, to be escaped and quoted.
pub struct Quoted<'a>(pub &'a [u8]);

/// Texts as one string, with a separator between them.
pub struct Joined<I>(pub I, pub &'static str);

impl Put for Comma {
    fn put(&self, out: &mut Vec<u8>) {
        if !matches!(out.last(), Some(b'[' | b'{')) {
            out.push(b',');
        }
    }
}

impl Put for str {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }
}

impl Put for Raw<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}

impl Put for Json<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.raw());
    }
}

impl Put for Field<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }
}

impl Put for Text<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, "\"", Raw(self.0), "\"");
    }
}

impl Put for Quoted<'_> {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(b'"');
        escape(self.0, out);
        out.push(b'"');
    }
}

impl<'a, I: Iterator<Item = Text<'a>> + Clone> Put for Joined<I> {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(b'"');
        for (position, text) in self.0.clone().enumerate() {
            put!(out, if position == 0 { "" } else { self.1 }, Raw(text.0));
        }
        out.push(b'"');
    }
}

impl Put for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        itoa::Buffer::new().format(*self).put(out);
    }
}

impl Put for usize {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u64).put(out);
    }
}

impl Put for bool {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out, if *self { "true" } else { "false" });
    }
}

impl<T: Put> Put for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.put(out),
            None => "null".put(out),
        }
    }
}

impl<T: Put> Put for [T] {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        self.iter().for_each(|value| item!(out, value));
        out.push(b']');
    }
}

impl<T: Put + ?Sized> Put for &T {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        (**self).put(out);
    }
}

/// Writes plain text as the inside of a JSON string.
pub fn escape(mut plain: &[u8], out: &mut Vec<u8>) {
    while let Some((run, [special, rest @ ..])) = plain.split_at_checked(plain_run(plain)) {
        out.extend_from_slice(run);
        match special {
            b'"' | b'\\' => out.extend([b'\\', *special]),
            b'\n' => put!(out, "\\n"),
            b'\t' => put!(out, "\\t"),
            b'\r' => put!(out, "\\r"),
            _ => put!(out, format!("\\u{special:04x}").as_str()),
        }
        plain = rest;
    }
    out.extend_from_slice(plain);
}

/// How many bytes at the start need no escape.
fn plain_run(text: &[u8]) -> usize {
    let is_special = |byte: &u8| matches!(byte, b'"' | b'\\' | ..b' ');
    let is_plain = |block: &&[u8; 16]| {
        let block = u8x16::from_array(**block);
        let is = |byte| block.simd_eq(u8x16::splat(byte));
        (is(b'"') | is(b'\\') | block.min(u8x16::splat(0x1f)).simd_eq(block)).to_bitmask() == 0
    };
    let blocks = text.as_chunks().0.iter().take_while(is_plain).count() * 16;
    blocks + text.iter().skip(blocks).take_while(|byte| !is_special(byte)).count()
}

/// A value without the white space between its tokens, so that it fits on one line of an event.
pub fn compact(value: Json<'_>) -> Vec<u8> {
    fn copy(scanner: &mut Scanner<'_>, out: &mut Vec<u8>) -> Result<(), JsonError> {
        match scanner.peek() {
            Some(b'{') => {
                out.push(b'{');
                scanner.object(|scanner, key| {
                    item!(out, Text(key), ":");
                    copy(scanner, out)
                })?;
                out.push(b'}');
            }
            Some(b'[') => {
                out.push(b'[');
                scanner.array(|scanner| {
                    put!(out, Comma);
                    copy(scanner, out)
                })?;
                out.push(b']');
            }
            _ => out.extend_from_slice(scanner.value()?),
        }
        Ok(())
    }
    let mut out = Vec::with_capacity(value.raw().len());
    copy(&mut Scanner::new(value.raw()), &mut out).map_or_else(|_| b"null".to_vec(), |()| out)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn escaped_text_reads_back(text in "([a-z 京]{0,40}[\"\\\\\\x00-\\x20]?){0,6}") {
            let mut out = Vec::new();
            put!(&mut out, super::Quoted(text.as_bytes()));
            prop_assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
        }
    }
}
