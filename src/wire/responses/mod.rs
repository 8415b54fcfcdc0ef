//! OpenAI Responses.

mod inspect;

pub(super) use inspect::{inspect_event, inspect_whole};
