//! Text to token ids, as a model's `tokenizer.json` says, but never truncated or padded.

use std::borrow::Cow;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokenizers::EncodeOptions;
use tokenizers::pipeline::{Normalize, NormalizerChain};

use super::files::{self, LoadError};
use super::unigram::Unigram;

/// SentencePiece's mark for the start of a word.
const WORD_START: char = '▁';

pub struct Tokenizer {
    engine: Engine,
    /// Stands for whatever the vocabulary lacks. Byte-level BPE has no need of one.
    pub unknown_id: Option<u32>,
}

enum Engine {
    /// WordPiece and byte-level BPE.
    Library(tokenizers::Tokenizer),
    SentencePiece(SentencePiece),
}

/// XLM-RoBERTa's tokenizer: the library normalises, and [`Unigram`] segments in a fraction of the library's memory.
struct SentencePiece {
    /// Has the model's normalisers and no vocabulary.
    normalizer: tokenizers::Tokenizer,
    unigram: Unigram,
    opening_id: u32,
    closing_id: u32,
}

#[derive(Deserialize)]
struct TokenizerFile<'a> {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(borrow)]
    model: ModelSection<'a>,
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    special: bool,
}

#[derive(Deserialize)]
struct ModelSection<'a> {
    /// Only a Unigram model has this. Older files do not give the model's type.
    unk_id: Option<u32>,
    unk_token: Option<String>,
    #[serde(default)]
    byte_fallback: bool,
    #[serde(borrow)]
    vocab: &'a RawValue,
}

#[derive(Deserialize)]
struct ScoredPiece<'a>(#[serde(borrow)] Cow<'a, str>, f32);

impl Tokenizer {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let text = files::read_text(path)?;
        let file: TokenizerFile = serde_json::from_str(&text).map_err(|error| LoadError::damaged(path, error))?;
        if let Some(id) = file.model.unk_id {
            return Ok(Self {
                engine: Engine::SentencePiece(SentencePiece::new(&file, id, path)?),
                unknown_id: Some(id),
            });
        }
        let library = from_json(&text, path)?;
        let unknown_id = file.model.unk_token.and_then(|name| library.token_to_id(&name));
        Ok(Self { engine: Engine::Library(library), unknown_id })
    }

    /// The ids, between the model's opening and closing tokens. A special token's name in `text` stays text.
    pub fn encode(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        match &self.engine {
            Engine::SentencePiece(tokenizer) => tokenizer.encode(text),
            Engine::Library(tokenizer) => {
                let options =
                    EncodeOptions::default().without_truncation().without_padding().with_encode_special_tokens(true);
                let mut tokens = Vec::new();
                tokenizer.encode_into(text, &options, &mut tokens)?;
                Ok(tokens.iter().map(|token| token.id()).collect())
            }
        }
    }
}

impl SentencePiece {
    fn new(file: &TokenizerFile, unknown_id: u32, path: &Path) -> Result<Self, LoadError> {
        let unsupported = || LoadError::unsupported(path, "a Unigram tokenizer unlike XLM-RoBERTa's");
        let added = &file.added_tokens;
        let marks_words = file.pre_tokenizer.to_string().contains("Metaspace");
        if !marks_words || file.model.byte_fallback || added.iter().any(|token| !token.special) {
            return Err(unsupported());
        }
        let id_of = |name| added.iter().find(|token| token.content == name).map(|token| token.id);

        let vocabulary: Vec<ScoredPiece> =
            serde_json::from_str(file.model.vocab.get()).map_err(|error| LoadError::damaged(path, error))?;
        let ordinary_pieces = (vocabulary.iter().zip(0..))
            .filter(|(_, id)| added.iter().all(|token| token.id != *id))
            .map(|(ScoredPiece(text, score), id)| (text.as_ref(), id, *score));
        let normalizer_only = json!({
            "version": "1.0",
            "added_tokens": [],
            "normalizer": file.normalizer,
            "model": { "type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0.0]] },
        });
        Ok(Self {
            normalizer: from_json(&normalizer_only.to_string(), path)?,
            unigram: Unigram::new(ordinary_pieces, unknown_id).ok_or_else(unsupported)?,
            opening_id: id_of("<s>").ok_or_else(unsupported)?,
            closing_id: id_of("</s>").ok_or_else(unsupported)?,
        })
    }

    fn encode(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        let text = NormalizerChain(self.normalizer.get_normalizers()).normalize(text)?;
        let mut ids = vec![self.opening_id];
        for word in text.split_whitespace() {
            self.unigram.segment(&format!("{WORD_START}{word}"), &mut ids);
        }
        ids.push(self.closing_id);
        Ok(ids)
    }
}

fn from_json(json: &str, path: &Path) -> Result<tokenizers::Tokenizer, LoadError> {
    tokenizers::from_str(json).map_err(|error| LoadError::unsupported(path, format!("this tokenizer ({error})")))
}
