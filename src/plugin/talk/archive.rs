//! The sentences of a conversation's older turns, and the choice of those that are worth their tokens.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashSet;
use regex_automata::meta::Regex;

use super::entities::{Entities, Entity};
use super::question::{Matches, Question};
use super::tokens;
use crate::plugin::Role;
use crate::prose::{at_most, sentences};

const LONGEST_SENTENCE: usize = 400;
/// The newest are read, which bounds the work.
const MAX_SENTENCES: usize = 100_000;
/// For the speaker's name or the mark of a gap.
const TOKENS_BETWEEN: u64 = 3;
/// A shorter sentence is ranked as if it were this long.
const FEWEST_TOKENS: u64 = 14;
const LEAST_COSINE: f32 = 0.35;

/// What each sign adds to the log-odds that a sentence holds the answer. The overlaps were fitted on the
/// even-numbered documents of the benchmark's sets, and it reports on the others.
mod weight {
    pub const OWN: f32 = 6.6;
    pub const PREVIOUS: f32 = 1.2;
    pub const LEADING_UP: f32 = 2.0;
    pub const NEAR: f32 = 2.7;
    pub const AROUND: f32 = 5.2;
    pub const LENGTH: f32 = -1.4;
    pub const COSINE: f32 = 10.0;
}

/// One text of an older turn.
pub struct Spoken<'a> {
    pub turn: usize,
    pub role: Role,
    pub text: Cow<'a, str>,
}

/// The operator's say on sentences.
#[derive(Default)]
pub struct Rules {
    pub drop: Option<Regex>,
    pub keep: Option<Regex>,
}

pub struct Archive<'a> {
    texts: &'a [Spoken<'a>],
    sentences: Vec<Sentence<'a>>,
}

struct Sentence<'a> {
    text: &'a str,
    /// Its text's position.
    source: usize,
    tokens: u64,
    entities: Entities,
    is_pinned: bool,
    /// False for one that is said again later, that a rule drops, or that has been taken.
    is_free: bool,
}

