//! BM25, by tantivy. The index is one segment, so its document numbers are the chunks'.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tantivy::collector::TopDocs;
use tantivy::directory::error::{DeleteError, LockError, OpenReadError, OpenWriteError};
use tantivy::directory::{DirectoryLock, FileHandle, Lock, MmapDirectory, WatchCallback, WatchHandle, WritePtr};
use tantivy::query::{BooleanQuery, BoostQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Directory, Index, ReloadPolicy, Searcher, SingleSegmentIndexWriter, Term, doc};

use crate::knowledge::{At, Result};

const FOLDER: &str = "keywords";
const TERMS: Field = Field::from_field_id(0);
/// Sizes the writer's first tables; they grow as needed.
const WRITER_BYTES: usize = 16 << 20;

pub struct Keywords {
    path: PathBuf,
    searcher: Searcher,
}

impl Keywords {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FOLDER);
        let index = Index::open(Unchanging(MmapDirectory::open(&path).at(&path)?)).at(&path)?;
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into().at(&path)?;
        Ok(Self { searcher: reader.searcher(), path })
    }

    /// How many chunks hold the term.
    pub fn frequency(&self, term: &str) -> Result<u64> {
        self.searcher.doc_freq(&Term::from_field_text(TERMS, term)).at(&self.path)
    }

    /// The commonest of the terms that start with `start` and have the least `distance`, among those that have one.
    pub fn nearest(&self, start: &str, distance: impl Fn(&str) -> Option<usize>) -> Result<Option<String>> {
        let Some(segment) = self.searcher.segment_readers().first() else { return Ok(None) };
        let index = segment.inverted_index(TERMS).at(&self.path)?;
        let range = index.terms().range().ge(start).lt(format!("{start}{}", char::MAX));
        let (mut terms, mut near) = (range.into_stream().at(&self.path)?, Vec::new());
        while let Some((term, info)) = terms.next() {
            let term = String::from_utf8_lossy(term);
            near.extend(distance(&term).map(|distance| (distance, Reverse(info.doc_freq), term.into_owned())));
        }
        Ok(near.into_iter().min().map(|(.., term)| term))
    }

    /// The best chunks for terms that each count as much as their boost, with their scores.
    pub fn search<'a>(&self, terms: impl Iterator<Item = (&'a str, f32)>, count: usize) -> Result<Vec<(u32, f32)>> {
        let clauses = terms.map(|(term, boost)| -> Box<dyn Query> {
            let term = TermQuery::new(Term::from_field_text(TERMS, term), IndexRecordOption::WithFreqs);
            Box::new(BoostQuery::new(Box::new(term), boost))
        });
        let query = BooleanQuery::union(clauses.collect());
        let found = self.searcher.search(&query, &TopDocs::with_limit(count).order_by_score()).at(&self.path)?;
        Ok(found.into_iter().map(|(score, address)| (address.doc_id, score)).collect())
    }
}

pub struct KeywordWriter(SingleSegmentIndexWriter);

impl KeywordWriter {
    pub fn create(folder: &Path) -> tantivy::Result<Self> {
        let path = folder.join(FOLDER);
        std::fs::create_dir(&path)?;
        let indexing =
            TextFieldIndexing::default().set_tokenizer("whitespace").set_index_option(IndexRecordOption::WithFreqs);
        let mut schema = Schema::builder();
        schema.add_text_field("terms", TextOptions::default().set_indexing_options(indexing));
        Index::builder()
            .schema(schema.build())
            .single_segment_index_writer(MmapDirectory::open(path)?, WRITER_BYTES)
            .map(Self)
    }

    pub fn add(&mut self, terms: &str) -> tantivy::Result<()> {
        self.0.add_document(doc!(TERMS => terms))
    }

    pub fn finish(self) -> tantivy::Result<()> {
        self.0.finalize().map(drop)
    }
}

/// Takes no lock, for which tantivy would write a file: a version never changes, and may be on a read-only disk.
#[derive(Clone, Debug)]
struct Unchanging(MmapDirectory);

impl Directory for Unchanging {
    fn acquire_lock(&self, _: &Lock) -> std::result::Result<DirectoryLock, LockError> {
        Ok(Box::new(()).into())
    }

    fn get_file_handle(&self, path: &Path) -> std::result::Result<Arc<dyn FileHandle>, OpenReadError> {
        self.0.get_file_handle(path)
    }

    fn exists(&self, path: &Path) -> std::result::Result<bool, OpenReadError> {
        self.0.exists(path)
    }

    fn atomic_read(&self, path: &Path) -> std::result::Result<Vec<u8>, OpenReadError> {
        self.0.atomic_read(path)
    }

    fn delete(&self, path: &Path) -> std::result::Result<(), DeleteError> {
        Err(DeleteError::IoError {
            io_error: Arc::new(io::ErrorKind::ReadOnlyFilesystem.into()),
            filepath: path.into(),
        })
    }

    fn open_write(&self, path: &Path) -> std::result::Result<WritePtr, OpenWriteError> {
        Err(OpenWriteError::wrap_io_error(io::ErrorKind::ReadOnlyFilesystem.into(), path.into()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}
