//! Finds the entries that a question might match: by the fingerprint of its wording, or by its vector.
//!
//! Both give keys, which the store must confirm. An entry leaves both when it is dropped, however that came about.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::settings::Embedder;
use crate::cache::key::Key;
use crate::model::{Embedding, VectorIndex};

/// `same_as` is not transitive, so one fingerprint can have several entries. The newest are kept.
const PER_FINGERPRINT: usize = 8;
/// A listing, and its share of a hash table that grows by doubling.
const LISTING_BYTES: usize = 448;
/// The same for a shelf. In a conversation, each entry has one to itself.
const SHELF_BYTES: usize = 512;

/// A context, and a fingerprint within it.
pub type Wording = (Key, u64);
type ShelfName = (Key, Embedder);
type Serial = u64;
type Worded = SmallVec<[(Serial, Key); 1]>;

#[derive(Default)]
pub struct Shelves {
    by_wording: Mutex<HashMap<Wording, Worded>>,
    by_vector: Mutex<HashMap<ShelfName, Arc<Shelf>>>,
    serials: AtomicU64,
}

/// The vectors of one context, so that a search never meets another tenant's.
struct Shelf {
    index: VectorIndex,
    keys: Mutex<HashMap<Serial, Key>>,
}

/// An entry's places on the shelves.
pub struct Listing {
    shelves: Arc<Shelves>,
    serial: Serial,
    key: Key,
    wording: Wording,
    shelf: OnceLock<(ShelfName, Arc<Shelf>)>,
    /// Set while its vector is being made, and for good once it has one.
    pub(super) claimed: AtomicBool,
    /// What it is charged against the memory cap.
    pub size: usize,
}

impl Shelves {
    /// `dimensions` are those of the vector that will follow, if one will.
    pub fn list(self: &Arc<Self>, key: Key, wording: Wording, dimensions: Option<usize>) -> Listing {
        let serial = self.serials.fetch_add(1, Relaxed);
        let mut by_wording = self.by_wording.lock();
        let listed = by_wording.entry(wording).or_default();
        listed.retain(|(_, earlier)| *earlier != key);
        listed.truncate(PER_FINGERPRINT - 1);
        listed.insert(0, (serial, key));
        let size = LISTING_BYTES + dimensions.map_or(0, |count| SHELF_BYTES + VectorIndex::bytes_per_entry(count));
        Listing { shelves: self.clone(), serial, key, wording, shelf: OnceLock::new(), claimed: false.into(), size }
    }

    /// Newest first.
    pub fn worded(&self, wording: &Wording) -> SmallVec<[Key; 2]> {
        self.by_wording.lock().get(wording).into_iter().flatten().map(|(_, key)| *key).collect()
    }

    /// Up to `count` keys with at least this cosine, nearest first.
    pub fn near(&self, name: &ShelfName, vector: &Embedding, least: f32, count: usize) -> Vec<Key> {
        let Some(shelf) = self.by_vector.lock().get(name).cloned() else { return Vec::new() };
        let found = shelf.index.search(vector, count).unwrap_or_default();
        let keys = shelf.keys.lock();
        found.iter().filter(|near| near.cosine >= least).filter_map(|near| keys.get(&near.key).copied()).collect()
    }
}

impl Listing {
    pub fn add_vector(&self, embedder: &Embedder, vector: &Embedding) {
        self.shelf.get_or_init(|| {
            let name = (self.wording.0, embedder.clone());
            let new = || Arc::new(Shelf { index: VectorIndex::new(vector.values().len()), keys: Mutex::default() });
            let shelf = {
                let mut shelves = self.shelves.by_vector.lock();
                let shelf = shelves.entry(name.clone()).or_insert_with(new);
                shelf.keys.lock().insert(self.serial, self.key);
                shelf.clone()
            };
            if let Err(error) = shelf.index.add(self.serial, vector) {
                log::warn!("an answer is in the exact cache only: {error}");
            }
            (name, shelf)
        });
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut by_wording = self.shelves.by_wording.lock();
        if let Some(listed) = by_wording.get_mut(&self.wording) {
            listed.retain(|(serial, _)| *serial != self.serial);
            if listed.is_empty() {
                by_wording.remove(&self.wording);
            }
        }
        drop(by_wording);

        let Some((name, shelf)) = self.shelf.get() else { return };
        if let Err(error) = shelf.index.remove(self.serial) {
            log::warn!("cannot remove a vector: {error}");
        }
        let mut shelves = self.shelves.by_vector.lock();
        let mut keys = shelf.keys.lock();
        keys.remove(&self.serial);
        if keys.is_empty() {
            shelves.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_listing_leaves_nothing_behind() {
        let (shelves, context) = (Arc::new(Shelves::default()), Key::of(b"context"));
        let (embedder, vector) = (Embedder::Local(Arc::default()), Embedding::new(vec![1.0, 2.0]).unwrap());
        let [first, second] = [b"a", b"b"].map(|name| shelves.list(Key::of(name), (context, 7), Some(2)));
        [&first, &second].iter().for_each(|listing| listing.add_vector(&embedder, &vector));
        drop(first);
        assert_eq!(shelves.worded(&(context, 7))[..], [second.key]);
        assert_eq!(shelves.near(&(context, embedder.clone()), &vector, 0.9, 4), [second.key]);
        assert_eq!(shelves.near(&(Key::of(b"other"), embedder), &vector, 0.9, 4), []);
        drop(second);
        assert!(shelves.by_wording.lock().is_empty() && shelves.by_vector.lock().is_empty());
    }
}
