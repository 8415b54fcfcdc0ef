//! From a question to passages: keywords and vectors find candidates, fusion and a reranker order them, and
//! [`select`] fills a budget. All of it blocks, so it runs on a worker.

mod overlap;
mod question;
mod rerank;
mod select;
mod spelling;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use question::Question;
pub use select::{Limits, Passage, select};

use self::overlap::{Overlap, Terms};
use super::chunk::sentences;
use super::{Chunk, Error, Result, View};
use crate::model::{EmbedError, Embedder, Embedding};

/// From each of the two searches.
const CANDIDATES: usize = 50;
const ANSWER_CANDIDATES: usize = 10;

/// What each sign of relevance adds to a candidate's score. Each sign but the reranker's runs from 0 to about 1.
mod weight {
    pub const KEYWORDS: f32 = 4.7;
    pub const ANYWHERE: f32 = 3.0;
    pub const SENTENCE: f32 = 3.6;
    pub const PAIRS: f32 = 4.2;
    pub const COSINE: f32 = 3.0;
    pub const RERANK: f32 = 2.0;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Keywords,
    Vectors,
    Fusion,
    Rerank,
}

pub struct Candidate {
    pub number: u32,
    pub chunk: Chunk,
    /// BM25, if the keyword search found it.
    pub keywords: Option<f32>,
    /// Whether the vector search did.
    pub is_near: bool,
    pub cosine: Option<f32>,
    pub fused: f32,
    /// The reranker's log-odds.
    pub rerank: Option<f32>,
    /// The reranker does not know its language, and so has no say in its relevance.
    is_foreign: bool,
    overlap: Overlap,
}

impl Candidate {
    fn new(number: u32, chunk: Chunk, keywords: Option<f32>, overlap: Overlap) -> Self {
        let (cosine, rerank) = (None, None);
        Self { number, chunk, keywords, is_near: false, cosine, fused: 0.0, rerank, is_foreign: false, overlap }
    }

    pub fn score(&self) -> f32 {
        self.fused + self.rerank.map_or(0.0, |log_odds| weight::RERANK * log_odds)
    }

    /// The share of the question that it repeats.
    pub fn coverage(&self) -> f32 {
        self.overlap.anywhere
    }
}

pub struct Retrieval {
    pub question: Question,
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// Of the stages that ran.
    pub times: Vec<(Stage, Duration)>,
    /// Why a stage was left out or cut short.
    pub shortfall: Option<Error>,
}

impl Retrieval {
    /// Those that were reranked go first: the others' scores are on another scale.
    pub(super) fn sort(&mut self) {
        let by_rerank = |candidate: &Candidate| candidate.rerank.is_some();
        self.candidates.sort_by(|a, b| by_rerank(b).cmp(&by_rerank(a)).then(b.score().total_cmp(&a.score())));
    }
}

/// The stages before the rerank.
pub struct Search<'a> {
    pub view: &'a View,
    /// Without one, only keywords are searched.
    pub embedder: Option<&'a Embedder>,
}

