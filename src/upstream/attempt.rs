//! One attempt at one instance, up to the point where it is known to have worked.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::inflate::BodyReader;
use super::outgoing::FOR_FETCH;
use super::{Events, Exchange, Failure, Instance, Provider, Quota, Rejection};
use crate::call::{Call, Event};
use crate::config::{Mode, Size};
use crate::telemetry::trace::Span;
use crate::wire::fault::{ErrorKind, ProviderError};
use crate::wire::request::{Edit, Rendered};
use crate::wire::translate::Translated;
use crate::wire::{ApiError, Class, Dialect, Endpoint, Reading, Usage};

const MAX_ERROR_BODY: Size = Size::mebibytes(4);
const ADJUSTED: HeaderName = HeaderName::from_static("x-tokenweir-adjusted");
const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";

pub struct Attempt<'a> {
    pub provider: &'a Arc<Provider>,
    pub instance: &'a Arc<Instance>,
    pub call: &'a Call,
    /// The name that the provider is asked for.
    pub model: &'a str,
    /// The target's changes to the body.
    pub edits: &'a [Edit],
    /// Types of tool to leave out.
    pub drop_tools: &'a [String],
    pub connect_within: Duration,
    /// In a trace, what the provider is told to continue from.
    pub span: Option<&'a Span>,
}

/// What an attempt has done so far. The caller keeps it, so that a cancelled attempt can still be billed.
#[derive(Default)]
pub struct Progress {
    /// Whether the request may have reached the provider.
    pub sent: bool,
    pub reading: Reading,
    pub quota: Quota,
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
    /// `prepared` is what [`Self::translate`] gave, if it has been called already.
    pub async fn run(&self, mut prepared: Option<Box<Translated>>, progress: &mut Progress) -> Result<Reply, Failure> {
        let mut add_usage = self.must_ask_for_usage();
        let mut refused = false;
        loop {
            let translated = match prepared.take() {
                None => self.translate_asking(add_usage)?,
                prepared => prepared,
            };
            let result = match translated {
                Some(translated) => Box::pin(self.exchange_translated(*translated, progress)).await,
                None => self.exchange(add_usage, progress).await,
            };
            match result {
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
            && (!facts.wants_usage || self.provider.vendor.translates(endpoint))
            && endpoint.generates()
            && self.provider.vendor.dialect_for(endpoint) == Dialect::Chat
            && !self.edits.iter().any(|edit| edit.field == "stream_options")
            && self.provider.takes_usage_option(self.model)
    }

    async fn exchange(&self, add_usage: bool, progress: &mut Progress) -> Result<Reply, Failure> {
        let exchange = self.send_as_written(add_usage, &mut progress.sent).await?;
        progress.quota.read(&exchange);
        let (status, headers, body) = self.provider.accept(exchange).await?;

        let (endpoint, facts) = (self.call.request.endpoint(), self.call.request.facts());
        let dialect = endpoint.dialect();
        let body = if has_type(&headers, EVENT_STREAM) || facts.stream && !has_type(&headers, JSON) {
            let hide_usage = add_usage && !self.call.cache.needs_usage;
            let events = Events::new(self.provider.clone(), body, dialect, facts.choices, hide_usage);
            Box::pin(self.hold_until_content(events, &mut progress.reading)).await?
        } else {
            let body = body.read_to_end(self.provider.max_answer).await?;
            if let Err(error) = progress.reading.whole(dialect, &body) {
                let scrubbed = Reading::default().whole(dialect, &self.provider.scrub(body)).err();
                return Err(self.provider.reported(scrubbed.unwrap_or(error), None));
            }
            if endpoint == Endpoint::CountTokens {
                // Counting is free.
                progress.reading.usage = Some(Usage::default());
            }
            ReplyBody::Whole(body)
        };
        Ok(Reply { status, headers, body })
    }

    async fn exchange_translated(&self, translated: Translated, progress: &mut Progress) -> Result<Reply, Failure> {
        let exchange = self.send_translated(&translated, &mut progress.sent).await?;
        progress.quota.read(&exchange);
        let (Translated { reply, adjusted, .. }, request) = (translated, &self.call.request);
        let accepted = self.provider.accept(exchange).await;
        let (status, mut headers, body) = accepted.map_err(|failure| restate(failure, request.endpoint().dialect()))?;

        // Gemini may stream one JSON array.
        let is_whole =
            has_type(&headers, JSON) && self.provider.vendor.dialect_for(request.endpoint()) != Dialect::Gemini;
        let streams = request.facts().stream && request.endpoint().generates() && !is_whole;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(if streams { EVENT_STREAM } else { JSON }));
        if !adjusted.is_empty() {
            headers.extend(adjusted.join(", ").parse::<HeaderValue>().ok().map(|names| (ADJUSTED, names)));
        }
        let body = if streams {
            let events = Events::translated(self.provider.clone(), body, reply.stream().ok_or(Failure::Truncated)?);
            self.hold_until_content(events, &mut progress.reading).await?
        } else {
            let body = body.read_to_end(self.provider.max_answer).await?;
            let answer = reply.whole(&body, &mut progress.reading);
            ReplyBody::Whole(answer.map_err(|error| self.provider.reported(error, None))?)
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

fn has_type(headers: &HeaderMap, name: &str) -> bool {
    let start = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..name.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
}

/// Puts a provider's error response into the client's dialect, with a status that the client's SDK knows.
fn restate(mut failure: Failure, client: Dialect) -> Failure {
    if let Failure::Rejected(rejection) = &mut failure {
        rejection.status = match (rejection.error.kind, rejection.status.as_u16()) {
            (ErrorKind::Server, 498 | 529) => StatusCode::SERVICE_UNAVAILABLE,
            (ErrorKind::Server, 500..) | (ErrorKind::Caller | ErrorKind::BadKey | ErrorKind::NoCredit, _) => {
                rejection.status
            }
            _ => rejection.error.implied_status(),
        };
        rejection.body = ApiError::from_provider(rejection.status, &rejection.error).body(client);
        rejection.headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    }
    failure
}

impl Provider {
    /// Fetches a path below the base URL with the provider's own credentials.
    pub async fn get(
        &self,
        instance: &Arc<Instance>,
        suffix: &str,
        connect_within: Duration,
    ) -> Result<Bytes, Failure> {
        self.get_for(&HeaderMap::new(), instance, suffix, connect_within).await
    }

    /// Like [`Self::get`], but with the `client`'s key where keys are forwarded.
    pub async fn get_for(
        &self,
        client: &HeaderMap,
        instance: &Arc<Instance>,
        suffix: &str,
        connect_within: Duration,
    ) -> Result<Bytes, Failure> {
        let headers = if self.mode == Mode::Forwarding { self.vendor.with_key_moved(client) } else { HeaderMap::new() };
        let (path, query) = suffix.split_once('?').unzip();
        let target = instance.target(path.unwrap_or(suffix), query);
        let head = self.head(instance, (Method::GET, target), &headers, FOR_FETCH);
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
        let error = match headers.get("x-amzn-errortype") {
            Some(class) => ProviderError::from_aws(Some(status), class.as_bytes(), &body),
            None => ProviderError::from_status(status, &body).with_quirks(self.vendor.quirks),
        };
        Err(Failure::Rejected(Box::new(Rejection { status, headers, body, error })))
    }
}

impl Rejection {
    fn is_about_usage_option(&self) -> bool {
        let mentions = |word: &str| memchr::memmem::find(&self.body, word.as_bytes()).is_some();
        matches!(self.status.as_u16(), 400 | 422) && (mentions("stream_options") || mentions("include_usage"))
    }
}
