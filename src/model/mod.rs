//! Models that run inside the process, and the index that searches their vectors.
//!
//! A [`ModelSource`] names a model and a [`Hub`] brings it to disk. An [`Embedder`] turns text into an [`Embedding`] on
//! the caller's thread; request threads use an [`EmbedderPool`] instead, which fetches, loads and runs one in the
//! background. Nothing here imports the rest of the crate.

mod embedder;
mod embedding;
mod encoder;
mod files;
mod hub;
mod index;
mod pool;
mod queue;
mod reranker;
mod shared;
mod source;
#[cfg(test)]
mod tests;
mod tokenizer;
mod unigram;

pub use embedder::{EmbedError, Embedder, Tokens};
pub use embedding::Embedding;
pub use encoder::OnnxGraph;
pub use files::LoadError;
pub use hub::{Hub, PullError};
pub use index::{IndexError, Neighbour, VectorIndex};
pub use pool::{EmbedderPool, ModelState, PoolOptions, spawn_low_priority};
pub use queue::Urgency;
pub use reranker::{DEFAULT_RERANKER, Pair, Reranker};
pub use source::{DEFAULT_EMBEDDER, InvalidModelName, ModelName, ModelSource};
