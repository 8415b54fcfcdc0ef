//! What `/metrics` says about the bases that are being served.

use std::sync::LazyLock;

use prometheus::{IntGaugeVec, Opts};

use crate::plugin::host;

pub struct Gauge(LazyLock<Option<IntGaugeVec>>);

pub static VERSION: Gauge = Gauge(LazyLock::new(|| gauge("version", "The version that is being served", &["base"])));
pub static LAG: Gauge =
    Gauge(LazyLock::new(|| gauge("lag_seconds", "The age of the oldest change that is not indexed", &["base"])));
pub static STALE: Gauge =
    Gauge(LazyLock::new(|| gauge("stale_documents", "Documents that differ from the index", &["base", "change"])));

impl Gauge {
    pub fn set(&self, labels: &[&str], value: impl TryInto<i64>) {
        if let Some(gauge) = &*self.0 {
            gauge.with_label_values(labels).set(value.try_into().unwrap_or(i64::MAX));
        }
    }
}

fn gauge(name: &str, help: &str, labels: &[&str]) -> Option<IntGaugeVec> {
    host().metric(IntGaugeVec::new(Opts::new(format!("knowledge_{name}"), help), labels)).ok()
}
