//! Why a limit said no, and how that is told to the client.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::line::Shortfall;
use crate::config::Rate;
use crate::wire::ApiError;

#[derive(Clone, Debug)]
pub struct Refusal(Box<(Arc<str>, Cause)>);

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    Concurrency {
        limit: u32,
    },
    Requests {
        rate: Rate,
        short: Shortfall,
    },
    Tokens {
        rate: Rate,
        needed: u64,
        short: Shortfall,
    },
    NeverFits {
        rate: Rate,
        prompt: u64,
    },
    /// There is room, but it is a waiting call's turn.
    Busy,
    WaitedTooLong {
        waited: Duration,
    },
    Shed,
    /// At the queue's present pace, its turn would come too late.
    TooFarBack,
}

impl Cause {
    /// There can be no room before this.
    pub(super) fn least_wait(&self) -> Duration {
        match self {
            Self::Requests { short, .. } | Self::Tokens { short, .. } => short.least_wait,
            Self::NeverFits { .. } => Duration::MAX,
            _ => Duration::ZERO,
        }
    }

    /// When time alone may have made room.
    pub(super) fn refill(&self) -> Option<Duration> {
        match self {
            Self::Requests { short, .. } | Self::Tokens { short, .. } => Some(short.wait),
            _ => None,
        }
    }
}

/// Nobody knows when a slot will be free.
pub(super) const SLOT_RETRY: Duration = Duration::from_secs(1);

impl Refusal {
    /// `owner` says whose limit it is, as in "the tenant `shop`".
    pub fn new(owner: &Arc<str>, cause: Cause) -> Self {
        Self(Box::new((owner.clone(), cause)))
    }

    /// The error's code, and the reason in logs and metrics.
    pub fn code(&self) -> &'static str {
        match self.0.1 {
            Cause::Concurrency { .. } => "concurrency_limit_exceeded",
            Cause::Requests { .. } => "rate_limit_exceeded",
            Cause::Tokens { .. } => "token_limit_exceeded",
            Cause::NeverFits { .. } => "prompt_exceeds_limit",
            Cause::Busy => "provider_busy",
            Cause::WaitedTooLong { .. } => "queue_timeout",
            Cause::Shed | Cause::TooFarBack => "queue_full",
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let (owner, cause) = &*refusal.0;
        let too_many = |message: String, wait: Duration| {
            let message = format!("{message} Try again in {}.", reset_text(wait));
            Self::new(StatusCode::TOO_MANY_REQUESTS, refusal.code(), message).retry_after(wait)
        };
        match *cause {
            Cause::Concurrency { limit } => {
                too_many(format!("The limit of {limit} calls at once for {owner} is reached."), SLOT_RETRY)
                    .header("x-ratelimit-limit-concurrency", limit)
                    .header("x-ratelimit-remaining-concurrency", 0)
            }
            Cause::Requests { rate, short } => {
                too_many(format!("The request limit of {rate} for {owner} is reached."), short.wait)
                    .header("x-ratelimit-limit-requests", rate.amount.get())
                    .header("x-ratelimit-remaining-requests", short.remaining)
                    .header("x-ratelimit-reset-requests", reset_text(short.reset))
            }
            Cause::Tokens { rate, needed, short } => {
                let message = format!(
                    "The token limit of {rate} for {owner} has {} left, and this call reserves {needed} for its prompt and its output cap.",
                    short.remaining
                );
                too_many(message, short.wait)
                    .header("x-ratelimit-limit-tokens", rate.amount.get())
                    .header("x-ratelimit-remaining-tokens", short.remaining)
                    .header("x-ratelimit-reset-tokens", reset_text(short.reset))
            }
            Cause::Busy => {
                too_many(format!("Other calls are waiting for {owner}, and this one may not wait."), SLOT_RETRY)
            }
            Cause::WaitedTooLong { waited } => too_many(
                format!("This call waited {} for {owner}, and its turn did not come.", reset_text(waited)),
                SLOT_RETRY,
            ),
            Cause::Shed => {
                too_many(format!("The queue for {owner} has no place for a call of this priority."), SLOT_RETRY)
            }
            Cause::TooFarBack => {
                too_many(format!("More calls are waiting for {owner} than it can serve within `max_wait`."), SLOT_RETRY)
            }
            Cause::NeverFits { rate, prompt } => {
                let message = format!(
                    "The prompt, of about {prompt} tokens, can never fit the token limit of {rate} for {owner}. Shorten it, or ask the operator for a higher limit."
                );
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, refusal.code(), message).no_retry()
            }
        }
    }
}

/// As OpenAI writes it: `120ms`, `8.64s`.
fn reset_text(wait: Duration) -> String {
    match wait.as_micros().div_ceil(1000) {
        millis @ ..1000 => format!("{millis}ms"),
        millis => format!("{}s", millis as f64 / 1000.0),
    }
}

impl Shortfall {
    /// Of concurrency.
    pub(super) const NO_SLOT: Self =
        Self { wait: SLOT_RETRY, least_wait: Duration::ZERO, remaining: 0, reset: SLOT_RETRY };
}
