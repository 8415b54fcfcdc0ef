//! What `redact` looks for. Each detector is an automaton, which can also say that a text may yet become a match.

use std::sync::OnceLock;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{primitives::StateID, start};
use regex_automata::{Anchored, MatchKind, meta};
use serde::Deserialize;

use super::letters::{self, UNSPACED};
use super::look_alike::Candidate;

/// No match is longer, so no more is ever held back.
const MAX_MATCH: usize = 2048;
/// Except a key: a JWT may be as large as the headers that servers take.
pub const MAX_KEY: usize = 64 << 10;
/// How many characters before an `@` are taken for the name, in a script without spaces.
pub const UNSPACED_NAME: usize = 4;
const MAX_AUTOMATON_BYTES: usize = 8 << 20;

/// In the order in which they win a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuiltIn {
    Email,
    ChineseId,
    Card,
    Phone,
    ApiKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    BuiltIn(BuiltIn),
    Custom,
    /// One of our own, such as `[EMAIL_1]`.
    Placeholder,
}

#[derive(Clone)]
pub struct Detector {
    pub class: Class,
    /// The word in its placeholders.
    pub label: String,
    automaton: dense::DFA<Vec<u32>>,
    first_bytes: [bool; 256],
    /// Skips to a custom pattern's next match in a text that is complete.
    pub seeker: Option<meta::Regex>,
}

pub enum Finding {
    /// Of this many bytes.
    Match(usize),
    /// It depends on text that has not come.
    Undecided,
}

impl BuiltIn {
    pub const ALL: [Self; 5] = [Self::Email, Self::ChineseId, Self::Card, Self::Phone, Self::ApiKey];

    /// The patterns are over [`letters`], and each has a clue that `starts` stops at.
    fn definition(self) -> (&'static str, &'static str) {
        match self {
            Self::Email => (
                "EMAIL",
                concat!(
                    r"([A-Za-z0-9\x01][\w\x01.%+'-]{0,63}|\x02{1,4})(@|%40)",
                    r"(\x02{1,16}\.|[A-Za-z0-9\x01-]+\.)([A-Za-z0-9\x01-]+\.)*",
                    r"([A-Za-z]{2,}|\x01{2,}|\x02{2}|xn--[A-Za-z0-9]+)",
                ),
            ),
            Self::ChineseId => ("CHINESE_ID", r"[1-9]\d{5} ?(18|19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01]) ?\d{3}[\dXx]"),
            Self::Card => ("CARD", r"(2[2-7]|[3-6]\d)\d\d([ -]?\d{3,6}){2,4}"),
            Self::Phone => (
                "PHONE",
                concat!(
                    r"\+[1-9]([ ().-]{0,2}\d){7,14}",
                    r"|((00)?86[ -]?)?1([35-9]\d|4[5-9])[ -]?\d{4}[ -]?\d{4}",
                    r"|(0\d{2,3}[ -]|\(0\d{2,3}\) ?)\d{7,8}",
                    r"|(1[ .-])?(\([2-9]\d\d\) ?\d{3}[ .-]?|[2-9]\d\d[ .-]\d{3}[ .-])\d{4}",
                ),
            ),
            Self::ApiKey => (
                "API_KEY",
                concat!(
                    r"(sk-|glpat-|xox[abeprs]-)[\w-]{20,}",
                    r"|([sr]k_(live|test)|gh[opsur]|github_pat|hf|gsk|npm)_\w{20,}",
                    r"|(AKIA|ASIA)[A-Z0-9]{16}|LTAI[A-Za-z0-9]{12,20}|AIza[\w-]{35}",
                    // A header has hardly any `-` or `_`. With no bound, `eyJ-eyJ-…` would be read again from each.
                    r"|eyJ[A-Za-z0-9]{8,}([_-][A-Za-z0-9]*){0,6}\.eyJ[\w-]{8,}(\.[\w-]{8,})?",
                ),
            ),
        }
    }
}

impl Detector {
    pub fn built_in(which: BuiltIn) -> Result<Self, String> {
        // Building one is slow, and many routes may list the plugin.
        static BUILT: [OnceLock<Result<Detector, String>>; BuiltIn::ALL.len()] =
            [const { OnceLock::new() }; BuiltIn::ALL.len()];
        let (label, pattern) = which.definition();
        BUILT[which as usize].get_or_init(|| Self::new(Class::BuiltIn(which), label, pattern)).clone()
    }

    pub fn placeholder() -> Result<Self, String> {
        Self::new(Class::Placeholder, "", r"\[[A-Z][A-Z0-9_]*_\d+\]")
    }

