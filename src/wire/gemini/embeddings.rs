//! OpenAI's embeddings, by way of `batchEmbedContents`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::read_answer::report_usage;
use crate::wire::json::Json;
use crate::wire::shared::read::Field;
use crate::wire::shared::write::{Quoted, item, member, put};
use crate::wire::shared::{Target, Text, Translation, Unsupported};
use crate::wire::{Reading, Request};

const MAX_INPUTS: usize = 100;

/// What is needed to write the client's answer.
pub struct Embeddings {
    model: String,
    inputs: usize,
    base64: bool,
    /// For when Gemini reports no usage.
    estimated_tokens: u64,
}

impl Embeddings {
    pub fn write_request(request: &Request, target: &Target<'_>, out: &mut Vec<u8>) -> Translation<Self> {
        let known = ["model", "input", "dimensions", "encoding_format", "user"];
        for (name, value) in request.fields() {
            if !value.is_blank() && !known.contains(&&*name) {
                return Err(Unsupported::new(&name));
            }
        }
        // Token ids belong to another vendor's vocabulary.
        let texts: Option<Vec<_>> = request.get("input").and_then(|input| match Text::of(input) {
            Some(text) => Some(vec![text]),
            None => input.items().map(Text::of).collect(),
        });
        let texts = texts.filter(|texts| !texts.is_empty()).ok_or_else(|| Unsupported::new("input"))?;
        if texts.len() > MAX_INPUTS {
            return Err(Unsupported::new(&format!("input (more than {MAX_INPUTS} texts)")));
        }
        let model = format!("models/{}", target.model.trim_start_matches("models/"));
        put!(out, r#"{"requests":["#);
        for text in &texts {
            item!(out, r#"{"model":"#, Quoted(model.as_bytes()), r#","content":{"parts":[{"text":"#, text, "}]}");
            member(out, "outputDimensionality", request.get("dimensions"));
            put!(out, "}");
        }
        put!(out, "]}");
        Ok(Self {
            model: target.model.into(),
            inputs: texts.len(),
            base64: Field(request.get("encoding_format")).word() == b"base64",
            estimated_tokens: request.facts().prompt_tokens,
        })
    }

    /// `None` unless the body holds one vector for each input.
    pub fn write_answer(&self, body: &[u8], reading: &mut Reading) -> Option<Vec<u8>> {
        let [embeddings, usage] = Field::of(Json::parse(body).ok()?).pick(&["embeddings", "usageMetadata"]);
        report_usage(usage, reading);
        let (mut out, mut count) = (Vec::with_capacity(body.len()), 0usize);
        put!(&mut out, r#"{"object":"list","model":"#, Quoted(self.model.as_bytes()), r#","data":["#);
        for embedding in embeddings.items() {
            let values = embedding.get("values").0.filter(|values| values.is_array())?;
            item!(&mut out, r#"{"object":"embedding","index":"#, count, r#","embedding":"#);
            if self.base64 {
                let floats: Option<Vec<_>> =
                    values.items().map(|value| Some((value.as_f64()? as f32).to_le_bytes())).collect();
                put!(&mut out, Text(BASE64_STANDARD.encode(floats?.as_flattened()).as_bytes()), "}");
            } else {
                put!(&mut out, values, "}");
            }
            count += 1;
        }
        let tokens = reading.usage.map_or(self.estimated_tokens, |usage| usage.input);
        put!(&mut out, r#"],"usage":{"prompt_tokens":"#, tokens, r#","total_tokens":"#, tokens, "}}");
        (count == self.inputs).then_some(out)
    }
}
