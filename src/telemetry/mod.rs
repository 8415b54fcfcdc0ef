//! What operators see: metrics and the access log.

mod access_log;
mod journal;
pub mod ledger;
mod metrics;

pub use access_log::AccessLog;
pub use journal::{Entry, Journal, Outcome, Saving};
pub use metrics::{AttemptResult, Metrics};

pub struct Telemetry {
    pub metrics: Metrics,
    pub access_log: Option<AccessLog>,
    pub ledger: Option<std::sync::Arc<ledger::Ledger>>,
}
