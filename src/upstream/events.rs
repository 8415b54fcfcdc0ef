//! A provider's stream as whole, classified events.

use std::sync::Arc;

use bytes::Bytes;

use super::inflate::BodyReader;
use super::{Failure, Provider};
use crate::call::Event;
use crate::wire::sse::Framer;
use crate::wire::{Class, Dialect, Reading};

pub struct Events {
    provider: Arc<Provider>,
    /// `None` once the body has ended, which frees the connection for the next call.
    body: Option<BodyReader>,
    framer: Framer,
    dialect: Dialect,
    /// We asked for the usage chunk, and the client did not.
    hide_usage: bool,
    choices: u64,
    ended: bool,
}

impl Events {
    pub(super) fn new(
        provider: Arc<Provider>,
        body: BodyReader,
        dialect: Dialect,
        choices: u64,
        hide_usage: bool,
    ) -> Self {
        Self { provider, body: Some(body), framer: Framer::default(), dialect, hide_usage, choices, ended: false }
    }

    /// `None` comes only after an event of class `End`. Cancel-safe.
    pub async fn next(&mut self, reading: &mut Reading) -> Result<Option<Event>, Failure> {
        loop {
            while let Some(frame) = self.framer.next_frame() {
                let event = self.classify(frame, reading)?;
                if !(self.hide_usage && event.class == Class::Usage) {
                    return Ok(Some(event));
                }
            }
            if self.framer.buffered() > self.provider.max_answer.0 {
                return Err(Failure::TooLarge(self.provider.max_answer));
            }
            let Some(body) = &mut self.body else { return self.finish(reading) };
            if !body.read(|piece| self.framer.push(piece)).await? {
                self.body = None;
            }
        }
    }

    fn classify(&mut self, bytes: Bytes, reading: &mut Reading) -> Result<Event, Failure> {
        let class = match reading.event(self.dialect, &bytes) {
            // Such as the `[DONE]` that some add to a Responses stream.
            _ if self.ended => Class::Filler,
            Class::Error => {
                let bytes = self.provider.scrub(bytes);
                reading.event(self.dialect, &bytes);
                return Err(reading
                    .error
                    .take()
                    .map_or(Failure::Truncated, |error| Failure::Reported(error, Some(bytes))));
            }
            class => class,
        };
        self.ended |= class == Class::End;
        Ok(Event { bytes, class })
    }

    /// The body ended cleanly. Some servers leave out the last blank line, and some the terminator itself; a stream
    /// whose choices have all finished is whole all the same.
    fn finish(&mut self, reading: &mut Reading) -> Result<Option<Event>, Failure> {
        let rest = self.framer.finish();
        if !rest.is_empty() {
            let event = self.classify(rest, reading)?;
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
