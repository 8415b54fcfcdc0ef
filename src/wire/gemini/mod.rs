//! Google's Gemini API, on the provider's side only.

mod embeddings;
mod framer;
mod read_answer;
mod write_request;

pub(super) use embeddings::Embeddings;
pub(super) use framer::Objects;
pub(super) use read_answer::read_answer;
pub(super) use write_request::{FOREIGN_SIGNATURE, signature_of, write_request};
