//! Finds matches from left to right, and stops at the first place that more text could change. So the result does
//! not depend on how the text is cut.

use std::ops::Range;

use regex_automata::Input;
use smallvec::SmallVec;
use wide::u8x16;

use super::detector::{Class, Detector, Finding};
use super::view::View;
use crate::plugin::Kind;

/// What the settled part of a text means for the rest.
#[derive(Default)]
pub struct Cursor {
    behind: [u8; 2],
    /// Known from the first byte.
    is_json: Option<bool>,
    in_string: bool,
}

pub struct Found<'d> {
    pub detector: &'d Detector,
    pub range: Range<usize>,
    /// With its escapes read.
    pub value: String,
    pub setting: Setting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Prose,
    JsonString,
    JsonNumber,
}

/// The matches in `source`, and how many of its bytes are settled.
pub fn scan<'d>(
    detectors: &'d [Detector],
    kind: Kind,
    cursor: &mut Cursor,
    source: &str,
    complete: bool,
) -> (Vec<Found<'d>>, usize) {
    let view = View::of(source, complete);
    let text = view.text.as_bytes();
    if cursor.is_json.is_none() && !source.trim_start().is_empty() {
        cursor.is_json = Some(kind == Kind::Arguments || source.trim_start().starts_with(['{', '[']));
    }
    let earlier = cursor.behind;
    let behind = |at: usize| match text.get(..at).unwrap_or_default() {
        [] => earlier,
        [only] => [earlier[1], *only],
        [.., one, other] => [*one, *other],
    };

    let mut starts = Starts::new(detectors, text, complete);
    let (mut found, mut at, mut quotes_read) = (Vec::new(), 0, 0);
    loop {
        at = starts.next(at);
        let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) else { break };
        let (mut best, mut undecided): (Option<(&Detector, usize)>, _) = (None, false);
        for detector in detectors {
            match detector.find(behind(at), rest, complete) {
                Some(Finding::Match(length)) if best.is_none_or(|(_, best)| length > best) => {
                    best = Some((detector, length))
                }
                Some(Finding::Undecided) => undecided = true,
                _ => {}
            }
        }
        if undecided && view.text.is_char_boundary(at) {
            break;
        }
        let Some((detector, value)) =
            best.and_then(|(detector, length)| Some((detector, view.text.get(at..at + length)?)))
        else {
            at += 1;
            continue;
        };
        let range = view.source_position(at)..view.source_position(at + value.len());
        let mut setting = cursor.read_quotes(source, std::mem::replace(&mut quotes_read, range.start)..range.start);
        // Text that merely starts like JSON must not gain quotes.
        let stands_for_number = match detector.class {
            Class::Placeholder => matches!(behind(at), [_, b':'] | [b':', b' ']),
            _ => value.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if setting == Setting::JsonNumber && kind != Kind::Arguments && !stands_for_number {
            setting = Setting::Prose;
        }
        // A part of a number cannot be replaced and leave valid JSON.
        let is_part = matches!(behind(at)[1], b'-' | b'.') || rest.get(value.len()) == Some(&b'.');
        at += value.len();
        if !(setting == Setting::JsonNumber && is_part && value.bytes().all(|byte| byte.is_ascii_digit())) {
            found.push(Found { detector, range, value: value.to_owned(), setting });
        }
    }
    let settled = view.source_position(at);
    if !complete {
        cursor.read_quotes(source, quotes_read..settled);
        cursor.behind = behind(at);
    }
    (found, settled)
}

impl Cursor {
    /// Follows the strings through a part of the source, and says what its end is in.
    fn read_quotes(&mut self, source: &str, part: Range<usize>) -> Setting {
        if self.is_json != Some(true) {
            return Setting::Prose;
        }
        let mut bytes = source.as_bytes().get(part).unwrap_or_default().iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => self.in_string = !self.in_string,
                b'\\' if matches!(bytes.as_slice(), [b'"' | b'\\', ..]) => drop(bytes.next()),
                _ => {}
            }
        }
        if self.in_string { Setting::JsonString } else { Setting::JsonNumber }
    }
}

/// The places where a match may start. Most text has few.
struct Starts<'a> {
    text: &'a [u8],
    complete: bool,
    /// From the start of a word to just past the clue in it.
    word: Range<usize>,
    /// Each custom pattern, with the start of its next match.
    custom: SmallVec<[(&'a Detector, usize); 4]>,
}

impl<'a> Starts<'a> {
    fn new(detectors: &'a [Detector], text: &'a [u8], complete: bool) -> Self {
        let custom = detectors.iter().filter(|detector| detector.class == Class::Custom);
        Self { text, complete, word: 0..0, custom: custom.map(|detector| (detector, 0)).collect() }
    }

    /// The first at or after `at`, or the end of the text.
    fn next(&mut self, at: usize) -> usize {
        let (text, end) = (self.text, self.text.len());
        if at >= end || !self.complete && !self.custom.is_empty() {
            return at.min(end);
        }
        if self.word.end <= at {
            // The last word may get its clue from text that is still to come.
            let clue = next_clue(text, at).unwrap_or(if self.complete { end } else { end - 1 });
            let is_in_word = |byte: &&u8| byte.is_ascii_alphabetic() || b".%+'(".contains(byte);
            let before = text.get(at..clue).unwrap_or_default().iter().rev().take_while(is_in_word).count();
            self.word = clue - before..clue + 1;
        }
        for (detector, next) in self.custom.iter_mut().filter(|(_, next)| *next < at) {
            let found = detector.seeker.as_ref().and_then(|seeker| seeker.find(Input::new(text).range(at..)));
            *next = found.map_or(end, |found| found.start());
        }
        self.custom.iter().map(|(_, next)| *next).fold(self.word.start.max(at), usize::min)
    }
}

/// The next digit, `@`, `-`, `_`, `[`, `I` or `J`: no built-in detector matches without one.
fn next_clue(text: &[u8], from: usize) -> Option<usize> {
    let clues = |block: [u8; 16]| {
        let block = u8x16::from_array(block);
        let within = |first: u8, more: u8| {
            let offset = block - u8x16::splat(first);
            offset.min(u8x16::splat(more)).simd_eq(offset)
        };
        let is = |byte: u8| block.simd_eq(u8x16::splat(byte));
        (within(b'0', 9) | within(b'I', 1) | is(b'@') | is(b'-') | is(b'_') | is(b'[')).to_bitmask()
    };
    let (blocks, rest) = text.get(from..)?.as_chunks::<16>();
    let last = std::iter::once_with(|| std::array::from_fn(|position| rest.get(position).copied().unwrap_or(0)));
    let mut masks = blocks.iter().copied().chain(last).map(clues).enumerate();
    masks.find(|(_, mask)| *mask != 0).map(|(block, mask)| from + block * 16 + mask.trailing_zeros() as usize)
}
