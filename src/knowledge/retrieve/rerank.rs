//! Has a cross-encoder read the best candidates, for as long as its budget and its deadline last.

use std::time::Instant;

use super::{Candidate, Retrieval, Stage};
use crate::knowledge::chunk::sentences;
use crate::knowledge::{Error, Result};
use crate::model::Reranker;

/// The nearest vectors are always read: a question in other words than the document's has nothing else going for it.
const NEAREST: usize = 2;
/// A reranker's time goes by tokens, so each candidate that is asked for adds this many to the budget.
const TOKENS_PER_CANDIDATE: usize = 120;
const EXCERPT_BYTES: usize = 600;
/// Past the first few, a candidate whose fused score is this far behind the best hardly ever wins, and is not read.
const OUT_OF_REACH: f32 = 4.5;
const ALWAYS_READ: usize = 5;

impl Retrieval {
    /// The positions of the candidates that deserve a rerank, the most deserving first.
    pub(in crate::knowledge) fn shortlist(&self, count: usize) -> Vec<usize> {
        self.shortlist_within(count, f32::INFINITY)
    }

    fn shortlist_within(&self, count: usize, reach: f32) -> Vec<usize> {
        let cosine = |at: &usize| self.candidates[*at].cosine.unwrap_or(0.0);
        let mut nearest: Vec<_> = (0..self.candidates.len()).filter(|at| self.candidates[*at].is_near).collect();
        nearest.sort_by(|a, b| cosine(b).total_cmp(&cosine(a)));
        nearest.truncate(NEAREST);
        let least = self.candidates.first().map_or(0.0, |best| best.fused - reach);
        let has_a_chance = |at: &usize| *at < ALWAYS_READ || self.candidates[*at].fused > least || nearest.contains(at);
        let mut listed: Vec<_> = (0..self.candidates.len()).filter(has_a_chance).collect();
        listed.sort_by_key(|at| if nearest.contains(at) { (*at).min(count / 2) } else { *at });
        listed.truncate(count);
        listed
    }

    /// Passes over the candidates that the model cannot read, and over all if it cannot read the question.
    pub fn rerank(&mut self, reranker: &Reranker, count: usize, deadline: Instant) -> Result<()> {
        let (began, question, mut budget) = (Instant::now(), self.question.standalone(), count * TOKENS_PER_CANDIDATE);
        for (turn, at) in self.shortlist_within(count, OUT_OF_REACH).into_iter().enumerate() {
            let candidate = &mut self.candidates[at];
            let pair = match reranker.pair(&question, &excerpt(candidate)) {
                None => {
                    candidate.is_foreign = true;
                    continue;
                }
                Some(pair) if turn > 0 && pair.tokens() > budget => break,
                Some(pair) => pair,
            };
            if Instant::now() >= deadline {
                self.shortfall = Some(Error::new("the rerank was cut short. Raise `rerank_deadline`, or add cores."));
                break;
            }
            budget = budget.saturating_sub(pair.tokens());
            candidate.rerank = Some(reranker.score(&pair).map_err(Error::new)?);
        }
        if self.candidates.iter().any(|candidate| candidate.rerank.is_some()) {
            self.sort();
            self.times.push((Stage::Rerank, began.elapsed()));
        }
        Ok(())
    }
}

/// The sentence that repeats most of the question, and as many of its neighbours as fit.
fn excerpt(Candidate { chunk, overlap, .. }: &Candidate) -> String {
    let sentences: Vec<_> = sentences(&chunk.text).collect();
    if overlap.sentence < 0.2 || overlap.best >= sentences.len() {
        return chunk.in_context();
    }
    let fits = |from, to| sentences.get(from..to).is_some_and(|part: &[&str]| part.concat().len() <= EXCERPT_BYTES);
    let (mut from, mut to) = (overlap.best, overlap.best + 1);
    for _ in 0..sentences.len() {
        to += usize::from(fits(from, to + 1));
        from -= usize::from(from > 0 && fits(from - 1, to));
    }
    sentences[from..to].concat()
}
