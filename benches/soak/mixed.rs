//! Rounds of mixed traffic, while the configuration is reloaded and Redis is killed.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::providers::Providers;
use crate::rig::process::ProcessTree;
use crate::rig::{Gateway, Rig, client};
use crate::visits::{Seen, visit};
use crate::{Result, audit, check};

pub const SLOTS: u32 = 64;
const ROUNDS: u64 = 8;
const CLIENTS: u64 = 100;
const VISITS: u32 = 100;
/// For leases to be reported and for logs to be written.
const SETTLE: Duration = Duration::from_secs(2);

fn configuration(slots: u32) -> String {
    include_str!("tokenweir.yaml").replace("SLOTS", &slots.to_string())
}

pub async fn run(rig: &Rig) -> Result<()> {
    let (providers, folder) = (Providers::start().await?, TempDir::new()?);
    let command = ["redis-server", "--bind", "127.0.0.1", "--save", ""].map(String::from);
    let start_redis = || ProcessTree::spawn(&command, rig.cores.load, folder.path());
    let mut redis = Some(start_redis()?);
    let gateway = rig.gateway(&configuration(SLOTS)).await?;

    let (mut seen, mut levels) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let restart = async {
            sleep(Duration::from_millis(1000 + 300 * round)).await;
            redis = None;
            sleep(Duration::from_secs(1)).await;
            redis = Some(start_redis()?);
            Ok(())
        };
        seen.extend(tokio::select! {
            done = async { tokio::try_join!(traffic(round), restart) } => done?.0,
            failed = keep_reloading(&gateway) => return failed,
        });
        gateway.reload(&configuration(SLOTS)).await?;
        sleep(SETTLE).await;
        let (memory, descriptors) =
            (gateway.process.resident_kib()? / 1024.0, gateway.process.proc("fd").read_dir()?.count());
        println!("round {}: {memory:.1} MiB resident, {descriptors} descriptors", round + 1);
        levels.push((memory, descriptors));
    }

    let seen = seen.into_iter().fold(Seen::default(), |mut all, one| {
        one.endings.into_iter().for_each(|(ending, count)| *all.endings.entry(ending).or_default() += count);
        Seen { streams: all.streams + one.streams, steady_tokens: all.steady_tokens + one.steady_tokens, ..all }
    });
    println!("{} streams. Calls by how they ended: {:?}", seen.streams, seen.endings);
    // The allocator keeps a burst's memory for a while, so it is the floor that shows a leak.
    let floor =
        |half: &[(f64, usize)]| half.iter().fold(half[0], |low, level| (level.0.min(low.0), level.1.min(low.1)));
    let (early, late) = levels.split_at(levels.len() / 2);
    let (early, late) = (floor(early), floor(late));
    check(late.0 <= early.0 * 1.1, "memory in the second half is within 10% of the first half's")?;
    // Idle connections to providers come and go.
    check(late.1 <= early.1 + 16, "descriptors are level")?;
    audit::ledger(rig, &gateway, &providers, &seen).await?;
    audit::limits(&gateway, &providers).await
}

async fn traffic(round: u64) -> Result<Vec<Seen>> {
    let client = client().build()?;
    let one = async |position| {
        let (mut random, mut seen) = (Rng::with_seed(round * CLIENTS + position), Seen::default());
        for _ in 0..VISITS {
            visit(&client, &mut random, &mut seen).await?;
        }
        Ok(seen)
    };
    try_join_all((0..CLIENTS).map(one)).await
}

/// Returns only if it fails.
async fn keep_reloading(gateway: &Gateway) -> Result<()> {
    loop {
        for slots in [SLOTS / 2, SLOTS * 2, SLOTS] {
            sleep(Duration::from_millis(700)).await;
            gateway.reload(&configuration(slots)).await?;
        }
        if gateway.reload("providers: [").await.is_ok() {
            return Err("a broken configuration was accepted".into());
        }
    }
}
