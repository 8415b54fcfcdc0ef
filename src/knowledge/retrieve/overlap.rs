//! How much of a question a chunk repeats, with rare terms counting for more.

use foldhash::HashMap;

use super::question::{Question, subject_terms};
use super::spelling::with_corrections;
use crate::knowledge::terms::is_cjk;
use crate::knowledge::{Result, Version};

/// One bit each, and the weightiest are kept.
const MAX_TERMS: usize = u64::BITS as usize;
/// What all of the earlier turns weigh beside the question, if it points back to them and if it does not.
const FOLLOW_UP_SHARE: f32 = 1.0;
const TOPIC_SHARE: f32 = 0.2;

pub struct Terms {
    list: Vec<Weighted>,
    positions: HashMap<String, usize>,
    /// Positions of the words that stand side by side in the question.
    pairs: Vec<(usize, usize)>,
    pub total: f32,
}

struct Weighted {
    term: String,
    rarity: f32,
    boost: f32,
}

/// Shares of the question's weight, from 0 to 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overlap {
    /// In the chunk or its headings.
    pub anywhere: f32,
    /// In its best sentence.
    pub sentence: f32,
    /// In pairs that keep the question's order.
    pub pairs: f32,
    /// The position of that sentence.
    pub best: usize,
}

impl Terms {
    pub fn weigh(question: &Question, version: &Version) -> Result<Self> {
        let own = with_corrections(subject_terms(&question.text), version)?;
        let earlier = subject_terms(&question.earlier);
        let mut list: Vec<Weighted> = Vec::new();
        let mut add = |terms: &[String]| -> Result<usize> {
            for term in terms {
                if list.iter().any(|known| known.term == *term) {
                    continue;
                }
                let frequency = version.keywords.frequency(term)? as f32;
                // A pair of characters that no chunk has most likely straddles two words.
                if frequency > 0.0 || !term.chars().nth(1).is_some_and(is_cjk) {
                    let rarity = ((version.manifest.chunks as f32 + 1.0) / (frequency.max(1.0) + 0.5)).ln();
                    list.push(Weighted { term: term.clone(), rarity, boost: 1.0 });
                }
            }
            Ok(list.len())
        };
        let own_count = add(&own)?;
        add(&earlier)?;
        let (own_terms, earlier_terms) = list.split_at_mut(own_count);
        let share = if question.is_follow_up() { FOLLOW_UP_SHARE } else { TOPIC_SHARE };
        let boost = if own_terms.is_empty() { 1.0 } else { share * weight_of(own_terms) / weight_of(earlier_terms) };
        earlier_terms.iter_mut().for_each(|term| term.boost = boost.min(share));
        list.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
        list.truncate(MAX_TERMS);

        let positions: HashMap<_, _> = list.iter().enumerate().map(|(at, term)| (term.term.clone(), at)).collect();
        let pairs =
            own.iter().zip(own.iter().skip(1)).filter_map(|(a, b)| Some((*positions.get(a)?, *positions.get(b)?)));
        Ok(Self { pairs: pairs.collect(), total: weight_of(&list).max(f32::MIN_POSITIVE), list, positions })
    }

    pub fn boosted(&self) -> impl Iterator<Item = (&str, f32)> {
        self.list.iter().map(|term| (term.term.as_str(), term.boost))
    }

    /// `lines` are a chunk's terms: its headings', then each sentence's.
    pub fn overlap(&self, lines: &str) -> Overlap {
        let (mut overlap, mut anywhere, mut followed_by) = (Overlap::default(), 0, [0_u64; MAX_TERMS]);
        for (number, line) in lines.split('\n').enumerate() {
            let (mut here, mut previous) = (0_u64, None::<usize>);
            for position in line.split(' ').map(|term| self.positions.get(term).copied()) {
                let bit = position.map_or(0, |position| 1 << position);
                here |= bit;
                previous.into_iter().filter(|_| number > 0).for_each(|previous| followed_by[previous] |= bit);
                previous = position;
            }
            anywhere |= here;
            if number > 0 && self.share(here) > overlap.sentence {
                (overlap.sentence, overlap.best) = (self.share(here), number - 1);
            }
        }
        let kept = self.pairs.iter().filter(|(a, b)| followed_by[*a] & 1 << b != 0);
        let pairs = kept.map(|(a, b)| self.share(1 << a | 1 << b) / 2.0).sum::<f32>().min(1.0);
        Overlap { anywhere: self.share(anywhere), pairs, ..overlap }
    }

    fn share(&self, bits: u64) -> f32 {
        let present = self.list.iter().enumerate().filter(|(at, _)| bits & 1 << at != 0);
        present.fold(0.0, |sum, (_, term)| sum + term.weight()) / self.total
    }
}

impl Weighted {
    fn weight(&self) -> f32 {
        self.rarity * self.boost
    }
}

fn weight_of(terms: &[Weighted]) -> f32 {
    terms.iter().map(Weighted::weight).sum()
}
