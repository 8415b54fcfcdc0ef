//! Drops what is irrelevant or said already, and fills a budget with the rest.

use foldhash::HashSet;

use super::{Candidate, Retrieval};
use crate::knowledge::View;
use crate::wire::json::{Json, quote};

const MAX_PASSAGES: usize = 30;
/// A chunk that repeats this much is relevant, whatever a model says.
const MOST_OF_THE_QUESTION: f32 = 0.6;
const LEAST_LOG_ODDS: f32 = -4.0;
/// Below this a high cosine does not overrule the reranker.
const HOPELESS_LOG_ODDS: f32 = -8.0;
const LEAST_COSINE: f32 = 0.45;
/// Without the reranker: the least coverage, and the least that it and any cosine add up to.
const LEAST_COVERAGE: f32 = 0.25;
const LEAST_SUM: f32 = 0.6;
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
    fn seems_relevant(&self) -> bool {
        let (coverage, is_close) = (self.coverage(), self.cosine.is_some_and(|cosine| cosine >= LEAST_COSINE));
        match self.rerank {
            _ if coverage >= MOST_OF_THE_QUESTION => true,
            Some(log_odds) => log_odds >= if is_close { HOPELESS_LOG_ODDS } else { LEAST_LOG_ODDS },
            None if is_close => true,
            None => coverage >= LEAST_COVERAGE && self.cosine.is_none_or(|cosine| coverage + cosine >= LEAST_SUM),
        }
    }
}

impl Retrieval {
    /// Once the reranker has turned down one of the best candidates, those too weak to be read have no case either.
    pub fn is_relevant(&self, candidate: &Candidate) -> bool {
        let is_turned_down = |read: &Candidate| read.rerank.is_some() && !read.seems_relevant();
        let is_unread = candidate.rerank.is_none() && !candidate.is_foreign;
        let is_outranked = || is_unread && self.shortfall.is_none() && self.candidates.iter().any(is_turned_down);
        candidate.seems_relevant() && (candidate.coverage() >= MOST_OF_THE_QUESTION || !is_outranked())
    }

    /// The relevant candidates, best first, without near duplicates.
    pub fn passages(&self, view: &View) -> Vec<Passage> {
        let mut said: Vec<Wording> = Vec::new();
        let fresh = self.candidates.iter().filter(|candidate| self.is_relevant(candidate)).filter(|candidate| {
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
    figures: Vec<&'a str>,
}

impl<'a> Wording<'a> {
    fn of(term_lines: &'a str) -> Self {
        let terms: Vec<_> = term_lines.lines().skip(1).flat_map(str::split_whitespace).chain(["", ""]).collect();
        let figures = terms.iter().copied().filter(|term| is_decisive(term));
        Self { runs: terms.array_windows().copied().collect(), figures: figures.collect() }
    }

    /// Two editions of a rule that differ in a figure are both worth having.
    fn stands_in_for(&self, other: &Self) -> bool {
        other.figures == self.figures
            && other.runs.intersection(&self.runs).count() as f32 >= DUPLICATE_SHARE * other.runs.len() as f32
    }
}

/// Numbers and negations: one of them can turn a rule into another.
fn is_decisive(term: &str) -> bool {
    const WORDS: &str = "not no never cannot t without except must one two three four five six seven eight nine ten";
    term.contains(|character: char| {
        character.is_numeric() || "零一二两三四五六七八九十百千万亿半不无未非禁勿没".contains(character)
    }) || WORDS.split(' ').any(|word| word == term)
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

#[cfg(test)]
mod tests {
    use super::super::Overlap;
    use super::*;
    use crate::knowledge::{Chunk, Question};

    /// Each candidate is its coverage, its cosine and the reranker's score, in the order of fusion.
    fn retrieval(candidates: &[(f32, f32, Option<f32>)]) -> Retrieval {
        let candidates = candidates.iter().zip(0..).map(|(&(anywhere, cosine, rerank), number)| {
            let found = Candidate::new(number, Chunk::default(), None, Overlap { anywhere, ..Overlap::default() });
            Candidate { cosine: Some(cosine), rerank, ..found }
        });
        Retrieval { question: Question::new(""), candidates: candidates.collect(), times: Vec::new(), shortfall: None }
    }

    fn relevant(retrieval: &Retrieval) -> Vec<u32> {
        retrieval.candidates.iter().filter(|found| retrieval.is_relevant(found)).map(|found| found.number).collect()
    }

    #[test]
    fn shared_words_alone_do_not_make_a_chunk_relevant() {
        assert_eq!(relevant(&retrieval(&[(0.4, 0.3, None), (0.4, 0.1, None), (0.0, 0.5, None)])), [0, 2]);
        assert_eq!(relevant(&retrieval(&[(0.4, 0.3, Some(-6.0)), (0.4, 0.3, None), (0.7, 0.1, Some(-11.0))])), [2]);
    }

    #[test]
    fn a_chunk_that_the_reranker_cannot_read_stays_behind_those_that_it_accepts() {
        let mut found = retrieval(&[(0.4, 0.3, None), (0.3, 0.3, Some(-9.0)), (0.3, 0.3, Some(2.0))]);
        found.candidates[0].is_foreign = true;
        found.sort();
        assert_eq!(relevant(&found), [2, 0]);
    }
}
