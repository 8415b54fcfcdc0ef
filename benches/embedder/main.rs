//! Time and memory of the local embedder and the vector index, on Linux.
//!
//! `cargo bench --bench embedder` prints every figure. `compare.py`, beside this file, adds onnxruntime's time.

mod index;

use std::error::Error;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use tokenweir::model::{Embedder, Hub, ModelSource, OnnxGraph};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TWENTY_TOKENS: &str = "What is the fastest way to travel from London to Paris if I must leave tonight?";
const RUNS: u32 = 100;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {
            // A process each, so that memory freed by one does not hide what the next one takes.
            for part in ["model", "index"] {
                if !std::process::Command::new(env::current_exe()?).arg(part).status()?.success() {
                    return Err(format!("the {part} benchmark failed").into());
                }
            }
            Ok(())
        }
        ["model"] => model(),
        ["index"] => index::run(),
        ["time"] => time(&Embedder::load(&pull()?)?).map(|cpu| println!("{}", cpu.as_secs_f64() * 1e3)),
        ["export", folder] => export(Path::new(folder)),
        _ => Err("usage: embedder [model | index | time | export FOLDER]".into()),
    }
}

fn pull() -> Result<std::path::PathBuf> {
    #[expect(deprecated, reason = "ring is the provider that Pingora brings")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(tokio::runtime::Runtime::new()?.block_on(Hub::from_env().pull(&ModelSource::default()))?)
}

fn model() -> Result<()> {
    let folder = pull()?;
    let (memory_before, cpu_before) = (memory("VmRSS")?, cpu_time()?);
    let embedder = Embedder::load(&folder)?;
    println!("load: {:.2?} of CPU", cpu_time()? - cpu_before);
    println!("20 tokens: {:.2?} of CPU", time(&embedder)?);

    // Long texts from all over the vocabulary: the worst case for memory.
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..RUNS {
        let text: String = (0..60).flat_map(|_| [random.char('一'..='龥'), random.char('a'..='z')]).collect();
        embedder.embed(&text)?;
    }
    let added_megabytes = |field| memory(field).map(|bytes| bytes.saturating_sub(memory_before) / 1_000_000);
    println!("memory: {} MB resident, {} MB at the peak", added_megabytes("VmRSS")?, added_megabytes("VmHWM")?);
    Ok(())
}

/// The mean CPU time of one embedding, from text to vector.
fn time(embedder: &Embedder) -> Result<Duration> {
    assert_eq!(embedder.tokenize(TWENTY_TOKENS)?.ids().len(), 20);
    embedder.embed(TWENTY_TOKENS)?;
    let before = cpu_time()?;
    for _ in 0..RUNS {
        embedder.embed(TWENTY_TOKENS)?;
    }
    Ok((cpu_time()? - before) / RUNS)
}

fn export(folder: &Path) -> Result<()> {
    let graph = OnnxGraph::from_folder(&pull()?)?;
    fs::write(folder.join("model.onnx"), graph.model.write_buf()?)?;
    Ok(fs::write(folder.join(OnnxGraph::WEIGHTS_FILE), graph.weights)?)
}

/// Summed over the living threads.
fn cpu_time() -> Result<Duration> {
    // The kernel brings the running thread's figure up to date when it yields.
    std::thread::yield_now();
    let mut nanoseconds = 0;
    for thread in fs::read_dir("/proc/self/task")? {
        let Ok(statistics) = fs::read_to_string(thread?.path().join("schedstat")) else { continue };
        nanoseconds += statistics.split(' ').next().ok_or("empty schedstat")?.parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanoseconds))
}

/// A field of `/proc/self/status`, in bytes.
fn memory(field: &str) -> Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field)).ok_or("no such field")?;
    Ok(line.split_whitespace().nth(1).ok_or("no value")?.parse::<usize>()? * 1024)
}
