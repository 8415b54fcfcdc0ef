//! A short cut to the key of a large request that has come before, byte for byte.
//!
//! Working out a key takes a scan of the JSON, a search for `bypass_words` and SHA-256, which together cost more than
//! proxying the request. An alias is one pass of HighwayHash under a secret. Neither leaves the process, so a client
//! has no way to aim at another request's alias, and keys stay the same on every host.

use std::hash::{BuildHasher, RandomState};

use highway::{HighwayHash, HighwayHasher};
use moka::policy::EvictionPolicy;

use super::key::{Key, KeyWriter};
use crate::wire::{Endpoint, Request};

/// Below this, the key itself is cheap.
const SMALLEST_REQUEST_BYTES: usize = 2048;
/// About 5 MB. A request whose alias has been dropped still finds its entry, by the long way.
const MAX_ALIASES: u64 = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alias([u64; 4]);

pub struct Aliases {
    secret: highway::Key,
    keys: moka::sync::Cache<Alias, Key, foldhash::fast::RandomState>,
}

impl Default for Aliases {
    fn default() -> Self {
        // The standard hasher is a keyed function, and takes its key from the system.
        let random = RandomState::new();
        let keys = moka::sync::Cache::builder().max_capacity(MAX_ALIASES).eviction_policy(EvictionPolicy::lru());
        Self {
            secret: highway::Key(std::array::from_fn(|part| random.hash_one(part))),
            keys: keys.build_with_hasher(foldhash::fast::RandomState::default()),
        }
    }
}

impl Aliases {
    /// `None` for a request that needs none. `setting` is all that its key covers besides the body, and `edition`
    /// names the rules that admit it.
    pub fn of(&self, request: &Request, setting: &KeyWriter, edition: u64) -> Option<Alias> {
        let size: usize = request.fields().map(|(_, value)| value.raw().len()).sum();
        // A batch has a key for each input.
        if size < SMALLEST_REQUEST_BYTES || request.endpoint() == Endpoint::Embeddings {
            return None;
        }
        let mut hasher = HighwayHasher::new(self.secret);
        let mut write = |part: &[u8]| {
            hasher.append(&part.len().to_le_bytes());
            hasher.append(part);
        };
        write(&edition.to_le_bytes());
        write(setting.written());
        for (name, value) in request.fields() {
            write(name.as_bytes());
            write(value.raw());
        }
        Some(Alias(hasher.finalize256()))
    }

    pub fn key(&self, alias: &Alias) -> Option<Key> {
        self.keys.get(alias)
    }

    /// Only for a request that may be cached.
    pub fn note(&self, alias: Alias, key: Key) {
        self.keys.insert(alias, key);
    }
}
