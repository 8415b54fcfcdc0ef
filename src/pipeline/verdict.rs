//! What a failed attempt means: for the next attempt, for the instance's health, and for the client if it was the last.

use http::StatusCode;
use http::header::RETRY_AFTER;

use crate::call::{Answer, Body};
use crate::config::Mode;
use crate::routing::Setback;
use crate::telemetry::{AttemptResult, Outcome};
use crate::upstream::Failure;
use crate::wire::fault::ErrorKind;
use crate::wire::{ApiError, Dialect};

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub setback: Setback,
    pub result: AttemptResult,
    /// Whether it counts against the instance's health.
    pub unhealthy: bool,
}

/// `renamed` says whether the model's name was ours, and not the client's.
pub fn judge(failure: &Failure, mode: Mode, renamed: bool) -> Verdict {
    let passing = Setback::Passing { hint: failure.wait_hint() };
    let provider_fault = |setback, result| Verdict { setback, result, unhealthy: true };
    let caller_fault = |setback| Verdict { setback, result: AttemptResult::ClientError, unhealthy: false };
    let Some(error) = failure.provider_error() else {
        return match failure {
            Failure::Timeout(..) => provider_fault(Setback::Lasting, AttemptResult::Timeout),
            Failure::Unsupported(_) => caller_fault(Setback::Lasting),
            Failure::TooLarge(_) => provider_fault(Setback::Lasting, AttemptResult::Failed),
            Failure::Unreachable(_) => provider_fault(passing, AttemptResult::Unreachable),
            _ => provider_fault(passing, AttemptResult::Failed),
        };
    };
    let forbidden = matches!(failure, Failure::Rejected(rejection) if rejection.status == StatusCode::FORBIDDEN);
    match error.kind {
        _ if forbidden && mode == Mode::Forwarding => caller_fault(Setback::Final),
        // The credential is the client's own, and so are its quota and its bill.
        ErrorKind::Throttled | ErrorKind::NoCredit | ErrorKind::BadKey if mode == Mode::Forwarding => {
            caller_fault(Setback::Final)
        }
        ErrorKind::Server => provider_fault(passing, AttemptResult::Failed),
        ErrorKind::Throttled => provider_fault(passing, AttemptResult::Throttled),
        ErrorKind::NoCredit => provider_fault(Setback::Lasting, AttemptResult::NoCredit),
        ErrorKind::BadKey => provider_fault(Setback::Lasting, AttemptResult::BadKey),
        ErrorKind::UnknownModel if renamed => provider_fault(Setback::Lasting, AttemptResult::Failed),
        ErrorKind::ContextTooLong => caller_fault(Setback::ContextTooLong),
        // Inside a 200 it may be the model's own output that was refused, which another can get right.
        ErrorKind::Caller if matches!(failure, Failure::Reported(..)) => caller_fault(Setback::Lasting),
        ErrorKind::Caller | ErrorKind::UnknownModel => caller_fault(Setback::Final),
    }
}

/// The answer for a call whose last attempt failed like this.
pub fn answer(failure: Failure, verdict: Verdict, provider: &str, dialect: Dialect) -> Answer {
    let hint = failure.wait_hint();
    let mut answer = match failure {
        Failure::Rejected(rejection) if verdict.result != AttemptResult::BadKey => {
            Answer { status: rejection.status, ..Answer::ok(rejection.headers, Body::Whole(rejection.body)) }
        }
        other => Answer::error(&error(&other, verdict, provider), dialect),
    };
    answer.reason = None;
    answer.outcome = if verdict.result == AttemptResult::ClientError { Outcome::ClientError } else { Outcome::Failed };
    if let Some(hint) = hint.filter(|_| !answer.headers.contains_key(RETRY_AFTER)) {
        answer.headers.insert(RETRY_AFTER, (hint.as_secs_f64().ceil() as u64).into());
    }
    answer
}

/// A failure in the gateway's own words.
pub fn error(failure: &Failure, verdict: Verdict, provider: &str) -> ApiError {
    if verdict.result == AttemptResult::BadKey {
        // The provider's own 401 would blame the client's key, and may quote part of ours.
        let message = format!("The provider `{provider}` rejected the gateway's key. The operator must replace it.");
        return ApiError::new(StatusCode::BAD_GATEWAY, "provider_key_rejected", message).no_retry();
    }
    if let Some(error) = failure.provider_error() {
        return ApiError::from_provider(error.implied_status(), error);
    }
    let remedy = match failure {
        Failure::Unreachable(cause) if cause.contains("certificate") => {
            "The operator must set the provider's `ca`, or install the system's CA certificates."
        }
        _ => "Send the request again.",
    };
    let (status, code) = match failure {
        Failure::Unsupported(unsupported) => return unsupported.clone().into(),
        Failure::Timeout(..) => (StatusCode::GATEWAY_TIMEOUT, "provider_timeout"),
        _ => (StatusCode::BAD_GATEWAY, "provider_failed"),
    };
    ApiError::new(status, code, format!("The provider `{provider}` {failure}. {remedy}"))
}
