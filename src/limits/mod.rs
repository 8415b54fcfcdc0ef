//! Limits on requests, tokens and concurrency.

mod bucket;
mod limiter;
mod line;
mod price;
mod price_book;
mod price_list;
mod refusal;
mod tenant;

pub use limiter::{Claim, Hold, Limiter, Need};
pub use price::Price;
pub use price_book::PriceBook;
pub use refusal::Refusal;
pub use tenant::{Admitted, Allowance, TenantLimits};
