//! Runs tokenweir beside other proxies and prints what each one costs. docs/benchmarks.md gives the method.

mod answers;
mod client;
mod contestants;
mod machine;
mod measure;
mod process;
mod prompts;
mod provider;
mod report;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::contestants::{CONTESTANTS, Contestant};
use crate::machine::Cores;
use crate::measure::Figure;
use crate::provider::Provider;
use crate::report::Report;
use crate::workloads::{WORKLOADS, Workload};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs tokenweir beside other proxies and prints what each one costs.
#[derive(Parser)]
#[command(bin_name = "make bench ARGS=")]
struct Options {
    /// The workloads to run, with commas between them [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|w| w.name)))]
    workloads: Vec<String>,
    /// The contestants to run, with commas between them [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(CONTESTANTS.iter().map(|c| c.name)))]
    contestants: Vec<String>,
    /// How often each figure is measured
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each measurement of CPU time or latency lasts
    #[arg(long, default_value = "1.5", value_parser = seconds)]
    seconds: Duration,
    /// The tokenweir binary to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_tokenweir"))]
    tokenweir: PathBuf,
    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn seconds(text: &str) -> Result<Duration> {
    match text.parse()? {
        seconds @ 0.1..=3600.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number from 0.1 to 3600".into()),
    }
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        eprintln!("Skipped: the benchmark runs with `make bench`.");
        return ExitCode::SUCCESS;
    }
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    let is_chosen = |chosen: &[String], name: &str| chosen.is_empty() || chosen.iter().any(|other| other == name);
    let contestants: Vec<_> = CONTESTANTS.iter().filter(|c| is_chosen(&options.contestants, c.name)).collect();
    let cells: Vec<_> = WORKLOADS
        .iter()
        .filter(|workload| is_chosen(&options.workloads, workload.name))
        .flat_map(|workload| contestants.iter().map(move |contestant| (workload, *contestant)))
        .filter(|(workload, contestant)| contestant.workloads.contains(&workload.name))
        .collect();
    if cells.is_empty() {
        return Err("none of these contestants takes part in these workloads".into());
    }

    let cores = machine::isolate()?;
    let mut report = Report::default();
    let mut failures = 0;
    for round in 1..=options.rounds {
        for &(workload, contestant) in &cells {
            eprint!("round {round}/{}  {:<12}{:<18}", options.rounds, workload.name, contestant.name);
            // A runtime for each cell, so that no task or socket outlives it.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            match runtime.block_on(run_cell(workload, contestant, options, cores)) {
                Ok(figures) => {
                    for figure in figures {
                        eprint!("{:>8.1} {}", figure.value, figure.unit);
                        report.record(workload.name, contestant, figure);
                    }
                    eprintln!();
                }
                Err(error) => {
                    eprintln!("FAILED: {error}");
                    failures += 1;
                }
            }
        }
    }

    let peers: Vec<_> = contestants.iter().filter(|c| c.is_peer()).map(|c| c.name).collect();
    print!("\n{}", report.table(&peers));
    match failures {
        0 => Ok(()),
        _ => Err(format!("{failures} of the measurements failed and are not in the table; see FAILED above").into()),
    }
}

async fn run_cell(
    workload: &'static Workload,
    contestant: &Contestant,
    options: &Options,
    cores: Cores,
) -> Result<Vec<Figure>> {
    let provider = Provider::start(workload).await?;
    let mut running = contestant.start(&std::path::absolute(&options.tokenweir)?, cores, workload.measure).await?;
    measure::run(workload, &provider, &mut running.proxy, options.seconds).await
}
