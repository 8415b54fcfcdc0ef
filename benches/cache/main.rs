//! What the cache costs, measured on the real binary: `cargo bench --bench cache [-- [--quick] TOKENWEIR]`. The
//! gateway and its embedder share one core. docs/cache.md gives the method.

#[path = "../side_by_side/client.rs"]
mod client;
mod load;
#[allow(dead_code, reason = "shared with a larger benchmark")]
#[path = "../side_by_side/machine.rs"]
mod machine;
#[allow(dead_code, reason = "shared with a larger benchmark")]
#[path = "../side_by_side/process.rs"]
mod process;

use std::ops::Range;
use std::time::Duration;

use client::Connection;
use http_body_util::BodyExt;
use load::{ask, chat, flood, gaps, percentile, saturate_embedder};
use machine::{ADMIN, PROVIDER, PROXY};
use process::ProcessTree;
use tokenweir::model::{Hub, ModelSource};
use tokenweir::simulator::Simulator;
use tokenweir::simulator::openai::Answer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PACE: Duration = Duration::from_millis(10);

fn main() -> Result<()> {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let _already_installed = tokenweir::server::crypto_provider().install_default();
    let (runtime, hub) = (tokio::runtime::Builder::new_current_thread().enable_all().build()?, Hub::from_env());
    runtime.block_on(hub.pull(&ModelSource::default()))?;
    let cores = machine::isolate()?;

    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("tokenweir.yaml"), include_str!("tokenweir.yaml"))?;
    let binary = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let binary = std::path::absolute(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_tokenweir")))?;
    let models = format!("TOKENWEIR_MODELS={}", std::path::absolute(hub.cache_folder.unwrap_or_default())?.display());
    let command = ["env", &models, &binary.to_string_lossy(), "serve", "-c", "tokenweir.yaml"].map(String::from);
    runtime.block_on(async {
        let _provider =
            Simulator::start(PROVIDER, |request| match request.body.windows(5).take(64).any(|word| word == b"paced") {
                true => Answer::to(request).text("word ".repeat(400)).interval(PACE).reply(),
                false => Answer::to(request).reply(),
            })
            .await?;
        let mut gateway = ProcessTree::spawn(&command, cores.proxy, folder.path())?;
        gateway.wait_until(async || Connection::open(ADMIN).await?.get("/readyz").await).await?;
        cpu(&gateway).await?;
        stutter().await?;
        growth(&gateway).await
    })
}

/// `--quick` does a hundredth of the work: enough to see that it runs, and too little to measure.
fn scaled(count: u64) -> u64 {
    if std::env::args().any(|argument| argument == "--quick") { count / 100 } else { count }
}

async fn cpu(gateway: &ProcessTree) -> Result<()> {
    println!("CPU, µs for each answer");
    for (name, bytes, stream, count) in
        [("1 KB", 1_000, false, 20_000), ("1 KB, streamed", 1_000, true, 10_000), ("100 KB", 100_000, false, 2_000)]
    {
        let count = scaled(count);
        let text = format!("{name}. {}", "The carrier has not scanned the order since it left.\n".repeat(bytes / 53));
        ask(&mut Connection::open(PROXY).await?, chat("exact", &text, stream), "miss").await?;
        print!("  {name:<16}");
        let each = |spent: Duration| spent.as_secs_f64() * 1e6 / count as f64;
        for (model, verdict, label) in [("proxied", "", "proxied"), ("exact", "hit", "exact hit")] {
            let (body, before) = (chat(model, &text, stream), gateway.cpu_time()?);
            flood(0..count, |_| body.clone(), verdict).await?;
            print!("{label} {:<8.1}", each(gateway.cpu_time()? - before));
        }
        let before = gateway.cpu_time()?;
        flood(0..count, |serial| chat("missed", &format!("{text}{serial}"), stream), "miss").await?;
        println!("miss {:.1}", each(gateway.cpu_time()? - before));
    }
    Ok(())
}

async fn stutter() -> Result<()> {
    let calm = gaps().await?;
    let busy = tokio::select! {
        gaps = gaps() => gaps?,
        failed = saturate_embedder() => return failed,
    };
    println!("Gaps in another route's stream, paced at {PACE:?}, ms");
    for (name, gaps) in [("embedder idle", calm), ("embedder saturated", busy)] {
        println!("  {name:<20}median {:<8.2}p99 {:.2}", percentile(gaps.clone(), 50), percentile(gaps, 99));
    }
    Ok(())
}

fn stored(serial: u64) -> String {
    format!("How do I turn on tracking for order {serial} in the app?")
}

async fn growth(gateway: &ProcessTree) -> Result<()> {
    let (mut filled, samples) = (0, scaled(200));
    for (round, entries) in [(0, scaled(10_000)), (1, scaled(100_000))] {
        flood(filled..entries, |serial| chat("strict", &stored(serial), false), "miss").await?;
        filled = entries;
        println!("Median latency at one connection with {} entries, ms", metric("cache_entries").await?);
        latency(round * samples..(round + 1) * samples).await?;
    }
    flood(filled..3 * filled, |serial| chat("strict", &stored(serial), false), "miss").await?;
    let (entries, charged) = (metric("cache_entries").await?, metric("cache_bytes").await? / 1e6);
    let resident = gateway.resident_kib()? * 1024.0 / 1e6;
    println!("Full, with the model: {entries} entries charged {charged:.0} MB; resident {resident:.0} MB");
    Ok(())
}

/// The kinds take turns, so that noise falls on all alike.
async fn latency(serials: Range<u64>) -> Result<()> {
    type Kind = (&'static str, &'static str, &'static str, fn(u64) -> String);
    let kinds: [Kind; 6] = [
        ("proxied", "proxied", "", stored),
        ("exact hit", "strict", "hit", stored),
        ("unrelated miss", "strict", "miss", |serial| format!("What did the committee decide about motion {serial}?")),
        ("near-twin miss", "strict", "miss", |serial| stored(serial).replace(" on ", " off ")),
        ("semantic hit", "strict", "semantic", |serial| format!("Hi, {}", stored(serial).replace("How do", "how can"))),
        ("the same again", "strict", "semantic", |serial| {
            format!("Hi, {}", stored(serial).replace("How do", "how can"))
        }),
    ];
    let (mut connection, mut times) = (Connection::open(PROXY).await?, vec![Vec::new(); kinds.len()]);
    for serial in serials {
        for ((_, model, verdict, text), times) in kinds.iter().zip(&mut times) {
            times.push(ask(&mut connection, chat(model, &text(serial), false), verdict).await?);
        }
    }
    kinds.iter().zip(times).for_each(|((name, ..), times)| println!("  {name:<20}{:.3}", percentile(times, 50)));
    Ok(())
}

async fn metric(name: &str) -> Result<f64> {
    let page = Connection::open(ADMIN).await?.get("/metrics").await?.collect().await?.to_bytes();
    let prefix = format!("tokenweir_{name} ");
    Ok(std::str::from_utf8(&page)?
        .lines()
        .find_map(|line| line.strip_prefix(&prefix))
        .ok_or("no such metric")?
        .parse()?)
}
