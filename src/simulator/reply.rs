//! What a simulator sends back: a header and a script of steps.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tokio::sync::watch;

/// One move in a reply.
pub enum Step {
    /// Bytes of the body, as one chunk.
    Send(Bytes),
    Pause(Duration),
    /// Waits until the gate is open.
    Wait(Gate),
    /// Says nothing until the peer leaves.
    Stall,
    /// Closes the connection without ending the body. On HTTP/2, resets the stream.
    Close,
    /// Like `Close`, with a TCP reset.
    Reset,
    /// Steps made only when the peer is ready for them. They may never end.
    Generate(Box<dyn Iterator<Item = Step> + Send>),
}

/// Holds replies back until it is opened. Clones share one gate, and it stays open.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub async fn opened(&self) {
        // This gate holds a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}

/// A scripted response. The body ends cleanly after the last step.
#[must_use]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Played before the header is sent. `Send` means nothing here.
    pub prelude: Vec<Step>,
    /// A lone `Send` goes out with a `Content-Length`; anything else is chunked.
    pub steps: Vec<Step>,
}

impl Reply {
    /// An empty reply. A number that is no HTTP status becomes 500.
    pub fn new(status: u16) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self { status, headers: HeaderMap::new(), prelude: Vec::new(), steps: Vec::new() }
    }

    pub fn json(status: u16, body: impl Into<Bytes>) -> Self {
        Self::new(status).header("content-type", "application/json").send(body)
    }

    /// The header of an event stream, with no events yet.
    pub fn stream() -> Self {
        Self::new(200).header("content-type", "text/event-stream")
    }

    /// Sets a header. One that HTTP cannot carry is left out.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            self.headers.insert(name, value);
        }
        self
    }

    /// Plays a step before the header is sent.
    pub fn before_header(mut self, step: Step) -> Self {
        self.prelude.push(step);
        self
    }

    pub fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    pub fn send(self, bytes: impl Into<Bytes>) -> Self {
        self.then(Step::Send(bytes.into()))
    }

    pub fn pause(self, duration: Duration) -> Self {
        self.then(Step::Pause(duration))
    }

    pub fn wait(self, gate: &Gate) -> Self {
        self.then(Step::Wait(gate.clone()))
    }

    pub fn stall(self) -> Self {
        self.then(Step::Stall)
    }

    pub fn close(self) -> Self {
        self.then(Step::Close)
    }

    pub fn reset(self) -> Self {
        self.then(Step::Reset)
    }

    pub fn generate(self, steps: impl Iterator<Item = Step> + Send + 'static) -> Self {
        self.then(Step::Generate(Box::new(steps)))
    }
}
