//! SentencePiece's Unigram segmentation over a sorted vocabulary.
//!
//! The `tokenizers` crate keeps a hash map for every node of its trie, which for the default model's 250,000 pieces
//! takes more memory than the weights do. A sorted list finds the same prefixes by bisection.

/// How much less likely than the rarest piece SentencePiece takes an unknown character to be.
const UNKNOWN_PENALTY: f64 = 10.0;

pub struct Unigram {
    /// Every piece's text, end to end.
    text: Vec<u8>,
    /// In the order of their texts.
    pieces: Vec<Piece>,
    unknown_id: u32,
    unknown_score: f64,
}

struct Piece {
    start: u32,
    end: u32,
    id: u32,
    score: f32,
}

/// The last piece of the best way to reach a position in a word.
#[derive(Clone, Copy)]
struct Step {
    from: usize,
    id: u32,
    total_score: f64,
}

impl Unigram {
    /// Takes each piece's text, id and log-probability. `None` if the texts come to more than 4 GiB.
    pub fn new<'a>(vocabulary: impl Iterator<Item = (&'a str, u32, f32)>, unknown_id: u32) -> Option<Self> {
        let (mut text, mut pieces) = (Vec::new(), Vec::new());
        for (piece, id, score) in vocabulary {
            let start = text.len().try_into().ok()?;
            text.extend_from_slice(piece.as_bytes());
            pieces.push(Piece { start, end: text.len().try_into().ok()?, id, score });
        }
        pieces.sort_unstable_by_key(|piece| &text[piece.start as usize..piece.end as usize]);
        let lowest_score = pieces.iter().map(|piece| piece.score).fold(0.0, f32::min);
        Some(Self { text, pieces, unknown_id, unknown_score: f64::from(lowest_score) - UNKNOWN_PENALTY })
    }

    /// Appends the likeliest segmentation of `word`. A run of unknown characters is one token.
    pub fn segment(&self, word: &str, ids: &mut Vec<u32>) {
        let mut best: Vec<Option<Step>> = vec![None; word.len() + 1];
        for (from, character) in word.char_indices() {
            let score_so_far = best[from].map_or(0.0, |step| step.total_score);
            let mut offer = |length: usize, id: u32, score: f64| {
                let (step, total_score) = (&mut best[from + length], score_so_far + score);
                if step.is_none_or(|step| total_score > step.total_score) {
                    *step = Some(Step { from, id, total_score });
                }
            };
            for (length, piece) in self.prefixes_of(&word.as_bytes()[from..]) {
                offer(length, piece.id, piece.score.into());
            }
            // This loses to any real piece for the same character.
            offer(character.len_utf8(), self.unknown_id, self.unknown_score);
        }

        let mut backwards: Vec<u32> =
            std::iter::successors(best[word.len()], |step| best[step.from]).map(|step| step.id).collect();
        backwards.dedup_by(|a, b| a == b && *a == self.unknown_id);
        ids.extend(backwards.iter().rev());
    }

    /// The pieces that `bytes` starts with, and their lengths.
    fn prefixes_of(&self, bytes: &[u8]) -> impl Iterator<Item = (usize, &Piece)> {
        let mut candidates = self.pieces.as_slice();
        let shortest_candidates = bytes.iter().enumerate().map_while(move |(depth, byte)| {
            let byte_of = |piece: &Piece| self.text_of(piece).get(depth);
            candidates = &candidates[candidates.partition_point(|piece| byte_of(piece) < Some(byte))..];
            candidates = &candidates[..candidates.partition_point(|piece| byte_of(piece) == Some(byte))];
            Some((depth + 1, candidates.first()?))
        });
        shortest_candidates.filter(|(length, piece)| self.text_of(piece).len() == *length)
    }

    fn text_of(&self, piece: &Piece) -> &[u8] {
        &self.text[piece.start as usize..piece.end as usize]
    }
}
