//! A sentence encoder: text in, one [`Embedding`] out.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use ring::digest;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::embedding::Embedding;
use super::encoder::{Encoder, Purpose};
use super::files::{self, LoadError};
use super::tokenizer::Tokenizer;

/// Prose has about four bytes to a token. Past this many, a text is refused unread, which bounds the tokenizer's work.
const MAX_BYTES_PER_TOKEN: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EmbedError {
    #[error("the embedding model is not ready; try again once it has been downloaded and loaded")]
    Unavailable,
    #[error("the embedder's queue is full; try again later")]
    Busy,
    #[error("the text is past the model's window of {window} tokens; shorten or split it")]
    TooLong { window: usize },
    #[error("the embedding model failed: {0}")]
    Failed(String),
}

pub struct Embedder {
    tokenizer: Tokenizer,
    encoder: Encoder,
    pooling: Pooling,
    lower_case: bool,
    window: usize,
    identity: String,
}

/// A whole text's token ids, known to fit the window.
#[derive(Debug)]
pub struct Tokens {
    ids: Vec<u32>,
    has_unknown: bool,
}

impl Tokens {
    /// Includes the opening and closing tokens, as the window does.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// Whether the text has something that the vocabulary lacks, such as a rare Chinese character. Texts that differ
    /// only there get one vector.
    pub fn has_unknown(&self) -> bool {
        self.has_unknown
    }
}

#[derive(Clone, Copy)]
enum Pooling {
    Mean,
    FirstToken,
}

#[derive(Default, Deserialize)]
struct SentenceConfig {
    max_seq_length: Option<usize>,
    #[serde(default)]
    do_lower_case: bool,
}

#[derive(Deserialize)]
struct Module {
    r#type: String,
}

impl Embedder {
    /// Blocks for a second or so.
    pub fn load(folder: &Path) -> Result<Self, LoadError> {
        let pooling = Pooling::read(folder)?;
        let config: SentenceConfig =
            files::read_optional_json(&folder.join(files::SENTENCE_CONFIG))?.unwrap_or_default();
        let tokenizer = Tokenizer::load(&folder.join(files::TOKENIZER))?;
        let encoder = Encoder::load(folder, Purpose::Embedding)?;
        let window = config.max_seq_length.unwrap_or(usize::MAX).min(encoder.architecture.max_tokens);
        let identity = identify(folder, &[pooling as u8, config.do_lower_case.into()])?;
        Ok(Self { tokenizer, encoder, pooling, lower_case: config.do_lower_case, window, identity })
    }

    /// A digest of all that decides the vectors. Embeddings are comparable only under one identity, which is the
    /// same on every host and in every folder.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn dimensions(&self) -> usize {
        self.encoder.architecture.width
    }

    /// The most tokens that a text may have.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Is cheap next to embedding. A text past the window is refused, never cut: two texts that differ only after the cut
    /// would get one vector.
    pub fn tokenize(&self, text: &str) -> Result<Tokens, EmbedError> {
        let too_long = EmbedError::TooLong { window: self.window };
        if text.len() > self.window * MAX_BYTES_PER_TOKEN {
            return Err(too_long);
        }
        let text = if self.lower_case { Cow::Owned(text.to_lowercase()) } else { Cow::Borrowed(text) };
        let ids = self.tokenizer.encode(&text).map_err(|error| EmbedError::Failed(error.to_string()))?;
        let has_unknown = self.tokenizer.unknown_id.is_some_and(|id| ids.contains(&id));
        if ids.len() > self.window { Err(too_long) } else { Ok(Tokens { ids, has_unknown }) }
    }

    /// Blocks for milliseconds, on one core.
    pub fn embed(&self, text: &str) -> Result<Embedding, EmbedError> {
        self.embed_tokens(&self.tokenize(text)?)
    }

    pub(super) fn embed_tokens(&self, tokens: &Tokens) -> Result<Embedding, EmbedError> {
        let hidden = self.encoder.run(tokens.ids()).map_err(|error| EmbedError::Failed(error.to_string()))?;
        let pooled_tokens = match self.pooling {
            Pooling::Mean => tokens.ids().len(),
            Pooling::FirstToken => 1,
        };
        // A sum points the same way as a mean.
        let mut sum = vec![0.0; self.dimensions()];
        for state in hidden.chunks_exact(self.dimensions()).take(pooled_tokens) {
            sum.iter_mut().zip(state).for_each(|(sum, value)| *sum += value);
        }
        Embedding::new(sum).ok_or_else(|| EmbedError::Failed("its output is not a vector; fetch it again".to_owned()))
    }
}

impl Pooling {
    /// As in sentence-transformers, a model that says nothing is pooled by the mean.
    fn read(folder: &Path) -> Result<Self, LoadError> {
        let path = folder.join(files::MODULES);
        let modules: Vec<Module> = files::read_optional_json(&path)?.unwrap_or_default();
        for Module { r#type: module } in &modules {
            if ![".Transformer", ".Pooling", ".Normalize"].iter().any(|known| module.ends_with(known)) {
                return Err(LoadError::unsupported(&path, format!("the module {module:?}")));
            }
        }

        let path = folder.join(files::POOLING);
        let config: Map<String, Value> = if modules.iter().any(|module| module.r#type.ends_with(".Pooling")) {
            files::read_json(&path)?
        } else if let Some(config) = files::read_optional_json(&path)? {
            config
        } else {
            return Ok(Self::Mean);
        };
        // Older files have a flag for each mode, and newer ones name it.
        let flagged =
            config.iter().filter(|(_, on)| **on == true).filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        let modes: Vec<&str> = flagged.chain(config.get("pooling_mode").and_then(Value::as_str)).collect();
        match modes[..] {
            ["mean" | "mean_tokens"] => Ok(Self::Mean),
            ["cls" | "cls_token"] => Ok(Self::FirstToken),
            _ => Err(LoadError::unsupported(&path, format!("pooling by {modes:?}"))),
        }
    }
}

fn identify(folder: &Path, settings: &[u8]) -> Result<String, LoadError> {
    let mut digest = digest::Context::new(&digest::SHA256);
    digest.update(settings);
    for name in [files::CONFIG, files::TOKENIZER, files::WEIGHTS] {
        let path = folder.join(name);
        digest_file(&path, &mut digest).map_err(|cause| LoadError::unreadable(&path, cause))?;
    }
    Ok(hex::encode(&digest.finish().as_ref()[..16]))
}

fn digest_file(path: &Path, digest: &mut digest::Context) -> io::Result<()> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
    while let block @ [_, ..] = file.fill_buf()? {
        digest.update(block);
        let length = block.len();
        file.consume(length);
    }
    Ok(())
}
