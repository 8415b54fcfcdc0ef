//! Runs a BERT or RoBERTa encoder: token ids in, a hidden state for each token out.

mod architecture;
mod graph;
mod weights;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rten::{Model, ModelOptions, RunOptions, ThreadPool, ValueView, op_registry};

pub use architecture::Architecture;
pub use graph::OnnxGraph;
use weights::Matrix;
pub use weights::Weights;

use super::files::LoadError;

type Failure = Box<dyn Error + Send + Sync>;

thread_local! {
    /// rten always computes on a pool, by default a shared one as wide as the machine. With a pool of one for each
    /// caller, a call uses one core, at the priority that the pool's thread inherits from that caller.
    static ONE_THREAD: Arc<ThreadPool> = Arc::new(ThreadPool::with_num_threads(1));
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Every token's state, at full precision: embeddings are stored, and compared with fixed thresholds.
    Embedding,
    /// Only the first token's state, by 8-bit arithmetic, which is faster and nearly as exact.
    Classifying,
}

pub struct Encoder {
    pub architecture: Architecture,
    layers: Model,
    /// The embedding tables stay on disk: the word table is most of a multilingual model, and a text needs few rows.
    weights: Weights,
    words: Matrix,
    positions: Matrix,
    token_types: Matrix,
}

impl Encoder {
    pub fn load(folder: &Path, purpose: Purpose) -> Result<Self, LoadError> {
        let architecture = Architecture::read(folder)?;
        let weights = Weights::open(folder)?;
        let table = |name: &str, least_rows: usize| {
            weights.find(&format!("embeddings.{name}_embeddings.weight"), |rows| rows >= least_rows, architecture.width)
        };
        let words = table("word", 1)?;
        let positions = table("position", architecture.first_position + architecture.max_tokens)?;
        let token_types = table("token_type", 1)?;
        let layers = compile(OnnxGraph::emit(&architecture, &weights, purpose)?)
            .map_err(|error| LoadError::unsupported(folder, format!("this model's graph ({error})")))?;
        Ok(Self { architecture, layers, weights, words, positions, token_types })
    }

    /// The hidden states, end to end.
    pub fn run(&self, ids: &[u32]) -> Result<Vec<f32>, Failure> {
        self.run_pair(ids, ids.len())
    }

    /// The tokens from `second_start` on are of the second type.
    pub fn run_pair(&self, ids: &[u32], second_start: usize) -> Result<Vec<f32>, Failure> {
        let input = self.look_up(ids, second_start)?;
        let input = ValueView::from_shape([ids.len(), self.architecture.width], &input)?;
        let options = RunOptions::default().with_thread_pool(Some(ONE_THREAD.with(Arc::clone)));
        let (_, hidden) = self.layers.run_one(input.into(), Some(options))?.into_shape_vec::<f32, 2>()?;
        Ok(hidden)
    }

    /// For each token, the sum of its rows in the three embedding tables.
    fn look_up(&self, ids: &[u32], second_start: usize) -> Result<Vec<f32>, LoadError> {
        let mut token_type = self.weights.read_rows(self.token_types, 0, 1)?;
        let positions = self.weights.read_rows(self.positions, self.architecture.first_position, ids.len())?;
        let mut sums = Vec::with_capacity(ids.len() * self.architecture.width);
        for (index, (&id, position)) in ids.iter().zip(positions.chunks_exact(token_type.len())).enumerate() {
            if index == second_start {
                token_type = self.weights.read_rows(self.token_types, 1, 1)?;
            }
            let word = self.weights.read_rows(self.words, id as usize, 1)?;
            sums.extend(floats(&word).zip(floats(&token_type)).zip(floats(position)).map(|((a, b), c)| a + b + c));
        }
        Ok(sums)
    }
}

impl OnnxGraph {
    /// The graph that an embedder runs for the model in `folder`, to compare with another engine.
    pub fn from_folder(folder: &Path) -> Result<Self, LoadError> {
        Self::emit(&Architecture::read(folder)?, &Weights::open(folder)?, Purpose::Embedding)
    }
}

fn compile(graph: OnnxGraph) -> Result<Model, Failure> {
    // Naming the operators lets the linker drop all the others.
    let operators = op_registry!(
        Add,
        Cast,
        DynamicQuantizeLinear,
        Gather,
        Gelu,
        LayerNormalization,
        MatMul,
        MatMulInteger,
        Mul,
        Reshape,
        Softmax,
        Transpose
    );
    let mut options = ModelOptions::with_ops(operators);
    // Packing ahead keeps a second copy of the layers, and saves a fifth of each short text's time.
    options.prepack_weights(true).external_data(OnnxGraph::WEIGHTS_FILE, graph.weights);
    Ok(options.load(graph.model.write_buf()?)?)
}

pub fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)
}
