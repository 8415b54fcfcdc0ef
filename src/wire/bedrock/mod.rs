//! Amazon Bedrock's Converse API, on the provider's side only.

mod framer;
mod read_answer;
mod write_request;

pub use framer::encode_frame;
pub(super) use framer::{Message, Messages};
pub(super) use read_answer::{read_event, read_whole};
pub(super) use write_request::write_request;
