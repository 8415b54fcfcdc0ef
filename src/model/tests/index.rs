use std::ops::Range;
use std::thread;

use crate::model::{Embedding, IndexError, VectorIndex};

const DIMENSIONS: usize = 96;

fn vector(key: u64) -> Embedding {
    let mut random = fastrand::Rng::with_seed(key).fork();
    Embedding::new((0..DIMENSIONS).map(|_| random.f32() - 0.5).collect()).unwrap()
}

fn filled(keys: Range<u64>) -> VectorIndex {
    let index = VectorIndex::new(DIMENSIONS);
    keys.for_each(|key| index.add(key, &vector(key)).unwrap());
    index
}

fn nearest(index: &VectorIndex, key: u64) -> Option<u64> {
    index.search(&vector(key), 1).unwrap().first().map(|near| near.key)
}

#[test]
fn small_and_large_indexes_behave_alike() {
    for size in [20, 257, 1100] {
        let (index, query) = (filled(0..size), vector(7));
        let found = index.search(&query, 5).unwrap();
        assert_eq!((index.len() as u64, found.len(), found[0].key), (size, 5, 7));
        assert!(found.is_sorted_by(|a, b| a.cosine >= b.cosine));
        for near in found {
            assert!((near.cosine - query.cosine(&vector(near.key))).abs() < 0.005);
            assert!((near.cosine - index.cosine(&query, near.key).unwrap().unwrap()).abs() < 1e-4);
        }
        let filtered = index.search_where(&query, usize::MAX, |key| key == 12).unwrap();
        assert_eq!(filtered.iter().map(|near| near.key).collect::<Vec<_>>(), [12]);
        assert_eq!(index.search(&query, 0).unwrap(), []);

        index.add(7, &vector(9999)).unwrap();
        assert_eq!((index.len() as u64, nearest(&index, 9999)), (size, Some(7)));
        assert_eq!([index.remove(7), index.remove(7)], [Ok(true), Ok(false)]);
        assert_ne!(nearest(&index, 9999), Some(7));
        assert_eq!(index.cosine(&query, 7), Ok(None));
    }
}

#[test]
fn entries_survive_shrinking_and_growing_again() {
    let index = filled(0..600);
    (0..590).for_each(|key| assert_eq!(index.remove(key), Ok(true)));
    assert_eq!(index.len(), 10);
    (600..900).for_each(|key| index.add(key, &vector(key)).unwrap());
    assert!((590..900).all(|key| nearest(&index, key) == Some(key)));
    (590..900).for_each(|key| assert_eq!(index.remove(key), Ok(true)));
    assert!(index.is_empty());
    assert_eq!(nearest(&index, 1), None);
}

#[test]
fn entries_stay_findable_after_many_turnovers() {
    let index = filled(0..512);
    for key in 512..5120 {
        index.remove(key - 512).unwrap();
        index.add(key, &vector(key)).unwrap();
    }
    let found = (4608..5120).filter(|&key| nearest(&index, key) == Some(key)).count();
    assert!(found >= 507, "{found} of 512");
}

#[test]
fn more_searchers_than_cores_run_while_the_index_grows() {
    let index = &filled(0..300);
    thread::scope(|scope| {
        for searcher in 0..24 {
            scope.spawn(move || {
                for _ in 0..20 {
                    // Yielding inside the search makes searches overlap, even on one core.
                    let accept = |key| {
                        if key % 64 == 0 {
                            thread::yield_now();
                        }
                        true
                    };
                    assert_eq!(index.search_where(&vector(searcher), 1, accept).unwrap()[0].key, searcher);
                }
            });
        }
        (300..1100).for_each(|key| index.add(key, &vector(key)).unwrap());
    });
    assert_eq!(index.len(), 1100);
}

#[test]
fn bad_input_is_an_error() {
    let (index, short) = (filled(0..1), Embedding::new(vec![1.0]).unwrap());
    assert_eq!(index.add(1, &short), Err(IndexError::Dimensions { expected: DIMENSIONS, found: 1 }));
    assert!(index.search(&short, 1).is_err());
    assert_eq!(index.add(u64::MAX, &vector(1)), Err(IndexError::ReservedKey));
    for values in [vec![], vec![0.0, 0.0], vec![1.0, f32::NAN], vec![f32::INFINITY]] {
        assert_eq!(Embedding::new(values), None);
    }
}
