//! The response cache.

pub mod question;
