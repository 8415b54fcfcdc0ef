//! What a version holds, and what it was made from and with.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::knowledge::sources::Fingerprint;
use crate::knowledge::{At, Error, Result};

/// Raised whenever files, chunks or terms are made differently.
pub const FORMAT: u32 = 1;
pub const FILE: &str = "manifest.json";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub version: u64,
    /// The same for versions that hold the same, so that caches outlive a run that found no change.
    pub content: String,
    pub created: SystemTime,
    pub embedder: Option<EmbedderIdentity>,
    pub chunks: u32,
    /// The size of every other file, by which a copy is known to be whole.
    pub parts: BTreeMap<String, u64>,
    pub files: Vec<SourceFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EmbedderIdentity {
    pub name: String,
    pub identity: String,
    pub dimensions: usize,
}

#[derive(Serialize, Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub fingerprint: Fingerprint,
    pub documents: Vec<Document>,
    /// Why it, or a part of it, was left out.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Document {
    pub key: String,
    pub title: Option<String>,
    pub url: Option<String>,
    pub chunks: Range<u32>,
}

#[derive(Deserialize)]
struct FormatOnly {
    format: u32,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let json = fs::read(&path).at(&path)?;
        let FormatOnly { format } = serde_json::from_slice(&json).at(&path)?;
        if format != FORMAT {
            let problem =
                format!("{} is in format {format}, and this tokenweir reads format {FORMAT}", folder.display());
            return Err(Error(format!("{problem}. Run its `tokenweir kb index`.")));
        }
        let manifest: Self = serde_json::from_slice(&json).at(&path)?;
        for (name, bytes) in &manifest.parts {
            let path = folder.join(name);
            if fs::metadata(&path).ok().map(|part| part.len()) != Some(*bytes) {
                let advice = "Copy the version again, or run `tokenweir kb index`.";
                return Err(Error(format!("{} is missing or has the wrong size. {advice}", path.display())));
            }
        }
        Ok(manifest)
    }
}
