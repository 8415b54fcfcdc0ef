//! The figures of `docs/routing.md`: seeded simulations in virtual time, and the same through the real binary.

#![allow(clippy::unwrap_used, reason = "a benchmark stops at its first fault")]

mod gateway;
mod live;
mod overhead;
mod scenarios;
mod world;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use scenarios::{Quality, USUAL, cheap_share, conversations, failing_from, saving, slowdown, trial};

#[derive(Parser)]
struct Arguments {
    /// All of them, if none is named
    parts: Vec<Part>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_tokenweir"))]
    tokenweir: PathBuf,
    /// Runs of each canary simulation
    #[arg(long, default_value_t = 1000)]
    runs: u64,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Simulated,
    /// The ten-minute simulations
    SimulatedLong,
    Overhead,
    Live,
    LiveCpu,
    /// An equal canary, for ten minutes of real time
    LiveLong,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Arguments { parts, tokenweir: binary, runs, .. } = Arguments::parse();
    let _already_installed = tokenweir::server::crypto_provider().install_default();
    for part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        println!("\n# {}", part.to_possible_value().unwrap().get_name());
        match part {
            Part::Simulated => simulated(runs),
            Part::SimulatedLong => {
                let rolled_back =
                    (0..runs).filter(|seed| trial(600, *seed, |_, _| USUAL).rolled_back_at.is_some()).count();
                println!("canary, equal: rolled back in {rolled_back} of {runs} ten-minute runs");
                failing_canary(600, runs / 10);
            }
            Part::Overhead => {
                let rows: Vec<_> =
                    overhead::settings().map(|(name, yaml)| (name, overhead::nanoseconds(&yaml))).collect();
                rows.iter().for_each(|(name, time)| println!("{name}: {time:.0} ns, {:+.0}", time - rows[0].1));
            }
            Part::Live => {
                live::canary(&binary, "20% errors", Quality { errors: 0.2, ..USUAL }, 10).await;
                live::prefix(&binary).await;
                live::adaptive(&binary).await;
                live::latency(&binary).await;
            }
            Part::LiveCpu => live::cpu(&binary).await,
            Part::LiveLong => live::canary(&binary, "equal", USUAL, 600).await,
        }
    }
}

fn simulated(runs: u64) {
    let over_seeds = |name: &str, figure: &dyn Fn(u64) -> f64| summarise(name, (0..20).map(figure).collect());
    over_seeds("latency: p95 as a part of round robin's", &|seed| {
        slowdown("latency", seed).p95.div_duration_f64(slowdown("weighted", seed).p95)
    });
    over_seeds("latency: share after recovery", &|seed| slowdown("latency", seed).share_after_recovery);
    for balance in ["weighted", "prefix", "{ prefix: { by: prompt } }"] {
        let caches: Vec<_> = (0..20).map(|seed| conversations(balance, 600, seed)).collect();
        summarise(&format!("{balance}: part of possible hits"), caches.iter().map(|one| one.hit_rate()).collect());
        summarise(&format!("{balance}: highest load"), caches.iter().map(|one| one.highest_load()).collect());
    }
    let savings: Vec<_> = (0..200).map(|seed| saving(cheap_share(USUAL, seed))).collect();
    let enough = savings.iter().filter(|saving| **saving >= 0.2).count();
    summarise(&format!("adaptive, cheaper as good: saving (a fifth or more in {enough} of 200)"), savings);
    over_seeds("adaptive, cheaper liked 60%: its share", &|seed| cheap_share(Quality { liked: 0.6, ..USUAL }, seed));
    over_seeds("adaptive, cheaper with 25% errors: its share", &|seed| {
        cheap_share(Quality { errors: 0.25, ..USUAL }, seed)
    });
    failing_canary(0, runs);
}

fn failing_canary(from: u64, runs: u64) {
    let (mut seen, mut times) = (0, Vec::new());
    for report in (0..runs).map(|seed| trial(from + 20, seed, failing_from(from))) {
        seen += report.canary_failures_seen;
        times.push(report.rolled_back_at.map_or(f64::INFINITY, |at| at.as_secs_f64() - from as f64));
    }
    let in_time = times.iter().filter(|time| (0.0..=5.0).contains(*time)).count();
    println!(
        "canary, 20% errors from {from} s: out within 5 s in {in_time} of {runs} runs; {seen} failures of its own seen"
    );
    summarise("  seconds until it is out", times);
}

fn summarise(name: &str, mut figures: Vec<f64>) {
    figures.sort_by(f64::total_cmp);
    if let (Some(least), Some(most)) = (figures.first(), figures.last()) {
        println!("{name}: median {:.3}, from {least:.3} to {most:.3}", figures[figures.len() / 2]);
    }
}
