//! What hooks are told, and what they answer.

use std::ops::BitOr;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};

use super::Output;
use crate::call::Answer;
use crate::telemetry::Outcome;
use crate::wire::fault::ProviderError;
use crate::wire::{ApiError, Usage};

/// Goes to the operator's log, never to the client.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A set of hooks, joined with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hooks(u8);

impl Hooks {
    pub const NONE: Self = Self(0);
    pub const REQUEST: Self = Self(1);
    pub const MISS: Self = Self(1 << 1);
    pub const EVENT: Self = Self(1 << 2);
    pub const ANSWER: Self = Self(1 << 3);
    pub const FAILURE: Self = Self(1 << 4);
    pub const COMPLETE: Self = Self(1 << 5);
    /// Fills [`Completion::answer`], without holding a stream back.
    pub const TRANSCRIPT: Self = Self(1 << 6);
    /// Sees answers after every other plugin and the transcript, for changes that only the client may see.
    pub const LAST: Self = Self(1 << 7);

    /// Each hook, by the name of its method.
    pub const NAMED: [(&str, Self); 6] = [
        ("on_request", Self::REQUEST),
        ("on_miss", Self::MISS),
        ("on_event", Self::EVENT),
        ("on_answer", Self::ANSWER),
        ("on_failure", Self::FAILURE),
        ("on_complete", Self::COMPLETE),
    ];

    /// Whether the sets have any hook in common.
    pub fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }

    pub fn only_if(self, wanted: bool) -> Self {
        if wanted { self } else { Self::NONE }
    }

    pub fn names(self) -> Vec<&'static str> {
        Self::NAMED.into_iter().filter(|(_, hook)| self.has(*hook)).map(|(name, _)| name).collect()
    }
}

impl BitOr for Hooks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Default)]
pub enum Verdict {
    #[default]
    Continue,
    /// Answers with this text, in the caller's dialect, as a stream if it asked for one.
    Reply(String),
    /// Answers with what [`Context::call`](super::Context::call) brought for the caller's own endpoint.
    Answer(Box<Answer>),
    Refuse(ApiError),
    /// Sends the request to the route for this model. The plugins so far stay with it, and that route's are added.
    Route(String),
    /// Sends the request, as it has been edited, to the same route again.
    Retry,
}

impl Verdict {
    /// A refusal with the code `rejected`. A status that is not an error's becomes 403.
    pub fn reject(status: u16, message: impl Into<String>) -> Self {
        let status = StatusCode::from_u16(status).ok().filter(|status| (400..600).contains(&status.as_u16()));
        Self::Refuse(ApiError::new(status.unwrap_or(StatusCode::FORBIDDEN), "rejected", message))
    }
}

/// What becomes of an event. A stream's last event can be neither held nor dropped.
#[derive(Default)]
pub enum Flow {
    /// Sends what is held, then the event.
    #[default]
    Pass,
    Hold,
    Drop,
    /// Sends what is held and the event, ends the stream as a whole answer, and hangs up on the provider.
    End,
    /// Gives up this answer, with what is held. Once content has been sent, only a refusal is possible.
    Instead(Verdict),
}

/// An error in place of an answer.
#[derive(Debug)]
pub struct Failure {
    pub status: StatusCode,
    /// `Failed` when every target has, `Refused` for the gateway's own limits, `ClientError` for a bad request.
    pub outcome: Outcome,
    pub error: ProviderError,
}

#[derive(Debug)]
pub struct Completion {
    pub outcome: Outcome,
    /// Over all attempts and nested calls.
    pub usage: Usage,
    pub duration: Duration,
    /// Empty without [`Hooks::TRANSCRIPT`].
    pub answer: Output,
}

#[derive(Debug)]
pub struct AdminRequest {
    pub method: Method,
    /// Such as `/admin/conversations/42`.
    pub path: String,
    pub query: Option<String>,
    pub body: Bytes,
}
