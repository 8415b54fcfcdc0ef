//! The files of a model's folder, as sentence-transformers lays them out.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const MODULES: &str = "modules.json";
pub const SENTENCE_CONFIG: &str = "sentence_bert_config.json";
pub const POOLING: &str = "1_Pooling/config.json";

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {path}: {cause}; a model's folder needs a readable {CONFIG}, {TOKENIZER} and {WEIGHTS}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path} is damaged ({reason}); replace it, or delete the model's folder and run `tokenweir models pull`")]
    Damaged { path: PathBuf, reason: String },
    #[error("{path}: {feature} is not supported; choose a BERT, RoBERTa or XLM-RoBERTa sentence encoder")]
    Unsupported { path: PathBuf, feature: String },
}

impl LoadError {
    pub(super) fn unreadable(path: &Path, cause: io::Error) -> Self {
        Self::Unreadable { path: path.to_owned(), cause }
    }

    pub(super) fn damaged(path: &Path, reason: impl Display) -> Self {
        Self::Damaged { path: path.to_owned(), reason: reason.to_string() }
    }

    pub(super) fn unsupported(path: &Path, feature: impl Display) -> Self {
        Self::Unsupported { path: path.to_owned(), feature: feature.to_string() }
    }
}

/// The file's text, without the byte-order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String, LoadError> {
    let mut text = fs::read_to_string(path).map_err(|cause| LoadError::unreadable(path, cause))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, LoadError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| LoadError::damaged(path, error))
}

pub fn read_optional_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, LoadError> {
    match read_json(path) {
        Err(LoadError::Unreadable { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
