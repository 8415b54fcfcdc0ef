//! A provider's stream after its first content. From here on a failure cannot be hidden, so it is told.

use std::collections::VecDeque;
use std::pin::Pin;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, Sleep, sleep_until};

use super::bill::Bill;
use super::verdict;
use crate::call::{Event, Source};
use crate::config::{Mode, Timeouts};
use crate::telemetry::AttemptResult;
use crate::upstream::{Events, Failure};
use crate::wire::json::Json;
use crate::wire::sse::Frame;
use crate::wire::{Class, Dialect, Reading};

/// How long to wait, after the terminator, for the end of the HTTP body, which lets the connection be reused.
const LINGER: Duration = Duration::from_millis(250);

pub struct Live {
    ready: VecDeque<Event>,
    /// `None` once nothing more will be read.
    events: Option<Events>,
    /// `None` once settled.
    bill: Option<Bill>,
    dialect: Dialect,
    timeouts: Timeouts,
    deadline: Instant,
    /// Since when we have been waiting for progress. Time spent writing to a slow client is not the provider's.
    waiting_since: Option<Instant>,
    /// Moved only when it fires, so that an event costs no timer operation.
    timer: Pin<Box<Sleep>>,
}

impl Live {
    pub fn new(
        held: VecDeque<Event>,
        events: Events,
        bill: Bill,
        dialect: Dialect,
        timeouts: Timeouts,
        deadline: Instant,
    ) -> Self {
        let timer = Box::pin(sleep_until(deadline.min(Instant::now() + timeouts.idle.0)));
        Self {
            ready: held,
            events: Some(events),
            bill: Some(bill),
            dialect,
            timeouts,
            deadline,
            waiting_since: None,
            timer,
        }
    }

    async fn read(&mut self) -> Result<Option<Event>, Failure> {
        let Some(events) = &mut self.events else { return Ok(None) };
        let Some(bill) = &mut self.bill else {
            let mut unused = Reading::default();
            return tokio::select! {
                biased;
                event = events.next(&mut unused), if Instant::now() < self.deadline => Ok(event.unwrap_or_default()),
                () = &mut self.timer => Ok(None),
            };
        };
        let mut now = Instant::now();
        let mut idle_at = *self.waiting_since.get_or_insert(now) + self.timeouts.idle.0;
        loop {
            if now >= self.deadline {
                return Err(Failure::Timeout("total", self.timeouts.total));
            }
            idle_at = events.unseen_progress().map_or(idle_at, |at| idle_at.max(at + self.timeouts.idle.0));
            if now >= idle_at {
                return Err(Failure::Timeout("idle", self.timeouts.idle));
            }
            tokio::select! {
                biased;
                event = events.next(&mut bill.progress.reading) => return event,
                () = &mut self.timer => self.timer.as_mut().reset(idle_at.min(self.deadline)),
            }
            now = Instant::now();
        }
    }

    /// Settles before the client sees the terminator, so that its next call finds the limits up to date.
    fn end(&mut self) {
        if let Some(mut bill) = self.bill.take() {
            bill.result = AttemptResult::Ok;
        }
        self.deadline = Instant::now() + LINGER;
        self.timer.as_mut().reset(self.deadline);
    }

    fn fail(&mut self, failure: Failure) {
        self.events = None;
        let Some(mut bill) = self.bill.take() else { return };
        let verdict = verdict::judge(&failure, Mode::Tenants, false);
        bill.result = verdict.result;
        bill.journal.entry().reason = Some(failure.to_string().into());
        let ours = Event::error(&verdict::error(&failure, verdict, &bill.issuer.provider), self.dialect);
        let theirs = match failure {
            Failure::Reported(_, event) if verdict.result != AttemptResult::BadKey => event,
            _ => None,
        };
        let has = |field| {
            let data = theirs.as_ref().and_then(|bytes| Frame::parse(bytes).data);
            data.is_some_and(|data| Json::parse(&data).is_ok_and(|json| json.get(field).is_some()))
        };
        // The provider's own event is enough if SDKs raise on it. `response.failed` is not, but agents read it.
        // Anthropic's SDKs go by an event's name.
        let is_named = theirs.as_ref().is_some_and(|bytes| Frame::parse(bytes).name == b"error");
        let raises = has("error") && (is_named || self.dialect != Dialect::Anthropic);
        match (raises, has("response"), theirs.clone()) {
            (true, _, Some(bytes)) => self.ready.push_back(Event { bytes, class: Class::Error }),
            (_, true, Some(bytes)) => self.ready.extend([Event { bytes, class: Class::Filler }, ours]),
            _ => self.ready.push_back(ours),
        }
    }
}

#[async_trait]
impl Source for Live {
    async fn next(&mut self) -> Option<Event> {
        let event = match self.ready.pop_front() {
            Some(event) => event,
            None => match self.read().await {
                Ok(Some(event)) => event,
                Ok(None) => {
                    self.events = None;
                    return None;
                }
                Err(failure) => {
                    self.fail(failure);
                    return self.ready.pop_front();
                }
            },
        };
        if let Some(bill) = &mut self.bill {
            bill.record_ids();
        }
        match event.class {
            Class::Filler => {}
            Class::End => self.end(),
            _ => self.waiting_since = None,
        }
        Some(event)
    }
}
