//! A question and its answer, as an operator writes them for `tokenweir cache import`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::call::{CacheHints, Call};
use crate::wire::request::Edit;
use crate::wire::{ApiError, Endpoint, Request};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    question: String,
    answer: String,
    pub model: Option<String>,
    pub tenant: Option<String>,
    system: Option<String>,
    #[serde(default)]
    pub tags: Vec<Box<str>>,
    /// The other fields that clients send with the question.
    #[serde(default)]
    fields: BTreeMap<String, Box<RawValue>>,
}

impl Pair {
    /// The chat call that a client would make, which stores the answer when it reaches the cache. It passes the same
    /// plugins on its way, so it gets the same key.
    pub fn into_call(self, parent: &Call) -> Result<Call, ApiError> {
        let Self { question, answer, model, system, tags, fields, .. } = self;
        let refuse = |message| ApiError::bad_request("invalid_pair", message);
        let model = model.ok_or_else(|| refuse("it names no model. Add `model`, or pass --model."))?;
        if question.trim().is_empty() || answer.trim().is_empty() {
            return Err(refuse("its question or its answer is empty. Give both."));
        }
        let system = system.map(|text| json!({"role": "system", "content": text}));
        let messages: Vec<_> = system.into_iter().chain([json!({"role": "user", "content": question})]).collect();
        let body = json!({"model": model, "messages": messages});
        let mut request = Request::parse(Endpoint::Chat, body.to_string().into())?;
        for (field, value) in fields {
            request.edit(Edit::set(field, value.get().to_owned()))?;
        }
        let seed = json!({
            "id": format!("chatcmpl-{:032x}", fastrand::u128(..)),
            "object": "chat.completion",
            "created": jiff::Timestamp::now().as_second(),
            "model": model,
            "choices": [{"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        });
        let cache = CacheHints { tags, seed: Some(seed.to_string().into()), ..CacheHints::default() };
        Ok(Call { depth: 0, cache, ..parent.nested(request)? })
    }
}
