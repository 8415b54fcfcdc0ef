//! One attempt at one instance, up to the point where it is known to have worked.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use smallvec::SmallVec;

use super::inflate::BodyReader;
use super::{Events, Exchange, Failure, Instance, Provider, Rejection};
use crate::call::{Call, Event};
use crate::config::{Mode, Size};
use crate::wire::fault::ProviderError;
use crate::wire::request::{Edit, Rendered};
use crate::wire::{Class, Dialect, Reading};

const MAX_ERROR_BODY: Size = Size::mebibytes(4);

/// The body that goes out is always plain JSON, and what comes back must be readable event by event.
static JSON_HEADERS: [(HeaderName, Option<HeaderValue>); 3] = [
    (CONTENT_TYPE, Some(HeaderValue::from_static("application/json"))),
    (ACCEPT_ENCODING, Some(HeaderValue::from_static("identity"))),
    (CONTENT_ENCODING, None),
];

pub struct Attempt<'a> {
    pub provider: &'a Arc<Provider>,
    pub instance: &'a Arc<Instance>,
    pub call: &'a Call,
    /// The name that the provider is asked for.
    pub model: &'a str,
    /// The target's changes to the body.
    pub edits: &'a [Edit],
    pub connect_within: Duration,
}

/// What an attempt has done so far. The caller keeps it, so that a cancelled attempt can still be billed.
#[derive(Default)]
pub struct Progress {
    /// Whether the request may have reached the provider.
    pub sent: bool,
    pub reading: Reading,
}

/// A sound answer.
pub struct Reply {
    pub status: StatusCode,
    /// Those that may reach the client.
    pub headers: HeaderMap,
    pub body: ReplyBody,
}

pub enum ReplyBody {
    Whole(Bytes),
    /// The events up to and including the first content, and the rest of the stream.
    Stream(VecDeque<Event>, Events),
}

impl Attempt<'_> {
    pub async fn run(&self, progress: &mut Progress) -> Result<Reply, Failure> {
        let mut add_usage = self.must_ask_for_usage();
        let mut refused = false;
        loop {
            match self.exchange(add_usage, progress).await {
                Err(Failure::Rejected(rejection)) if add_usage && rejection.is_about_usage_option() => {
                    (add_usage, refused) = (false, true)
                }
                result => {
                    // Only now is it certain that the option was the trouble.
                    if refused && result.is_ok() {
                        self.provider.remember_refusal_of_usage_option(self.model);
                    }
                    return result;
                }
            }
        }
    }

    fn must_ask_for_usage(&self) -> bool {
        let (endpoint, facts) = (self.call.request.endpoint(), self.call.request.facts());
        facts.stream
            && !facts.wants_usage
            && endpoint.generates()
            && endpoint.dialect() == Dialect::Chat
            && !self.edits.iter().any(|edit| edit.field == "stream_options")
            && self.provider.takes_usage_option(self.model)
    }

    async fn exchange(&self, add_usage: bool, progress: &mut Progress) -> Result<Reply, Failure> {
        let Call { request, headers, query, .. } = self.call;
        let exchange = {
            let usage = add_usage.then(|| Edit::include_usage(request.get("stream_options")));
            let body = request.render(&self.edits.iter().chain(&usage).collect::<SmallVec<[_; 4]>>());
            // Under our key, a query could carry the tenant's key or override the body.
            let query = query.as_deref().filter(|_| self.provider.mode == Mode::Forwarding);
            let target = self.instance.target(request.endpoint().path(), query);
            let head = self.provider.head(self.instance, (Method::POST, target), headers, &JSON_HEADERS);
            Exchange::send(self.instance, &head, &body, self.connect_within, &mut progress.sent).await?
        };
        let (status, headers, body) = self.provider.accept(exchange).await?;

        let dialect = request.endpoint().dialect();
        let media_type = headers.get(CONTENT_TYPE).map_or(&b""[..], HeaderValue::as_bytes);
        let is = |name: &[u8]| media_type.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let body = if is(b"text/event-stream") || request.facts().stream && !is(b"application/json") {
            let events = Events::new(
                self.provider.clone(),
                body,
                dialect,
                request.facts().choices,
                add_usage && !self.call.cache.needs_usage,
            );
            Box::pin(self.hold_until_content(events, &mut progress.reading)).await?
        } else {
            let body = body.read_to_end(self.provider.max_answer).await?;
            if let Err(error) = progress.reading.whole(dialect, &body) {
                let scrubbed = Reading::default().whole(dialect, &self.provider.scrub(body)).err();
                return Err(Failure::Reported(Box::new(scrubbed.unwrap_or(error)), None));
            }
            ReplyBody::Whole(body)
        };
        Ok(Reply { status, headers, body })
    }

    /// Nothing goes to the client before there is content, so that a failure up to then can stay invisible.
    async fn hold_until_content(&self, mut events: Events, reading: &mut Reading) -> Result<ReplyBody, Failure> {
        let (mut held, mut size) = (VecDeque::new(), 0);
        loop {
            let event = events.next(reading).await?.ok_or(Failure::Truncated)?;
            let class = event.class;
            size += event.bytes.len() + size_of::<Event>();
            held.push_back(event);
            match class {
                Class::Content => return Ok(ReplyBody::Stream(held, events)),
                // With usage it is an empty answer; without, nothing was ever generated.
                Class::End if reading.usage.is_some() || !reading.issued.is_empty() => {
                    return Ok(ReplyBody::Stream(held, events));
                }
                Class::End => return Err(Failure::Truncated),
                _ if size > self.provider.max_answer.0 => return Err(Failure::TooLarge(self.provider.max_answer)),
                _ => {}
            }
        }
    }
}

impl Provider {
    /// Fetches a path below the base URL with the provider's own credentials.
    pub async fn get(
        &self,
        instance: &Arc<Instance>,
        suffix: &str,
        connect_within: Duration,
    ) -> Result<Bytes, Failure> {
        let no_headers = HeaderMap::new();
        let head = self.head(instance, (Method::GET, instance.target(suffix, None)), &no_headers, &JSON_HEADERS[1..]);
        let exchange = Exchange::send(instance, &head, &Rendered::default(), connect_within, &mut false).await?;
        self.accept(exchange).await?.2.read_to_end(self.max_answer).await
    }

    /// Turns an error status into a failure.
    async fn accept(&self, exchange: Box<Exchange>) -> Result<(StatusCode, HeaderMap, BodyReader), Failure> {
        let head = exchange.head()?;
        let (status, mut headers) = (head.status, self.headers_for_client(&head.headers));
        headers.remove(CONTENT_ENCODING);
        let body = BodyReader::new(exchange)?;
        if status.is_success() {
            return Ok((status, headers, body));
        }
        if status.as_u16() < 400 {
            return Err(Failure::Broken(format!("it answered {status}; check the provider's `url`")));
        }
        let body = self.scrub(Box::pin(body.read_to_end(MAX_ERROR_BODY)).await.unwrap_or_default());
        let error = ProviderError::from_status(status, &body);
        Err(Failure::Rejected(Box::new(Rejection { status, headers, body, error })))
    }
}

impl Rejection {
    fn is_about_usage_option(&self) -> bool {
        let mentions = |word: &str| memchr::memmem::find(&self.body, word.as_bytes()).is_some();
        matches!(self.status.as_u16(), 400 | 422) && (mentions("stream_options") || mentions("include_usage"))
    }
}
