//! Which route a call takes, and which targets it tries in which order.

mod balance;
mod breaker;
mod health;
mod plan;
mod retry_budget;
mod route;
mod table;

pub use balance::Candidates;
pub use health::{Health, ProviderHealth};
pub use plan::{Candidate, Next, Plan, Setback};
pub use route::{ProviderId, Route, Target};
pub use table::{Asker, RouteTable};
