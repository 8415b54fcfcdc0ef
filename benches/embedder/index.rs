//! The vector index as it grows, and after all its entries have been replaced.

use std::ops::Range;

use fastrand::Rng;
use tokenweir::model::{Embedding, VectorIndex};

use crate::{Result, cpu_time, memory};

const DIMENSIONS: usize = 384;
const TOPICS: u64 = 1_000;
const QUERIES: u32 = 2_000;
const LARGEST: u64 = 100_000;

pub fn run() -> Result<()> {
    println!("empty index: {} bytes", size_of::<VectorIndex>());
    println!("charged for an entry: {} bytes", VectorIndex::bytes_per_entry(DIMENSIONS));
    let (index, memory_before) = (VectorIndex::new(DIMENSIONS), memory("VmRSS")?);
    let mut stored = 0..0;
    // Each step adds up to a key, and keeps the newest `LARGEST` entries.
    for end in [256, 10_000, LARGEST, 2 * LARGEST, 3 * LARGEST] {
        let (before, added) = (cpu_time()?, end - stored.end);
        for key in stored.end..end {
            if let Some(oldest) = key.checked_sub(LARGEST) {
                index.remove(oldest)?;
            }
            index.add(key, &vector(key, None)?)?;
        }
        stored = end.saturating_sub(LARGEST)..end;
        let add = (cpu_time()? - before) / u32::try_from(added)?;
        let bytes = memory("VmRSS")?.saturating_sub(memory_before) / index.len();
        print!("{} entries of {end} added: {bytes} bytes each, add {add:.0?}, ", index.len());
        search(&index, &stored)?;
    }
    Ok(())
}

fn search(index: &VectorIndex, stored: &Range<u64>) -> Result<()> {
    let (mut random, mut found, mut cpu) = (Rng::with_seed(2), 0, std::time::Duration::ZERO);
    // In batches, so that the queries do not show in the memory figure.
    for _ in 0..QUERIES / 100 {
        let keys: Vec<u64> = (0..100).map(|_| random.u64(stored.clone())).collect();
        let queries = keys.iter().map(|&key| vector(key, Some(random.u64(..)))).collect::<Result<Vec<_>>>()?;
        let before = cpu_time()?;
        for (key, query) in keys.iter().zip(&queries) {
            found += u32::from(index.search(query, 8)?.iter().any(|neighbour| neighbour.key == *key));
        }
        cpu += cpu_time()? - before;
    }
    println!("search {:.0?}, {found} of {QUERIES} rewordings found", cpu / QUERIES);
    Ok(())
}

/// Entries on one topic have a cosine near 0.5, and an entry and its rewording near 0.93.
fn vector(key: u64, rewording: Option<u64>) -> Result<Embedding> {
    let mut values = vec![0.0; DIMENSIONS];
    for (seed, weight) in [(Some(!(key % TOPICS)), 1.0), (Some(key), 1.0), (rewording, 0.55)] {
        let Some(seed) = seed else { continue };
        let mut random = Rng::with_seed(seed).fork();
        values.iter_mut().for_each(|value| *value += weight * (random.f32() - 0.5));
    }
    Ok(Embedding::new(values).ok_or("a vector of zeros")?)
}
