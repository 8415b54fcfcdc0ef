//! The gateway's own errors, in the shape that the caller's SDK expects.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::Dialect;
use super::fault::{ErrorKind, ProviderError};
use super::json::quote;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct ApiError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    status: StatusCode,
    code: Cow<'static, str>,
    message: String,
    param: Option<Cow<'static, str>>,
    headers: HeaderMap,
}

impl ApiError {
    pub fn new(status: StatusCode, code: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            status,
            code: code.into(),
            message: message.into(),
            param: None,
            headers: HeaderMap::new(),
        }))
    }

    pub fn bad_request(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    /// A provider's error, to be written in the dialect of a client that speaks another.
    pub fn from_provider(status: StatusCode, error: &ProviderError) -> Self {
        let code: Cow<'static, str> = match error.kind {
            // Coding agents shorten their history when they see this code.
            ErrorKind::ContextTooLong => "context_length_exceeded".into(),
            ErrorKind::Throttled => "rate_limit_exceeded".into(),
            ErrorKind::UnknownModel => "model_not_found".into(),
            _ => error.code.clone().map_or("provider_error".into(), Cow::Owned),
        };
        Self::new(status, code, error.message.clone())
    }

    /// Names the request field that is at fault.
    pub fn param(mut self, param: impl Into<Cow<'static, str>>) -> Self {
        self.0.param = Some(param.into());
        self
    }

    pub fn header(mut self, name: &'static str, value: impl TryInto<HeaderValue>) -> Self {
        if let Ok(value) = value.try_into() {
            self.0.headers.insert(HeaderName::from_static(name), value);
        }
        self
    }

    pub fn retry_after(mut self, wait: Duration) -> Self {
        let millis = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX).max(1);
        self.0.headers.insert(RETRY_AFTER, millis.div_ceil(1000).into());
        self.header("retry-after-ms", millis)
    }

    /// Tells the official SDKs not to send the request again.
    pub fn no_retry(self) -> Self {
        self.header("x-should-retry", "false")
    }

    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    pub fn code(&self) -> &str {
        &self.0.code
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    pub fn body(&self, dialect: Dialect) -> Bytes {
        match dialect {
            Dialect::Anthropic => self.anthropic_body().into(),
            _ => format!(r#"{{"error":{}}}"#, self.openai_object()).into(),
        }
    }

    /// The event that ends a stream with this error. OpenAI's SDKs raise only on a top-level `error`, which the
    /// documented Responses event lacks, so that event carries both forms.
    pub fn event(&self, dialect: Dialect) -> Bytes {
        let error = self.openai_object();
        match dialect {
            Dialect::Anthropic => format!("event: error\ndata: {}\n\n", self.anthropic_body()),
            Dialect::Chat | Dialect::Gemini | Dialect::Bedrock => format!("data: {{\"error\":{error}}}\n\n"),
            Dialect::Responses => format!(
                "event: error\ndata: {{\"type\":\"error\",\"code\":{},\"message\":{},\"param\":null,\"sequence_number\":0,\"error\":{error}}}\n\n",
                quote(&self.0.code),
                quote(&self.0.message),
            ),
        }
        .into()
    }

    fn anthropic_body(&self) -> String {
        let kind = match self.0.status.as_u16() {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            503 | 529 => "overloaded_error",
            504 => "timeout_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        // Anthropic has no code for a full context, so its clients look for these words.
        const TOO_LONG: &str = "prompt is too long";
        let Details { message, code, .. } = &*self.0;
        let message = match code == "context_length_exceeded" && !message.contains(TOO_LONG) {
            true => quote(&format!("{TOO_LONG}: {message}")),
            false => quote(message),
        };
        let code = quote(code);
        format!(r#"{{"type":"error","error":{{"type":"{kind}","message":{message},"code":{code}}}}}"#)
    }

    fn openai_object(&self) -> String {
        let kind = match self.0.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            429 if self.0.code == "insufficient_quota" => "insufficient_quota",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let param = self.0.param.as_deref().map_or_else(|| "null".into(), quote);
        format!(
            r#"{{"message":{},"type":"{kind}","param":{param},"code":{}}}"#,
            quote(&self.0.message),
            quote(&self.0.code)
        )
    }
}
