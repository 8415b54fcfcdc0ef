//! What a provider's error means. The status alone does not say: vendors report the same trouble in different ways.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use super::Quirks;
use super::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The provider is broken or overloaded.
    Server,
    Throttled,
    NoCredit,
    BadKey,
    UnknownModel,
    ContextTooLong,
    /// The request is at fault, and would be anywhere.
    Caller,
}

/// An error from a provider, in any vendor's shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderError {
    pub kind: ErrorKind,
    pub message: String,
    /// The most specific of the vendor's `code`, `type` and `status`.
    pub code: Option<String>,
    /// A wait that the body asks for.
    pub retry_after: Option<Duration>,
}

const MAX_MESSAGE_CHARS: usize = 2000;

// A message may quote the request. So the kinds that count against a provider's health are told by codes, or by how
// the message begins: otherwise one tenant could take a provider out for everyone.
const NO_CREDIT_CODES: &[&str] = &[
    "insufficient_quota",
    "billing_not_active",
    "billing_error",
    "arrearage",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
];
const NO_CREDIT_OPENINGS: &[&str] = &["your credit balance is too low", "insufficient balance"];
const BAD_KEY_CODES: &[&str] = &["invalid_api_key", "authentication_error", "api_key_invalid", "accessdeniedexception"];
const BAD_KEY_OPENINGS: &[&str] = &["api key not valid", "api key expired", "incorrect api key"];
const THROTTLED_CODES: &[&str] =
    &["rate_limit_exceeded", "rate_limit_error", "slow_down", "resource_exhausted", "throttlingexception"];
const UNKNOWN_MODEL_CODES: &[&str] =
    &["model_not_found", "deploymentnotfound", "invalid_model", "model_decommissioned"];
const UNKNOWN_MODEL_OPENINGS: &[&str] = &[
    "model not exist",
    "invalid model",
    "the provided model identifier is invalid",
    "the supported api model names are",
    "the requested model",
];
const CONTEXT_CODES: &[&str] = &["context_length_exceeded", "exceed_context_size_error"];
const CONTEXT_PHRASES: &[&str] = &[
    "maximum context length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input tokens exceeded",
    "input token count exceeds",
    "range of input length",
    "exceeds the context window",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
];
const FILTER_CODES: &[&str] = &["content_filter", "content_policy_violation", "datainspectionfailed"];
const FILTER_PHRASES: &[&str] = &["moderation", "flagged", "content", "usage polic", "guardrail", "safety"];
const CALLER_CODES: &[&str] = &[
    "invalid_request_error",
    "invalid_prompt",
    "invalid_argument",
    "content_filter",
    "validationexception",
    "request_too_large",
];

impl ProviderError {
    /// Reads the body that came with an error status.
    pub fn from_status(status: StatusCode, body: &[u8]) -> Self {
        Self::read(Some(status.as_u16()), None, body)
    }

    /// Reads an error that came inside a 200, as the body or as an event's data.
    pub fn inside_success(data: &[u8]) -> Self {
        Self::read(None, None, data)
    }

    /// Reads one of Bedrock's errors, whose class is in the `x-amzn-errortype` header or in the frame's headers.
    pub fn from_aws(status: Option<StatusCode>, class: &[u8], body: &[u8]) -> Self {
        let class = String::from_utf8_lossy(class);
        Self::read(status.map(|status| status.as_u16()), class.split(':').next(), body)
    }

    /// Corrects the kind for a provider that uses a code in its own way.
    pub fn with_quirks(mut self, quirks: &Quirks) -> Self {
        if quirks.quota_is_throttle && self.code.as_deref() == Some("insufficient_quota") {
            self.kind = ErrorKind::Throttled;
        }
        self
    }

    pub fn unreadable(message: String) -> Self {
        Self { kind: ErrorKind::Server, message, code: None, retry_after: None }
    }

    /// The status that this error would have had, had it not come inside a 200.
    pub fn implied_status(&self) -> StatusCode {
        match self.kind {
            ErrorKind::Throttled | ErrorKind::NoCredit => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Caller | ErrorKind::ContextTooLong => StatusCode::BAD_REQUEST,
            ErrorKind::UnknownModel => StatusCode::NOT_FOUND,
            ErrorKind::Server | ErrorKind::BadKey => StatusCode::BAD_GATEWAY,
        }
    }

    fn read(status: Option<u16>, class: Option<&str>, body: &[u8]) -> Self {
        let error = Json::parse(body).ok().map(innermost_error);
        let field = |name| error?.get(name);
        let text = ["message", "Message", "detail", "finishMessage", "finishReason", "stopReason"]
            .into_iter()
            .find_map(field)
            .or(error);
        let message =
            text.and_then(Json::as_str).unwrap_or_else(|| String::from_utf8_lossy(text.map_or(body, Json::raw)));
        let message: String = message.trim().chars().take(MAX_MESSAGE_CHARS).collect();
        let details = field("details").into_iter().flat_map(|details| details.items().chain([details]));
        let reasons =
            details.filter_map(|detail| detail.get("reason").or(detail.get("error_code")).or(detail.get("code")));
        let named = ["code", "type", "status"].into_iter().filter_map(field).chain(reasons).filter_map(Json::as_str);
        let codes: Vec<_> = class.map(Cow::Borrowed).into_iter().chain(named).collect();
        let status = status.or_else(|| {
            let numeric = ["status_code", "code"].into_iter().find_map(|name| field(name)?.as_u64())?;
            u16::try_from(numeric).ok().filter(|status| (400..600).contains(status))
        });
        let retry_after = field("details")
            .and_then(|details| details.items().find_map(|detail| detail.get("retryDelay")?.as_str()))
            .and_then(|delay| seconds(delay.trim_end_matches('s')));
        let has_code =
            |list: &[&str]| codes.iter().any(|code| list.iter().any(|known| code.eq_ignore_ascii_case(known)));
        let kind = classify(status, &message.to_lowercase(), has_code);
        Self { kind, message, code: codes.first().map(|code| code.to_string()), retry_after }
    }
}

