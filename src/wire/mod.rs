//! What travels on the wire: JSON, event streams, and each dialect's requests, answers and errors. No I/O.

pub mod chat;
mod endpoint;
mod error;
pub mod fault;
pub mod json;
mod reading;
pub mod request;
pub mod responses;
pub mod sse;
pub mod state;
mod usage;

pub use endpoint::{Dialect, Endpoint};
pub use error::ApiError;
pub use reading::{Class, Reading};
pub use request::Request;
pub use usage::{TextWeight, Usage};
