//! How far the words of recent questions are from those of a baseline. It is handed the time, and does no I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::plugin::talk::each_term;

/// Changes with the terms and their hashing.
const FORMAT: u32 = 1;
const MOST_TERMS: usize = 64;

/// The hashes of a question's terms, each once.
pub struct Terms(Vec<u32>);

impl Terms {
    pub fn of(question: &str) -> Option<Self> {
        let mut terms = Vec::new();
        each_term(question, |term, _| {
            let hash = (term ^ term >> 32) as u32;
            if terms.len() < MOST_TERMS && !terms.contains(&hash) {
                terms.push(hash);
            }
        });
        (!terms.is_empty()).then_some(Self(terms))
    }
}

/// How many of some questions hold each term.
#[derive(Serialize, Deserialize)]
pub struct Profile {
    format: u32,
    questions: usize,
    counts: HashMap<u32, u32>,
}

impl Profile {
    fn of(questions: &VecDeque<Terms>) -> Self {
        let mut counts = HashMap::default();
        questions.iter().flat_map(|terms| &terms.0).for_each(|term| *counts.entry(*term).or_default() += 1);
        Self { format: FORMAT, questions: questions.len(), counts }
    }

    pub fn read(record: &[u8]) -> Option<Self> {
        serde_json::from_slice(record).ok().filter(|read: &Self| read.format == FORMAT)
    }

    /// Compares how often two questions share a term when they are from one sample and when they are one from each:
    /// 0 if equally often, and near 1 if only within a sample. No question is paired with itself, or small samples would
    /// seem to drift, and a common term counts for less, or the words that make a question would hide its subject.
    fn distance(&self, other: &Self) -> f32 {
        let (n, m) = (self.questions as f32, other.questions as f32);
        let only_theirs = other.counts.keys().filter(|term| !self.counts.contains_key(term));
        let (mut within, mut between) = (0.0, 0.0);
        for term in self.counts.keys().chain(only_theirs) {
            let [a, b] = [self, other].map(|profile| profile.counts.get(term).copied().unwrap_or(0) as f32);
            within += (a * (a - 1.0) / (n * (n - 1.0)) + b * (b - 1.0) / (m * (m - 1.0))) / (a + b);
            between += 2.0 * a * b / (n * m) / (a + b);
        }
        // Keeps the ratio steady where questions have next to nothing in common.
        let by_chance = 2.0 / (m * m);
        ((within - between) / (within + by_chance)).clamp(0.0, 1.0)
    }
}

#[derive(Clone, Copy)]
pub struct Sampling {
    pub questions: usize,
    /// The baseline is drawn from at least this long.
    pub period: Duration,
}

pub struct Drift {
    baseline: Baseline,
    /// The recent questions, or those drawn so far for the baseline.
    sample: VecDeque<Terms>,
}

enum Baseline {
    Drawing { since: Instant, seen: usize },
    Fixed(Profile),
}

impl Drift {
    pub fn new(now: Instant) -> Self {
        Self { baseline: Baseline::Drawing { since: now, seen: 0 }, sample: VecDeque::new() }
    }

    /// Follows the store, where another host may have fixed a baseline, or the operator removed it.
    pub fn adopt(&mut self, stored: Option<Profile>, now: Instant) {
        match (stored, &self.baseline) {
            (Some(stored), _) => self.baseline = Baseline::Fixed(stored),
            (None, Baseline::Fixed(_)) => *self = Self::new(now),
            (None, Baseline::Drawing { .. }) => {}
        }
    }

    /// Returns the baseline if this question completes it.
    pub fn add(&mut self, terms: Terms, sampling: Sampling, now: Instant) -> Option<&Profile> {
        let Baseline::Drawing { since, seen } = &mut self.baseline else {
            self.sample.push_front(terms);
            self.sample.truncate(sampling.questions);
            return None;
        };
        *seen += 1;
        // Every question of the period has the same chance to stay.
        if self.sample.len() < sampling.questions {
            self.sample.push_back(terms);
        } else if let Some(drawn) = self.sample.get_mut(fastrand::usize(..*seen)) {
            *drawn = terms;
        }
        if self.sample.len() >= sampling.questions && now - *since >= sampling.period {
            self.baseline = Baseline::Fixed(Profile::of(&std::mem::take(&mut self.sample)));
        }
        self.fixed()
    }

    fn fixed(&self) -> Option<&Profile> {
        if let Baseline::Fixed(profile) = &self.baseline { Some(profile) } else { None }
    }

    /// `None` until there is half a sample.
    pub fn measure(&self, sampling: Sampling) -> Option<f32> {
        let baseline = self.fixed().filter(|_| self.sample.len() * 2 >= sampling.questions)?;
        Some(baseline.distance(&Profile::of(&self.sample)))
    }

    /// Of the baseline and of the recent sample.
    pub fn sizes(&self) -> (usize, usize) {
        self.fixed().map_or((self.sample.len(), 0), |baseline| (baseline.questions, self.sample.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_baseline_waits_for_its_period_and_for_its_questions() {
        let (start, sampling) = (Instant::now(), Sampling { questions: 3, period: Duration::from_secs(60) });
        let completions = |seconds: &[u64]| -> Vec<bool> {
            let (mut drift, terms) = (Drift::new(start), || Terms::of("parcel").unwrap());
            seconds.iter().map(|at| drift.add(terms(), sampling, start + Duration::from_secs(*at)).is_some()).collect()
        };
        assert_eq!(completions(&[0, 1, 2, 60, 61]), [false, false, false, true, false]);
        assert_eq!(completions(&[90, 91, 92]), [false, false, true]);
    }
}
