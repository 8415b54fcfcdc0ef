//! Anthropic Messages.

mod adapt;
mod read_answer;
mod read_request;
mod write_answer;
mod write_request;

pub(super) use adapt::adapt;
pub(super) use read_answer::read_answer;
pub(super) use read_request::read_request;
pub use read_request::without_billing_header;
pub(super) use write_answer::AnswerWriter;
pub(super) use write_request::write_request;
