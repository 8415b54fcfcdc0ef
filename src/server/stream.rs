//! Writes a stream to the client: each event as it comes, and a heartbeat when none does.

use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::poll;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::time::{Instant, Sleep, sleep};

use super::client::{Client, Gone};
use crate::call::{Answer, Body, Event, Source};
use crate::config::Config;
use crate::telemetry::Outcome;
use crate::wire::fault::ProviderError;
use crate::wire::{ApiError, Class, Dialect};

/// Events that are already at hand go out in one write, up to this much.
const MAX_BATCH: usize = 32 << 10;

/// An answer whose first content is at hand.
pub struct Streamed {
    pub dialect: Dialect,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub source: Box<dyn Source>,
}

pub struct Relay<'c, 'a> {
    client: &'c mut Client<'a>,
    dialect: Dialect,
    heartbeat: Duration,
    last_write: Instant,
    /// Whether an event has been written.
    opened: bool,
    /// Set by the terminator or an error.
    outcome: Option<Outcome>,
}

impl<'c, 'a> Relay<'c, 'a> {
    pub fn new(client: &'c mut Client<'a>, dialect: Dialect, config: &Config) -> Self {
        Self {
            client,
            dialect,
            heartbeat: config.heartbeat.0,
            last_write: Instant::now(),
            opened: false,
            outcome: None,
        }
    }

    pub async fn deliver(client: &'c mut Client<'a>, config: &Config, answer: Box<Streamed>) -> Result<(), Gone> {
        let Streamed { dialect, status, headers, source } = *answer;
        let mut relay = Self::new(client, dialect, config);
        Box::pin(relay.write_head(status, headers)).await?;
        relay.pump(source, pin!(sleep(relay.heartbeat))).await
    }

    /// For a call that has brought no content within `hold_header`: a load balancer would soon cut a silent
    /// connection, so the header goes out now, and failover goes on behind heartbeats.
    pub async fn deliver_late(mut self, call: impl Future<Output = Answer>) -> Result<(), Gone> {
        self.write_head(StatusCode::OK, HeaderMap::new()).await?;
        self.write(self.dialect.heartbeat(false), false).await?;
        let mut timer = pin!(sleep(self.heartbeat));
        let answer = self.keep_alive_during(call, timer.as_mut()).await?;
        let body = match answer.body {
            Body::Stream(source) => return self.pump(source, timer).await,
            Body::Whole(body) => body,
        };
        let (error, outcome) = if answer.status.is_success() {
            let message = "The provider gave a plain answer to a request for a stream. Ask again without `stream`.";
            (ApiError::new(StatusCode::BAD_GATEWAY, "provider_failed", message), Outcome::Failed)
        } else {
            let ProviderError { code, message, .. } = ProviderError::from_status(answer.status, &body);
            (ApiError::new(answer.status, code.unwrap_or_else(|| "provider_error".into()), message), answer.outcome)
        };
        self.client.conclude(outcome, answer.reason);
        self.write(error.event(self.dialect), true).await
    }

    async fn write_head(&mut self, status: StatusCode, mut headers: HeaderMap) -> Result<(), Gone> {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("text/event-stream"));
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        self.client.write_head(status, headers, None).await
    }

    /// The next event is not pulled until the last is written, so a slow client slows its provider.
    async fn pump(&mut self, mut source: Box<dyn Source>, mut timer: Pin<&mut Sleep>) -> Result<(), Gone> {
        let first_token = self.client.journal.elapsed();
        self.client.journal.entry().first_token = Some(first_token);
        let mut batch = Batch::default();
        loop {
            let mut next = source.next();
            let event = match poll!(&mut next) {
                Poll::Ready(event) if batch.size() < MAX_BATCH => event,
                polled => {
                    self.write(batch.take(), false).await?;
                    match polled {
                        Poll::Ready(event) => event,
                        Poll::Pending => self.keep_alive_during(next, timer.as_mut()).await?,
                    }
                }
            };
            match event {
                Some(event) => batch.push(self.note(event)),
                None if self.outcome.is_some() => return self.write(batch.take(), true).await,
                None => {
                    self.client.conclude(Outcome::Failed, None);
                    return Err(Gone);
                }
            }
        }
    }

    fn note(&mut self, event: Event) -> Bytes {
        self.opened |= event.class != Class::Filler;
        let outcome = match event.class {
            Class::End => Outcome::Ok,
            Class::Error => Outcome::Failed,
            _ => return event.bytes,
        };
        self.outcome = Some(outcome);
        self.client.conclude(outcome, None);
        event.bytes
    }

    /// Waits for `work`, sending heartbeats and watching for the client to leave.
    async fn keep_alive_during<T>(
        &mut self,
        work: impl Future<Output = T>,
        mut timer: Pin<&mut Sleep>,
    ) -> Result<T, Gone> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                gone = self.client.gone() => return Err(gone),
                () = &mut timer => {}
            }
            if self.last_write.elapsed() >= self.heartbeat {
                let beat = if self.outcome.is_none() { self.dialect.heartbeat(self.opened) } else { Bytes::new() };
                Box::pin(self.write(beat, false)).await?;
            }
            timer.as_mut().reset(self.last_write + self.heartbeat);
        }
    }

    async fn write(&mut self, bytes: Bytes, last: bool) -> Result<(), Gone> {
        self.client.write_body(bytes, last).await?;
        self.last_write = Instant::now();
        Ok(())
    }
}

/// Events that wait for one write. A lone event is not copied.
#[derive(Default)]
struct Batch {
    lone: Bytes,
    joined: BytesMut,
}

impl Batch {
    fn size(&self) -> usize {
        self.lone.len() + self.joined.len()
    }

    fn push(&mut self, event: Bytes) {
        if self.size() == 0 {
            self.lone = event;
        } else {
            self.joined.extend_from_slice(&std::mem::take(&mut self.lone));
            self.joined.extend_from_slice(&event);
        }
    }

    fn take(&mut self) -> Bytes {
        let Self { lone, joined } = std::mem::take(self);
        if joined.is_empty() { lone } else { joined.freeze() }
    }
}
