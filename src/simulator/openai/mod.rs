//! Answers in OpenAI's dialects.

mod answer;
mod chat;
mod embeddings;
mod responses;

pub use answer::{Answer, TEXT};
use http::Method;
use serde_json::json;

use super::{Reply, Request};

/// What a sound provider replies, on every path it knows.
pub fn answer(request: &Request) -> Reply {
    match (&request.method, request.path.as_str()) {
        (&Method::POST, path) if Endpoint::of(path).is_some() => Answer::to(request).reply(),
        (&Method::GET, "/health") => Reply::json(200, r#"{"status":"ok"}"#),
        (&Method::GET, "/v1/models") => Reply::json(
            200,
            r#"{"object":"list","data":[{"id":"simulated","object":"model","created":0,"owned_by":"tokenweir"}]}"#,
        ),
        _ => error(404, "unknown_url", "The simulated provider has no such path."),
    }
}

/// An error reply whose `type` and `code` are both `code`.
pub fn error(status: u16, code: &str, message: &str) -> Reply {
    Reply::json(status, error_body(code, message))
}

fn error_body(code: &str, message: &str) -> String {
    json!({"error": {"message": message, "type": code, "param": null, "code": code}}).to_string()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Endpoint {
    Chat,
    Completions,
    Responses,
    Embeddings,
}

impl Endpoint {
    fn of(path: &str) -> Option<Self> {
        match path.rsplit('/').next()? {
            "completions" if path.ends_with("/chat/completions") => Some(Self::Chat),
            "completions" => Some(Self::Completions),
            "responses" => Some(Self::Responses),
            "embeddings" => Some(Self::Embeddings),
            _ => None,
        }
    }
}

/// `text` as a JSON string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
