//! Every feature, through the interface that users call, at a usual size and at ten times that.
//! docs/benchmarks.md gives the method.

mod bodies;
mod calls;
mod operations;
#[path = "../rig/mod.rs"]
mod rig;

use std::time::Duration;

use rig::Gateway;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SCALES: [usize; 2] = [1, 10];

#[derive(Clone, Copy, Default)]
struct Cost {
    time: Duration,
    /// The most that the gateway has had resident.
    peak_mib: Option<f64>,
}

fn main() -> std::process::ExitCode {
    rig::main(async |rig| {
        println!("| What | Sizes | Usual, µs | Ten times, µs | Growth | Peak MiB |\n|---|---|--:|--:|--:|--:|");
        calls::run(rig).await?;
        operations::run(rig).await
    })
}

fn print_row(name: &str, (size, unit): (usize, &str), [usual, large]: [Cost; 2]) {
    let peaks = usual.peak_mib.zip(large.peak_mib).map(|(usual, large)| format!("{usual:.0}, {large:.0}"));
    println!(
        "| {name} | {size}, {} {unit} | {} | {} | {:.1} | {} |",
        size * SCALES[1],
        usual.time.as_micros(),
        large.time.as_micros(),
        large.time.div_duration_f64(usual.time),
        peaks.unwrap_or_default()
    );
}

impl Gateway {
    /// The CPU time of the threads that are alive, to the nanosecond, and the peak of memory.
    fn cost(&self) -> Result<Cost> {
        let first_number = |text: &str| text.split_whitespace().next().and_then(|word| word.parse::<u64>().ok());
        let threads = self.process.proc("task").read_dir()?;
        let times = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        let time = Duration::from_nanos(times.filter_map(|text| first_number(&text)).sum());
        let status = std::fs::read_to_string(self.process.proc("status"))?;
        let peak = status.split_once("VmHWM:").and_then(|(_, rest)| first_number(rest));
        Ok(Cost { time, peak_mib: peak.map(|kib| kib as f64 / 1024.0) })
    }

    /// What `work` costs the gateway, for each of the times that it says it ran.
    async fn cost_of(&self, work: impl Future<Output = Result<u32>>) -> Result<Cost> {
        let (before, times, after) = (self.cost()?, work.await?, self.cost()?);
        Ok(Cost { time: after.time.saturating_sub(before.time) / times, ..after })
    }
}
