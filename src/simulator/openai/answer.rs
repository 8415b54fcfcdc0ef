//! A sound answer to one request, whole or in parts.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;

use super::{Endpoint, chat, embeddings, error_body, quoted, responses};
use crate::simulator::{Reply, Request, Step};

/// What an answer says unless it is told otherwise.
pub const TEXT: &str = "Hello from the simulated provider. 你好！";

/// Builds the answer that suits a request's endpoint, `stream` and `stream_options`.
///
/// [`Answer::reply`] gives all of it. To script a stream, join [`Answer::begin`], [`Answer::delta`] and
/// [`Answer::ending`] with other steps.
#[derive(Clone)]
#[must_use]
pub struct Answer {
    pub(super) endpoint: Endpoint,
    /// Makes the answer's ids unique.
    pub(super) serial: u64,
    /// As a JSON string.
    pub(super) model: String,
    pub(super) include_usage: bool,
    pub(super) text: Cow<'static, str>,
    pub(super) input_tokens: u64,
    output_tokens: Option<u64>,
    streamed: bool,
    events: Option<usize>,
    interval: Duration,
    /// The request's body, kept for embeddings only.
    pub(super) inputs: Bytes,
}

#[derive(Default, Deserialize)]
struct Asked {
    model: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

impl Answer {
    /// An unknown path is answered as chat.
    pub fn to(request: &Request) -> Self {
        let asked: Asked = serde_json::from_slice(&request.body).unwrap_or_default();
        let endpoint = Endpoint::of(&request.path).unwrap_or(Endpoint::Chat);
        let embeds = endpoint == Endpoint::Embeddings;
        Self {
            endpoint,
            serial: fastrand::u64(..),
            model: quoted(asked.model.as_deref().unwrap_or("simulated")),
            include_usage: asked.stream_options.and_then(|options| options.include_usage) == Some(true),
            text: Cow::Borrowed(TEXT),
            input_tokens: request.body.len().div_ceil(4) as u64,
            output_tokens: None,
            streamed: asked.stream == Some(true) && !embeds,
            events: None,
            interval: Duration::ZERO,
            inputs: if embeds { request.body.clone() } else { Bytes::new() },
        }
    }

    pub fn text(self, text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Splits the text evenly over this many content events. The default is one for each word.
    pub fn events(self, count: usize) -> Self {
        Self { events: Some(count.max(1)), ..self }
    }

    /// The pause between content events.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// The default is a quarter of the request's bytes in, and one token for each content event out.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens: Some(output_tokens), ..self }
    }

    pub fn is_streamed(&self) -> bool {
        self.streamed
    }

    /// The whole answer. Events are made as the peer takes them.
    pub fn reply(self) -> Reply {
        if !self.streamed {
            return self.header().send(self.plain());
        }
        let (reply, ending) = (self.begin(), self.ending());
        let count = self.event_count();
        let mut start = 0;
        let deltas = (0..count).flat_map(move |index| {
            let rest = self.text.get(start..).unwrap_or_default();
            let length = match self.events {
                Some(_) => rest.ceil_char_boundary(rest.len() / (count - index)),
                None => rest.split_inclusive(' ').next().map_or(0, str::len),
            };
            start += length;
            let pause = (index > 0 && !self.interval.is_zero()).then_some(Step::Pause(self.interval));
            let delta = self.numbered_delta(index, rest.get(..length).unwrap_or_default());
            pause.into_iter().chain([Step::Send(delta.into())])
        });
        reply.generate(deltas).send(ending)
    }

    /// A 200 with the right content type, and no body yet.
    pub fn header(&self) -> Reply {
        if self.streamed { Reply::stream() } else { Reply::new(200).header("content-type", "application/json") }
    }

    /// The header and the opening.
    pub fn begin(&self) -> Reply {
        self.header().send(self.opening())
    }

    /// What comes before any content: the opening events, or blank lines on a plain call.
    pub fn opening(&self) -> String {
        match self.endpoint {
            _ if !self.streamed => "\n\n".to_owned(),
            Endpoint::Responses => responses::opening(self),
            _ => chat::opening(self),
        }
    }

    /// One content event.
    pub fn delta(&self, text: &str) -> String {
        self.numbered_delta(0, text)
    }

    /// The events after the content: the finish, the usage where it is due, and the terminator.
    pub fn ending(&self) -> String {
        match self.endpoint {
            Endpoint::Responses => responses::ending(self),
            _ => chat::ending(self),
        }
    }

    /// An error as it comes inside a 200: an event, or the body of a plain call.
    pub fn failure(&self, message: &str) -> String {
        match self.endpoint {
            _ if !self.streamed => error_body("server_error", message),
            Endpoint::Responses => responses::failure(message),
            _ => format!("data: {}\n\n", error_body("server_error", message)),
        }
    }

    /// The body of a plain answer.
    pub fn plain(&self) -> String {
        match self.endpoint {
            Endpoint::Chat | Endpoint::Completions => chat::plain(self),
            Endpoint::Responses => responses::plain(self),
            Endpoint::Embeddings => embeddings::plain(self),
        }
    }

    fn numbered_delta(&self, index: usize, text: &str) -> String {
        match self.endpoint {
            Endpoint::Responses => responses::delta(self, index, text),
            _ => chat::delta(self, text),
        }
    }

    pub(super) fn event_count(&self) -> usize {
        self.events.unwrap_or_else(|| self.text.split_inclusive(' ').count())
    }

    /// Input, output and their total.
    pub(super) fn tokens(&self) -> (u64, u64, u64) {
        let output = self.output_tokens.unwrap_or_else(|| self.event_count() as u64);
        (self.input_tokens, output, self.input_tokens.saturating_add(output))
    }
}
