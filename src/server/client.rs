//! One client request's connection: writing to it, and noticing when it goes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};
use pingora_core::protocols::http::ServerSession;
use pingora_core::protocols::http::v1::common::is_expect_continue_req;
use pingora_core::server::ShutdownWatch;
use pingora_http::ResponseHeader;

use crate::call::{Answer, Body};
use crate::limits::Hold;
use crate::snapshot::BrowserPolicy;
use crate::telemetry::{Journal, Outcome};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-tokenweir-request-id");
const ATTEMPTS: HeaderName = HeaderName::from_static("x-tokenweir-attempts");

/// An unread body up to this size is worth reading to keep the connection.
const SMALL_BODY: usize = 64 << 10;
/// Closing on a client that is still sending resets the connection, which can destroy our answer on its way.
pub const UNREAD_BODY_LINGER: Duration = Duration::from_secs(5);

/// The connection cannot be used any further.
pub struct Gone;

impl From<Box<pingora_core::Error>> for Gone {
    fn from(_: Box<pingora_core::Error>) -> Self {
        Self
    }
}

pub struct Client<'a> {
    pub session: &'a mut ServerSession,
    pub stopping: &'a ShutdownWatch,
    pub journal: Arc<Journal>,
    /// The request's origin, if CORS allows it.
    pub origin: Option<HeaderValue>,
    /// The tenant's concurrency slot.
    pub slot: Option<Hold>,
}

impl Client<'_> {
    pub fn content_length(&self) -> Option<usize> {
        self.session.get_header(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
    }

    /// Tells a client that is waiting for leave to send its body.
    pub async fn invite_body(&mut self) -> Result<(), Gone> {
        let request = self.session.req_header();
        if is_expect_continue_req(request) && request.version == Version::HTTP_11 {
            // Pingora would take this header for an early answer, and close the connection afterwards.
            self.session.set_close_on_response_before_downstream_finish(false);
            Box::pin(self.session.write_continue_response()).await?;
            self.session.set_close_on_response_before_downstream_finish(true);
        }
        Ok(())
    }

    /// Resolves if the client leaves. The request's body must have been read. Cancel-safe.
    pub async fn gone(&mut self) -> Gone {
        let _closed = self.session.read_body_or_idle(true).await;
        Gone
    }

    /// Without a `length`, the body is chunked, so that each write is flushed.
    pub async fn write_head(
        &mut self,
        status: StatusCode,
        mut headers: HeaderMap,
        length: Option<HeaderValue>,
    ) -> Result<(), Gone> {
        {
            let mut entry = self.journal.entry();
            entry.status = Some(status.as_u16());
            headers.insert(ATTEMPTS, entry.attempts.into());
        }
        headers.insert(REQUEST_ID, self.journal.id().clone());
        if let Some(origin) = self.origin.take() {
            BrowserPolicy::grant(origin, &mut headers);
        }
        let bodiless = status.is_informational() || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        match length {
            _ if bodiless => None,
            Some(length) => headers.insert(CONTENT_LENGTH, length),
            None if self.session.req_header().version != Version::HTTP_11 => {
                // In HTTP/1.0, closing is what ends such a body.
                self.session.set_keepalive(None);
                None
            }
            None => headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        if *self.stopping.borrow() {
            self.session.set_keepalive(None);
        }
        let (mut parts, ()) = http::Response::new(()).into_parts();
        (parts.status, parts.headers) = (status, headers);
        Ok(self.session.write_response_header(Box::new(ResponseHeader::from(parts))).await?)
    }

    pub async fn write_body(&mut self, bytes: Bytes, last: bool) -> Result<(), Gone> {
        Ok(self.session.write_response_body(bytes, last).await?)
    }

    /// Frees the slot, which must happen before the last bytes go out: the client may call again at once.
    pub fn conclude(&mut self, outcome: Outcome, reason: Option<Box<str>>) {
        self.slot = None;
        let mut entry = self.journal.entry();
        entry.outcome = outcome;
        entry.duration = Some(self.journal.elapsed());
        entry.reason = reason.or(entry.reason.take());
    }

    /// Writes an answer that has a whole body.
    pub async fn reply(&mut self, answer: Answer) -> Result<(), Gone> {
        let Answer { status, headers, body, outcome, reason, .. } = answer;
        let Body::Whole(mut body) = body else { return Err(Gone) };
        self.conclude(outcome, reason);

        let uninvited = self.session.get_header(EXPECT).is_some() && self.session.response_written().is_none();
        let still_sending = !self.session.is_body_done() && !uninvited && status != StatusCode::REQUEST_TIMEOUT;
        if still_sending && self.content_length().is_some_and(|length| length <= SMALL_BODY) {
            self.session.set_close_on_response_before_downstream_finish(false);
        }
        let length = body.len().into();
        if self.session.req_header().method == Method::HEAD {
            body.clear();
        }
        let written = match self.write_head(status, headers, Some(length)).await {
            Ok(()) => self.write_body(body, true).await,
            gone => gone,
        };
        if written.is_err() && outcome == Outcome::Ok {
            self.conclude(Outcome::Cancelled, None);
        }
        if still_sending && written.is_ok() {
            let drain = tokio::time::timeout(UNREAD_BODY_LINGER, self.session.drain_request_body());
            Box::pin(drain).await.map_err(|_| Gone)??;
        }
        written
    }
}