impl Search<'_> {
    pub fn run(&self, question: Question) -> Result<Retrieval> {
        let (view, version) = (self.view, &self.view.version);
        let (mut times, mut since) = (Vec::new(), Instant::now());
        let mut ended = |stage| times.push((stage, std::mem::replace(&mut since, Instant::now()).elapsed()));

        let terms = Terms::weigh(&question, version)?;
        let matches = version.keywords.search(terms.boosted(), CANDIDATES + view.hidden_chunks())?;
        let matches = matches.into_iter().filter(|(number, _)| view.shows(*number)).take(CANDIDATES);
        let mut found: BTreeMap<_, _> = matches.map(|(number, score)| (number, (Some(score), None))).collect();
        ended(Stage::Keywords);

        let embedded = self.embedded(&question)?;
        if let Some((vectors, query)) = version.vectors.as_ref().zip(embedded.as_ref()) {
            for (number, cosine) in vectors.search(query, CANDIDATES, |number| view.shows(number))? {
                found.entry(number).or_insert((None, None)).1 = Some(cosine);
            }
            ended(Stage::Vectors);
        }

        let cosine_of = |stored: Option<&Embedding>| Some(embedded.as_ref()?.cosine(stored?));
        let indexed = found.into_iter().map(|(number, (keywords, near))| {
            let chunk = version.chunks.get(number)?;
            let cosine = near.or_else(|| cosine_of(version.vectors.as_ref()?.get(number).as_ref()));
            let overlap = terms.overlap(&chunk.terms);
            Ok(Candidate { is_near: near.is_some(), cosine, ..Candidate::new(number, chunk, keywords, overlap) })
        });
        let mut candidates: Vec<_> = indexed.collect::<Result<_>>()?;

        let answers = view.answered().map(|(number, entry)| {
            let cosine = cosine_of(entry.embedding.get().and_then(Option::as_ref));
            (terms.overlap(&entry.chunk.terms), cosine, number, &entry.chunk)
        });
        let promise = |(overlap, cosine, ..): &(Overlap, Option<f32>, _, _)| overlap.anywhere + cosine.unwrap_or(0.0);
        let mut answers: Vec<_> = answers.filter(|answer| promise(answer) > 0.0).collect();
        answers.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
        candidates.extend(answers.into_iter().take(ANSWER_CANDIDATES).map(|(overlap, cosine, number, chunk)| {
            // BM25, as it is for a chunk of the usual length that has each of its terms once.
            let (keywords, is_near) = (Some(overlap.anywhere * terms.total), cosine.is_some());
            Candidate { is_near, cosine, ..Candidate::new(number, chunk.clone(), keywords, overlap) }
        }));

        // A best match that is a poor one must not get full marks, or it would bury what the vectors found.
        let full_marks = candidates.iter().filter_map(|found| found.keywords).fold(terms.total / 2.0, f32::max);
        for Candidate { keywords, overlap, cosine, fused, .. } in &mut candidates {
            *fused = weight::KEYWORDS * keywords.unwrap_or(0.0) / full_marks
                + weight::ANYWHERE * overlap.anywhere
                + weight::SENTENCE * overlap.sentence
                + weight::PAIRS * overlap.pairs
                + weight::COSINE * cosine.unwrap_or(0.0);
        }
        ended(Stage::Fusion);
        let mut retrieval = Retrieval { question, candidates, times, shortfall: None };
        retrieval.sort();
        Ok(retrieval)
    }

    fn embedded(&self, question: &Question) -> Result<Option<Embedding>> {
        let Some(embedder) = self.embedder else { return Ok(None) };
        match &self.view.version.manifest.embedder {
            Some(built) if built.identity == embedder.identity() => embed(embedder, &question.standalone()).map(Some),
            built => Err(Error(format!(
                "the index was built with another embedder ({}). Run `tokenweir kb index`, or set `embedder` to that.",
                built.as_ref().map_or("off", |built| &built.name)
            ))),
        }
    }
}

/// A text of any length. One that is past the model's window is halved, and the halves' embeddings are averaged.
pub fn embed(embedder: &Embedder, text: &str) -> Result<Embedding> {
    match embedder.embed(text) {
        Err(EmbedError::TooLong { .. }) if text.chars().nth(1).is_some() => {}
        embedded => return embedded.map_err(Error::new),
    }
    let ends = sentences(text).scan(0, |end, sentence| {
        *end += sentence.len();
        Some(*end)
    });
    let middle = text.len() / 2;
    let joint = ends.min_by_key(|end| end.abs_diff(middle)).filter(|end| end.abs_diff(middle) < middle / 2);
    let (head, tail) = text
        .split_at(joint.unwrap_or_else(|| text.char_indices().nth(text.chars().count() / 2).map_or(0, |(at, _)| at)));
    let (a, b) = (embed(embedder, head)?, embed(embedder, tail)?);
    let sum = a.values().iter().zip(b.values()).map(|(a, b)| a * head.len() as f32 + b * tail.len() as f32);
    Ok(Embedding::new(sum.collect()).unwrap_or(a))
}
