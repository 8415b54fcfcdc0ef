//! What travels on the wire: JSON, event streams, and each dialect's requests, answers and errors. No I/O.

pub mod anthropic;
pub mod bedrock;
pub mod chat;
pub mod compose;
mod endpoint;
mod error;
pub mod fault;
mod framing;
pub mod gemini;
pub mod json;
pub mod quirks;
mod reading;
pub mod request;
pub mod responses;
mod shared;
pub mod sse;
pub mod state;
pub mod translate;
mod usage;

pub use endpoint::{Dialect, Endpoint};
pub use error::ApiError;
pub use quirks::Quirks;
pub use reading::{Class, Reading};
pub use request::Request;
pub(crate) use shared::write::escape;
pub use usage::{TextWeight, Usage};
