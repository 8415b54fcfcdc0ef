//! A provider's stream as whole, classified events.

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use super::inflate::BodyReader;
use super::{Failure, Provider};
use crate::call::Event;
use crate::wire::sse::Framer;
use crate::wire::{Class, Dialect, Reading, translate};

pub struct Events {
    provider: Arc<Provider>,
    /// `None` once the body has ended, which frees the connection for the next call.
    body: Option<BodyReader>,
    decoder: Decoder,
}

enum Decoder {
    AsWritten(AsWritten),
    Translated(Box<Translated>),
}

/// A stream in the client's own dialect.
struct AsWritten {
    framer: Framer,
    dialect: Dialect,
    /// We asked for the usage chunk, and the client did not.
    hide_usage: bool,
    choices: u64,
    ended: bool,
}

struct Translated {
    stream: translate::Stream,
    ended: bool,
    /// When the provider last sent content that made no event.
    unseen_progress: Option<Instant>,
}

impl Events {
    pub(super) fn new(
        provider: Arc<Provider>,
        body: BodyReader,
        dialect: Dialect,
        choices: u64,
        hide_usage: bool,
    ) -> Self {
        let decoder = AsWritten { framer: Framer::default(), dialect, hide_usage, choices, ended: false };
        Self { provider, body: Some(body), decoder: Decoder::AsWritten(decoder) }
    }

    pub(super) fn translated(provider: Arc<Provider>, body: BodyReader, stream: translate::Stream) -> Self {
        let decoder = Box::new(Translated { stream, ended: false, unseen_progress: None });
        Self { provider, body: Some(body), decoder: Decoder::Translated(decoder) }
    }

    /// `None` comes only after an event of class `End`. Cancel-safe.
    pub async fn next(&mut self, reading: &mut Reading) -> Result<Option<Event>, Failure> {
        let Self { provider, decoder, .. } = self;
        loop {
            let (event, buffered) = match decoder {
                Decoder::AsWritten(decoder) => (decoder.next(provider, reading)?, decoder.framer.buffered()),
                Decoder::Translated(decoder) => (decoder.next(provider, reading)?, decoder.stream.buffered()),
            };
            if event.is_some() {
                return Ok(event);
            }
            if buffered > provider.max_answer.0 {
                return Err(Failure::TooLarge(provider.max_answer));
            }
            let Some(body) = &mut self.body else {
                return match decoder {
                    Decoder::AsWritten(decoder) => decoder.finish(provider, reading),
                    Decoder::Translated(decoder) => decoder.finish(provider, reading),
                };
            };
            let push = |piece: &[u8]| match decoder {
                Decoder::AsWritten(decoder) => decoder.framer.push(piece),
                Decoder::Translated(decoder) => decoder.stream.push(piece),
            };
            if !body.read(push).await? {
                self.body = None;
            }
        }
    }

    /// A translation holds some content back, such as a custom tool's input. The provider is not idle meanwhile.
    pub fn unseen_progress(&self) -> Option<Instant> {
        match &self.decoder {
            Decoder::AsWritten(_) => None,
            Decoder::Translated(decoder) => decoder.unseen_progress,
        }
    }
}

impl Translated {
    fn next(&mut self, provider: &Provider, reading: &mut Reading) -> Result<Option<Event>, Failure> {
        let frame = self.stream.next_frame(reading);
        if self.stream.progressed() && frame.is_none() {
            self.unseen_progress = Some(Instant::now());
        }
        let Some((class, bytes)) = frame else { return Ok(None) };
        if class == Class::Error {
            return Err(reading.error.take().map_or(Failure::Truncated, |error| provider.reported(*error, None)));
        }
        self.ended |= class == Class::End;
        Ok(Some(Event { bytes, class }))
    }

    fn finish(&mut self, provider: &Provider, reading: &mut Reading) -> Result<Option<Event>, Failure> {
        self.stream.finish(reading);
        match self.next(provider, reading)? {
            None if !self.ended => Err(Failure::Truncated),
            event => Ok(event),
        }
    }
}

impl AsWritten {
    fn next(&mut self, provider: &Provider, reading: &mut Reading) -> Result<Option<Event>, Failure> {
        while let Some(frame) = self.framer.next_frame() {
            let event = self.classify(frame, provider, reading)?;
            if !(self.hide_usage && event.class == Class::Usage) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    fn classify(&mut self, bytes: Bytes, provider: &Provider, reading: &mut Reading) -> Result<Event, Failure> {
        let class = match reading.event(self.dialect, &bytes) {
            // Such as the `[DONE]` that some add to a Responses stream.
            _ if self.ended => Class::Filler,
            Class::Error => {
                let bytes = provider.scrub(bytes);
                reading.event(self.dialect, &bytes);
                return Err(reading
                    .error
                    .take()
                    .map_or(Failure::Truncated, |error| provider.reported(*error, Some(bytes))));
            }
            class => class,
        };
        self.ended |= class == Class::End;
        Ok(Event { bytes, class })
    }

    /// The body ended cleanly. Some servers leave out the last blank line, and some the terminator itself; a stream
    /// whose choices have all finished is whole all the same.
    fn finish(&mut self, provider: &Provider, reading: &mut Reading) -> Result<Option<Event>, Failure> {
        let rest = self.framer.finish();
        if !rest.is_empty() {
            let event = self.classify(rest, provider, reading)?;
            if self.ended {
                return Ok(Some(event));
            }
        }
        if self.ended {
            return Ok(None);
        }
        self.ended = reading.finished_choices >= self.choices;
        if self.ended { Ok(Some(Event { bytes: Bytes::new(), class: Class::End })) } else { Err(Failure::Truncated) }
    }
}