impl<'a> Archive<'a> {
    pub fn new(texts: &'a [Spoken<'a>], rules: &Rules) -> Self {
        let matches = |rule: &Option<Regex>, text: &str| rule.as_ref().is_some_and(|rule| rule.is_match(text));
        let (mut sentences, mut seen) = (Vec::new(), HashSet::default());
        for (source, spoken) in texts.iter().enumerate().rev() {
            // A short sentence, such as a record's status, is a repeat only after the same lead-up.
            let mut key = 0_u64;
            let keyed = Self::split(&spoken.text).take(MAX_SENTENCES - sentences.len()).map(|text| {
                let lead_up = if tokens(text) < FEWEST_TOKENS { key } else { 0 };
                key = foldhash::fast::FixedState::default().hash_one((lead_up, text.trim()));
                (key, text)
            });
            let own: Vec<_> = keyed.collect();
            sentences.extend(own.into_iter().rev().map(|(key, text)| {
                let is_free = seen.insert(key) && !matches(&rules.drop, text.trim());
                let entities = if is_free { Entities::held_by(text) } else { Entities::default() };
                let is_pinned = is_free && matches(&rules.keep, text.trim());
                Sentence { text, source, tokens: tokens(text), entities, is_pinned, is_free }
            }));
        }
        sentences.reverse();
        Self { texts, sentences }
    }

    /// A text's sentences, with the white space after each.
    pub fn split(text: &str) -> impl Iterator<Item = &str> {
        let mut pieces = text.split_inclusive('\n').flat_map(sentences).peekable();
        let mut start = 0;
        let whole = std::iter::from_fn(move || {
            let mut end = start + pieces.next()?.len();
            while let Some(more) = pieces.next_if(|next| next.trim().is_empty() || is_cut_short(&text[start..end])) {
                end += more.len();
            }
            Some(&text[std::mem::replace(&mut start, end)..end])
        });
        whole.flat_map(|sentence| at_most(sentence, LONGEST_SENTENCE)).filter(|sentence| !sentence.trim().is_empty())
    }

    /// Takes what is most worth keeping whatever is asked later. Tools' output is left, since it goes stale.
    pub fn take_facts(&mut self, room: u64) -> String {
        self.take(self.worths_as_facts(), room)
    }

    fn worths_as_facts(&self) -> Vec<Option<f32>> {
        let worths = self.sentences.iter().enumerate().map(|(position, sentence)| {
            let role = self.texts[sentence.source].role;
            let entities = [(Entity::Id, 4.0), (Entity::Amount, 3.0), (Entity::Date, 2.0), (Entity::Name, 2.0)];
            let personal = if role == Role::User { 2.0 } else { 0.0 };
            let held = sum(sentence.entities, &entities).min(5.0)
                + sum(
                    sentence.entities,
                    &[(Entity::Number, 0.3), (Entity::Personal, personal), (Entity::Correction, 3.0 * personal)],
                );
            // A conversation tends to open with its task.
            let opening = if position < 2 && self.texts[sentence.source].turn == 0 { 1.5 } else { 0.0 };
            let worth = held + opening + f32::from(role == Role::User) - sentence.log_length();
            if sentence.is_pinned { Some(f32::MAX) } else { (role != Role::Tool).then_some(worth) }
        });
        worths.collect()
    }

    pub fn take_relevant(&mut self, question: &Question, room: u64) -> String {
        self.take(self.worths_for(question, |_| None), room)
    }

    /// Takes what is pinned, then what bears on the question, then the first sentences.
    pub fn take_gist(&mut self, question: &Question, room: u64) -> String {
        let worths = self.worths_for(question, |_| None).into_iter().enumerate().map(|(position, worth)| {
            let worth = worth.unwrap_or(-100.0 - position as f32);
            Some(if self.sentences[position].is_pinned { f32::MAX } else { worth })
        });
        let worths = worths.collect();
        self.take(worths, room)
    }

    /// Takes what bears on the question, and facts with the last sixth of the room and whatever else is left. `cosine`
    /// compares a sentence's meaning with the question's, where that is known.
    pub fn take_both(&mut self, question: &Question, cosine: impl Fn(&str) -> Option<f32>, room: u64) -> String {
        let mut taken = Vec::new();
        let left = self.choose(self.worths_for(question, cosine), room - room / 6, &mut taken);
        self.choose(self.worths_as_facts(), left + room / 6, &mut taken);
        self.write(taken)
    }

    fn worths_for(&self, question: &Question, cosine: impl Fn(&str) -> Option<f32>) -> Vec<Option<f32>> {
        let matches: Vec<_> = self.sentences.iter().map(|sentence| question.matches(sentence.text)).collect();
        let free = self.sentences.iter().zip(&matches).filter(|(sentence, _)| sentence.is_free);
        let measure = question.measure(free.map(|(_, matches)| *matches));
        let turn = |position: usize| self.texts[self.sentences[position].source].turn;
        let worths = self.sentences.iter().enumerate().map(|(position, sentence)| {
            let overlap = |before: usize, up_to: usize| {
                let around = position.saturating_sub(before)..(position + up_to).min(matches.len());
                let in_turn = around.filter(|other| turn(*other) == turn(position));
                measure(in_turn.fold(0, |all: Matches, other| all | matches[other]))
            };
            let asked = sentence.entities.shared_with(question.asks_for);
            let kind =
                sum(asked, &[(Entity::Number, 1.6), (Entity::Amount, 1.6), (Entity::Date, 0.8), (Entity::Id, 1.6)]);
            let meaning = cosine(sentence.text).map_or(0.0, |cosine| (cosine - LEAST_COSINE).max(0.0));
            let around = overlap(6, 7);
            (sentence.is_free && (around > 0.0 || kind > 0.0 || meaning > 0.0)).then(|| {
                weight::OWN * overlap(0, 1)
                    + weight::PREVIOUS * overlap(1, 0)
                    + weight::LEADING_UP * overlap(2, 1)
                    + weight::NEAR * overlap(2, 3)
                    + weight::AROUND * around
                    + weight::LENGTH * sentence.log_length()
                    + weight::COSINE * meaning
                    + kind
            })
        });
        worths.collect()
    }

    /// Takes the newest sentences.
    pub fn take_rest(&mut self, room: u64) -> String {
        self.take(vec![Some(0.0); self.sentences.len()], room)
    }

    fn take(&mut self, worths: Vec<Option<f32>>, room: u64) -> String {
        let mut taken = Vec::new();
        self.choose(worths, room, &mut taken);
        self.write(taken)
    }

    /// Takes the worthiest that fit, and of equals the newest. Returns the room that is left.
    fn choose(&mut self, worths: Vec<Option<f32>>, mut room: u64, taken: &mut Vec<usize>) -> u64 {
        let worths = worths.into_iter().enumerate().filter(|(position, _)| self.sentences[*position].is_free);
        let mut ranked: Vec<_> = worths.filter_map(|(position, worth)| Some((worth?, position))).collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        for (_, position) in ranked {
            let sentence = &mut self.sentences[position];
            if let Some(left) = room.checked_sub(sentence.tokens + TOKENS_BETWEEN) {
                (room, sentence.is_free) = (left, false);
                taken.push(position);
            }
        }
        room
    }

    /// In the order in which they were said.
    fn write(&self, mut positions: Vec<usize>) -> String {
        positions.sort_unstable();
        let same_text = |a: &usize, b: &usize| self.sentences[*a].source == self.sentences[*b].source;
        let lines = positions.chunk_by(same_text).map(|line| {
            let said =
                |run: &[usize]| run.iter().map(|at| self.sentences[*at].text).collect::<String>().trim().to_owned();
            let runs: Vec<_> = line.chunk_by(|a, b| a + 1 == *b).map(said).collect();
            format!("{}: {}", self.texts[self.sentences[line[0]].source].role.name(), runs.join(" … "))
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl Sentence<'_> {
    fn log_length(&self) -> f32 {
        (self.tokens.max(FEWEST_TOKENS) as f32).ln()
    }
}

fn sum(entities: Entities, weights: &[(Entity, f32)]) -> f32 {
    weights.iter().filter(|(entity, _)| entities.has(*entity)).map(|(_, weight)| weight).sum()
}

/// Whether the full stop is that of an initial or an abbreviation.
fn is_cut_short(sentence: &str) -> bool {
    let word = sentence.strip_suffix(". ").and_then(|rest| rest.rsplit([' ', '(', '.']).next());
    word.is_some_and(|word| {
        matches!(word.as_bytes(), [b'A'..=b'Z' | b'e' | b'g' | b'v'])
            || matches!(word, "Mr" | "Mrs" | "Ms" | "Dr" | "Prof" | "St" | "No" | "Fig" | "al" | "vs")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spoken(texts: &[&'static str]) -> Vec<Spoken<'static>> {
        texts.iter().enumerate().map(|(turn, text)| Spoken { turn, role: Role::User, text: (*text).into() }).collect()
    }

    #[test]
    fn sentences_are_not_cut_at_initials() {
        let split: Vec<_> = Archive::split("Ask Dr. J. Rao. He knows.\n\nok\n好。再见").collect();
        assert_eq!(split, ["Ask Dr. J. Rao. ", "He knows.\n\n", "ok\n", "好。", "再见"]);
    }

    #[test]
    fn repeats_and_what_a_rule_drops_are_never_taken() {
        let texts = spoken(&["Thanks a lot. The code is AB-1234. Sent from my phone.", "Thanks a lot. Be brief."]);
        let rules = Rules { drop: Regex::new("^Sent from").ok(), keep: Regex::new("brief").ok() };
        let mut archive = Archive::new(&texts, &rules);
        assert_eq!(archive.take_facts(7), "user: Be brief.");
        assert_eq!(archive.take_facts(1000), "user: The code is AB-1234.\nuser: Thanks a lot.");
    }

    #[test]
    fn a_question_with_no_word_in_common_finds_the_kind_of_thing_that_it_asks_for() {
        for (texts, question) in [
            (["The weather is mild.", "Revenue came to $4.2 million.", "We met 3 clients."], "How much is that up?"),
            (["天气不错。", "营收为420万元。", "见了3位客户。"], "那比去年增长了多少？"),
        ] {
            let (said, question) = (spoken(&texts), Question::new(question, ""));
            let found = Archive::new(&said, &Rules::default()).take_relevant(&question, 13);
            assert_eq!(found, format!("user: {}", texts[1]));
        }
    }
}
