//! What a simulator received.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, Method, Version};
use serde_json::Value;

/// One request, with its whole body.
#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests this simulator received before this one.
    pub sequence: u64,
    pub peer: SocketAddr,
    pub version: Version,
    pub method: Method,
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as a tree, or null when it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}
