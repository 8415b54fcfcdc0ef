//! Knowledge bases: documents are read, chunked and indexed, and then searched. `docs/knowledge.md` is the manual.
//!
//! Indexing and serving share only the index on disk. [`build`] writes a new version to a base's [`Store`]; a [`Base`]
//! follows the store's current version, and searches it on the process's workers.

mod answers;
mod base;
mod chunk;
mod drift;
mod index;
mod metrics;
mod read;
mod retrieve;
mod settings;
mod sources;
mod terms;
mod view;
mod workers;

use std::fmt::Display;
use std::path::Path;

pub use answers::Answer;
pub use base::{Base, Found};
pub use chunk::{Piece, split};
pub use drift::{Drift, check};
pub use index::{Chunk, Document, Report, Store, Vectors, Version, Writer, build};
pub use read::{Parsed, read_file, read_pdf_here};
pub use retrieve::{Candidate, Limits, Passage, Question, Retrieval, Search, Stage, embed, select};
pub use settings::{Rerank, Settings};
pub use sources::Fingerprint;
pub use terms::terms;
pub use view::View;

/// Says what was wrong and what to do. It is for the operator: it may hold paths.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

/// Names the file that a library's error is about.
trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot use {}: {cause}", path.display())))
    }
}

/// A short name for these parts, in this order.
fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        digest.update(part.as_bytes());
        digest.update(&[0xff]);
    }
    hex::encode(&digest.finish().as_ref()[..16])
}
