//! The ways in which an attempt fails.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use crate::config::{Interval, Size};
use crate::wire::fault::{self, ProviderError};
use crate::wire::translate::Unsupported;

/// Nothing in here holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// No request reached the provider.
    #[error("could not be reached ({0})")]
    Unreachable(String),
    #[error("broke the connection ({0})")]
    Broken(String),
    #[error("ended its stream early")]
    Truncated,
    /// The name of the setting, and its value.
    #[error("passed the `{0}` timeout of {1}")]
    Timeout(&'static str, Interval),
    #[error("sent more than `max_answer`, which is {0}, in one event or answer")]
    TooLarge(Size),
    #[error("answered {}", .0.status)]
    Rejected(Box<Rejection>),
    /// An error inside a 200, with the event that carried it if there was one.
    #[error("reported an error inside a successful response")]
    Reported(Box<ProviderError>, Option<Bytes>),
    /// Nothing was sent.
    #[error("cannot take `{}`", .0.field)]
    Unsupported(#[from] Unsupported),
}

/// A response with an error status.
#[derive(Debug)]
pub struct Rejection {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub error: ProviderError,
}

impl Failure {
    pub fn provider_error(&self) -> Option<&ProviderError> {
        match self {
            Self::Rejected(rejection) => Some(&rejection.error),
            Self::Reported(error, _) => Some(error),
            _ => None,
        }
    }

    /// How long the provider asked us to wait.
    pub fn wait_hint(&self) -> Option<Duration> {
        let in_header = match self {
            Self::Rejected(rejection) => fault::wait_hint(&rejection.headers, SystemTime::now()),
            _ => None,
        };
        in_header.or_else(|| self.provider_error()?.retry_after)
    }

    pub(super) fn broken(error: impl AsRef<pingora_core::Error>) -> Self {
        Self::Broken(describe(error.as_ref()))
    }
}

/// Leaves out Pingora's context, which can hold addresses and the provider's bytes.
pub(super) fn describe(error: &pingora_core::Error) -> String {
    let kind = error.root_etype().as_str();
    // The cause of a failed handshake is nowhere but in its context.
    if let Some((_, rest)) = error.to_string().split_once("invalid peer certificate: ") {
        return format!("its certificate is not accepted: {}", rest.split(',').next().unwrap_or_default());
    }
    error.root_cause().downcast_ref::<std::io::Error>().map_or_else(|| kind.into(), |cause| format!("{kind}: {cause}"))
}
