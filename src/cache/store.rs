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

/// The purges that were over when a request began.
#[derive(Clone, Copy)]
pub struct Epoch(u64);

#[derive(Default)]
struct Purges {
    count: u64,
    latest_first: VecDeque<Purge>,
    /// The count before each purge that is still at work, oldest first.
    unfinished: Vec<u64>,
}

/// A purge at work. A request that begins meanwhile can still find its entries, and must not put them back.
struct Sweep {
    purge: Purge,
    number: u64,
    purges: Arc<RwLock<Purges>>,
}

impl Drop for Sweep {
    fn drop(&mut self) {
        self.purges.write().unfinished.retain(|number| *number != self.number);
    }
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
    purges: Arc<RwLock<Purges>>,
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
        Self { entries, purges: Arc::default(), peers: OnceLock::new() }
    }

    /// Only the first call counts.
    pub fn share_with(&self, peers: Arc<dyn Peers>) {
        self.peers.get_or_init(|| peers);
    }

    pub(super) fn peers(&self) -> Option<&dyn Peers> {
        self.peers.get().map(|peers| &**peers)
    }

    pub(super) fn epoch(&self) -> Epoch {
        let purges = self.purges.read();
        Epoch(purges.unfinished.first().copied().unwrap_or(purges.count))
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

    /// Adds tags to an entry that was found. False if they do not fit, or it has been purged or replaced since.
    pub(super) fn tag(&self, found: &Entry, tags: &[Box<str>], since: Epoch) -> bool {
        // Exclusive, so that neither another request's tags nor a newer answer is overwritten.
        let purges = self.purges.write();
        let Some(current) = self.get(&found.key).filter(|current| current.entry.stored == found.stored) else {
            return false;
        };
        let mut entry = current.entry.clone();
        if !entry.labels.add(tags) || purges.cover(&entry.labels, since) {
            return false;
        }
        let tagged = Stored::new(entry, current.listing.clone());
        self.entries.insert(found.key, tagged.clone());
        drop(purges);
        self.peers().inspect(|peers| peers.stored(&tagged.entry));
        true
    }

    /// Purges here and on the other hosts, and says how many entries this host dropped.
    pub async fn purge(&self, purge: Purge) -> usize {
        let sweep = self.begin(purge);
        if let Some(peers) = self.peers() {
            peers.purged(&sweep.purge).await;
        }
        self.finish(sweep).await
    }

    pub async fn purge_here(&self, purge: Purge) -> usize {
        self.finish(self.begin(purge)).await
    }

    fn begin(&self, purge: Purge) -> Sweep {
        let mut purges = self.purges.write();
        let number = purges.count;
        purges.count += 1;
        purges.unfinished.push(number);
        purges.latest_first.push_front(purge.clone());
        purges.latest_first.truncate(REMEMBERED_PURGES);
        Sweep { purge, number, purges: self.purges.clone() }
    }

    async fn finish(&self, sweep: Sweep) -> usize {
        let entries = self.entries.clone();
        let remove = move || {
            let matching = entries.iter().filter(|(_, stored)| sweep.purge.matches(&stored.entry.labels));
            let removed = matching.filter_map(|(key, _)| entries.remove(&*key)).count();
            drop(sweep);
            removed
        };
        tokio::task::spawn_blocking(remove).await.unwrap_or_default()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::entry::Content;
    use crate::call::Origin;
    use crate::wire::{Endpoint, Usage};

    fn store_with_entry() -> (Store, Entry) {
        let entry = Entry {
            key: Key([1; 32]),
            labels: Labels { route: "chat".into(), tenant: None, tags: vec!["first".into()] },
            endpoint: Endpoint::Chat,
            origin: Origin { provider: "main".into(), model: "chat".into(), headers: Vec::new() },
            usage: Usage::default(),
            stored: Timestamp::UNIX_EPOCH,
            expires: Timestamp::now() + Duration::from_secs(3600),
            content: Content::Plain("{}".into()),
            asked: None,
        };
        let store = Store::new(1 << 20);
        assert!(store.put(&Stored::new(entry.clone(), None), store.epoch()));
        (store, entry)
    }

    #[test]
    fn two_hits_at_once_both_leave_their_tags() {
        let (store, found) = store_with_entry();
        for tag in ["second", "third"] {
            assert!(store.tag(&found, &[tag.into()], store.epoch()));
        }
        assert_eq!(store.get(&found.key).unwrap().entry.labels.tags.join(" "), "first second third");
    }

    #[test]
    fn a_hit_does_not_put_an_older_answer_back() {
        let (store, found) = store_with_entry();
        let newer = Entry { stored: Timestamp::now(), ..found.clone() };
        store.put(&Stored::new(newer.clone(), None), store.epoch());
        assert!(!store.tag(&found, &["second".into()], store.epoch()));
        assert_eq!(store.get(&found.key).unwrap().entry.stored, newer.stored);
    }

    #[tokio::test]
    async fn a_request_that_begins_during_a_purge_brings_nothing_back() {
        let (store, found) = store_with_entry();
        let sweep = store.begin(Purge { tag: Some("first".into()), ..Purge::default() });
        let during = store.epoch();
        assert!(!store.tag(&found, &["second".into()], during));
        assert_eq!(store.finish(sweep).await, 1);
        let copy = Stored::new(found, None);
        assert!(!store.put(&copy, during));
        assert!(store.put(&copy, store.epoch()));
    }
}
