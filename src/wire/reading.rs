//! What the gateway learns from an answer while leaving its bytes alone.

use std::borrow::Cow;

use super::fault::ProviderError;
use super::json::JsonError;
use super::shared::Events;
use super::sse::Frame;
use super::state::StateId;
use super::{Dialect, TextWeight, Usage, anthropic, bedrock, chat, gemini, responses};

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
    /// The part of `usage.cache_write` that is kept for an hour, and costs more.
    pub cache_write_1h: u64,
    /// The size of the output, for when no report comes.
    pub output: TextWeight,
    /// Choices that have given a reason to finish.
    pub finished_choices: u64,
    /// Provider-side state that the answer has named, and that nobody has recorded yet.
    pub issued: Vec<StateId>,
    /// Set when an event's class is [`Class::Error`].
    pub error: Option<Box<ProviderError>>,
}

/// A frame without its envelope.
pub(super) enum Payload<'a> {
    /// The envelope says all there is to say.
    Bare(Class),
    Data(Cow<'a, [u8]>),
    Bedrock(bedrock::Message<'a>),
    Error(ProviderError),
}

impl<'a> Payload<'a> {
    pub fn of(dialect: Dialect, bytes: &'a [u8]) -> Self {
        match dialect {
            Dialect::Bedrock => match bedrock::Message::parse(bytes) {
                Some(message) if message.failed => {
                    Self::Error(ProviderError::from_aws(None, message.kind, message.payload))
                }
                Some(message) => Self::Bedrock(message),
                None => Self::Error(ProviderError::unreadable("a frame of the stream is damaged".into())),
            },
            Dialect::Gemini if bytes.trim_ascii_start().starts_with(b"{") => Self::Data(bytes.into()),
            _ => {
                let frame = Frame::parse(bytes);
                let data = frame.data.unwrap_or_default();
                match (frame.name, data.trim_ascii()) {
                    (b"error", data) => Self::Error(ProviderError::inside_success(data)),
                    (b"ping" | b"keepalive", _) | (_, b"") => Self::Bare(Class::Filler),
                    // Only chat ends like this. Elsewhere, coming before the real terminator, it means a cut stream.
                    (_, data @ b"[DONE]") if dialect != Dialect::Chat => {
                        Self::Error(ProviderError::inside_success(data))
                    }
                    (_, b"[DONE]") => Self::Bare(Class::End),
                    _ => Self::Data(data),
                }
            }
        }
    }
}

impl Reading {
    /// Reads one whole frame.
    pub fn event(&mut self, dialect: Dialect, bytes: &[u8]) -> Class {
        let payload = Payload::of(dialect, bytes);
        match (&payload, dialect) {
            (Payload::Data(data), Dialect::Chat) => chat::inspect(data, self).map(|class| self.noting(class, data)),
            (Payload::Data(data), Dialect::Responses) => {
                responses::inspect_event(data, self).map(|class| self.noting(class, data))
            }
            _ => self.decode(dialect, &payload, &mut Events::new()),
        }
        // An event that we cannot read is the client's to judge.
        .unwrap_or(Class::Content)
    }

    /// Reads a whole answer that came with a success status.
    pub fn whole(&mut self, dialect: Dialect, body: &[u8]) -> Result<(), ProviderError> {
        let class = match dialect {
            Dialect::Chat => chat::inspect(body, self),
            Dialect::Responses => responses::inspect_whole(body, self),
            Dialect::Anthropic => anthropic::read_answer(body, self, &mut Events::new()),
            Dialect::Gemini => gemini::read_answer(body, self, &mut Events::new()),
            Dialect::Bedrock => bedrock::read_whole(body, self, &mut Events::new()),
        };
        judge_whole(class, body)
    }

    /// Like [`Self::event`], and also gives what the frame says in the shared form.
    pub(super) fn decode<'a>(
        &mut self,
        dialect: Dialect,
        payload: &'a Payload<'_>,
        events: &mut Events<'a>,
    ) -> Result<Class, JsonError> {
        let (class, data) = match payload {
            Payload::Bare(class) => return Ok(*class),
            Payload::Error(error) => {
                self.error = Some(Box::new(error.clone()));
                return Ok(Class::Error);
            }
            Payload::Bedrock(message) => (bedrock::read_event(message, self, events), message.payload),
            Payload::Data(data) => {
                let read = match dialect {
                    Dialect::Chat => chat::read_answer,
                    Dialect::Responses => responses::read_event,
                    Dialect::Anthropic => anthropic::read_answer,
                    Dialect::Gemini => gemini::read_answer,
                    Dialect::Bedrock => bedrock::read_whole,
                };
                (read(data, self, events), &**data)
            }
        };
        Ok(self.noting(class?, data))
    }

    /// Keeps a report, unless it is all zeros: no real call is free of tokens.
    pub(super) fn report(&mut self, usage: Usage) {
        if usage.total() > 0 {
            let (input, output) = (usage.input.min(Usage::MAX_TOKENS), usage.output.min(Usage::MAX_TOKENS));
            self.usage = Some(Usage { input, output, ..usage });
        }
    }

    fn noting(&mut self, class: Class, data: &[u8]) -> Class {
        if class == Class::Error {
            self.error = Some(Box::new(ProviderError::inside_success(data)));
        }
        class
    }
}

pub(super) fn judge_whole(class: Result<Class, JsonError>, body: &[u8]) -> Result<(), ProviderError> {
    match class {
        Ok(Class::Error) => Err(ProviderError::inside_success(body)),
        Ok(_) => Ok(()),
        Err(error) => Err(ProviderError::unreadable(format!("the answer is not a JSON object ({error})"))),
    }
}
