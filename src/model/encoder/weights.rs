//! Reads tensors from a safetensors file, a piece at a time.
//!
//! The file is read, not mapped. Touched pages of a map count as the process's memory, which varied traffic would
//! push towards the whole word table, and a mapped file that someone overwrites kills the process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::model::files::{self, LoadError};

pub const FLOAT_BYTES: usize = size_of::<f32>();
const LENGTH_BYTES: u64 = size_of::<u64>() as u64;
const MAX_HEADER_BYTES: u64 = 16 << 20;
/// A model that was saved with a task's head on top has its encoder under one of these.
const PREFIXES: [&str; 3] = ["", "bert.", "roberta."];

pub struct Weights {
    path: PathBuf,
    file: File,
    header: Metadata,
    data_start: u64,
}

/// Where a tensor lies in the file. A vector is one row.
#[derive(Clone, Copy)]
pub struct Matrix {
    start: u64,
    pub rows: usize,
    columns: usize,
}

impl Weights {
    /// Fails unless the file is exactly as long as its header says.
    pub fn open(folder: &Path) -> Result<Self, LoadError> {
        let path = folder.join(files::WEIGHTS);
        let file = File::open(&path).map_err(|cause| LoadError::unreadable(&path, cause))?;
        let (header, data_start) = read_header(&file).map_err(|error| LoadError::damaged(&path, error))?;
        Ok(Self { path, file, header, data_start })
    }

    /// Finds a tensor that has `columns` columns, and a number of rows that `rows_fit` accepts.
    pub fn find(&self, name: &str, rows_fit: impl Fn(usize) -> bool, columns: usize) -> Result<Matrix, LoadError> {
        let info = (PREFIXES.iter().find_map(|prefix| self.header.info(&format!("{prefix}{name}"))))
            .ok_or_else(|| LoadError::unsupported(&self.path, format!("a model without the tensor {name}")))?;
        if info.dtype != Dtype::F32 {
            return Err(LoadError::unsupported(&self.path, format!("{:?} in place of F32 weights", info.dtype)));
        }
        let start = self.data_start + info.data_offsets.0 as u64;
        match info.shape[..] {
            [found] if found == columns && rows_fit(1) => Ok(Matrix { start, rows: 1, columns }),
            [rows, found] if found == columns && rows_fit(rows) => Ok(Matrix { start, rows, columns }),
            _ => Err(LoadError::damaged(&self.path, format!("the shape of {name} disagrees with {}", files::CONFIG))),
        }
    }

    /// The little-endian floats of `count` rows, from row `first`.
    pub fn read_rows(&self, matrix: Matrix, first: usize, count: usize) -> Result<Vec<u8>, LoadError> {
        if first.saturating_add(count) > matrix.rows {
            return Err(LoadError::damaged(&self.path, format!("it has no row {first}: is the tokenizer its own?")));
        }
        let row_bytes = matrix.columns * FLOAT_BYTES;
        let mut bytes = vec![0; count * row_bytes];
        (self.file.read_exact_at(&mut bytes, matrix.start + (first * row_bytes) as u64))
            .map_err(|cause| LoadError::unreadable(&self.path, cause))?;
        Ok(bytes)
    }
}

/// The header, and where the tensors start.
fn read_header(file: &File) -> io::Result<(Metadata, u64)> {
    let mut length = [0; LENGTH_BYTES as usize];
    file.read_exact_at(&mut length, 0)?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(io::Error::other("it is not a safetensors file; a clone made without Git LFS looks like this"));
    }
    let mut json = vec![0; length as usize];
    file.read_exact_at(&mut json, LENGTH_BYTES)?;
    let header: Metadata = serde_json::from_slice(&json)?;

    let data_start = LENGTH_BYTES + length;
    let (expected, actual) = (data_start.saturating_add(header.data_len() as u64), file.metadata()?.len());
    if expected != actual {
        return Err(io::Error::other(format!("it has {actual} bytes and should have {expected}")));
    }
    Ok((header, data_start))
}
