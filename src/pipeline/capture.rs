//! Keeps the prompts and answers of routes that have `capture`, in memory and for a limited time.
//!
//! It sits below the plugins and above the cache, so it sees the prompt after plugins and the answer before them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use http::HeaderValue;
use parking_lot::Mutex;

use super::Pipeline;
use crate::call::{Answer, Body, Call, Event, Source};
use crate::config::CaptureConfig;
use crate::routing::Route;
use crate::wire::{Class, Endpoint, Request};

#[derive(Default)]
pub struct Captures(Mutex<Shelf>);

#[derive(Default)]
struct Shelf {
    /// By number, so the oldest is first.
    calls: BTreeMap<u64, Captured>,
    next_number: u64,
    bytes: usize,
}

/// One call on a route. A request can make several: a plugin's retry, or a call of its own.
#[derive(Clone)]
pub struct Captured {
    request_id: HeaderValue,
    expires: Instant,
    pub time: jiff::Timestamp,
    pub tenant: Option<Arc<str>>,
    pub route: Arc<str>,
    pub endpoint: Endpoint,
    pub nested: bool,
    pub prompt: Excerpt,
    pub status: Option<u16>,
    pub answer: Excerpt,
    pub streamed: bool,
    /// Whether the answer has come to its proper end.
    pub finished: bool,
}

/// The beginning of a body. It is a copy, so that it keeps no larger buffer alive.
#[derive(Clone, Default)]
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub truncated: bool,
}

impl Excerpt {
    fn of_prompt(request: &Request, limit: usize) -> Self {
        let rendered = request.render(&[]);
        let mut excerpt = Self { bytes: Vec::with_capacity(rendered.size().min(limit)), truncated: false };
        rendered.pieces().iter().for_each(|piece| excerpt.push(piece, limit));
        excerpt
    }

    fn push(&mut self, bytes: &[u8], limit: usize) {
        let (kept, rest) = bytes.split_at(bytes.len().min(limit.saturating_sub(self.bytes.len())));
        self.bytes.extend_from_slice(kept);
        self.truncated |= !rest.is_empty();
    }
}

impl Captured {
    fn weight(&self) -> usize {
        // The map's nodes may be half empty.
        2 * size_of::<Self>() + self.prompt.bytes.capacity() + self.answer.bytes.capacity()
    }
}

impl Captures {
    /// In the order in which they began.
    pub fn of_request(&self, id: &str) -> Vec<Captured> {
        let (shelf, now) = (self.0.lock(), Instant::now());
        shelf.calls.values().filter(|call| call.request_id == id && now < call.expires).cloned().collect()
    }

    /// Frees those whose time is up.
    pub fn sweep(&self) {
        let (Shelf { calls, bytes, .. }, now) = (&mut *self.0.lock(), Instant::now());
        *bytes -= calls.extract_if(.., |_, call| call.expires <= now).map(|(_, call)| call.weight()).sum::<usize>();
    }
}

impl Shelf {
    fn shrink_to(&mut self, memory: usize) {
        while self.bytes > memory
            && let Some((_, oldest)) = self.calls.pop_first()
        {
            self.bytes -= oldest.weight();
        }
    }
}

/// Writes to one captured call, unless that has been given up. Open streams so count against the memory too.
pub struct Recorder {
    captures: Arc<Captures>,
    number: u64,
    config: CaptureConfig,
    memory: usize,
}

impl Recorder {
    fn begin(pipeline: &Pipeline, call: &Call, route: &Route, mut config: CaptureConfig) -> Self {
        let (captures, memory) = (pipeline.services.captures.clone(), pipeline.snapshot.config.capture_memory.0);
        // One call must not push out all the others, and then itself.
        config.max_size.0 = config.max_size.0.min(memory / 4);
        let captured = Captured {
            request_id: call.journal.id().clone(),
            expires: Instant::now() + config.keep.0,
            time: jiff::Timestamp::now(),
            tenant: call.caller.tenant_name.clone(),
            route: route.name.clone(),
            endpoint: call.request.endpoint(),
            nested: call.depth > 0,
            prompt: Excerpt::of_prompt(&call.request, config.max_size.0),
            status: None,
            answer: Excerpt::default(),
            streamed: false,
            finished: false,
        };
        let mut shelf = captures.0.lock();
        let number = shelf.next_number;
        shelf.next_number += 1;
        shelf.bytes += captured.weight();
        shelf.calls.insert(number, captured);
        shelf.shrink_to(memory);
        drop(shelf);
        Self { captures, number, config, memory }
    }

    /// After plugins have added to a prompt that missed the cache.
    pub fn revise(&self, call: &Call) {
        let prompt = Excerpt::of_prompt(&call.request, self.config.max_size.0);
        self.write(|captured| {
            // The cache's refresh of a hit is a request of its own.
            if captured.request_id == call.journal.id() {
                captured.prompt = prompt;
            }
        });
    }

    fn write(&self, change: impl FnOnce(&mut Captured)) {
        let shelf = &mut *self.captures.0.lock();
        let Some(captured) = shelf.calls.get_mut(&self.number) else { return };
        shelf.bytes -= captured.weight();
        change(captured);
        captured.expires = Instant::now() + self.config.keep.0;
        shelf.bytes += captured.weight();
        shelf.shrink_to(self.memory);
    }
}

impl Pipeline {
    /// The route's `capture`, unless the call is being captured already or is an operator's import.
    pub(super) fn capture_due(&self, call: &Call, route: &Route) -> Option<CaptureConfig> {
        let config = self.snapshot.config.routes.get(route.index)?.capture;
        config.filter(|_| call.cache.recorder.is_none() && call.cache.seed.is_none())
    }

    pub(super) fn answer_captured<'a>(
        &'a self,
        mut call: Call,
        route: &'a Route,
        config: CaptureConfig,
    ) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            let recorder = Arc::new(Recorder::begin(self, &call, route, config));
            let dialect = call.request.endpoint().dialect();
            call.cache.recorder = Some(recorder.clone());
            let answer = self.answer_routed(call, route).await;
            let mut answer = answer.unwrap_or_else(|error| Answer::error(&error, dialect));
            recorder.write(|captured| {
                captured.status = Some(answer.status.as_u16());
                match &answer.body {
                    Body::Whole(body) => {
                        captured.answer.push(body, recorder.config.max_size.0);
                        captured.finished = true;
                    }
                    Body::Stream(_) => captured.streamed = true,
                }
            });
            answer.body = match answer.body {
                Body::Stream(source) => Body::Stream(Box::new(Tapped { source, recorder })),
                whole => whole,
            };
            answer
        })
    }
}

struct Tapped {
    source: Box<dyn Source>,
    recorder: Arc<Recorder>,
}

#[async_trait]
impl Source for Tapped {
    async fn next(&mut self) -> Option<Event> {
        let event = self.source.next().await?;
        if event.class != Class::Filler {
            self.recorder.write(|captured| {
                captured.answer.push(&event.bytes, self.recorder.config.max_size.0);
                captured.finished |= event.class == Class::End;
            });
        }
        Some(event)
    }
}
