//! A top-10 search of a million vectors, against an exact search of the same vectors at full precision.

use std::path::Path;

use tokenweir::knowledge::Vectors;

use crate::corpus::{DIMENSIONS, vector};
use crate::{Result, cpu_time, spread};

const QUERIES: u32 = 100;
const TOP: usize = 10;

pub fn run(folder: &Path, count: u32) -> Result<()> {
    // The queries are drawn as the stored vectors are, and are not among them.
    let queries: Vec<_> = (0..QUERIES).filter_map(|number| vector((count + number * 7).into())).collect();
    let mut exact = vec![vec![(0, f32::MIN); TOP]; queries.len()];
    let mut built = Vectors::new(DIMENSIONS)?;
    built.make_room(count as usize)?;
    for number in 0..count {
        let stored = vector(number.into()).ok_or("a vector of zeros")?;
        built.add(number, &stored)?;
        for (query, best) in queries.iter().zip(&mut exact) {
            let cosine = dot(query.values(), stored.values());
            if cosine > best[TOP - 1].1 {
                best[TOP - 1] = (number, cosine);
                best.sort_by(|a, b| b.1.total_cmp(&a.1));
            }
        }
    }
    built.save(folder)?;
    drop(built);

    let mapped = Vectors::open(folder, DIMENSIONS)?;
    for pass in ["just mapped", "with its pages touched"] {
        let (mut times, mut found) = (Vec::new(), 0);
        for (query, best) in queries.iter().zip(&exact) {
            let began = cpu_time()?;
            let nearest = mapped.search(query, TOP, |_| true)?;
            times.push(cpu_time()? - began);
            found += nearest.iter().filter(|(number, _)| best.iter().any(|(wanted, _)| wanted == number)).count();
        }
        let recall = 100.0 * found as f64 / (TOP * queries.len()) as f64;
        println!("top {TOP} of {count} vectors, {pass}: {}, recall {recall:.1}%", spread(times));
    }
    Ok(())
}

/// In lanes, which the compiler turns into vector instructions.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [0.0; 32];
    for (a, b) in a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum()
}
