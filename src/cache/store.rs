//! The entries in memory, the purges that in-flight answers must still obey, and the way to other hosts.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;
use moka::policy::EvictionPolicy;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Labels};
use super::key::Key;
use super::semantic::Listing;

/// moka's nodes, the key's copies and the allocator's rounding.
const ENTRY_OVERHEAD_BYTES: usize = 640;
/// An answer that was in flight through more purges than this is not stored.
const REMEMBERED_PURGES: usize = 4096;

/// The other hosts of a fleet. [`Entry::encode`] and [`Entry::decode`] are the form in which entries travel.
#[async_trait]
pub trait Peers: Send + Sync {
    /// After a local miss: those of the entries that the fleet has. A request waits for this, so it must be quick.
    async fn find(&self, keys: &[Key]) -> Vec<Entry>;
    /// On store. Must not block.
    fn stored(&self, entry: &Entry);
    /// On purge. The other hosts apply it with [`Store::purge_here`].
    async fn purged(&self, purge: &Purge);
}

/// Drops the entries that match all that it names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    pub tag: Option<String>,
    pub route: Option<String>,
    pub tenant: Option<String>,
}

impl Purge {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.tag.as_deref().is_none_or(|wanted| labels.tags.iter().any(|tag| **tag == *wanted))
            && self.route.as_deref().is_none_or(|route| *labels.route == *route)
            && self.tenant.as_deref().is_none_or(|tenant| labels.tenant.as_deref() == Some(tenant))
    }
}

/// How many purges there had been when a request began.
#[derive(Clone, Copy)]
pub struct Epoch(u64);

#[derive(Default)]
struct Purges {
    count: u64,
    latest_first: VecDeque<Purge>,
}

impl Purges {
    fn cover(&self, labels: &Labels, since: Epoch) -> bool {
        let missed = (self.count - since.0) as usize;
        missed > self.latest_first.len() || self.latest_first.iter().take(missed).any(|purge| purge.matches(labels))
    }
}

/// An entry, with what only this host knows about it.
pub struct Stored {
    pub entry: Entry,
    pub(super) hits: AtomicU32,
    pub(super) refreshing: AtomicBool,
    /// Its places in the semantic indexes, which it leaves when dropped.
    pub(super) listing: Option<Arc<Listing>>,
}

impl Stored {
    pub(super) fn new(entry: Entry, listing: Option<Arc<Listing>>) -> Arc<Self> {
        Arc::new(Self { entry, hits: AtomicU32::new(0), refreshing: AtomicBool::new(false), listing })
    }

    fn weight(&self) -> u32 {
        // Allocations are rounded up to size classes, an eighth apart or more.
        let heap = self.entry.heap_size() + self.listing.as_ref().map_or(0, |listing| listing.size);
        (ENTRY_OVERHEAD_BYTES + size_of::<Self>() + heap + heap / 8).try_into().unwrap_or(u32::MAX)
    }
}

pub struct Store {
    entries: moka::sync::Cache<Key, Arc<Stored>, foldhash::fast::RandomState>,
    /// Read-locked during an insertion, so that a purge either stops it or finds its entry.
    purges: RwLock<Purges>,
    peers: OnceLock<Arc<dyn Peers>>,
}

impl Store {
    pub(super) fn new(memory: usize) -> Self {
        let entries = moka::sync::Cache::builder()
            .max_capacity(memory as u64)
            .weigher(|_: &Key, stored: &Arc<Stored>| stored.weight())
            // The default policy may turn a new entry away, where `admit_after` alone should decide.
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(AtItsEnd)
            .build_with_hasher(foldhash::fast::RandomState::default());
        Self { entries, purges: RwLock::default(), peers: OnceLock::new() }
    }

    /// Only the first call counts.
    pub fn share_with(&self, peers: Arc<dyn Peers>) {
        self.peers.get_or_init(|| peers);
    }

    pub(super) fn peers(&self) -> Option<&dyn Peers> {
        self.peers.get().map(|peers| &**peers)
    }

    pub(super) fn epoch(&self) -> Epoch {
        Epoch(self.purges.read().count)
    }

    pub(super) fn was_purged(&self, labels: &Labels, since: Epoch) -> bool {
        self.purges.read().cover(labels, since)
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<Stored>> {
        self.entries.get(key)
    }

    /// Stores an entry here and on the other hosts, unless a purge since the epoch covers it.
    pub(super) fn put(&self, stored: &Arc<Stored>, since: Epoch) -> bool {
        let kept = self.put_here(stored, since);
        if let Some(peers) = self.peers().filter(|_| kept) {
            peers.stored(&stored.entry);
        }
        kept
    }

    pub(super) fn put_here(&self, stored: &Arc<Stored>, since: Epoch) -> bool {
        let purges = self.purges.read();
        let wanted = !purges.cover(&stored.entry.labels, since);
        if wanted {
            self.entries.insert(stored.entry.key, stored.clone());
        }
        wanted
    }

    /// Purges here and on the other hosts, and says how many entries this host dropped.
    pub async fn purge(&self, purge: Purge) -> usize {
        // The fleet's copies go first, or a miss here would bring one back.
        if let Some(peers) = self.peers() {
            peers.purged(&purge).await;
        }
        self.purge_here(purge).await
    }

    pub async fn purge_here(&self, purge: Purge) -> usize {
        {
            let mut purges = self.purges.write();
            purges.count += 1;
            purges.latest_first.push_front(purge.clone());
            purges.latest_first.truncate(REMEMBERED_PURGES);
        }
        let entries = self.entries.clone();
        let sweep = move || {
            let matching = entries.iter().filter(|(_, stored)| purge.matches(&stored.entry.labels));
            matching.filter_map(|(key, _)| entries.remove(&*key)).count()
        };
        tokio::task::spawn_blocking(sweep).await.unwrap_or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = Arc<Stored>> {
        self.entries.iter().map(|(_, stored)| stored)
    }

    /// The number of entries, and the bytes that they are charged.
    pub(super) fn size(&self) -> (u64, u64) {
        self.entries.run_pending_tasks();
        (self.entries.entry_count(), self.entries.weighted_size())
    }
}

struct AtItsEnd;

impl moka::Expiry<Key, Arc<Stored>> for AtItsEnd {
    fn expire_after_create(&self, _: &Key, stored: &Arc<Stored>, _: Instant) -> Option<Duration> {
        Some(stored.entry.time_left(Timestamp::now()))
    }

    fn expire_after_update(&self, key: &Key, new: &Arc<Stored>, at: Instant, _: Option<Duration>) -> Option<Duration> {
        self.expire_after_create(key, new, at)
    }
}
