//! Made-up text and vectors, the same on every run.

use fastrand::Rng;
use tokenweir::model::Embedding;

pub const DIMENSIONS: usize = 384;
const TOPICS: u64 = 1_000;
const VOCABULARY: usize = 200_000;
const SYLLABLES: [&str; 24] = [
    "con", "ter", "man", "ver", "pro", "lan", "sto", "ra", "di", "mo", "ca", "ti", "no", "be", "su", "la", "ri", "ko",
    "ven", "tor", "mi", "pa", "do", "gen",
];

/// Words that are drawn by Zipf's law, so that the commonest are in nearly every chunk.
pub struct Words(Vec<String>);

impl Words {
    pub fn new() -> Self {
        let spell = |rank: usize| {
            let digits =
                std::iter::successors(Some(rank), |rest| Some(rest / SYLLABLES.len()).filter(|rest| *rest > 0));
            digits.map(|rest| SYLLABLES[rest % SYLLABLES.len()]).collect()
        };
        Self((0..VOCABULARY).map(spell).collect())
    }

    fn draw(&self, seed: u64) -> impl Iterator<Item = &str> {
        let mut random = Rng::with_seed(seed).fork();
        std::iter::repeat_with(move || self.0[(VOCABULARY as f64).powf(random.f64()) as usize - 1].as_str())
    }

    /// About 900 characters, which make one chunk.
    pub fn paragraph(&self, seed: u64) -> String {
        let (mut words, mut text) = (self.draw(seed), String::new());
        while text.len() < 800 {
            text += &format!("The {}. ", words.by_ref().take(15).collect::<Vec<_>>().join(" "));
        }
        text
    }

    /// Eight of that paragraph's words.
    pub fn question(&self, seed: u64) -> String {
        format!("What is {}?", self.draw(seed).step_by(3).take(8).collect::<Vec<_>>().join(" "))
    }
}

/// One of a thousand topics plus as much noise again, so that vectors of one topic have a cosine near 0.5.
pub fn vector(number: u64) -> Option<Embedding> {
    let (mut topic, mut own) = (Rng::with_seed(!(number % TOPICS)).fork(), Rng::with_seed(number).fork());
    Embedding::new((0..DIMENSIONS).map(|_| topic.f32() + own.f32() - 1.0).collect())
}
