//! Which route a call takes, and which targets it tries in which order.

mod ballots;
mod breaker;
mod canary;
mod health;
mod lineup;
mod memory;
mod model_name;
mod plan;
mod prompt;
mod reason;
mod retry_budget;
mod route;
mod strategy;
mod table;
mod watch;

pub use ballots::Ballots;
pub use canary::{Canary, Cohort, Evidence, Signal};
pub use health::{Health, ProviderHealth};
pub use lineup::{Ask, Candidates};
pub use memory::Memory;
pub use model_name::ModelName;
pub use plan::{Candidate, Next, Plan, Setback};
pub use prompt::complexity;
pub use reason::Reason;
pub use route::{ProviderId, Role, Route, Target};
pub use table::{Asker, RouteTable};
pub use watch::{Ending, Watch};