    pub fn custom(name: &str, pattern: &str) -> Result<Self, String> {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_word || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err("its name goes in placeholders, so use only ASCII letters, digits and `_`".into());
        }
        let seeker = meta::Regex::new(&ascii_classes(pattern))
            .map_err(|error| error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string))?;
        if seeker.is_match("") {
            return Err("it matches the empty text. Use `+` in place of `*`".into());
        }
        Ok(Self { seeker: Some(seeker), ..Self::new(Class::Custom, &name.to_uppercase(), pattern)? })
    }

    fn new(class: Class, label: &str, pattern: &str) -> Result<Self, String> {
        let config = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .match_kind(if class == Class::Custom { MatchKind::LeftmostFirst } else { MatchKind::All })
            .dfa_size_limit(Some(MAX_AUTOMATON_BYTES))
            .determinize_size_limit(Some(MAX_AUTOMATON_BYTES));
        let automaton = dense::Builder::new().configure(config).build(&ascii_classes(pattern));
        let automaton = automaton.map_err(|error| format!("{error}. Simplify it"))?;
        let mut detector = Self { class, label: label.into(), automaton, first_bytes: [false; 256], seeker: None };
        for behind in [None, Some(b'\n'), Some(b'\r'), Some(b' '), Some(b'a')] {
            let start = detector.start(behind);
            (0..=u8::MAX).for_each(|byte| {
                detector.first_bytes[usize::from(byte)] |= start.is_some_and(|start| detector.lives(start, byte));
            });
        }
        Ok(detector)
    }

    fn start(&self, behind: Option<u8>) -> Option<StateID> {
        self.automaton.start_state(&start::Config::new().anchored(Anchored::Yes).look_behind(behind)).ok()
    }

    fn lives(&self, state: StateID, byte: u8) -> bool {
        !self.automaton.is_dead_state(self.automaton.next_state(state, byte))
    }

    /// The longest match at the start of `text`, which follows `before`.
    #[inline]
    pub fn find(&self, before: &[u8], text: &[u8], complete: bool) -> Option<Finding> {
        let (first, _) = self.read(text)?;
        let may_start = self.first_bytes[usize::from(first)] && self.may_follow(before, first, text);
        may_start.then(|| self.walk(before, text, complete)).flatten()
    }

    /// The automaton's next input, and how many bytes it stands for.
    #[inline]
    fn read(&self, text: &[u8]) -> Option<(u8, usize)> {
        match self.class {
            Class::Custom | Class::Placeholder | Class::BuiltIn(BuiltIn::ApiKey) => Some((*text.first()?, 1)),
            Class::BuiltIn(_) => letters::first(text),
        }
    }

    fn walk(&self, before: &[u8], text: &[u8], complete: bool) -> Option<Finding> {
        let is_key = self.class == Class::BuiltIn(BuiltIn::ApiKey);
        let accepts = |length| {
            let (text, after) = text.split_at_checked(length)?;
            match self.class {
                Class::BuiltIn(kind) if length < MAX_KEY => Candidate { before, text, after, complete }.is_real(kind),
                _ => Some(length > 0),
            }
        };
        let (automaton, mut longest, mut length) = (&self.automaton, None, 0);
        let mut state = self.start(before.last().copied().filter(|byte| *byte != 0))?;
        // The automaton tells of a match one letter after its end.
        while let Some((letter, size)) = self.read(text.get(length..)?) {
            state = automaton.next_state(state, letter);
            if automaton.is_match_state(state) {
                let Some(is_real) = accepts(length) else { return Some(Finding::Undecided) };
                longest = is_real.then_some(Finding::Match(length)).or(longest);
            }
            if automaton.is_dead_state(state) || length >= if is_key { MAX_KEY } else { MAX_MATCH } {
                return longest;
            }
            length += size;
        }
        let matches_here = automaton.is_match_state(automaton.next_eoi_state(state));
        if complete {
            return if matches_here && accepts(length)? { Some(Finding::Match(length)) } else { longest };
        }
        let is_over = automaton.is_match_state(state) && !(0..=u8::MAX).any(|byte| self.lives(state, byte));
        if is_over && !matches_here { longest } else { Some(Finding::Undecided) }
    }

    /// Only ASCII makes a word, so that a match is found in Chinese text, which has no spaces.
    fn may_follow(&self, before: &[u8], first: u8, text: &[u8]) -> bool {
        let last = letters::last(before).map_or(0, |(letter, _)| letter);
        match self.class {
            Class::Custom | Class::Placeholder => true,
            _ if letters::splits_escape(before, text) => false,
            Class::BuiltIn(BuiltIn::Email | BuiltIn::ApiKey) => {
                !last.is_ascii_alphanumeric() || first == UNSPACED || matches!(before, [.., b'\\', b'n' | b'r' | b't'])
            }
            Class::BuiltIn(_) => !last.is_ascii_digit(),
        }
    }
}

/// Makes `\w`, `\d` and `\b` ASCII. Otherwise Chinese characters would count as a part of the word beside them.
fn ascii_classes(pattern: &str) -> String {
    let (mut out, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        match (letter, (letter == '\\').then(|| letters.next()).flatten()) {
            (_, Some('w')) => out += "[0-9A-Za-z_]",
            (_, Some('W')) => out += "[^0-9A-Za-z_]",
            (_, Some('d')) => out += "[0-9]",
            (_, Some('D')) => out += "[^0-9]",
            (_, Some('b')) => out += r"(?-u:\b)",
            (_, Some('B')) => out += r"(?-u:\B)",
            (letter, escaped) => out.extend([letter].into_iter().chain(escaped)),
        }
    }
    out
}
