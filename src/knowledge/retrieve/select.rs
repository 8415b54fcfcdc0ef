//! Drops what is irrelevant or said already, and fills a budget with the rest.

use foldhash::HashSet;

use super::{Candidate, Retrieval};
use crate::knowledge::View;
use crate::wire::json::{Json, quote};

const MAX_PASSAGES: usize = 30;
/// A chunk is relevant if any one of these is reached.
const LEAST_COVERAGE: f32 = 0.25;
const LEAST_COSINE: f32 = 0.45;
const LEAST_LOG_ODDS: f32 = -4.0;
/// Below this the reranker overrules all but a chunk that repeats most of the question.
const HOPELESS_LOG_ODDS: f32 = -8.0;
const MOST_OF_THE_QUESTION: f32 = 0.6;
/// The share of a chunk's runs of three terms that a better one must have to stand in for it.
const DUPLICATE_SHARE: f32 = 0.9;
const TOKENS_PER_TAG: u64 = 12;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Passage {
    pub file: String,
    pub section: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip)]
    pub text: String,
    /// Its chunk's number in the version.
    #[serde(skip)]
    pub chunk: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_chunks: usize,
    /// Estimated, with the chunks' tags.
    pub max_tokens: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_chunks: 10, max_tokens: 3000 }
    }
}

impl Candidate {
    pub fn is_relevant(&self) -> bool {
        match self.rerank {
            Some(log_odds) if log_odds >= LEAST_LOG_ODDS => true,
            Some(log_odds) if log_odds < HOPELESS_LOG_ODDS => self.coverage() >= MOST_OF_THE_QUESTION,
            _ => self.coverage() >= LEAST_COVERAGE || self.cosine.is_some_and(|cosine| cosine >= LEAST_COSINE),
        }
    }
}

impl Retrieval {
    /// The relevant candidates, best first, without near duplicates.
    pub fn passages(&self, view: &View) -> Vec<Passage> {
        let mut said: Vec<Wording> = Vec::new();
        let fresh = self.candidates.iter().filter(|candidate| candidate.is_relevant()).filter(|candidate| {
            let wording = Wording::of(&candidate.chunk.terms);
            let is_fresh = !said.iter().any(|better| better.stands_in_for(&wording));
            said.extend(is_fresh.then_some(wording));
            is_fresh
        });
        let passages = fresh.filter_map(|Candidate { number, chunk, .. }| {
            let (file, url) = view.source(*number)?;
            let (section, text) = (chunk.section.clone(), chunk.text.clone());
            Some(Passage { file: file.to_owned(), section, url: url.map(str::to_owned), text, chunk: *number })
        });
        passages.take(MAX_PASSAGES).collect()
    }
}

struct Wording<'a> {
    runs: HashSet<[&'a str; 3]>,
    figures: HashSet<&'a str>,
}

impl<'a> Wording<'a> {
    fn of(term_lines: &'a str) -> Self {
        let terms: Vec<_> = term_lines.lines().skip(1).flat_map(str::split_whitespace).chain(["", ""]).collect();
        let figures = terms.iter().copied().filter(|term| term.contains(|character: char| character.is_ascii_digit()));
        Self { runs: terms.array_windows().copied().collect(), figures: figures.collect() }
    }

    /// Two editions of a rule that differ in a figure are both worth having.
    fn stands_in_for(&self, other: &Self) -> bool {
        other.figures.is_subset(&self.figures)
            && other.runs.intersection(&self.runs).count() as f32 >= DUPLICATE_SHARE * other.runs.len() as f32
    }
}

/// The best passages that fit. One that does not is passed over, never cut.
pub fn select(passages: &[Passage], limits: Limits) -> Vec<&Passage> {
    let mut room = limits.max_tokens;
    let fitting = passages.iter().filter(|passage| {
        let texts = [&passage.text, &passage.file, &passage.section].into_iter().chain(&passage.url);
        let tokens: u64 = texts.map(|text| Json::trusted(quote(text).as_bytes()).weight().tokens()).sum();
        room.checked_sub(tokens + TOKENS_PER_TAG).map(|left| room = left).is_some()
    });
    fitting.take(limits.max_chunks).collect()
}
