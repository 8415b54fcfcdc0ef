//! The cache's entries and purges, across hosts.
//!
//! An entry in Redis starts with the position of the last purge that its host had applied. A host that finds it checks
//! it against the purges since, so a purge needs no search of Redis, and no two clocks need agree.

use std::collections::VecDeque;
use std::sync::Arc;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Pipeline;
use crate::cache::{Entry, Key, Peers, Purge};
use crate::fleet::{Bulletin, Fleet, Position};

const KEPT_PURGES: usize = 4096;
/// Limits share the connection, and must not wait behind more than this.
const MAX_ENTRY_BYTES: usize = 1 << 20;
const MAX_KEYS: usize = 256;

pub struct SharedCache {
    fleet: Arc<Fleet>,
    current: Arc<ArcSwap<Pipeline>>,
    bulletin: Bulletin,
    purges: RwLock<Purges>,
    catching_up: tokio::sync::Mutex<()>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Notice {
    /// Tells a purge from an equal one that came earlier.
    id: u64,
    purge: Purge,
}

#[derive(Default)]
struct Purges {
    /// `None` until the bulletin has been read once.
    applied_to: Option<Position>,
    /// Oldest first.
    applied: VecDeque<(Position, Notice)>,
    /// Made on this host, and not yet seen on the bulletin.
    unposted: VecDeque<Notice>,
}

impl Purges {
    fn spare(&self, entry: &Entry, seen: Position) -> bool {
        let since = self.applied.iter().rev().take_while(|(position, _)| *position > seen).map(|(_, notice)| notice);
        let all_remembered =
            self.applied.len() < KEPT_PURGES || self.applied.front().is_some_and(|(at, _)| *at <= seen);
        all_remembered && !since.chain(&self.unposted).any(|notice| notice.purge.matches(&entry.labels))
    }

    /// Returns whether the purge has yet to be applied here.
    fn note(&mut self, position: Position, notice: &Notice) -> bool {
        let known = self.applied.len() + self.unposted.len();
        self.unposted.retain(|own| own.id != notice.id);
        self.applied.retain(|(_, applied)| applied.id != notice.id);
        let is_new = known == self.applied.len() + self.unposted.len();
        self.applied.push_back((position, notice.clone()));
        if self.applied.len() > KEPT_PURGES {
            self.applied.pop_front();
        }
        is_new
    }
}

pub async fn share_cache(fleet: Arc<Fleet>, current: Arc<ArcSwap<Pipeline>>) {
    let (bulletin, mut sessions) = (Bulletin::new(&fleet.link, "purges", KEPT_PURGES), fleet.sessions());
    let shared =
        Arc::new(SharedCache { fleet, current, bulletin, purges: RwLock::default(), catching_up: Default::default() });
    shared.current.load().services.cache.store.share_with(shared.clone());
    let mut rejoined = false;
    loop {
        if rejoined {
            // A Redis that has lost them may have done so before every host had read them.
            let applied: Vec<_> = shared.purges.read().applied.iter().map(|(_, notice)| notice.clone()).collect();
            let _posted_again_on_next_join = shared.bulletin.post(&applied).await;
        }
        shared.catch_up().await;
        rejoined = tokio::time::timeout(Bulletin::POLL, sessions.changed()).await.is_ok();
    }
}

impl SharedCache {
    /// Posts this host's purges, and applies those of the others.
    async fn catch_up(&self) -> Option<()> {
        let _one_at_a_time = self.catching_up.lock().await;
        let (unposted, mut applied_to) = {
            let purges = self.purges.read();
            (Vec::from(purges.unposted.clone()), purges.applied_to.unwrap_or_default())
        };
        self.bulletin.post(&unposted).await.ok()?;
        let cache = self.current.load().services.cache.clone();
        for (position, notice) in self.bulletin.read::<Notice>(applied_to).await.ok()? {
            if self.purges.write().note(position, &notice) {
                cache.store.purge_here(notice.purge).await;
            }
            applied_to = position;
        }
        self.purges.write().applied_to = Some(applied_to);
        Some(())
    }
}

fn name(key: &Key) -> String {
    format!("cache:{key}")
}

#[async_trait]
impl Peers for SharedCache {
    async fn find(&self, keys: &[Key]) -> Vec<Entry> {
        if self.purges.read().applied_to.is_none() {
            self.catch_up().await;
        }
        let found = self.fleet.link.get_all(keys.iter().take(MAX_KEYS).map(name)).await;
        let decoded = found.into_iter().zip(keys).filter_map(|(value, key)| {
            let (seen, encoded) = value.as_ref()?.split_first_chunk()?;
            let entry = Entry::decode(encoded).ok().filter(|entry| entry.key == *key)?;
            let purges = self.purges.read();
            (purges.applied_to.is_some() && purges.spare(&entry, Position(u64::from_be_bytes(*seen)))).then_some(entry)
        });
        decoded.collect()
    }

    fn stored(&self, entry: &Entry) {
        let pipeline = self.current.load();
        let tenant = entry.labels.tenant.as_deref().map(|name| pipeline.snapshot.config.tenants.get(name));
        if tenant.is_some_and(|tenant| tenant.is_none_or(|tenant| tenant.share_cache == Some(false))) {
            return;
        }
        let Position(seen) = self.purges.read().applied_to.unwrap_or_default();
        let value = [&seen.to_be_bytes()[..], &entry.encode()].concat();
        if value.len() <= MAX_ENTRY_BYTES {
            self.fleet.link.set_soon(name(&entry.key), value, entry.time_left(Timestamp::now()));
        }
    }

    async fn purged(&self, purge: &Purge) {
        {
            let unposted = &mut self.purges.write().unposted;
            // Too many to keep for the end of an outage become one purge of everything.
            let purge = if unposted.len() < KEPT_PURGES { purge.clone() } else { Purge::default() };
            unposted.truncate(KEPT_PURGES);
            unposted.push_back(Notice { id: fastrand::u64(..), purge });
        }
        if self.catch_up().await.is_none() {
            log::warn!("a purge will reach the other hosts when Redis is back");
        }
    }
}
