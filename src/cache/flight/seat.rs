//! One request's place in a flight.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use http::StatusCode;
use tokio::sync::watch;

use super::{Flight, Head, Log, Whole, feeder, size};
use crate::cache::entry::Form;
use crate::call::{Answer, Body, Call, Event, Review, Source};
use crate::telemetry::{Journal, Outcome};
use crate::wire::{ApiError, Class};

pub struct Seat {
    flight: Arc<Flight>,
    log: watch::Receiver<Log>,
    /// How many events have been taken. `None` after falling behind.
    cursor: Option<usize>,
    taken_bytes: usize,
    form: Form,
    review: Option<Review>,
    /// A follower's journal, which is credited with what it did not pay.
    saver: Option<Arc<Journal>>,
}

impl Seat {
    pub(super) fn new(flight: Arc<Flight>, call: &Call, follows: bool) -> Self {
        Self {
            log: flight.log.subscribe(),
            flight,
            cursor: Some(0),
            taken_bytes: 0,
            form: Form::of(&call.request),
            review: call.cache.review.clone(),
            saver: follows.then(|| call.journal.clone()),
        }
    }

    /// Starts the provider call.
    pub fn lead(self, call: Call) -> Self {
        feeder::start(self.flight.clone(), call);
        self
    }

    /// `None` if the leader's answer says nothing about this request's: its limits refused it, or it is private.
    pub async fn follow(mut self) -> Option<Answer> {
        let is_leaders_own = |head: &Head| head.is_private || head.outcome == Outcome::Refused;
        let seen = self.log.wait_for(Log::has_begun).await.ok();
        if seen.is_some_and(|log| log.head.as_ref().is_some_and(is_leaders_own)) {
            return None;
        }
        Some(self.answer().await)
    }

    pub async fn answer(mut self) -> Answer {
        let seen = self.log.wait_for(Log::has_begun).await.ok();
        let Some((head, whole)) = seen.and_then(|log| Some((log.head.clone()?, log.whole.clone()))) else {
            let message = "The call ended without an answer. Send the request again.";
            let error = ApiError::new(StatusCode::BAD_GATEWAY, "provider_failed", message);
            return Answer::error(&error, self.flight.intake.endpoint.dialect());
        };
        let Head { status, headers, outcome, reason, origin, body, .. } = head;
        let body = match body {
            Some(body) => {
                self.arrive(whole);
                Body::Whole(body)
            }
            None => Body::Stream(Box::new(self)),
        };
        Answer { status, headers, body, outcome, reason, origin }
    }

    fn arrive(&mut self, whole: Option<Arc<Whole>>) {
        let (Some(whole), flight) = (whole, self.flight.clone()) else { return };
        if let Some(journal) = self.saver.take() {
            flight.intake.cache.metrics.save(&journal, &flight.intake.policy.route, &whole.origin, whole.usage);
        }
        if let Some(review) = self.review.take() {
            review.on_accept(move |tags| {
                if flight.intake.tag(tags) {
                    flight.store(&whole);
                }
            });
        }
    }

    fn left_behind(&mut self) -> Event {
        self.cursor = None;
        let message = "This client fell too far behind a stream that it shared with others. Send the request again.";
        let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "fell_behind", message);
        Event::error(&error, self.flight.intake.endpoint.dialect())
    }
}

#[async_trait]
impl Source for Seat {
    async fn next(&mut self) -> Option<Event> {
        loop {
            let cursor = self.cursor?;
            let (event, whole) = {
                let log = self.log.wait_for(|log| log.over || cursor < log.dropped + log.events.len()).await.ok()?;
                match cursor.checked_sub(log.dropped) {
                    Some(position) => (Some(log.events.get(position)?.clone()), log.whole.clone()),
                    None => (None, None),
                }
            };
            let Some(event) = event else { return Some(self.left_behind()) };
            self.cursor = Some(cursor + 1);
            self.taken_bytes += size(&event);
            if self.flight.furthest.fetch_max(self.taken_bytes, Relaxed) < self.taken_bytes {
                self.flight.progress.notify_one();
            }
            if event.class == Class::End {
                self.arrive(whole);
            }
            if self.form.shows(event.class) {
                return Some(event);
            }
        }
    }
}
