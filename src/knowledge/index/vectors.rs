//! The chunks' embeddings, as a usearch graph that is built once and then mapped from its file.
//!
//! They are kept at two bytes a dimension. At one byte, rounding alone reorders close neighbours.

use std::path::Path;

use usearch::{Index, IndexOptions, MetricKind, ScalarKind};

use crate::knowledge::workers::cores;
use crate::knowledge::{At, Error, Result};
use crate::model::Embedding;

const FILE: &str = "vectors.usearch";
/// Links of a node, and candidates weighed when adding and when searching.
const CONNECTIVITY: usize = 16;
const EXPANSION_ADD: usize = 100;
const EXPANSION_SEARCH: usize = 128;

/// As many threads may add or search at once as the machine has cores.
pub struct Vectors(Index);

impl Vectors {
    pub fn new(dimensions: usize) -> Result<Self> {
        let options = IndexOptions {
            dimensions,
            metric: MetricKind::IP,
            quantization: ScalarKind::F16,
            connectivity: CONNECTIVITY,
            expansion_add: EXPANSION_ADD,
            expansion_search: EXPANSION_SEARCH,
            multi: false,
        };
        Index::new(&options).map(Self).map_err(failed)
    }

    pub fn open(folder: &Path, dimensions: usize) -> Result<Self> {
        let (path, vectors) = (folder.join(FILE), Self::new(dimensions)?);
        vectors.0.view(&path.to_string_lossy()).at(&path)?;
        vectors.0.change_expansion_search(EXPANSION_SEARCH);
        Ok(vectors)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        self.0.save(&path.to_string_lossy()).at(&path)
    }

    /// Takes `&mut self` because growing must overlap nothing, though usearch's types allow it.
    pub fn make_room(&mut self, more: usize) -> Result<()> {
        let needed = self.0.size() + more;
        if needed > self.0.capacity() {
            self.0.reserve_capacity_and_threads(needed.max(self.0.capacity() * 2), cores()).map_err(failed)?;
        }
        Ok(())
    }

    pub fn add(&self, chunk: u32, embedding: &Embedding) -> Result<()> {
        self.0.add(chunk.into(), embedding.values()).map_err(failed)
    }

    pub fn get(&self, chunk: u32) -> Option<Embedding> {
        let mut values = vec![0.0_f32; self.0.dimensions()];
        self.0.get(chunk.into(), &mut values).ok()?;
        Embedding::new(values)
    }

    /// The nearest chunks that `accept` passes, with their cosines.
    pub fn search(&self, query: &Embedding, count: usize, accept: impl Fn(u32) -> bool) -> Result<Vec<(u32, f32)>> {
        let found = self.0.filtered_search(query.values(), count, |key| accept(key as u32)).map_err(failed)?;
        Ok(found.keys.into_iter().zip(found.distances).map(|(key, distance)| (key as u32, 1.0 - distance)).collect())
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error(format!("the vector index failed, probably for lack of memory: {cause}"))
}