/// Unwraps `[{…}]`, `{"response": …}`, `{"choices": [{…}]}`, `{"candidates": [{…}]}` and `{"error": …}`.
fn innermost_error(body: Json<'_>) -> Json<'_> {
    let body = body.items().next().unwrap_or(body);
    let body = body.get("response").unwrap_or(body);
    let body = body.get("candidates").and_then(|candidates| candidates.items().next()).unwrap_or(body);
    body.get("error").or_else(|| body.get("choices")?.items().find_map(|choice| choice.get("error"))).unwrap_or(body)
}

fn classify(status: Option<u16>, message: &str, has_code: impl Fn(&[&str]) -> bool) -> ErrorKind {
    let opens = |list: &[&str]| list.iter().any(|opening| message.starts_with(opening));
    let says = |list: &[&str]| list.iter().any(|phrase| message.contains(phrase));
    match status {
        Some(402) => ErrorKind::NoCredit,
        _ if has_code(NO_CREDIT_CODES) || opens(NO_CREDIT_OPENINGS) => ErrorKind::NoCredit,
        Some(429) => ErrorKind::Throttled,
        _ if has_code(THROTTLED_CODES) => ErrorKind::Throttled,
        Some(403) if has_code(UNKNOWN_MODEL_CODES) => ErrorKind::UnknownModel,
        Some(403) if says(FILTER_PHRASES) || has_code(FILTER_CODES) => ErrorKind::Caller,
        Some(401 | 403) => ErrorKind::BadKey,
        _ if has_code(BAD_KEY_CODES) || opens(BAD_KEY_OPENINGS) => ErrorKind::BadKey,
        _ if has_code(CONTEXT_CODES) || says(CONTEXT_PHRASES) => ErrorKind::ContextTooLong,
        _ if has_code(UNKNOWN_MODEL_CODES) || opens(UNKNOWN_MODEL_OPENINGS) => ErrorKind::UnknownModel,
        Some(400) if message.ends_with("is not a valid model id") => ErrorKind::UnknownModel,
        Some(404) if says(&["model", "deployment"]) => ErrorKind::UnknownModel,
        Some(408 | 424 | 498) => ErrorKind::Server,
        Some(400..=499) => ErrorKind::Caller,
        None if has_code(CALLER_CODES) => ErrorKind::Caller,
        _ => ErrorKind::Server,
    }
}

/// The wait that `retry-after-ms` or `retry-after` asks for. Azure has sent a zero in one beside a wait in the other.
pub fn wait_hint(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let precise = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000).filter(|wait| !wait.is_zero());
    precise.or_else(|| {
        let value = header("retry-after")?;
        seconds(value).or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok())
    })
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendors_errors_are_told_apart() {
        for (status, body, kind) in [
            (429, r#"{"error":{"type":"insufficient_quota","message":"Pay."}}"#, ErrorKind::NoCredit),
            (400, r#"{"error":{"message":"Your credit balance is too low."}}"#, ErrorKind::NoCredit),
            (400, r#"{"error":{"message":"Bad role: your credit balance is too low"}}"#, ErrorKind::Caller),
            (413, r#"{"error":{"code":"rate_limit_exceeded"}}"#, ErrorKind::Throttled),
            (400, r#"[{"error":{"code":400,"message":"API key not valid."}}]"#, ErrorKind::BadKey),
            (403, r#"{"error":{"message":"Input was flagged"}}"#, ErrorKind::Caller),
            (400, r#"{"error":{"message":"x is not a valid model ID"}}"#, ErrorKind::UnknownModel),
            (404, r#"{"error":{"message":"Item not found"}}"#, ErrorKind::Caller),
            (400, r#"{"message":"Input Tokens Exceeded"}"#, ErrorKind::ContextTooLong),
            (
                429,
                r#"{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}"#,
                ErrorKind::NoCredit,
            ),
            (
                400,
                r#"{"error":{"status":"INVALID_ARGUMENT","details":[{"reason":"API_KEY_INVALID"}]}}"#,
                ErrorKind::BadKey,
            ),
            (529, r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#, ErrorKind::Server),
            (403, r#"{"error":{"message":"Against our content policy."}}"#, ErrorKind::Caller),
            (403, r#"{"error":{"code":"model_not_found","message":"No access."}}"#, ErrorKind::UnknownModel),
            (403, r#"{"message":"Forbidden"}"#, ErrorKind::BadKey),
            (498, "", ErrorKind::Server),
            (502, "<html>", ErrorKind::Server),
        ] {
            let status = StatusCode::from_u16(status).unwrap();
            assert_eq!(ProviderError::from_status(status, body.as_bytes()).kind, kind, "{body}");
        }
    }

    #[test]
    fn wait_hints_come_in_three_spellings() {
        let hint = |pairs: &[(&'static str, &str)]| {
            let headers = pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            wait_hint(&headers, SystemTime::UNIX_EPOCH).map(|wait| wait.as_millis())
        };
        assert_eq!(hint(&[("retry-after-ms", "250"), ("retry-after", "1")]), Some(250));
        assert_eq!(hint(&[("retry-after-ms", "0"), ("retry-after", "1")]), Some(1000));
        assert_eq!(hint(&[("retry-after", "Thu, 01 Jan 1970 00:00:07 GMT")]), Some(7000));
        assert_eq!(hint(&[("retry-after", "-1e400")]), None);
    }
}
