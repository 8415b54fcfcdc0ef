//! What a call returns.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::telemetry::Outcome;
use crate::wire::{ApiError, Class, Dialect};

/// An answer in the caller's dialect.
pub struct Answer {
    pub status: StatusCode,
    /// Without framing headers, which are the server's to add.
    pub headers: HeaderMap,
    pub body: Body,
    /// How the request ends if all of a whole body is delivered. A stream's outcome is told by its events.
    pub outcome: Outcome,
    /// For the log, when the gateway itself made this error.
    pub reason: Option<Box<str>>,
    /// Who made a successful answer. The cache keeps none without it.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub provider: Arc<str>,
    /// The name that the provider was asked for.
    pub model: Arc<str>,
    /// The headers that plugins set on the miss, such as the sources of what they added. A hit repeats them.
    pub headers: Vec<(String, String)>,
}

pub enum Body {
    Whole(Bytes),
    Stream(Box<dyn Source>),
}

/// One whole frame of a stream, ready to write.
#[derive(Clone, Debug)]
pub struct Event {
    pub bytes: Bytes,
    pub class: Class,
}

/// Where a stream's events come from.
#[async_trait]
pub trait Source: Send {
    /// The next event. A whole stream has one of class `End`, which may be empty and may be followed by filler.
    /// A broken one ends with one of class `Error`. Cancel-safe.
    async fn next(&mut self) -> Option<Event>;
}

impl Answer {
    pub fn ok(headers: HeaderMap, body: Body) -> Self {
        Self { status: StatusCode::OK, headers, body, outcome: Outcome::Ok, reason: None, origin: None }
    }

    pub fn json(body: impl Into<Bytes>) -> Self {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self::ok(headers, Body::Whole(body.into()))
    }

    /// An error of the gateway's own.
    pub fn error(error: &ApiError, dialect: Dialect) -> Self {
        let outcome = match error.status().as_u16() {
            401 | 403 | 429 | 503 => Outcome::Refused,
            500.. => Outcome::Failed,
            _ => Outcome::ClientError,
        };
        let mut answer = Self {
            status: error.status(),
            outcome,
            reason: Some(error.code().into()),
            ..Self::json(error.body(dialect))
        };
        answer.headers.extend(error.headers().clone());
        answer
    }
}

impl Event {
    pub fn error(error: &ApiError, dialect: Dialect) -> Self {
        Self { bytes: error.event(dialect), class: Class::Error }
    }
}
