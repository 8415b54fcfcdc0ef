//! Keeps this host's ledger copied to Redis, and reports on all the ledgers there.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;

use crate::fleet::{self, Fleet};
use crate::telemetry::ledger::{Grain, Ledger, LedgerError, Period, Query, Report, Store};
use crate::wire::ApiError;

const PUBLISH_EVERY: Duration = Duration::from_secs(1);
/// Reports wait for the ledger's reader while this many buckets are sent.
const BUCKETS_AT_ONCE: usize = 64;

pub struct UsageMirror {
    fleet: Arc<Fleet>,
    ledger: Arc<Ledger>,
    /// The buckets that Redis is behind on.
    stale: Arc<Mutex<HashSet<Period>>>,
    publishing: tokio::sync::Mutex<()>,
}

impl UsageMirror {
    pub fn new(fleet: Arc<Fleet>, ledger: Arc<Ledger>) -> Self {
        let stale = Arc::<Mutex<HashSet<Period>>>::default();
        let marked = stale.clone();
        ledger.on_written(move |rows| {
            marked.lock().extend(rows.iter().flat_map(|row| Grain::LARGEST_FIRST.map(|grain| grain.bucket(row.start))));
        });
        Self { fleet, ledger, stale, publishing: Default::default() }
    }

    pub async fn run(self: Arc<Self>) {
        let (mut sessions, mut refill) = (self.fleet.sessions(), true);
        loop {
            if refill && let Ok(extent) = self.ledger.read(Store::extent).await {
                self.stale.lock().extend(extent.into_iter().flat_map(buckets_touching));
                refill = false;
            }
            self.publish().await;
            refill |= tokio::time::timeout(PUBLISH_EVERY, sessions.changed()).await.is_ok();
        }
    }

    pub async fn publish_all_recorded(&self) {
        self.ledger.flush().await;
        self.publish().await;
    }

    /// The largest buckets go first, since they are what a month's bill is read from. What fails stays stale.
    async fn publish(&self) {
        let _one_at_a_time = self.publishing.lock().await;
        if !self.fleet.link.is_connected() {
            return;
        }
        let mut stale = Vec::from_iter(self.stale.lock().clone());
        stale.sort_by_key(|bucket| (bucket.start.duration_since(bucket.end), std::cmp::Reverse(bucket.start)));
        for buckets in stale.chunks(BUCKETS_AT_ONCE) {
            self.stale.lock().retain(|bucket| !buckets.contains(bucket));
            let (fleet, sent) = (self.fleet.clone(), buckets.to_vec());
            let publish = move |store: &Store| fleet::publish_usage(&fleet.link, &fleet.ledger, store, &sent);
            if self.ledger.read(publish).await.is_err() {
                self.stale.lock().extend(buckets);
                return;
            }
        }
    }
}

fn buckets_touching(extent: Period) -> impl Iterator<Item = Period> {
    Grain::LARGEST_FIRST.into_iter().flat_map(move |grain| {
        let all = std::iter::successors(Some(grain.bucket(extent.start)), move |last| Some(grain.bucket(last.end)));
        all.take_while(move |bucket| bucket.start < extent.end).filter(|bucket| fleet::keeps_usage_of(*bucket))
    })
}

/// Of the whole fleet, if there is one.
pub fn report(fleet: Option<&Fleet>, store: &Store, query: Query) -> Result<Report, LedgerError> {
    match fleet {
        Some(fleet) => fleet::report_usage(&fleet.link, &fleet.ledger, store, query),
        None => store.report(query),
    }
}

/// One host's part must not pass for the whole bill.
pub fn outage(error: &LedgerError) -> Option<ApiError> {
    let message = "The other hosts' usage is in Redis, which cannot be reached. Try again in a moment.";
    fleet::is_outage(error).then(|| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "usage_unavailable", message))
}
