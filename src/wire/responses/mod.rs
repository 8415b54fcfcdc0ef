//! OpenAI Responses.

mod adapt;
mod compaction;
mod inspect;
mod read_answer;
mod read_request;
mod write_answer;
mod write_request;

pub(super) use adapt::adapt;
pub use compaction::is_summary;
pub(super) use compaction::{CompactionWriter, summary};
pub(super) use inspect::{inspect_event, inspect_whole};
pub(super) use read_answer::{read_event, read_whole};
pub(super) use read_request::read_request;
pub(super) use write_answer::{AnswerWriter, response_id};
pub(super) use write_request::write_request;
