//! Plays a reply's steps as an HTTP response.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::Response;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;

use super::socket::ResetSwitch;
use super::{Reply, Step};

pub(super) type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Hyper discards what it has not yet written when a body fails, so a cut waits this long first.
const FLUSH_TIME: Duration = Duration::from_millis(2);

/// `guard` is dropped when the response has been handed over whole, or the peer has left.
pub(super) async fn play(reply: Reply, switch: ResetSwitch, guard: impl Send + 'static) -> io::Result<Response<Body>> {
    let Reply { status, mut headers, prelude, steps } = reply;
    let mut prelude = Script::new(prelude, switch.clone());
    while prelude.next_chunk().await?.is_some() {}

    if let [Step::Send(whole)] = steps.as_slice() {
        headers.entry(http::header::CONTENT_LENGTH).or_insert_with(|| whole.len().into());
    }
    let frames = stream::try_unfold((Script::new(steps, switch), guard), |(mut script, guard)| async move {
        Ok(script.next_chunk().await?.map(|chunk| (Frame::data(chunk), (script, guard))))
    });
    let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    Ok(response)
}

struct Script {
    /// The next step is the last.
    remaining: Vec<Step>,
    switch: ResetSwitch,
}

impl Script {
    fn new(mut steps: Vec<Step>, switch: ResetSwitch) -> Self {
        steps.reverse();
        Self { remaining: steps, switch }
    }

    async fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        while let Some(step) = self.remaining.pop() {
            match step {
                Step::Send(bytes) => return Ok(Some(bytes)),
                Step::Pause(duration) => tokio::time::sleep(duration).await,
                Step::Wait(gate) => gate.opened().await,
                Step::Stall => std::future::pending().await,
                Step::Close => {
                    tokio::time::sleep(FLUSH_TIME).await;
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
                Step::Reset => {
                    self.switch.arm();
                    self.remaining.push(Step::Close);
                }
                Step::Generate(mut steps) => {
                    if let Some(step) = steps.next() {
                        self.remaining.extend([Step::Generate(steps), step]);
                    }
                }
            }
        }
        Ok(None)
    }
}
