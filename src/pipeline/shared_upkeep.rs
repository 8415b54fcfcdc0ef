//! What a host does for the fleet in the background.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use super::Pipeline;
use super::shared_cache::share_cache;
use super::shared_ids::{SharedIds, resend_ids};
use super::shared_keys::share_keys;
use super::shared_usage::UsageMirror;
use crate::fleet::Fleet;

const WATCH_EVERY: Duration = Duration::from_secs(5);
/// A Redis that is slow must not hold up the process's end.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// This host's place in a fleet.
pub struct Membership {
    fleet: Arc<Fleet>,
    usage: Option<Arc<UsageMirror>>,
}

impl Membership {
    /// `None` without Redis.
    pub fn begin(current: &Arc<ArcSwap<Pipeline>>) -> Option<Self> {
        let services = current.load().services.clone();
        let fleet = services.fleet.clone()?;
        services.ownership.share_with(Box::new(SharedIds(fleet.clone())));
        tokio::spawn(share_keys(fleet.clone(), services.keys.clone()));
        tokio::spawn(share_cache(fleet.clone(), current.clone()));
        tokio::spawn(watch_limits(fleet.clone(), current.clone()));
        let usage = services.telemetry.ledger.clone().map(|ledger| {
            tokio::spawn(resend_ids(fleet.clone(), ledger.clone()));
            let usage = Arc::new(UsageMirror::new(fleet.clone(), ledger));
            tokio::spawn(usage.clone().run());
            usage
        });
        Some(Self { fleet, usage })
    }

    /// Tells Redis of the last calls, and takes the host out of the count.
    pub async fn end(&self) {
        if let Some(usage) = &self.usage {
            let _in_time = tokio::time::timeout(LAST_WORDS, usage.publish_all_recorded()).await;
        }
        self.fleet.leave().await;
    }
}

async fn watch_limits(fleet: Arc<Fleet>, current: Arc<ArcSwap<Pipeline>>) {
    loop {
        let pipeline = current.load_full();
        fleet.watch(pipeline.snapshot.shared_limits.iter().flat_map(|catalog| catalog.limits()));
        fleet.watch(&pipeline.shared_budgets().await);
        drop(pipeline);
        tokio::time::sleep(WATCH_EVERY).await;
    }
}
