//! Finds the stored embeddings nearest to a query.
//!
//! Vectors are kept at one byte a dimension. A small index is a plain list, searched exactly; a larger one is a
//! usearch graph, which maps megabytes of address space as soon as it holds anything.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use parking_lot::{Condvar, Mutex, RwLock};
use usearch::{Index, IndexOptions, MetricKind, ScalarKind};

use super::embedding::Embedding;

const LONGEST_LIST: usize = 256;
/// Well below [`LONGEST_LIST`], so that an index near that size does not keep changing form.
const SMALLEST_GRAPH: usize = 64;
/// Links of a node, and candidates weighed when adding and when searching.
const CONNECTIVITY: usize = 16;
const EXPANSION_ADD: usize = 128;
const EXPANSION_SEARCH: usize = 64;
/// An entry's links, key and share of the look-up tables, which grow by doubling.
const ENTRY_OVERHEAD_BYTES: usize = 288;
/// usearch marks removed entries with this key.
const RESERVED_KEY: u64 = u64::MAX;

/// usearch fails a search, rather than make it wait, when more run at once than it has reserved buffers for.
static SEARCH_SLOTS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(16));

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum IndexError {
    #[error("the vector has {found} dimensions and the index {expected}; use one model for one index")]
    Dimensions { expected: usize, found: usize },
    #[error("the key {RESERVED_KEY} is reserved; use another")]
    ReservedKey,
    #[error("the vector index failed, probably for lack of memory: {0}")]
    Engine(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    pub key: u64,
    /// Within 0.005 of the cosine of the original vectors.
    pub cosine: f32,
}

/// Searches run side by side; a change runs alone. An empty index allocates nothing.
pub struct VectorIndex {
    dimensions: usize,
    store: RwLock<Store>,
}

type Entry = (u64, Box<[i8]>);

enum Store {
    List(Vec<Entry>),
    Graph(Box<Graph>),
}

struct Graph {
    index: Index,
    searches: Mutex<usize>,
    search_ended: Condvar,
}

impl VectorIndex {
    pub fn new(dimensions: usize) -> Self {
        Self { dimensions, store: RwLock::new(Store::List(Vec::new())) }
    }

    /// What to charge an entry against a memory cap. A removed entry's memory goes to the next one added; it returns
    /// to the system only once the index is nearly empty.
    pub const fn bytes_per_entry(dimensions: usize) -> usize {
        dimensions + ENTRY_OVERHEAD_BYTES
    }

    pub fn len(&self) -> usize {
        match &*self.store.read() {
            Store::List(entries) => entries.len(),
            Store::Graph(graph) => graph.index.size(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Replaces any vector that the key already has.
    pub fn add(&self, key: u64, embedding: &Embedding) -> Result<(), IndexError> {
        if key == RESERVED_KEY {
            return Err(IndexError::ReservedKey);
        }
        let vector = self.quantize(embedding)?;
        let mut store = self.store.write();
        store.remove(key)?;
        match &mut *store {
            Store::Graph(graph) => graph.add(key, &vector)?,
            Store::List(entries) if entries.len() < LONGEST_LIST => entries.push((key, vector)),
            Store::List(entries) => {
                let mut graph = Graph::new(self.dimensions)?;
                entries.iter().try_for_each(|(key, vector)| graph.add(*key, vector))?;
                graph.add(key, &vector)?;
                *store = Store::Graph(Box::new(graph));
            }
        }
        Ok(())
    }

    /// Whether the key was there.
    pub fn remove(&self, key: u64) -> Result<bool, IndexError> {
        self.store.write().remove(key)
    }

    /// Up to `count` entries, nearest first. A large index may overlook one.
    pub fn search(&self, query: &Embedding, count: usize) -> Result<Vec<Neighbour>, IndexError> {
        self.search_where(query, count, |_| true)
    }

    /// As [`Self::search`], among the keys that `accept` passes; it must not call this index. The fewer it passes,
    /// the more of the index is visited, so for a handful of known keys use [`Self::cosine`].
    pub fn search_where(
        &self,
        query: &Embedding,
        count: usize,
        accept: impl Fn(u64) -> bool,
    ) -> Result<Vec<Neighbour>, IndexError> {
        let query = self.quantize(query)?;
        match &*self.store.read() {
            Store::Graph(graph) => graph.search(&query, count, accept),
            Store::List(entries) => {
                let mut found: Vec<Neighbour> = (entries.iter().filter(|(key, _)| accept(*key)))
                    .map(|(key, vector)| Neighbour { key: *key, cosine: cosine(&query, vector) })
                    .collect();
                found.sort_by(|a, b| b.cosine.total_cmp(&a.cosine));
                found.truncate(count);
                Ok(found)
            }
        }
    }

    /// The query's cosine with one entry, without a search. `None` if the key is not there.
    pub fn cosine(&self, query: &Embedding, key: u64) -> Result<Option<f32>, IndexError> {
        let query = self.quantize(query)?;
        Ok(match &*self.store.read() {
            Store::List(entries) => entries.iter().find(|entry| entry.0 == key).map(|entry| cosine(&query, &entry.1)),
            Store::Graph(graph) => graph.get(key)?.map(|vector| cosine(&query, &vector)),
        })
    }

    /// A cosine ignores scale, so each vector is stretched to fill the range. usearch's own conversion would leave
    /// most of the bits unused.
    fn quantize(&self, embedding: &Embedding) -> Result<Box<[i8]>, IndexError> {
        let values = embedding.values();
        if values.len() != self.dimensions {
            return Err(IndexError::Dimensions { expected: self.dimensions, found: values.len() });
        }
        let scale = f32::from(i8::MAX) / values.iter().fold(0.0, |largest, value| value.abs().max(largest));
        Ok(values.iter().map(|value| (value * scale).round() as i8).collect())
    }
}

impl Store {
    fn remove(&mut self, key: u64) -> Result<bool, IndexError> {
        match self {
            Self::List(entries) => {
                let position = entries.iter().position(|entry| entry.0 == key);
                Ok(position.map(|position| entries.swap_remove(position)).is_some())
            }
            Self::Graph(graph) => {
                let removed = graph.index.remove(key).map_err(engine_error)? > 0;
                if graph.index.size() < SMALLEST_GRAPH {
                    *self = Self::List(graph.entries()?);
                }
                Ok(removed)
            }
        }
    }
}

impl Graph {
    fn new(dimensions: usize) -> Result<Self, IndexError> {
        let options = IndexOptions {
            dimensions,
            metric: MetricKind::Cos,
            quantization: ScalarKind::I8,
            connectivity: CONNECTIVITY,
            expansion_add: EXPANSION_ADD,
            expansion_search: EXPANSION_SEARCH,
            multi: false,
        };
        let index = Index::new(&options).map_err(engine_error)?;
        Ok(Self { index, searches: Mutex::new(0), search_ended: Condvar::new() })
    }

    /// Takes `&mut self` because growing must not overlap a search, though usearch's types allow it.
    fn add(&mut self, key: u64, vector: &[i8]) -> Result<(), IndexError> {
        if self.index.size() >= self.index.capacity() {
            let capacity = self.index.capacity().max(LONGEST_LIST) * 2;
            self.index.reserve_capacity_and_threads(capacity, *SEARCH_SLOTS).map_err(engine_error)?;
        }
        self.index.add(key, vector).map_err(engine_error)
    }

    fn search(&self, query: &[i8], count: usize, accept: impl Fn(u64) -> bool) -> Result<Vec<Neighbour>, IndexError> {
        let mut searches = self.searches.lock();
        self.search_ended.wait_while(&mut searches, |searches| *searches >= *SEARCH_SLOTS);
        *searches += 1;
        drop(searches);
        let matches = self.index.filtered_search(query, count.min(self.index.size()), accept);
        *self.searches.lock() -= 1;
        self.search_ended.notify_one();

        let matches = matches.map_err(engine_error)?;
        let found = matches.keys.into_iter().zip(matches.distances);
        Ok(found.map(|(key, distance)| Neighbour { key, cosine: 1.0 - distance }).collect())
    }

    fn get(&self, key: u64) -> Result<Option<Box<[i8]>>, IndexError> {
        let mut vector = vec![0; self.index.dimensions()];
        let found = self.index.get(key, &mut vector).map_err(engine_error)?;
        Ok((found > 0).then(|| vector.into()))
    }

    fn entries(&mut self) -> Result<Vec<Entry>, IndexError> {
        // usearch cannot list its keys, but an exact search for any vector visits them all.
        let any_vector = vec![1_i8; self.index.dimensions()];
        let keys = self.index.exact_search(&any_vector, self.index.size()).map_err(engine_error)?.keys;
        keys.into_iter().filter_map(|key| self.get(key).map(|vector| Some((key, vector?))).transpose()).collect()
    }
}

fn cosine(a: &[i8], b: &[i8]) -> f32 {
    // The sum fits up to 133,000 dimensions.
    let dot = |a: &[i8], b: &[i8]| {
        a.iter().zip(b).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b))) as f32
    };
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

fn engine_error(error: impl ToString) -> IndexError {
    IndexError::Engine(error.to_string())
}
