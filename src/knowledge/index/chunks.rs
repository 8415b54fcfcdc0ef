//! The chunks' texts, read from disk one at a time.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::knowledge::terms::term_lines;
use crate::knowledge::{At, Piece, Result};

const LINES: &str = "chunks.jsonl";
const OFFSETS: &str = "chunks.offsets";
/// Far above any real record, so that a damaged offset cannot ask for gigabytes.
const MAX_RECORD_BYTES: u64 = 1 << 20;
const MAX_TITLE_BYTES: usize = 300;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    /// The document's title and the headings above the chunk.
    pub section: String,
    pub text: String,
    /// From [`term_lines`].
    pub(crate) terms: String,
}

impl Chunk {
    pub fn new(title: Option<&str>, Piece { section, text }: Piece) -> Self {
        let title =
            title.map(|title| title[..title.floor_char_boundary(MAX_TITLE_BYTES)].replace(char::is_control, " "));
        let section = match title.filter(|title| !section.starts_with(title)) {
            Some(title) if section.is_empty() => title,
            Some(title) => format!("{title} > {section}"),
            None => section,
        };
        Self { terms: term_lines(&section, &text), section, text }
    }

    /// What the models read: the text, after the nearest heading unless it starts with one.
    pub fn in_context(&self) -> String {
        match self.section.rsplit(" > ").next() {
            Some(heading) if !heading.is_empty() && !self.text.starts_with('#') => format!("{heading}\n{}", self.text),
            _ => self.text.clone(),
        }
    }
}

pub struct Chunks {
    path: PathBuf,
    lines: File,
    offsets: File,
}

impl Chunks {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(LINES);
        Ok(Self { lines: File::open(&path).at(&path)?, offsets: File::open(folder.join(OFFSETS)).at(folder)?, path })
    }

    pub fn get(&self, number: u32) -> Result<Chunk> {
        let read = || -> io::Result<Chunk> {
            let mut bounds = [[0; 8]; 2];
            self.offsets.read_exact_at(bounds.as_flattened_mut(), u64::from(number) * 8)?;
            let [start, end] = bounds.map(u64::from_le_bytes);
            let mut line = vec![0; end.saturating_sub(start).min(MAX_RECORD_BYTES) as usize];
            self.lines.read_exact_at(&mut line, start)?;
            Ok(serde_json::from_slice(&line)?)
        };
        read().at(&self.path)
    }
}

pub struct ChunkWriter {
    lines: BufWriter<File>,
    offsets: BufWriter<File>,
    written: u64,
}

impl ChunkWriter {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let create = |name| File::create(folder.join(name)).map(BufWriter::new);
        let mut writer = Self { lines: create(LINES)?, offsets: create(OFFSETS)?, written: 0 };
        writer.offsets.write_all(&[0; 8])?;
        Ok(writer)
    }

    pub fn add(&mut self, chunk: &Chunk) -> io::Result<()> {
        let line = serde_json::to_string(chunk)? + "\n";
        self.lines.write_all(line.as_bytes())?;
        self.written += line.len() as u64;
        self.offsets.write_all(&self.written.to_le_bytes())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.lines.flush().and(self.offsets.flush())
    }
}
