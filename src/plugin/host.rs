//! What plugins keep for the life of the process, across reloads.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{IntCounterVec, Opts, Registry, TextEncoder};

use crate::fleet::Link;

pub struct Host {
    shared: Mutex<HashMap<(TypeId, String), Arc<dyn Any + Send + Sync>>>,
    metrics: Registry,
    /// With the time at which it began to connect.
    redis: OnceLock<(Arc<Link>, Instant)>,
}

pub fn host() -> &'static Host {
    static HOST: LazyLock<Host> = LazyLock::new(|| Host {
        shared: Mutex::default(),
        metrics: Registry::new_custom(Some("tokenweir".into()), None).unwrap_or_default(),
        redis: OnceLock::new(),
    });
    &HOST
}

/// Whether the plugins of one name are being skipped.
#[derive(Default)]
pub(super) struct Skip(pub AtomicBool);

impl Host {
    /// The one `T` with this key, which `make` makes the first time.
    pub fn shared<T: Any + Send + Sync>(&self, key: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let key = (TypeId::of::<T>(), key.to_owned());
        let known = self.shared.lock().get(&key).cloned();
        if let Some(known) = known.and_then(|known| known.downcast().ok()) {
            return known;
        }
        // Made outside the lock, so that `make` may ask for something shared too.
        let made = Arc::new(make());
        let kept = self.shared.lock().entry(key).or_insert_with(|| made.clone()).clone();
        kept.downcast().unwrap_or(made)
    }

    /// Adds a metric to `/metrics`, with the prefix `tokenweir_`, or returns the one that has its name already.
    pub fn metric<C: Collector + Clone + 'static>(&self, made: prometheus::Result<C>) -> prometheus::Result<C> {
        let made = made?;
        let name = made.desc().first().map(|description| description.fq_name.clone()).unwrap_or_default();
        let mut registered = Ok(());
        let kept = self.shared(&name, || {
            registered = self.metrics.register(Box::new(made.clone()));
            made
        });
        registered.map(|()| C::clone(&kept))
    }

    pub fn counter(&self, name: &str, help: &str, labels: &[&str]) -> prometheus::Result<IntCounterVec> {
        self.metric(IntCounterVec::new(Opts::new(name, help), labels))
    }

    pub fn render_metrics(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.metrics.gather())
    }

    /// The gateway's connection to Redis, if it is configured with one. Just after the start, this waits for it.
    pub async fn redis(&self) -> Option<&Link> {
        const FIRST_CONNECTION: Duration = Duration::from_secs(5);
        let (link, since) = self.redis.get()?;
        while !link.is_connected() && since.elapsed() < FIRST_CONNECTION {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Some(link)
    }

    pub(crate) fn share_redis(&self, link: &Arc<Link>) {
        self.redis.get_or_init(|| (link.clone(), Instant::now()));
    }

    /// Makes new requests pass over the plugins with this name, or stop doing so. It lasts until the process ends.
    pub fn skip(&self, name: &str, skipped: bool) {
        self.shared(name, Skip::default).0.store(skipped, Relaxed);
    }
}
