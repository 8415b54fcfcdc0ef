//! What operators see of the queue and of providers' windows.

use std::sync::Arc;
use std::time::Duration;

use prometheus::{HistogramOpts, HistogramVec, IntGaugeVec, Opts};

use super::Queue;
use crate::config::Priority;
use crate::limits::ProviderLimiter;
use crate::telemetry::Metrics;

const SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 60.0];

pub struct QueueMetrics {
    waits: HistogramVec,
    depth: IntGaugeVec,
    window: IntGaugeVec,
    in_flight: IntGaugeVec,
}

impl QueueMetrics {
    pub fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        let gauge = |name, help, labels| metrics.register(IntGaugeVec::new(Opts::new(name, help), labels));
        let waits = HistogramOpts::new("queue_wait_seconds", "Waits for a provider, by how they ended");
        Ok(Self {
            waits: metrics.register(HistogramVec::new(waits.buckets(SECONDS.into()), &["priority", "outcome"]))?,
            depth: gauge("queue_depth", "Calls that wait for a provider", &["provider", "priority"])?,
            window: gauge("provider_window", "The calls that a provider may have at once", &["provider"])?,
            in_flight: gauge("provider_in_flight", "The calls that a provider with limits has now", &["provider"])?,
        })
    }

    pub fn count_wait(&self, priority: Priority, outcome: &str, waited: Duration) {
        let mut digits = itoa::Buffer::new();
        self.waits.with_label_values(&[digits.format(priority.get()), outcome]).observe(waited.as_secs_f64());
    }
}

impl Queue {
    /// Fills the gauges for a scrape.
    pub fn report<'p>(&self, providers: impl Iterator<Item = &'p Arc<ProviderLimiter>>) {
        let QueueMetrics { depth, window, in_flight, .. } = &self.metrics;
        [depth, window, in_flight].into_iter().for_each(IntGaugeVec::reset);
        for provider in providers {
            let (name, door) = (&*provider.name, &provider.state.lock().door);
            in_flight.with_label_values(&[name]).set(door.in_flight().into());
            door.slots().into_iter().for_each(|slots| window.with_label_values(&[name]).set(slots.into()));
            for (priority, waiting) in door.lane.depths() {
                depth.with_label_values(&[name, &priority.to_string()]).set(waiting as i64);
            }
        }
    }
}
