//! A call to another route that the cache makes for a request, at its tenant's expense.

use std::time::Duration;

use serde_json::Value;

use crate::call::{Body, Call};
use crate::wire::{Endpoint, Request};

pub struct Errand(Call);

impl Errand {
    pub fn new(parent: &Call, endpoint: Endpoint, body: &Value) -> Option<Self> {
        let mut call = parent.nested(Request::parse(endpoint, body.to_string().into()).ok()?).ok()?;
        // It neither queues for limits nor sends a cache on errands of its own.
        (call.patience, call.cache.bypass, call.query) = (Duration::ZERO, true, None);
        Some(Self(call))
    }

    /// `None` on any failure.
    pub async fn run(self) -> Option<Value> {
        let model = self.0.request.facts().model.clone();
        let answer = self.0.gateway.clone().call(self.0).await;
        match answer.body {
            Body::Whole(body) if answer.status.is_success() => serde_json::from_slice(&body).ok(),
            _ => {
                log::debug!("the cache's call to {model:?} got {}", answer.status);
                None
            }
        }
    }
}
