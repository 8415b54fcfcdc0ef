//! A whole model of a few kilobytes, with random weights.

use std::collections::BTreeMap;
use std::fs;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use tempfile::TempDir;

use crate::model::files;

pub type Files = BTreeMap<&'static str, Vec<u8>>;

pub const WINDOW: usize = 8;
const WIDTH: usize = 8;

pub fn bert() -> Files {
    model("bert", "", 0)
}

/// The same function as [`bert`], laid out as RoBERTa is.
pub fn roberta() -> Files {
    model("roberta", "roberta.", 2)
}

pub fn save(files: &Files) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

pub fn with(mut files: Files, name: &'static str, content: impl Into<Vec<u8>>) -> Files {
    files.insert(name, content.into());
    files
}

fn model(model_type: &str, prefix: &str, unused_positions: usize) -> Files {
    let config = json!({
        "model_type": model_type, "hidden_size": WIDTH, "intermediate_size": 16, "num_attention_heads": 2,
        "num_hidden_layers": 1, "max_position_embeddings": WINDOW + unused_positions, "pad_token_id": 1,
    });
    let tokenizer = json!({
        "added_tokens": [
            { "id": 0, "content": "<s>", "special": true },
            { "id": 1, "content": "</s>", "special": true },
            { "id": 2, "content": "<unk>", "special": true },
        ],
        "pre_tokenizer": { "type": "Metaspace" },
        "model": {
            "unk_id": 2,
            "vocab": [["<s>", 0], ["</s>", 0], ["<unk>", 0], ["▁", -1], ["▁a", -1], ["▁b", -1]],
        },
    });
    Files::from([
        (files::CONFIG, config.to_string().into()),
        (files::TOKENIZER, tokenizer.to_string().into()),
        (files::WEIGHTS, weights(prefix, unused_positions)),
    ])
}

fn weights(prefix: &str, unused_positions: usize) -> Vec<u8> {
    let mut shapes = vec![
        ("embeddings.word_embeddings.weight".to_owned(), vec![6, WIDTH]),
        ("embeddings.position_embeddings.weight".to_owned(), vec![WINDOW + unused_positions, WIDTH]),
        ("embeddings.token_type_embeddings.weight".to_owned(), vec![1, WIDTH]),
        ("embeddings.LayerNorm.weight".to_owned(), vec![WIDTH]),
        ("embeddings.LayerNorm.bias".to_owned(), vec![WIDTH]),
    ];
    for (part, shape) in [
        ("attention.self.query", vec![WIDTH, WIDTH]),
        ("attention.self.key", vec![WIDTH, WIDTH]),
        ("attention.self.value", vec![WIDTH, WIDTH]),
        ("attention.output.dense", vec![WIDTH, WIDTH]),
        ("attention.output.LayerNorm", vec![WIDTH]),
        ("intermediate.dense", vec![16, WIDTH]),
        ("output.dense", vec![WIDTH, 16]),
        ("output.LayerNorm", vec![WIDTH]),
    ] {
        shapes.push((format!("encoder.layer.0.{part}.bias"), vec![shape[0]]));
        shapes.push((format!("encoder.layer.0.{part}.weight"), shape));
    }
    let fill = |(seed, (_, shape)): (u64, &(String, Vec<usize>))| {
        // Filled from the end, so that RoBERTa's extra positions come first and the rest are BERT's.
        let mut random = fastrand::Rng::with_seed(seed);
        let values: Vec<f32> = (0..shape.iter().product()).map(|_| random.f32() - 0.5).collect();
        values.into_iter().rev().flat_map(f32::to_le_bytes).collect()
    };
    let data: Vec<Vec<u8>> = (0..).zip(&shapes).map(fill).collect();
    let tensors = (shapes.into_iter().zip(&data))
        .map(|((name, shape), data)| (format!("{prefix}{name}"), TensorView::new(Dtype::F32, shape, data).unwrap()));
    safetensors::serialize(tensors, None).unwrap()
}
