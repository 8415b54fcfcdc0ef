//! What operators see: metrics, traces and the access log.

mod access_log;
mod journal;
pub mod ledger;
mod metrics;
mod recent;
pub mod trace;

pub use access_log::AccessLog;
pub use journal::{Entry, Journal, Outcome, Saving};
pub use metrics::{AttemptResult, Metrics};
pub use recent::{Mark, Recent, Trail};

pub struct Telemetry {
    pub metrics: Metrics,
    pub access_log: Option<AccessLog>,
    pub ledger: Option<std::sync::Arc<ledger::Ledger>>,
    /// Set once the admin API is on.
    pub recent: std::sync::OnceLock<Recent>,
}
