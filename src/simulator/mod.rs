//! A fake provider that the demo, the tests and the benchmark share.
//!
//! A behaviour is a closure from the [`Request`] received to the [`Reply`] to play.
//!
//! ```
//! use tokenweir::simulator::{Simulator, openai::Answer};
//!
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//! let provider = Simulator::start(([127, 0, 0, 1], 0), |request| Answer::to(request).text("Hi there").reply()).await?;
//! assert!(provider.url().ends_with("/v1"));
//! # Ok(()) }
//! ```

mod fault;
pub mod openai;
mod playback;
mod reply;
mod request;
mod server;
mod socket;
mod turn;

pub use fault::{Fault, flaky, flaky_with};
pub use reply::{Gate, Reply, Step};
pub use request::Request;
pub use server::{Options, Simulator, tls_config};
pub use turn::{Thought, ToolCall, Turn, dialect_of};

use crate::wire::Dialect;

/// The behaviour of a provider that answers every call well, at once, and in the dialect of its path.
pub fn sound() -> impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static {
    |request: &Request| match dialect_of(request) {
        None | Some(Dialect::Chat | Dialect::Responses) => openai::answer(request),
        Some(_) => Turn::default().reply(request),
    }
}
