//! The response cache: exact, semantic and coalesced. It would rather miss than answer a different question.
//!
//! `lookup` is a request's way through it. `policy` says whether a request may be cached and makes its `key`; a miss
//! boards a `flight`, whose answer an `intake` turns into an `entry` of the `store`. `semantic` finds entries
//! by other wordings, which `question` checks.

mod alias;
mod batch;
mod codec;
mod convert;
mod directives;
mod entry;
mod flight;
mod intake;
mod key;
mod lookup;
mod metrics;
mod pair;
mod policy;
mod present;
mod prompt;
pub mod question;
mod semantic;
mod sightings;
mod stateful;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use codec::DecodeError;
pub use convert::to_plain;
pub use directives::{CONVERSATION_HEADER, is_incidental};
pub use entry::{Entry, Labels, Recording};
use jiff::Timestamp;
pub use key::{Key, KeyWriter};
pub use metrics::STATUS_HEADER;
pub use pair::Pair;
pub use policy::Policy;
pub use semantic::{Matcher, Semantic, Verdicts};
pub use store::{Peers, Purge, Store};

use crate::call::Call;
use crate::config::CacheLimits;
use crate::telemetry::Telemetry;

/// Belongs to the process, so entries outlive a reload. A changed route makes other keys, and its old entries age out.
pub struct Cache {
    pub store: Store,
    pub matcher: Matcher,
    aliases: alias::Aliases,
    flights: flight::Flights,
    sightings: sightings::Sightings,
    metrics: metrics::CacheMetrics,
    telemetry: Arc<Telemetry>,
    max_entry: usize,
    easing_off: AtomicBool,
}

impl Cache {
    pub fn new(limits: CacheLimits, telemetry: &Arc<Telemetry>) -> prometheus::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store: Store::new(limits.memory.0),
            matcher: Matcher::default(),
            aliases: alias::Aliases::default(),
            flights: flight::Flights::default(),
            sightings: sightings::Sightings::default(),
            metrics: metrics::CacheMetrics::new(&telemetry.metrics)?,
            telemetry: telemetry.clone(),
            easing_off: AtomicBool::new(false),
            max_entry: limits.max_entry.0.min(u32::MAX as usize),
        }))
    }

    /// Adds an exported entry. `policy` is its route's here, and `call` one on whose behalf that route's embedder may be
    /// asked. False if it has expired.
    pub async fn restore(&self, entry: Entry, policy: Option<&Policy>, call: Option<&Call>) -> bool {
        if entry.time_left(Timestamp::now()).is_zero() {
            return false;
        }
        let semantic = policy.and_then(|policy| policy.semantic.as_ref());
        if let (Some(semantic), Some(asked)) = (semantic, &entry.asked) {
            self.matcher.study(semantic, &asked.text, call).await;
        }
        self.store.put(&self.matcher.shelve(entry, semantic), self.store.epoch())
    }

    /// Stops, or starts again, to store answers and to look for similar questions.
    pub fn ease_off(&self, easing_off: bool) {
        self.easing_off.store(easing_off, Relaxed);
    }

    fn is_easing_off(&self) -> bool {
        self.easing_off.load(Relaxed)
    }

    /// Brings the gauges up to date, before a scrape.
    pub fn report(&self) {
        let (entries, bytes) = self.store.size();
        self.metrics.entries.set(entries as i64);
        self.metrics.bytes.set(bytes as i64);
    }
}
