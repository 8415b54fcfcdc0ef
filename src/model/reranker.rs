//! A cross-encoder: it reads a question and a passage together, and says how well the one answers the other.

use std::path::Path;

use super::embedder::EmbedError;
use super::encoder::{Encoder, Purpose, Weights, floats};
use super::files::{self, LoadError};
use super::tokenizer::Tokenizer;

/// English only.
pub const DEFAULT_RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

const MAX_QUESTION_TOKENS: usize = 64;
/// A text with more than one unknown token in this many is in a language that the model never learned.
const TOKENS_PER_UNKNOWN: usize = 10;
/// So is one in another script with fewer bytes to a token: the model knows its letters, but no words.
const LEAST_BYTES_PER_TOKEN: f32 = 2.4;

pub struct Reranker {
    tokenizer: Tokenizer,
    encoder: Encoder,
    pooler: Dense,
    classifier: Dense,
    /// BERT tells the two texts apart by token type, and RoBERTa by a second separator.
    has_token_types: bool,
}

/// A question and a passage, cut to the model's window.
pub struct Pair {
    ids: Vec<u32>,
    passage_start: usize,
}

impl Pair {
    pub fn tokens(&self) -> usize {
        self.ids.len()
    }
}

impl Reranker {
    /// Blocks for a second or so.
    pub fn load(folder: &Path) -> Result<Self, LoadError> {
        let encoder = Encoder::load(folder, Purpose::Classifying)?;
        let (weights, width) = (Weights::open(folder)?, encoder.architecture.width);
        let has_token_types = encoder.architecture.first_position == 0;
        let (pooler, classifier) =
            if has_token_types { ("pooler.dense", "classifier") } else { ("classifier.dense", "classifier.out_proj") };
        Ok(Self {
            tokenizer: Tokenizer::load(&folder.join(files::TOKENIZER))?,
            pooler: Dense::read(&weights, pooler, width, width)?,
            classifier: Dense::read(&weights, classifier, width, 1)?,
            encoder,
            has_token_types,
        })
    }

    /// `None` if the model cannot read one of the texts.
    pub fn pair(&self, question: &str, passage: &str) -> Option<Pair> {
        let window = self.encoder.architecture.max_tokens;
        let mut ids = self.tokens(question, MAX_QUESTION_TOKENS.min(window / 2))?;
        let passage_start = ids.len();
        let passage = self.tokens(passage, window - passage_start)?;
        if !self.has_token_types {
            ids.extend(passage.last());
        }
        ids.extend(passage.iter().skip(1));
        Some(Pair { ids, passage_start })
    }

    /// The log-odds that the passage is relevant. Blocks for tens of milliseconds, on one core.
    pub fn score(&self, pair: &Pair) -> Result<f32, EmbedError> {
        let first_type = if self.has_token_types { pair.passage_start } else { pair.ids.len() };
        let hidden =
            self.encoder.run_pair(&pair.ids, first_type).map_err(|error| EmbedError::Failed(error.to_string()))?;
        let pooled: Vec<f32> = self.pooler.apply(&hidden).map(f32::tanh).collect();
        Ok(self.classifier.apply(&pooled).sum())
    }

    fn tokens(&self, text: &str, most: usize) -> Option<Vec<u32>> {
        let mut ids = self.tokenizer.encode(text).ok()?;
        let unknown = ids.iter().filter(|id| Some(**id) == self.tokenizer.unknown_id).count();
        let foreign_bytes: usize =
            text.chars().filter(|c| !c.is_ascii() && c.is_alphabetic()).map(char::len_utf8).sum();
        let is_spelled_out =
            foreign_bytes * 2 > text.len() && (text.len() as f32) < ids.len() as f32 * LEAST_BYTES_PER_TOKEN;
        (unknown * TOKENS_PER_UNKNOWN <= ids.len() && !is_spelled_out).then_some(())?;
        let closing = ids.pop()?;
        ids.truncate(most.saturating_sub(1));
        ids.push(closing);
        Some(ids)
    }
}

struct Dense {
    /// A row for each output.
    rows: Vec<f32>,
    biases: Vec<f32>,
    inputs: usize,
}

impl Dense {
    fn read(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self, LoadError> {
        let read = |part: &str, rows: usize, columns: usize| {
            let matrix = weights.find(&format!("{name}.{part}"), |found| found == rows, columns)?;
            Ok(floats(&weights.read_rows(matrix, 0, rows)?).collect())
        };
        Ok(Self { rows: read("weight", outputs, inputs)?, biases: read("bias", 1, outputs)?, inputs })
    }

    fn apply(&self, input: &[f32]) -> impl Iterator<Item = f32> {
        let rows = self.rows.chunks_exact(self.inputs).zip(&self.biases);
        rows.map(move |(row, bias)| bias + row.iter().zip(input).map(|(weight, value)| weight * value).sum::<f32>())
    }
}
