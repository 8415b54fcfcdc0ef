//! What a search can find.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::answers::{self, Answers, Entry};
use super::{Version, digest};

/// A version, less the documents that have vanished since, with people's answers. A request keeps the one that it
/// started with.
pub struct View {
    pub version: Arc<Version>,
    /// Changes whenever what can be found does.
    pub stamp: String,
    pub(super) vanished: BTreeSet<String>,
    /// Their chunks are numbered on from the version's.
    pub(super) answers: Arc<Answers>,
    /// In order.
    hidden: Vec<Range<u32>>,
}

impl View {
    /// All of a version, and nothing else.
    pub fn of(version: Version) -> Self {
        Self::new(Arc::new(version), BTreeSet::new(), Arc::default())
    }

    pub(super) fn new(version: Arc<Version>, vanished: BTreeSet<String>, answers: Arc<Answers>) -> Self {
        let documents = version.manifest.files.iter().flat_map(|file| &file.documents);
        let hidden =
            documents.filter(|document| vanished.contains(&document.key)).map(|document| document.chunks.clone());
        let stamp = digest(vanished.iter().chain([&version.manifest.content, &answers.stamp]).map(String::as_str));
        Self { hidden: hidden.collect(), stamp, version, vanished, answers }
    }

    pub fn number(&self) -> u64 {
        self.version.manifest.version
    }

    /// The name of a chunk's file, and its document's URL.
    pub fn source(&self, chunk: u32) -> Option<(&str, Option<&str>)> {
        match chunk.checked_sub(self.version.manifest.chunks) {
            Some(answer) => Some((answers::FILE, self.answers.entries.get(answer as usize)?.source.as_deref())),
            None => self.version.source(chunk).map(|(file, document)| (file, document.url.as_deref())),
        }
    }

    /// The answers' chunks, with their numbers.
    pub(super) fn answered(&self) -> impl Iterator<Item = (u32, &Entry)> {
        (self.version.manifest.chunks..).zip(self.answers.entries.iter().map(Arc::as_ref))
    }

    pub(super) fn shows(&self, chunk: u32) -> bool {
        let next = self.hidden.partition_point(|hidden| hidden.end <= chunk);
        self.hidden.get(next).is_none_or(|hidden| !hidden.contains(&chunk))
    }

    pub(super) fn hidden_chunks(&self) -> usize {
        self.hidden.iter().map(ExactSizeIterator::len).sum()
    }
}
