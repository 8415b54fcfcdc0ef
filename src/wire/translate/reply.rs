//! Turns a provider's answer into the client's.

use bytes::{Bytes, BytesMut};

use crate::wire::fault::ProviderError;
use crate::wire::framing::{Format, Framer};
use crate::wire::json::Json;
use crate::wire::reading::{Payload, judge_whole};
use crate::wire::shared::{Event, Events, Sequencer, TOO_LARGE};
use crate::wire::state::StateId;
use crate::wire::{ApiError, Class, Dialect, Reading, anthropic, bedrock, chat, gemini, responses, sse};

/// What a translated request leaves behind for its answer. It borrows nothing from the request.
pub struct Reply {
    kind: Kind,
    provider: Dialect,
    client: Dialect,
}

enum Kind {
    Generation(Box<Sequencer>),
    Embeddings(gemini::Embeddings),
}

impl Reply {
    pub(super) fn new(sequencer: Sequencer, provider: Dialect, client: Dialect) -> Self {
        Self { kind: Kind::Generation(Box::new(sequencer)), provider, client }
    }

    pub(super) fn embeddings(embeddings: gemini::Embeddings) -> Self {
        Self { kind: Kind::Embeddings(embeddings), provider: Dialect::Gemini, client: Dialect::Chat }
    }

    /// Translates a whole answer that came with a success status. Takes the place of [`Reading::whole`].
    pub fn whole(self, body: &[u8], reading: &mut Reading) -> Result<Bytes, ProviderError> {
        let sequencer = match self.kind {
            Kind::Generation(sequencer) => sequencer,
            Kind::Embeddings(embeddings) => {
                let missing = || ProviderError::unreadable("the answer lacks a vector for some input".into());
                return embeddings.write_answer(body, reading).map(Bytes::from).ok_or_else(missing);
            }
        };
        note_own_id(&sequencer, self.client, reading);
        let mut events = Events::new();
        let class = match self.provider {
            Dialect::Chat => chat::read_answer(body, reading, &mut events),
            Dialect::Responses => responses::read_whole(body, reading, &mut events),
            Dialect::Anthropic => anthropic::read_answer(body, reading, &mut events),
            Dialect::Gemini => gemini::read_answer(body, reading, &mut events),
            Dialect::Bedrock => bedrock::read_whole(body, reading, &mut events),
        };
        judge_whole(class, body)?;
        let is_object = Json::trusted(body.trim_ascii_start()).is_object();
        if !is_object || events.iter().all(|event| matches!(event, Event::Start { .. })) {
            return Err(ProviderError::unreadable("the answer holds no message".into()));
        }
        sequencer.whole(&events, reading.usage).map(Bytes::from).map_err(|why| ProviderError::unreadable(why.into()))
    }

    /// `None` for embeddings, which never stream.
    pub fn stream(self) -> Option<Stream> {
        let Kind::Generation(sequencer) = self.kind else { return None };
        let framer = Framer::new(match self.provider {
            Dialect::Gemini => Framing::Gemini(gemini::Objects::default()),
            Dialect::Bedrock => Framing::Bedrock(bedrock::Messages),
            _ => Framing::Sse(sse::Lines::default()),
        });
        Some(Stream { framer, sequencer, provider: self.provider, client: self.client, progressed: false, over: false })
    }
}

/// Takes the provider's bytes, however they are cut, and gives the client's frames. It takes the place of both
/// [`sse::Framer`] and [`Reading::event`].
pub struct Stream {
    framer: Framer<Framing>,
    sequencer: Box<Sequencer>,
    provider: Dialect,
    client: Dialect,
    progressed: bool,
    over: bool,
}

enum Framing {
    Sse(sse::Lines),
    Gemini(gemini::Objects),
    Bedrock(bedrock::Messages),
}

impl Format for Framing {
    fn cut(&mut self, pending: &mut BytesMut) -> Option<Bytes> {
        match self {
            Self::Sse(format) => format.cut(pending),
            Self::Gemini(format) => format.cut(pending),
            Self::Bedrock(format) => format.cut(pending),
        }
    }
}

impl Stream {
    pub fn push(&mut self, chunk: &[u8]) {
        if !self.over {
            self.framer.push(chunk);
        }
    }

