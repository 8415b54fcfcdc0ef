//! The shape of an encoder, from its `config.json`.

use std::num::NonZeroU16;
use std::path::Path;

use serde::Deserialize;

use crate::model::files::{self, LoadError};

#[derive(Debug)]
pub struct Architecture {
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    pub layers: usize,
    pub norm_epsilon: f32,
    /// RoBERTa counts positions from just past its padding token's id.
    pub first_position: usize,
    pub max_tokens: usize,
}

/// Read before the rest, so that another kind of model is not reported as a file with fields missing.
#[derive(Deserialize)]
struct Kind {
    model_type: String,
    hidden_act: Option<String>,
    position_embedding_type: Option<String>,
}

#[derive(Deserialize)]
struct Sizes {
    hidden_size: NonZeroU16,
    intermediate_size: NonZeroU16,
    num_attention_heads: NonZeroU16,
    num_hidden_layers: u16,
    max_position_embeddings: u16,
    layer_norm_eps: Option<f32>,
    pad_token_id: Option<u16>,
}

impl Architecture {
    pub fn read(folder: &Path) -> Result<Self, LoadError> {
        let path = folder.join(files::CONFIG);
        let kind: Kind = files::read_json(&path)?;
        let choices = [
            ("model_type", Some(&kind.model_type), &["bert", "roberta", "xlm-roberta"][..]),
            ("hidden_act", kind.hidden_act.as_ref(), &["gelu"]),
            ("position_embedding_type", kind.position_embedding_type.as_ref(), &["absolute"]),
        ];
        for (field, value, supported) in choices {
            if let Some(value) = value.filter(|value| !supported.contains(&value.as_str())) {
                return Err(LoadError::unsupported(&path, format!("{field} {value:?}")));
            }
        }

        let sizes: Sizes = files::read_json(&path)?;
        let (width, heads) = (usize::from(sizes.hidden_size.get()), usize::from(sizes.num_attention_heads.get()));
        if width % heads != 0 {
            return Err(LoadError::damaged(&path, "hidden_size is not a multiple of num_attention_heads"));
        }
        let first_position =
            if kind.model_type == "bert" { 0 } else { usize::from(sizes.pad_token_id.unwrap_or(1)) + 1 };
        Ok(Self {
            width,
            inner_width: sizes.intermediate_size.get().into(),
            heads,
            layers: sizes.num_hidden_layers.into(),
            norm_epsilon: sizes.layer_norm_eps.unwrap_or(1e-12),
            first_position,
            max_tokens: usize::from(sizes.max_position_embeddings).saturating_sub(first_position),
        })
    }
}
