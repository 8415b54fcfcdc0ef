//! Limits on requests, tokens and concurrency.

mod bucket;
mod limiter;
mod line;
mod refusal;
mod tenant;

pub use limiter::{Claim, Hold, Limiter, Need};
pub use refusal::Refusal;
pub use tenant::{Admitted, Allowance, TenantLimits};
