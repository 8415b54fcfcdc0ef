//! Where a model comes from.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// Handles English, Chinese and some fifty other languages.
pub const DEFAULT_EMBEDDER: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModelSource {
    HuggingFace(ModelName),
    /// Used as it is: nothing is ever downloaded to it.
    Folder(PathBuf),
}

impl Default for ModelSource {
    fn default() -> Self {
        Self::HuggingFace(ModelName(DEFAULT_EMBEDDER.to_owned()))
    }
}

/// A text that starts with `/` or `.` is a folder, and any other a name, whatever happens to be on disk.
impl FromStr for ModelSource {
    type Err = InvalidModelName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with(['/', '.']) { Ok(Self::Folder(text.into())) } else { text.parse().map(Self::HuggingFace) }
    }
}

impl fmt::Display for ModelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HuggingFace(name) => name.fmt(f),
            Self::Folder(folder) => folder.display().fmt(f),
        }
    }
}

/// `owner/name`, safe to put in a URL and in a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelName(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a model: write a Hugging Face name as owner/name, or a folder starting with / or ./")]
pub struct InvalidModelName(String);

impl ModelName {
    /// Two names never share a folder, because neither part may hold `--` or have `-` at an end.
    pub(super) fn folder_name(&self) -> String {
        self.0.replace('/', "--")
    }
}

impl FromStr for ModelName {
    type Err = InvalidModelName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = |part: &str| {
            (1..=96).contains(&part.len())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                && part.trim_matches(['-', '.']) == part
                && !part.contains("--")
        };
        match text.split_once('/') {
            Some((owner, name)) if is_valid(owner) && is_valid(name) => Ok(Self(text.to_owned())),
            _ => Err(InvalidModelName(text.to_owned())),
        }
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
