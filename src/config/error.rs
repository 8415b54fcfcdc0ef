//! Configuration errors, and the places in a file that they point to.

use std::fmt::{self, Display};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

/// A line of a configuration file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: usize,
}

impl Place {
    /// While a file is being read, the place of the current value.
    pub fn here() -> Self {
        super::yaml::current_place().unwrap_or_else(|| Self::start_of(Path::new("command line")))
    }

    pub fn start_of(file: &Path) -> Self {
        Self { file: file.into(), line: 1 }
    }

    /// Relative paths start at the file that names them.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }

    pub fn error(&self, message: impl Display) -> ConfigError {
        ConfigError { place: self.clone(), message: message.to_string() }
    }
}

impl Default for Place {
    fn default() -> Self {
        Self::here()
    }
}

impl Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file.display(), self.line)
    }
}

/// A value that remembers where it was written, for errors that are found after the file has been read.
#[derive(Clone, Debug, Default)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Located<T> {
    pub fn new(value: T) -> Self {
        Self { value, place: Place::here() }
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ConfigError {
    pub place: Place,
    pub message: String,
}

impl serde::de::Error for ConfigError {
    fn custom<T: Display>(message: T) -> Self {
        Place::here().error(message)
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown key `{field}`. {}", suggest(field, expected.iter().copied())))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown value `{variant}`. {}", suggest(variant, expected.iter().copied())))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("the key `{field}` is missing here. Add it."))
    }
}

/// A sentence that names the likeliest of `known`, or lists them.
pub fn suggest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&written.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(best) if likeness(best) > 0.8 => format!("Did you mean `{best}`?"),
        Some(_) => format!("Choose from: {}.", known[..known.len().min(40)].join(", ")),
        None => "None is defined; add one.".into(),
    }
}
