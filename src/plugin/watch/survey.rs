//! The drift of each tenant's questions on each route, with its gauge and its stored baseline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{GaugeVec, Opts};
use serde_json::{Value, json};

use super::drift::{Drift, Profile, Sampling, Terms};
use crate::plugin::talk::{Address, Bounds, Shelf, Store};
use crate::plugin::{Result, host};

const BASELINE_LIFETIME: Duration = Duration::from_secs(366 * 86_400);
const RELOAD_EVERY: Duration = Duration::from_secs(60);
const MEASURES_PER_SAMPLE: usize = 10;

/// A tenant and a route.
pub type Subject = [String; 2];

struct Series {
    drift: Drift,
    sampling: Sampling,
    seen: usize,
    loaded: Option<Instant>,
    /// A baseline that the store has not taken yet.
    unsaved: Option<Vec<u8>>,
}

pub struct Survey {
    series: Mutex<BTreeMap<Subject, Arc<tokio::sync::Mutex<Series>>>>,
    gauge: GaugeVec,
}

impl Survey {
    pub fn shared() -> prometheus::Result<Arc<Self>> {
        let about = Opts::new("watch_drift", "How far recent questions are from the baseline, from 0 to 1");
        let gauge = host().metric(GaugeVec::new(about, &["tenant", "route"]))?;
        Ok(host().shared("watch", || Self { series: Mutex::default(), gauge }))
    }

    pub async fn add(&self, store: &Store, subject: Subject, terms: Terms, sampling: Sampling) -> Result<()> {
        let now = Instant::now();
        let new = || Arc::new(Series { drift: Drift::new(now), sampling, seen: 0, loaded: None, unsaved: None }.into());
        let series = self.series.lock().entry(subject.clone()).or_insert_with(new).clone();
        let series = &mut *series.lock().await;
        let mut followed = Ok(());
        if series.loaded.is_none_or(|at| now.saturating_duration_since(at) >= RELOAD_EVERY) {
            series.loaded = Some(now);
            followed = series.follow(store, &subject).await;
        }
        (series.sampling, series.seen) = (sampling, series.seen + 1);
        if let Some(baseline) = series.drift.add(terms, sampling, now) {
            series.unsaved = Some(serde_json::to_vec(baseline)?);
            followed = series.follow(store, &subject).await;
        }
        if series.seen.is_multiple_of(sampling.questions / MEASURES_PER_SAMPLE) {
            match series.drift.measure(sampling) {
                Some(drift) => self.gauge.with_label_values(&subject).set(drift.into()),
                None => _ = self.gauge.remove_label_values(&subject),
            }
        }
        followed
    }

    pub async fn rows(&self) -> Value {
        let (all, mut rows) = (self.series.lock().clone(), Vec::new());
        for ([tenant, route], series) in all {
            let series = series.lock().await;
            let (drift, (baseline, sample)) = (series.drift.measure(series.sampling), series.drift.sizes());
            rows.push(
                json!({"tenant": tenant, "route": route, "drift": drift, "baseline": baseline, "sample": sample}),
            );
        }
        json!({"rows": rows})
    }

    /// Makes the tenant's next questions its baselines.
    pub async fn reset(&self, store: &Store, tenant: &str) -> Result<()> {
        for address in store.all(Shelf::Baseline, tenant).await? {
            store.remove(&address).await?;
        }
        for (subject, _) in self.series.lock().extract_if(.., |[own, _], _| own == tenant) {
            _ = self.gauge.remove_label_values(&subject);
        }
        Ok(())
    }
}

impl Series {
    /// Gives the store a new baseline, or else takes the store's.
    async fn follow(&mut self, store: &Store, [tenant, route]: &Subject) -> Result<()> {
        let address = Address::named(Shelf::Baseline, tenant, route);
        if let Some(record) = self.unsaved.clone() {
            store.add(&address, record, Bounds::newest(BASELINE_LIFETIME)).await?;
            self.unsaved = None;
        } else {
            let stored = store.read(&address).await?.records.pop();
            self.drift.adopt(stored.as_deref().and_then(Profile::read), Instant::now());
        }
        Ok(())
    }
}
