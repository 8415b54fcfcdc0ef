//! What a knowledge base costs: `cargo bench --bench knowledge -- [indexing] [retrieval] [million | VECTORS]`.
//!
//! Times are the process's CPU time, so that a busy machine does not inflate them. The corpus is made up, and so are
//! its chunks' vectors: embedding 100,000 chunks would take over an hour. Questions go through the real models.

mod corpus;
mod million;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use tokenweir::config::Config;
use tokenweir::knowledge::{
    Chunk, Document, Fingerprint, Limits, Question, Search, Settings, Store, View, Writer, select, split,
};
use tokenweir::model::{DEFAULT_RERANKER, Embedder, Hub, ModelSource, Reranker};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SIZES: [u64; 3] = [10_000, 30_000, 100_000];
const CHUNKS_PER_DOCUMENT: u64 = 20;
const QUESTIONS: u64 = 200;
const RERANKED: u64 = 20;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [command, folder, chunks] = &arguments[..]
        && command == "index-one"
    {
        return index(Path::new(folder), chunks.parse()?);
    }
    let wants = |part: &str| arguments.is_empty() || arguments.iter().any(|argument| argument == part);
    let folder = tempfile::tempdir()?;
    if wants("indexing") || wants("retrieval") {
        // Each in a process of its own, for its peak memory.
        for size in SIZES.into_iter().skip(if wants("indexing") { 0 } else { SIZES.len() - 1 }) {
            let mut run = Command::new(std::env::current_exe()?);
            run.arg("index-one")
                .arg(folder.path())
                .arg(size.to_string())
                .status()?
                .success()
                .then_some(())
                .ok_or("indexing failed")?;
        }
    }
    if wants("retrieval") {
        retrieve(folder.path())?;
    }
    if let Some(count) = arguments.iter().find_map(|argument| argument.parse().ok()) {
        million::run(folder.path(), count)?;
    } else if wants("million") {
        million::run(folder.path(), 1_000_000)?;
    }
    Ok(())
}

fn settings(folder: &Path) -> Result<Settings> {
    let yaml = "providers: { main: { url: 'http://127.0.0.1:1/v1' } }\nknowledge: { bench: { index: . } }";
    let config = Config::parse(yaml, &folder.join("tokenweir.yaml"), &|_| None)?;
    Ok(Settings::all(&config)?.pop().ok_or("no base")?)
}

fn pull(source: &ModelSource) -> Result<std::path::PathBuf> {
    let _already_installed = tokenweir::server::crypto_provider().install_default();
    Ok(tokio::runtime::Runtime::new()?.block_on(Hub::from_env().pull(source))?)
}

fn index(folder: &Path, chunks: u64) -> Result<()> {
    let (settings, embedder) = (settings(folder)?, Embedder::load(&pull(&ModelSource::default())?)?);
    let (store, words, began) = (Store::new(&settings.index), corpus::Words::new(), whole_cpu_time()?);
    let mut writer = Writer::create(&store, &settings, Some(&embedder))?;
    let fingerprint = Fingerprint { bytes: 0, modified: std::time::UNIX_EPOCH, digest: String::new() };
    for first in (0..chunks).step_by(CHUNKS_PER_DOCUMENT as usize) {
        let text: String =
            (first..first + CHUNKS_PER_DOCUMENT).map(|number| words.paragraph(number) + "\n\n").collect();
        let pieces = split(&text).into_iter().zip(first..);
        let pieces = pieces.map(|(piece, number)| (Chunk::new(None, piece), corpus::vector(number)));
        let key = format!("{first}.md");
        writer.add_file(&key, fingerprint.clone(), Vec::new());
        writer.add_document(Document { key, ..Document::default() }, pieces.collect(), 0)?;
    }
    let (chunks, cpu) = (writer.publish()?.chunks, whole_cpu_time()? - began);
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim();
    println!("indexing {chunks} chunks, less embedding: {cpu:.1?}, {:.0?} each, peak memory {peak}", cpu / chunks);
    Ok(())
}

fn retrieve(folder: &Path) -> Result<()> {
    let settings = settings(folder)?;
    let view = View::of(Store::new(&settings.index).open_current()?);
    let embedder = Embedder::load(&pull(&ModelSource::default())?)?;
    let reranker = Reranker::load(&pull(&DEFAULT_RERANKER.parse()?)?)?;
    let (words, search) = (corpus::Words::new(), Search { view: &view, embedder: Some(&embedder) });
    let (mut searches, mut reranks) = (Vec::new(), Vec::new());
    for number in 0..QUESTIONS {
        let (question, began) = (words.question(number * 499), cpu_time()?);
        let mut retrieval = search.run(Question::new(&question))?;
        std::hint::black_box(select(&retrieval.passages(&view), Limits::default()));
        let searched = cpu_time()?;
        searches.push(searched - began);
        if number < RERANKED {
            retrieval.rerank(&reranker, settings.rerank_candidates, Instant::now() + Duration::from_secs(600))?;
            reranks.push(cpu_time()? - searched);
        }
    }
    println!("retrieval from {} chunks, without the rerank: {}", view.version.manifest.chunks, spread(searches));
    println!("the default rerank: {}", spread(reranks));
    let began = cpu_time()?;
    let tokens = (0..50).map(|number| words.question(number)).map(|text| embedder.embed(&text).map(drop));
    tokens.collect::<std::result::Result<(), _>>()?;
    println!("of the retrieval, embedding the question: {:.1?}", (cpu_time()? - began) / 50);
    Ok(())
}

/// Of the threads that are alive. The kernel brings the running one's figure up to date when it yields.
fn cpu_time() -> Result<Duration> {
    std::thread::yield_now();
    let threads = glob::glob("/proc/self/task/*/schedstat")?.flatten().flat_map(std::fs::read_to_string);
    Ok(Duration::from_nanos(threads.filter_map(|line| line.split(' ').next()?.parse::<u64>().ok()).sum()))
}

/// Also of the threads that have ended, in ticks of 10 ms.
fn whole_cpu_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let ticks = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2).flat_map(str::parse::<u64>);
    Ok(Duration::from_millis(10 * ticks.sum::<u64>()))
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {:.2?}, p95 {:.2?}", times[times.len() / 2], times[times.len() * 95 / 100])
}