    /// The provider's bytes that do not make a whole frame yet. The caller bounds them.
    pub fn buffered(&self) -> usize {
        self.framer.buffered()
    }

    /// The client's next frame, or `None` until more is pushed. Nothing follows an `End` or an `Error`. With an
    /// `Error`, `reading.error` is set, and the frame quotes the provider's message.
    pub fn next_frame(&mut self, reading: &mut Reading) -> Option<(Class, Bytes)> {
        while self.sequencer.frames.ready.is_empty() && !self.over {
            let frame = self.framer.next_frame()?;
            self.take(&frame, reading);
        }
        self.sequencer.frames.ready.pop_front()
    }

    /// Whether the provider has sent content since this was last asked. Some content makes no frame at once, such
    /// as a custom tool's input, yet the provider is not idle.
    pub fn progressed(&mut self) -> bool {
        std::mem::take(&mut self.progressed)
    }

    /// To be called when the provider's body has ended cleanly and [`Self::next_frame`] has given `None`; then take
    /// frames once more. If no `End` or `Error` comes even then, the stream was cut.
    pub fn finish(&mut self, reading: &mut Reading) {
        match self.provider {
            _ if self.over => {}
            Dialect::Gemini if self.buffered() == 0 && reading.finished_choices > 0 => self.end(reading),
            Dialect::Gemini | Dialect::Bedrock => {}
            Dialect::Chat | Dialect::Responses | Dialect::Anthropic => {
                // A last event may lack its blank line. Half an event is no error of the provider's, only a cut.
                let rest = self.framer.finish();
                let whole = |data: &[u8]| data.trim_ascii() == b"[DONE]" || Json::parse(data).is_ok();
                if sse::Frame::parse(&rest).data.is_some_and(|data| whole(&data)) {
                    self.take(&rest, reading);
                } else if rest.is_empty() && self.provider == Dialect::Chat && reading.finished_choices > 0 {
                    // Some chat servers leave out the terminator, as is accepted without translation too.
                    self.end(reading);
                }
            }
        }
    }

    fn take(&mut self, frame: &[u8], reading: &mut Reading) {
        let payload = Payload::of(self.provider, frame);
        let mut events = Events::new();
        let class = match reading.decode(self.provider, &payload, &mut events) {
            // Passing over an event would leave a hole in the answer.
            Err(error) => return self.fail(format!("an event is unreadable ({error})"), reading),
            Ok(Class::Error) => return self.report_error(reading),
            // Only chat servers are known to end a whole answer without a reason.
            Ok(Class::End) if self.provider != Dialect::Chat && !has_stopped(&events, reading) => {
                return self.fail("the stream ended before the answer did".into(), reading);
            }
            Ok(class) => class,
        };
        self.progressed |= class == Class::Content;
        self.sequencer.take(&events, reading.usage);
        if self.sequencer.is_full() {
            self.fail(TOO_LARGE.into(), reading);
        } else if class == Class::End {
            self.end(reading);
        }
    }

    fn end(&mut self, reading: &mut Reading) {
        if let Some(objection) = self.sequencer.objection() {
            return self.fail(objection.into(), reading);
        }
        self.over = true;
        // An empty stream that names state would pass for an answer.
        if reading.usage.is_some() || reading.finished_choices > 0 {
            note_own_id(&self.sequencer, self.client, reading);
        }
        self.sequencer.end();
    }

    fn fail(&mut self, message: String, reading: &mut Reading) {
        reading.error = Some(Box::new(ProviderError::unreadable(message)));
        self.report_error(reading);
    }

    fn report_error(&mut self, reading: &Reading) {
        self.over = true;
        let frame = reading.error.as_ref().map(|error| ApiError::from_provider(error.implied_status(), error));
        self.sequencer.frames.ready.extend(frame.map(|error| (Class::Error, error.event(self.client))));
    }
}

/// A follow-up that names the id which we made up then comes back to this provider, and is told that it stores nothing.
fn note_own_id(sequencer: &Sequencer, client: Dialect, reading: &mut Reading) {
    if client == Dialect::Responses {
        reading.issued.push(StateId::of(&responses::response_id(sequencer.answer())));
    }
}

fn has_stopped(events: &[Event<'_>], reading: &Reading) -> bool {
    reading.finished_choices > 0 || events.iter().any(|event| matches!(event, Event::Stop(..)))
}
