//! A stored answer, and its replay.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use super::convert;
use super::key::Key;
use crate::call::{Body, Event, Origin, Source};
use crate::wire::json::Json;
use crate::wire::sse::Framer;
use crate::wire::{Class, Dialect, Endpoint, Reading, Request, Usage};

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Key,
    pub labels: Labels,
    pub endpoint: Endpoint,
    pub origin: Origin,
    /// What the answer cost, which is what each hit saves.
    pub usage: Usage,
    /// By the wall clock, which hosts share.
    pub stored: Timestamp,
    pub expires: Timestamp,
    pub(super) content: Content,
    /// Present if other wordings may find this answer.
    pub(super) asked: Option<Asked>,
}

/// What a purge goes by.
#[derive(Clone, Debug)]
pub struct Labels {
    pub route: Arc<str>,
    /// Whose request brought the answer.
    pub tenant: Option<Arc<str>>,
    pub tags: Vec<Box<str>>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Asked {
    /// The key of all but the question.
    pub context: Key,
    pub text: Box<str>,
}

/// The provider's bytes, in the form in which they came.
#[derive(Clone, Debug)]
pub enum Content {
    Plain(Bytes),
    Stream(Recording),
}

/// A whole stream in one allocation.
#[derive(Clone, Debug)]
pub struct Recording {
    pub bytes: Bytes,
    /// Each event's length and class.
    events: Arc<[(u32, Class)]>,
}

/// How a caller wants its answer.
#[derive(Clone, Copy)]
pub struct Form {
    pub stream: bool,
    hide_usage: bool,
}

impl Labels {
    pub const MAX_TAGS: usize = 64;
    pub const MAX_TAG_BYTES: usize = 256;

    pub(super) fn has_all(&self, tags: &[Box<str>]) -> bool {
        tags.iter().all(|tag| self.tags.contains(tag))
    }

    /// False, and unchanged, if there is no room for them all.
    pub(super) fn add(&mut self, tags: &[Box<str>]) -> bool {
        let mut new: Vec<_> = tags.iter().filter(|tag| !self.tags.contains(tag)).cloned().collect();
        new.sort();
        new.dedup();
        let fits =
            self.tags.len() + new.len() <= Self::MAX_TAGS && new.iter().all(|tag| tag.len() <= Self::MAX_TAG_BYTES);
        self.tags.extend(new.into_iter().filter(|_| fits));
        fits
    }
}

impl Form {
    pub fn of(request: &Request) -> Self {
        let facts = request.facts();
        Self { stream: facts.stream, hide_usage: request.endpoint().dialect() == Dialect::Chat && !facts.wants_usage }
    }

    pub fn shows(self, class: Class) -> bool {
        !(self.hide_usage && class == Class::Usage)
    }
}

impl Entry {
    /// An entry from a host whose clock is ahead counts as new.
    pub fn age(&self, now: Timestamp) -> Duration {
        now.duration_since(self.stored).try_into().unwrap_or_default()
    }

    pub fn time_left(&self, now: Timestamp) -> Duration {
        self.expires.duration_since(now).try_into().unwrap_or_default()
    }

    /// `None` if the other form is wanted and could not hold all of the answer.
    pub(super) fn body(&self, form: Form) -> Option<Body> {
        let replay = |recording| Body::Stream(Box::new(Replay { recording, position: 0, offset: 0, form }));
        Some(match (&self.content, form.stream && self.endpoint.generates()) {
            (Content::Plain(body), false) => Body::Whole(body.clone()),
            (Content::Stream(recording), true) => replay(recording.clone()),
            (Content::Stream(recording), false) => Body::Whole(convert::to_plain(self.endpoint, recording)?.into()),
            (Content::Plain(body), true) => {
                replay(Recording::parse(self.endpoint.dialect(), &convert::to_stream(self.endpoint, body)?)?)
            }
        })
    }

    pub(super) fn heap_size(&self) -> usize {
        let tags: usize = self.labels.tags.iter().map(|tag| tag.len() + 2 * size_of::<Box<str>>()).sum();
        self.content.size() + tags + self.asked.as_ref().map_or(0, |asked| asked.text.len())
    }
}

impl Content {
    pub fn bytes(&self) -> &Bytes {
        match self {
            Self::Plain(bytes) | Self::Stream(Recording { bytes, .. }) => bytes,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Plain(body) => body.len(),
            Self::Stream(recording) => recording.bytes.len() + size_of_val(&*recording.events),
        }
    }

    /// What the answer cost, if it is whole and sound.
    pub fn verify(&self, endpoint: Endpoint) -> Option<Usage> {
        let (mut reading, dialect) = (Reading::default(), endpoint.dialect());
        simdutf8::basic::from_utf8(self.bytes()).ok()?;
        let sound = match self {
            Self::Plain(body) => {
                let answer = Json::parse(body).ok()?;
                let status = answer.get("status").and_then(Json::as_str).filter(|_| dialect == Dialect::Responses);
                reading.whole(dialect, body).is_ok()
                    && ["choices", "output", "content", "data"].iter().any(|name| has(answer, name))
                    && status.is_none_or(|status| status == "completed" || status == "incomplete")
            }
            Self::Stream(recording) => {
                recording.frames().all(|frame| reading.event(dialect, frame) != Class::Error)
                    // A proxy on the way may have closed a cut stream with a `[DONE]` of its own.
                    && (dialect != Dialect::Chat || reading.finished_choices > 0)
            }
        };
        sound.then(|| reading.usage.unwrap_or(Usage { output: reading.output.tokens(), ..Usage::default() }))
    }
}

fn has(object: Json<'_>, name: &str) -> bool {
    object.get(name).is_some_and(|value| !value.is_blank())
}

impl Recording {
    pub fn of<'a>(events: impl Iterator<Item = &'a Event> + Clone) -> Self {
        Self {
            bytes: events.clone().map(|event| &event.bytes[..]).collect::<Vec<_>>().concat().into(),
            events: events.map(|event| (event.bytes.len() as u32, event.class)).collect(),
        }
    }

    /// `None` for a stream that was cut.
    pub fn parse(dialect: Dialect, bytes: &[u8]) -> Option<Self> {
        let (mut framer, mut reading) = (Framer::default(), Reading::default());
        u32::try_from(bytes.len()).ok()?;
        framer.push(bytes);
        let mut frames: Vec<_> = std::iter::from_fn(|| framer.next_frame()).collect();
        frames.extend(Some(framer.finish()).filter(|rest| !rest.is_empty()));
        let mut events: Vec<_> =
            frames.into_iter().map(|bytes| Event { class: reading.event(dialect, &bytes), bytes }).collect();
        if events.last()?.class != Class::End {
            // Some servers leave the terminator out.
            events.push((reading.finished_choices > 0).then(|| Event { bytes: Bytes::new(), class: Class::End })?);
        }
        Some(Self::of(events.iter()))
    }

    pub fn frames(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.events.iter().filter_map(move |(length, _)| rest.split_off(..*length as usize))
    }
}

struct Replay {
    recording: Recording,
    position: usize,
    offset: usize,
    form: Form,
}

#[async_trait]
impl Source for Replay {
    async fn next(&mut self) -> Option<Event> {
        loop {
            let (length, class) = *self.recording.events.get(self.position)?;
            let range = self.offset..self.offset + length as usize;
            (self.position, self.offset) = (self.position + 1, range.end);
            if self.form.shows(class) {
                return Some(Event { bytes: self.recording.bytes.slice(range), class });
            }
        }
    }
}
