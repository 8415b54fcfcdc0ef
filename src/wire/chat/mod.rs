//! OpenAI chat completions.

mod inspect;

pub(super) use inspect::inspect;
