//! `POST /v1/feedback`: a tenant rates one of its own answers.

use std::time::Instant;

use http::request::Parts;
use http::{Method, StatusCode};

use super::Pipeline;
use crate::call::{Answer, Caller};
use crate::config::Mode;
use crate::routing::Route;
use crate::wire::ApiError;
use crate::wire::json::Json;

impl Pipeline {
    /// Where every path passes through, this one is the provider's unless a route has a use for it.
    pub fn is_feedback(&self, request: &Parts) -> bool {
        request.method == Method::POST
            && matches!(request.uri.path(), "/v1/feedback" | "/feedback")
            && (self.snapshot.mode != Mode::Forwarding || self.snapshot.routes.routes().any(Route::takes_feedback))
    }

    pub fn feedback(&self, caller: &Caller, body: &[u8]) -> Result<Answer, ApiError> {
        let body = Json::parse(body)?;
        let invalid = |field, wanted| {
            ApiError::bad_request("invalid_feedback", format!("Set `{field}` to {wanted}.")).param(field)
        };
        let id = body.get("request_id").and_then(Json::as_str);
        let id = id.ok_or_else(|| invalid("request_id", "the answer's x-tokenweir-request-id header"))?;
        let score = body.get("score").and_then(Json::as_f64).filter(|score| (0.0..=1.0).contains(score));
        let score = score.ok_or_else(|| invalid("score", "a number from 0, for bad, to 1, for good"))?;
        if self.services.ballots.cast(id.as_bytes(), caller.tenant_name.as_deref(), score, Instant::now()) {
            return Ok(Answer::json(r#"{"accepted":true}"#));
        }
        // The same words whether or not it is another tenant's.
        let message = "No answer of yours with this id awaits a rating. Rate each answer once, soon, at the host that \
                       gave it, and only on routes with `balance: adaptive` or a canary.";
        Err(ApiError::new(StatusCode::NOT_FOUND, "request_not_found", message).param("request_id"))
    }
}
