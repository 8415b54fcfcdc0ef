//! The task that makes a flight's provider call and writes its log.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use http::StatusCode;
use parking_lot::Mutex;

use super::{Flight, Head, Whole, size};
use crate::cache::entry::{Content, Recording};
use crate::call::{Answer, Body, Call, Origin, Sharing, Source};
use crate::wire::{Class, Reading};

/// However it ends, no reader is left waiting.
struct Feeder {
    flight: Arc<Flight>,
    /// Whether plugins must accept the answer first, in which case a reader stores it.
    reviewed: bool,
}

pub(super) fn start(flight: Arc<Flight>, mut call: Call) {
    call.cache.needs_usage = true;
    let feeder = Feeder { flight, reviewed: call.cache.review.take().is_some() };
    let mut task = Box::pin(feeder.run(call));
    // The first poll passes admission if there is room, so that the very next request can join.
    if task.as_mut().now_or_never().is_none() {
        tokio::spawn(task);
    }
}

impl Feeder {
    async fn run(self, call: Call) {
        let flight = &*self.flight;
        let mut feed = pin!(self.feed(call));
        loop {
            tokio::select! {
                biased;
                () = flight.log.closed() => if flight.flights().close(flight, || flight.log.is_closed()) {
                    return;
                },
                () = &mut feed => return,
            }
        }
    }

    async fn feed(&self, call: Call) {
        let (flight, gateway) = (&*self.flight, call.gateway.clone());
        let hooks = call.cache.after_miss.clone();
        let Answer { status, headers, body, outcome, reason, origin } =
            gateway.fetch(call, flight.intake.policy.route_index).await;
        let is_private = hooks.is_some_and(|hooks| match hooks.sharing() {
            Sharing::Private => true,
            // Some may have joined after a purge of these tags, when the flight did not have them yet.
            Sharing::Tagged(tags) => !tags.is_empty() && !flight.intake.tag(&tags),
        });
        if is_private {
            flight.flights().close(flight, || true);
        }
        let origin = origin.filter(|_| status == StatusCode::OK);
        let head = Head { status, headers, outcome, reason, origin: origin.clone(), is_private, body: None };
        let origin = origin.filter(|_| !is_private);
        match body {
            Body::Whole(body) => {
                let mut reading = Reading::default();
                let origin = origin.filter(|_| reading.whole(flight.intake.endpoint.dialect(), &body).is_ok());
                let whole = self.finish(origin, &reading, Some(Content::Plain(body.clone())));
                flight.log.send_modify(|log| (log.head, log.whole) = (Some(Head { body: Some(body), ..head }), whole));
            }
            Body::Stream(source) => {
                flight.log.send_modify(|log| log.head = Some(head));
                self.relay(source, origin).await;
            }
        }
    }

    async fn relay(&self, mut source: Box<dyn Source>, mut origin: Option<Origin>) {
        let (flight, mut reading) = (&*self.flight, Reading::default());
        while let Some(event) = source.next().await {
            reading.event(flight.intake.endpoint.dialect(), &event.bytes);
            let whole = match event.class {
                Class::End => {
                    let log = flight.log.borrow();
                    let recording = (log.dropped == 0).then(|| Recording::of(log.events.iter().chain([&event])));
                    drop(log);
                    self.finish(origin.take(), &reading, recording.map(Content::Stream))
                }
                Class::Error => {
                    origin = None;
                    self.finish(None, &reading, None)
                }
                _ => None,
            };
            flight.log.send_modify(|log| {
                log.bytes += size(&event);
                log.events.push_back(event);
                log.whole = log.whole.take().or(whole);
            });
            self.make_room().await;
        }
    }

    /// Stores before any reader sees the end, and before the flight closes, so that a repeat finds one or the other.
    fn finish(&self, origin: Option<Origin>, reading: &Reading, content: Option<Content>) -> Option<Arc<Whole>> {
        let usage = reading.usage.unwrap_or_default();
        let whole = origin.map(|origin| Arc::new(Whole { origin, content: Mutex::new(content), usage }));
        if let Some(whole) = whole.as_ref().filter(|_| !self.reviewed) {
            self.flight.store(whole);
        }
        self.flight.flights().close(&self.flight, || true);
        whole
    }

    /// Keeps the log within `max_entry` on either side of the fastest reader, which thus sets the provider's pace.
    async fn make_room(&self) {
        let (flight, bound) = (&*self.flight, self.flight.intake.cache.max_entry);
        let written = flight.log.borrow().bytes;
        if written <= bound {
            return;
        }
        flight.flights().close(flight, || true);
        while written > flight.furthest.load(Relaxed) + bound {
            flight.progress.notified().await;
        }
        flight.log.send_if_modified(|log| {
            let stale = flight.furthest.load(Relaxed).saturating_sub(bound);
            while let Some(oldest) = log.events.pop_front_if(|oldest| log.dropped_bytes + size(oldest) <= stale) {
                log.dropped_bytes += size(&oldest);
                log.dropped += 1;
            }
            false
        });
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.flight.flights().close(&self.flight, || true);
        self.flight.log.send_modify(|log| log.over = true);
    }
}
