//! Talking to providers: connections, DNS, and one attempt.

mod attempt;
mod dial;
mod dns;
mod events;
mod exchange;
mod failure;
mod headers;
mod inflate;
mod instance;
mod outgoing;
mod provider;
mod quota;
mod sigv4;
mod tunnel;
mod vendor;

pub use attempt::{Attempt, Progress, Reply, ReplyBody};
pub use events::Events;
pub use exchange::{Exchange, RequestHead};
pub use failure::{Failure, Rejection};
pub use instance::Instance;
pub use provider::Provider;
pub use quota::Quota;
