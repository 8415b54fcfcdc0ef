//! The index on disk: a [`Store`] of immutable [`Version`]s, and how one is built.
//!
//! A version's folder holds `manifest.json`, the chunks as JSON lines with a table of their offsets, tantivy's
//! `keywords/` and usearch's `vectors.usearch`. A chunk has the same number in all of them.

mod build;
mod chunks;
mod keywords;
mod manifest;
pub mod owner;
mod store;
mod vectors;
mod writer;

use std::path::Path;
use std::time::SystemTime;

pub use build::{Report, build};
pub use chunks::Chunk;
pub use manifest::{Document, Manifest};
pub use store::Store;
pub use vectors::Vectors;
pub use writer::Writer;

use super::Result;

pub struct Version {
    pub manifest: Manifest,
    pub(super) chunks: chunks::Chunks,
    pub(super) keywords: keywords::Keywords,
    /// `None` if the base has no embedder.
    pub(super) vectors: Option<Vectors>,
    /// Where each document is in the manifest, with its first chunk, in the order of their chunks.
    places: Vec<(u32, usize, usize)>,
}

impl Version {
    /// Maps the files, and changes nothing in the folder.
    pub fn open(folder: &Path) -> Result<Self> {
        let manifest = Manifest::read(folder)?;
        let files = manifest.files.iter().enumerate();
        let places = files.flat_map(|(file, entry)| {
            entry.documents.iter().enumerate().map(move |(position, document)| (document.chunks.start, file, position))
        });
        Ok(Self {
            places: places.collect(),
            chunks: chunks::Chunks::open(folder)?,
            keywords: keywords::Keywords::open(folder)?,
            vectors: manifest.embedder.as_ref().map(|model| Vectors::open(folder, model.dimensions)).transpose()?,
            manifest,
        })
    }

    /// When the version in `folder` was made or copied there.
    pub fn written(folder: &Path) -> Option<SystemTime> {
        folder.join(manifest::FILE).metadata().ok()?.modified().ok()
    }

    /// The name of a chunk's file, and its document.
    pub fn source(&self, chunk: u32) -> Option<(&str, &Document)> {
        let after = self.places.partition_point(|(first, ..)| *first <= chunk);
        let (_, file, position) = self.places.get(after.checked_sub(1)?)?;
        let file = self.manifest.files.get(*file)?;
        Some((&file.name, file.documents.get(*position)?))
    }
}
