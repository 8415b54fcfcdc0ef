//! Finds matches from left to right, and stops at the first place that more text could change. So the result does
//! not depend on how the text is cut.

use std::ops::Range;

use super::detector::{Class, Detector, Finding};
use super::starts::Starts;
use super::view::View;
use crate::plugin::Kind;

/// How many bytes before a match can bear on it.
const BEHIND: usize = 16;

/// What the settled part of a text means for the rest.
#[derive(Default)]
pub struct Cursor {
    behind: [u8; BEHIND],
    /// Set by the first thing outside a string that JSON cannot have.
    is_prose: bool,
    depth: usize,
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
    let mut opening = [0; 2 * BEHIND];
    opening.iter_mut().zip(cursor.behind.iter().chain(text)).for_each(|(place, byte)| *place = *byte);
    let behind = |at: usize| match at.checked_sub(BEHIND) {
        Some(start) => text.get(start..at).unwrap_or_default(),
        None => opening.get(at..at + BEHIND).unwrap_or_default(),
    };

    let mut starts = Starts::new(detectors, text, complete);
    let (mut found, mut at, mut quotes_read) = (Vec::new(), 0, 0);
    loop {
        at = starts.next(at);
        let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) else { break };
        if !view.text.is_char_boundary(at) {
            at += 1;
            continue;
        }
        let before = behind(at);
        let (mut best, mut undecided): (Option<(&Detector, usize)>, _) = (None, false);
        for detector in detectors {
            match detector.find(before, rest, complete) {
                Some(Finding::Match(length)) if best.is_none_or(|(_, best)| length > best) => {
                    best = Some((detector, length))
                }
                Some(Finding::Undecided) => undecided = true,
                _ => {}
            }
        }
        if undecided {
            break;
        }
        let Some((detector, value)) =
            best.and_then(|(detector, length)| Some((detector, view.text.get(at..at + length)?)))
        else {
            at += 1;
            continue;
        };
        let range = view.source_position(at)..view.source_position(at + value.len());
        let mut setting = cursor.read_quotes(kind, source, quotes_read..range.start);
        // A placeholder may stand bare where a number did.
        quotes_read = if detector.class == Class::Placeholder { range.end } else { range.start };
        // Text that merely starts like JSON must not gain quotes.
        let stands_for_number = match detector.class {
            Class::Placeholder => matches!(before, [.., b':'] | [.., b':', b' ']),
            _ => value.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if setting == Setting::JsonNumber && kind != Kind::Arguments && !stands_for_number {
            setting = Setting::Prose;
        }
        // A part of a number cannot be replaced and leave valid JSON.
        let is_part = matches!(before, [.., b'-' | b'.']) || rest.get(value.len()) == Some(&b'.');
        at += value.len();
        if !(setting == Setting::JsonNumber && is_part && value.bytes().all(|byte| byte.is_ascii_digit())) {
            found.push(Found { detector, range, value: value.to_owned(), setting });
        }
    }
    let settled = view.source_position(at);
    if !complete {
        cursor.read_quotes(kind, source, quotes_read..settled);
        cursor.behind = behind(at).try_into().unwrap_or_default();
    }
    (found, settled)
}

impl Cursor {
    /// Follows the strings through a part of the source, and says what its end is in.
    fn read_quotes(&mut self, kind: Kind, source: &str, part: Range<usize>) -> Setting {
        let mut bytes = source.as_bytes().get(part).unwrap_or_default().iter();
        while let Some(byte) = bytes.next().filter(|_| !self.is_prose) {
            match byte {
                b'\\' if matches!(bytes.as_slice(), [b'"' | b'\\', ..]) && self.in_string => drop(bytes.next()),
                b'"' if self.depth > 0 || kind == Kind::Arguments => self.in_string = !self.in_string,
                _ if self.in_string || byte.is_ascii_whitespace() => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ if kind == Kind::Arguments => {}
                _ => self.is_prose = self.depth == 0 || !b"0123456789:,.+-Etruefalsn".contains(byte),
            }
        }
        match self.in_string {
            true => Setting::JsonString,
            false if kind == Kind::Arguments || !self.is_prose && self.depth > 0 => Setting::JsonNumber,
            false => Setting::Prose,
        }
    }
}
