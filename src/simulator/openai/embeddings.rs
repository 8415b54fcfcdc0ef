//! The bytes of an embeddings answer. Equal inputs get equal vectors, which mean nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Answer;

const DIMENSIONS: usize = 8;

pub(super) fn plain(answer: &Answer) -> String {
    let request: Value = serde_json::from_slice(&answer.inputs).unwrap_or_default();
    let inputs = match &request["input"] {
        // An array of numbers is one input, already tokenized.
        Value::Array(inputs) if !inputs.iter().any(Value::is_number) => inputs.as_slice(),
        input => std::slice::from_ref(input),
    };
    let in_base64 = request["encoding_format"] == "base64";
    let data: Value = inputs
        .iter()
        .enumerate()
        .map(|(index, input)| json!({"object": "embedding", "index": index, "embedding": vector(input, in_base64)}))
        .collect();
    let Answer { model, input_tokens, .. } = answer;
    format!(
        r#"{{"object":"list","data":{data},"model":{model},"usage":{{"prompt_tokens":{input_tokens},"total_tokens":{input_tokens}}}}}"#
    )
}

fn vector(input: &Value, in_base64: bool) -> Value {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    let mut random = fastrand::Rng::with_seed(hasher.finish());
    let numbers = (0..DIMENSIONS).map(|_| random.f32() - 0.5);
    if in_base64 {
        BASE64_STANDARD.encode(numbers.flat_map(f32::to_le_bytes).collect::<Vec<_>>()).into()
    } else {
        numbers.collect()
    }
}
