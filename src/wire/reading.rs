//! What the gateway learns from an answer while leaving its bytes alone.

use super::fault::ProviderError;
use super::sse::Frame;
use super::state::StateId;
use super::{Dialect, TextWeight, Usage, chat, responses};

/// What an event means for failover and metering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A comment, a ping or a blank line: no sign of progress.
    Filler,
    /// Frames the answer but says nothing yet, like a role or `response.created`.
    Opening,
    Content,
    /// Reports usage and nothing else.
    Usage,
    /// The dialect's terminator.
    End,
    Error,
}

/// Everything read so far from one answer.
#[derive(Debug, Default)]
pub struct Reading {
    /// The provider's latest report. Reports are running totals, so they are never summed.
    pub usage: Option<Usage>,
    /// The size of the output, for when no report comes.
    pub output: TextWeight,
    /// Choices that have given a reason to finish.
    pub finished_choices: u64,
    /// Provider-side state that the answer has named, and that nobody has recorded yet.
    pub issued: Vec<StateId>,
    /// Set when an event's class is [`Class::Error`].
    pub error: Option<Box<ProviderError>>,
}

impl Reading {
    pub fn event(&mut self, dialect: Dialect, bytes: &[u8]) -> Class {
        let frame = Frame::parse(bytes);
        let data = frame.data.as_deref().unwrap_or_default().trim_ascii();
        let class = match frame.name {
            b"ping" | b"keepalive" => Class::Filler,
            b"error" => Class::Error,
            _ if data.is_empty() => Class::Filler,
            // Only chat ends like this. Elsewhere, coming before the real terminator, it means a cut stream.
            _ if data == b"[DONE]" && dialect != Dialect::Chat => Class::Error,
            _ if data == b"[DONE]" => Class::End,
            // An event that we cannot read is the client's to judge.
            _ => match dialect {
                Dialect::Chat => chat::inspect(data, self),
                Dialect::Responses => responses::inspect_event(data, self),
            }
            .unwrap_or(Class::Content),
        };
        if class == Class::Error {
            self.error = Some(Box::new(ProviderError::inside_success(data)));
        }
        class
    }

    /// Reads a whole answer that came with a success status.
    pub fn whole(&mut self, dialect: Dialect, body: &[u8]) -> Result<(), ProviderError> {
        let class = match dialect {
            Dialect::Chat => chat::inspect(body, self),
            Dialect::Responses => responses::inspect_whole(body, self),
        };
        match class {
            Ok(Class::Error) => Err(ProviderError::inside_success(body)),
            Ok(_) => Ok(()),
            Err(error) => Err(ProviderError::unreadable(format!("the answer is not a JSON object ({error})"))),
        }
    }
}
