//! The queue and the adaptive window, through the real binary, against a simulated provider on loopback.
//!
//! `cargo bench --bench queue [flood] [adaptive]` prints the figures, and fails if one misses its target.

mod provider;
mod rig;

use std::process::ExitCode;
use std::time::Duration;

use provider::{CALL, FIRST_TOKEN, Overload};
use rig::{Record, Rig};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SLOTS: usize = 32;
const FLOOD: Duration = Duration::from_secs(60);
const PHASE: Duration = Duration::from_secs(60);
const CAPACITIES: [usize; 3] = [SLOTS, SLOTS / 2, SLOTS];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let _already_installed = tokenweir::server::crypto_provider().install_default();
    rig::raise_descriptor_limit()?;
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |name: &str| named.is_empty() || named.iter().any(|named| named == name);
    let mut met = true;
    if wanted("flood") {
        met &= flood().await?;
    }
    if wanted("adaptive") {
        println!(
            "| Overloaded, the provider | Capacity | Throughput | First token, p50 | p90 | p99 |\n|---|---|---|---|---|---|"
        );
        let runs = [Overload::Queues, Overload::SlowsDown, Overload::Throttles].map(adaptive);
        met &= futures_util::future::try_join_all(runs).await?.into_iter().all(|met| met);
    }
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A wait is all that the client sees beyond the provider's own time to the first token.
async fn flood() -> Result<bool> {
    let provider = provider::start(Overload::Queues, |_| SLOTS).await?;
    let rig = Rig::start(&provider, &SLOTS.to_string()).await?;
    let capacity = SLOTS as f64 / CALL.as_secs_f64();
    let (batch, urgent) =
        tokio::join!(rig.load("batch", 10.0 * capacity, FLOOD), rig.load("urgent", capacity / 8.0, FLOOD));
    println!("| Priority | Sent | Answered | Wait, p50 | p99 | In the queue alone, p99 |\n|---|---|---|---|---|---|");
    let queued = rig.queue_times(batch.len() + urgent.len()).await?;
    let row = |priority: u8, records: &[Record]| {
        let waits: Vec<_> =
            records.iter().filter_map(|record| Some(record.first_token?.saturating_sub(FIRST_TOKEN))).collect();
        let [p50, p99] = [0.5, 0.99].map(|share| quantile(&waits, share));
        let in_queue: Vec<_> = records.iter().filter_map(|record| queued.get(&record.id).copied()).collect();
        let in_queue = quantile(&in_queue, 0.99);
        println!("| {priority} | {} | {} | {p50:.1?} | {p99:.1?} | {in_queue:.1?} |", records.len(), waits.len());
        (waits.len(), p99)
    };
    let ((urgent_answered, p99), (batch_answered, _)) = (row(1, &urgent), row(5, &batch));
    println!("\nA call takes {CALL:?} on average, and the provider takes {SLOTS} at once.\n");
    Ok(p99 < CALL / 10 && urgent_answered == urgent.len() && batch_answered > 0)
}

/// Demand stays above the capacity, so calls also wait in the gateway. That wait is left out of the latency.
async fn adaptive(overload: Overload) -> Result<bool> {
    let phase_at = |time: Duration| (time.as_secs() / PHASE.as_secs()) as usize;
    let provider = provider::start(overload, move |time| CAPACITIES[phase_at(time).min(2)]).await?;
    let rig = Rig::start(&provider, &format!("{{ max: {}, adaptive: true }}", 4 * SLOTS)).await?;
    let records = rig.load("plain", 1.5 * SLOTS as f64 / CALL.as_secs_f64(), PHASE * 3).await;
    let queued = rig.queue_times(records.len()).await?;
    let mut met = true;
    for (phase, capacity) in CAPACITIES.into_iter().enumerate() {
        let in_phase = |record: &Record| {
            let wait = *queued.get(&record.id)?;
            (phase_at(record.sent + wait) == phase).then_some(record.first_token?.saturating_sub(wait))
        };
        let latencies: Vec<_> = records.iter().filter_map(in_phase).collect();
        let throughput = latencies.len() as f64 / (capacity as f64 * PHASE.div_duration_f64(CALL));
        let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|share| quantile(&latencies, share).div_duration_f64(FIRST_TOKEN));
        println!("| {overload:?} | {capacity} | {:.1}% | {p50:.2}× | {p90:.2}× | {p99:.2}× |", throughput * 100.0);
        met &= throughput >= 0.9 && p90 <= 2.0;
    }
    Ok(met)
}

fn quantile(times: &[Duration], share: f64) -> Duration {
    let mut times = times.to_vec();
    times.sort_unstable();
    times.get((times.len() as f64 * share) as usize).copied().unwrap_or(Duration::MAX)
}
