//! Text with its JSON escapes read. Tool arguments, tool results and structured answers are JSON inside a string,
//! where `\u0040` can hide a match and `\n` can run into one.

use std::borrow::Cow;

use super::letters;
use crate::plugin::text::read_escape;

pub struct View<'a> {
    /// Without an escape that the text so far leaves unfinished.
    pub text: Cow<'a, str>,
    /// The end of each escape, here and in the source.
    ends: Vec<(usize, usize)>,
}

impl<'a> View<'a> {
    pub fn of(source: &'a str, complete: bool) -> Self {
        let mut view = Self::unescaped(source, complete);
        let length = view.text.len() - if complete { 0 } else { letters::unfinished_escape(view.text.as_bytes()) };
        match &mut view.text {
            Cow::Borrowed(text) => *text = text.get(..length).unwrap_or_default(),
            Cow::Owned(text) => text.truncate(length),
        }
        view
    }

    fn unescaped(source: &'a str, complete: bool) -> Self {
        let (mut text, mut ends, mut rest) = (String::new(), Vec::new(), source);
        while let Some((plain, escaped)) =
            memchr::memchr(b'\\', rest.as_bytes()).and_then(|at| rest.split_at_checked(at))
        {
            if !complete && is_unfinished(escaped.as_bytes()) {
                return Self { text: Cow::Owned(text + plain), ends };
            }
            let (letter, length) = read_escape(escaped.as_bytes()).unwrap_or(('\\', 1));
            text.push_str(plain);
            text.push(letter);
            rest = escaped.get(length..).unwrap_or_default();
            ends.push((text.len(), source.len() - rest.len()));
        }
        Self { text: if ends.is_empty() { Cow::Borrowed(source) } else { Cow::Owned(text + rest) }, ends }
    }

    pub fn source_position(&self, position: usize) -> usize {
        let before = self.ends.partition_point(|(end, _)| *end <= position).checked_sub(1);
        before.and_then(|last| self.ends.get(last)).map_or(position, |(end, source)| source + (position - end))
    }
}

fn is_unfinished(escape: &[u8]) -> bool {
    match escape {
        [_] => true,
        [_, b'u', digits @ ..] if digits.len() < 4 => digits.iter().all(u8::is_ascii_hexdigit),
        // The first half of a surrogate pair.
        [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _, after @ ..] => {
            after.len() < 6 && after.first().is_none_or(|next| *next == b'\\')
        }
        _ => false,
    }
}
