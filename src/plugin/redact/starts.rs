//! The places where a match may start. Most text has few, and the rest of it is passed over sixteen bytes at a time.

use std::ops::Range;

use regex_automata::Input;
use smallvec::SmallVec;
use wide::u8x16;

use super::detector::{Class, Detector, UNSPACED_NAME};
use super::letters::{self, SPACED, UNSPACED};

/// No number that a detector knows has fewer.
const FEWEST_DIGITS: usize = 8;
/// No key has fewer bytes after its first clue.
const SHORTEST_KEY: usize = 12;

pub struct Starts<'a> {
    text: &'a [u8],
    complete: bool,
    /// From the start of a word to past the clue in it.
    word: Range<usize>,
    /// Each custom pattern, with the start of its next match.
    custom: SmallVec<[(&'a Detector, usize); 4]>,
}

impl<'a> Starts<'a> {
    pub fn new(detectors: &'a [Detector], text: &'a [u8], complete: bool) -> Self {
        let custom = detectors.iter().filter(|detector| detector.class == Class::Custom);
        Self { text, complete, word: 0..0, custom: custom.map(|detector| (detector, 0)).collect() }
    }

    /// The first at or after `at`, or the end of the text.
    pub fn next(&mut self, at: usize) -> usize {
        let (text, end) = (self.text, self.text.len());
        if at >= end || !self.complete && !self.custom.is_empty() {
            return at.min(end);
        }
        if self.word.end <= at {
            // The last word may get its clue from text that is still to come.
            let clue = next_promise(text, at, self.complete).or((!self.complete).then_some(end..end));
            self.word = clue.map_or(end..end, |clue| word_start(text.get(..clue.start).unwrap_or_default())..clue.end);
        }
        for (detector, next) in self.custom.iter_mut().filter(|(_, next)| *next < at) {
            let found = detector.seeker.as_ref().and_then(|seeker| seeker.find(Input::new(text).range(at..)));
            *next = found.map_or(end, |found| found.start());
        }
        self.custom.iter().map(|(_, next)| *next).fold(self.word.start.max(at), usize::min)
    }
}

/// The next clue that may be a part of a built-in detector's match.
fn next_promise(text: &[u8], mut at: usize, complete: bool) -> Option<Range<usize>> {
    loop {
        at = next_clue(text, at)?;
        let (before, rest) = text.split_at_checked(at)?;
        let (size, is_promising) = weigh(before, rest)?;
        if is_promising || !complete && size == rest.len() {
            return Some(at..at + size);
        }
        at += size;
    }
}

/// The size of the clue at the start of `rest`, and whether it may be a part of a match.
fn weigh(before: &[u8], rest: &[u8]) -> Option<(usize, bool)> {
    let (letter, size) = letters::first(rest)?;
    Some(match letter {
        b'0'..=b'9' => {
            let run = letters::forward(rest)
                .take_while(|(letter, _)| matches!(letter, b'0'..=b'9' | b' ' | b'(' | b')' | b'.' | b'-'));
            let (size, digits) = run.fold((0, 0), |(total, digits), (letter, size)| {
                (total + size, digits + usize::from(letter.is_ascii_digit()))
            });
            (size, digits >= FEWEST_DIGITS)
        }
        b'-' | b'_' | b'I' | b'J' => {
            let is_in_key = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
            let follows = || rest.get(1..=SHORTEST_KEY).is_some_and(|key| key.iter().all(is_in_key));
            (size, before.last().is_some_and(u8::is_ascii_alphabetic) && follows())
        }
        b'%' => (size, letters::forward(rest).skip(1).map(|(letter, _)| letter).take(2).eq(*b"40")),
        _ => (size, matches!(letter, b'@' | b'[')),
    })
}

/// How far back an address could begin, which covers the other detectors too.
fn word_start(before: &[u8]) -> usize {
    const LONGEST_NAME: usize = 65;
    let is_in_word = |letter: &u8| letter.is_ascii_alphanumeric() || *letter == SPACED || b"_.%+'-(".contains(letter);
    let word = letters::backward(before).take(LONGEST_NAME).take_while(|(letter, _)| is_in_word(letter));
    let name = letters::backward(before).take(UNSPACED_NAME).take_while(|(letter, _)| *letter == UNSPACED);
    before.len() - word.chain(name).map(|(_, size)| size).sum::<usize>()
}

/// The next digit, `@`, `%`, `-`, `_`, `[`, `I`, `J` or full-width character.
fn next_clue(text: &[u8], from: usize) -> Option<usize> {
    let clues = |block: [u8; 16]| {
        let block = u8x16::from_array(block);
        let within = |first: u8, more: u8| {
            let offset = block - u8x16::splat(first);
            offset.min(u8x16::splat(more)).simd_eq(offset)
        };
        let is = |byte: u8| block.simd_eq(u8x16::splat(byte));
        (within(b'0', 9) | within(b'I', 1) | is(b'@') | is(b'%') | is(b'-') | is(b'_') | is(b'[') | is(0xef))
            .to_bitmask()
    };
    let (blocks, rest) = text.get(from..)?.as_chunks::<16>();
    for (position, block) in blocks.iter().enumerate() {
        let mask = clues(*block);
        if mask != 0 {
            return Some(from + position * 16 + mask.trailing_zeros() as usize);
        }
    }
    let mask = clues(std::array::from_fn(|position| rest.get(position).copied().unwrap_or(0)));
    (mask != 0).then(|| from + blocks.len() * 16 + mask.trailing_zeros() as usize)
}
