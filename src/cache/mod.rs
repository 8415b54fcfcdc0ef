//! The response cache: exact, semantic and coalesced. It would rather miss than answer a different question.
//!
//! `lookup` is a request's way through it. `policy` says whether a request may be cached and makes its `key`; a miss
//! boards a `flight`, whose answer an `intake` turns into an `entry` of the `store`.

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
mod policy;
mod prompt;
pub mod question;
mod sightings;
mod stateful;
mod store;

use std::sync::Arc;

pub use codec::DecodeError;
pub use entry::{Entry, Labels};
pub use key::Key;
pub use policy::Policy;
pub use store::{Peers, Purge, Store};

use crate::config::CacheLimits;
use crate::telemetry::Telemetry;

/// Belongs to the process, so entries outlive a reload. A changed route makes other keys, and its old entries age out.
pub struct Cache {
    pub store: Store,
    flights: flight::Flights,
    sightings: sightings::Sightings,
    metrics: metrics::CacheMetrics,
    telemetry: Arc<Telemetry>,
    max_entry: usize,
}

impl Cache {
    pub fn new(limits: CacheLimits, telemetry: &Arc<Telemetry>) -> prometheus::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store: Store::new(limits.memory.0),
            flights: flight::Flights::default(),
            sightings: sightings::Sightings::default(),
            metrics: metrics::CacheMetrics::new(&telemetry.metrics)?,
            telemetry: telemetry.clone(),
            max_entry: limits.max_entry.0.min(u32::MAX as usize),
        }))
    }

    /// Brings the gauges up to date, before a scrape.
    pub fn report(&self) {
        let (entries, bytes) = self.store.size();
        self.metrics.entries.set(entries as i64);
        self.metrics.bytes.set(bytes as i64);
    }
}
