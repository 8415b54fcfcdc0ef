//! Writes one version, holding no more than a batch of chunks at a time.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::SystemTime;

use indicatif::ProgressBar;
use walkdir::WalkDir;

use super::chunks::{Chunk, ChunkWriter};
use super::keywords::KeywordWriter;
use super::manifest::{self, EmbedderIdentity, FORMAT, Manifest, SourceFile};
use super::store::{Locked, Store};
use super::{Document, Vectors};
use crate::knowledge::retrieve::embed;
use crate::knowledge::sources::Fingerprint;
use crate::knowledge::workers::cores;
use crate::knowledge::{At, Error, Result, Settings, digest};
use crate::model::{Embedder, Embedding};

const BATCH: usize = 128;

pub struct Writer<'a> {
    locked: Locked<'a>,
    folder: PathBuf,
    manifest: Manifest,
    chunks: ChunkWriter,
    keywords: KeywordWriter,
    vectors: Option<(Vectors, &'a Embedder)>,
    batch: Vec<Waiting>,
    /// Advanced by each file's size, as its chunks are done.
    pub(super) progress: ProgressBar,
}

/// A chunk that is not in the vector index yet.
struct Waiting {
    number: u32,
    text: String,
    known: Option<Embedding>,
    share_of_file: u64,
}

impl<'a> Writer<'a> {
    pub fn create(store: &'a Store, settings: &Settings, embedder: Option<&'a Embedder>) -> Result<Self> {
        let locked = store.lock()?;
        let (folder, version) = locked.stage()?;
        let identity = settings.embedder.as_ref().zip(embedder).map(|(source, embedder)| EmbedderIdentity {
            name: source.to_string(),
            identity: embedder.identity().to_owned(),
            dimensions: embedder.dimensions(),
        });
        let manifest = Manifest {
            format: FORMAT,
            version,
            content: String::new(),
            created: SystemTime::now(),
            embedder: identity,
            chunks: 0,
            parts: BTreeMap::new(),
            files: Vec::new(),
        };
        Ok(Self {
            chunks: ChunkWriter::create(&folder).at(&folder)?,
            keywords: KeywordWriter::create(&folder).at(&folder)?,
            vectors: embedder.map(|embedder| Ok((Vectors::new(embedder.dimensions())?, embedder))).transpose()?,
            batch: Vec::new(),
            progress: ProgressBar::hidden(),
            locked,
            folder,
            manifest,
        })
    }

    /// The documents that follow belong to this file.
    pub fn add_file(&mut self, name: &str, fingerprint: Fingerprint, problems: Vec<String>) {
        self.manifest.files.push(SourceFile { name: name.to_owned(), fingerprint, documents: Vec::new(), problems });
    }

    /// A chunk that comes without its embedding gets one. `bytes` is the document's share of its file.
    pub fn add_document(
        &mut self,
        document: Document,
        chunks: Vec<(Chunk, Option<Embedding>)>,
        bytes: u64,
    ) -> Result<()> {
        let (first, share_of_file) = (self.manifest.chunks, bytes / chunks.len().max(1) as u64);
        for (chunk, known) in chunks {
            self.chunks.add(&chunk).at(&self.folder)?;
            self.keywords.add(&chunk.terms).at(&self.folder)?;
            self.batch.push(Waiting { number: self.manifest.chunks, text: chunk.in_context(), known, share_of_file });
            self.manifest.chunks += 1;
            if self.batch.len() == BATCH {
                self.embed_batch()?;
            }
        }
        if let Some(file) = self.manifest.files.last_mut().filter(|_| self.manifest.chunks > first) {
            file.documents.push(Document { chunks: first..self.manifest.chunks, ..document });
        }
        Ok(())
    }

    fn embed_batch(&mut self) -> Result<()> {
        let (batch, progress) = (std::mem::take(&mut self.batch), &self.progress);
        let Some((vectors, embedder)) = &mut self.vectors else {
            progress.inc(batch.iter().map(|waiting| waiting.share_of_file).sum());
            return Ok(());
        };
        vectors.make_room(batch.len())?;
        let (vectors, embedder, next) = (&*vectors, *embedder, AtomicUsize::new(0));
        let work = || {
            while let Some(Waiting { number, text, known, share_of_file }) = batch.get(next.fetch_add(1, Relaxed)) {
                vectors.add(*number, &known.clone().map_or_else(|| embed(embedder, text), Ok)?)?;
                progress.inc(*share_of_file);
            }
            Ok(())
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..cores()).map(|_| scope.spawn(work)).collect();
            let panicked = |_| Err(Error::new("the embedder panicked; please report this"));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(panicked))
        })
    }

    /// Makes the version current.
    pub fn publish(mut self) -> Result<Manifest> {
        self.embed_batch()?;
        let Self { locked, folder, mut manifest, chunks, keywords, vectors, .. } = self;
        chunks.finish().at(&folder)?;
        keywords.finish().at(&folder)?;
        vectors.map(|(vectors, _)| vectors.save(&folder)).transpose()?;

        let model = manifest.embedder.as_ref().map_or("", |model| &model.identity);
        let summary = format!("{FORMAT} {} {model}", manifest.chunks);
        let inputs = manifest.files.iter().flat_map(|file| [file.name.as_str(), &file.fingerprint.digest]);
        manifest.content = digest(inputs.chain([summary.as_str()]));
        let mut seal = || -> std::io::Result<()> {
            // tantivy makes some files private, and the gateway may run as another user.
            let readable = fs::metadata(&folder)?.permissions().mode() & 0o666;
            for entry in WalkDir::new(&folder).contents_first(true) {
                let entry = entry?;
                File::open(entry.path())?.sync_all()?;
                if entry.file_type().is_file() {
                    fs::set_permissions(entry.path(), Permissions::from_mode(readable))?;
                }
                if entry.file_type().is_file() && !entry.file_name().to_string_lossy().starts_with('.') {
                    let name = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
                    manifest.parts.insert(name.to_string_lossy().into_owned(), entry.metadata()?.len());
                }
            }
            let path = folder.join(manifest::FILE);
            fs::write(&path, serde_json::to_vec(&manifest)?)?;
            File::open(path)?.sync_all().and(File::open(&folder)?.sync_all())
        };
        seal().at(&folder)?;
        locked.publish(manifest.version)?;
        Ok(manifest)
    }
}
