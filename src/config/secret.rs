//! Values that must never be shown.

use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{FilePath, Shape, read_text};

/// Written in place, or as `{ file: PATH }`. Always fit for an HTTP header.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.is_empty() {
            Err("the value is empty. Give one, or remove the key.")
        } else if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            Err("the value has a line break or a character that is not ASCII, such as a curly quote. Paste it again.")
        } else {
            Ok(Self(text.into()))
        }
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub(super) fn from_file<E: Error>(FilePath(path): &FilePath) -> Result<Self, E> {
        let text = read_text(path).map_err(|error| E::custom(format!("cannot read {}: {error}", path.display())))?;
        Self::new(&text).map_err(|problem| E::custom(format!("in {}, {problem}", path.display())))
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct InFile {
            file: FilePath,
        }
        match Shape::here() {
            Shape::Map => Self::from_file(&InFile::deserialize(deserializer)?.file),
            _ => Self::new(&String::deserialize(deserializer)?).map_err(Error::custom),
        }
    }
}
