use super::tiny_model::{Files, WINDOW, bert, roberta, save, with};
use crate::model::{EmbedError, Embedder, files};

fn load(files: &Files) -> Embedder {
    Embedder::load(save(files).path()).unwrap()
}

#[test]
fn roberta_counts_positions_from_past_the_padding_id() {
    let (bert, roberta) = (load(&bert()), load(&roberta()));
    assert_eq!(roberta.window(), WINDOW);
    assert_eq!(roberta.embed("a b b a a b").unwrap(), bert.embed("a b b a a b").unwrap());
    assert_ne!(roberta.embed("a b").unwrap(), roberta.embed("b a").unwrap());
}

#[test]
fn the_sentence_config_sets_case_and_narrows_the_window() {
    let config = "\u{feff}{\"max_seq_length\": 4,\r\n\"do_lower_case\": true}";
    let embedder = load(&with(bert(), files::SENTENCE_CONFIG, config));
    assert_eq!(embedder.tokenize("A b").unwrap().ids(), [0, 4, 5, 1]);
    assert_eq!(embedder.embed("a b a"), Err(EmbedError::TooLong { window: 4 }));
    assert_eq!(load(&with(bert(), files::SENTENCE_CONFIG, r#"{"max_seq_length": 99}"#)).window(), WINDOW);
}

#[test]
fn the_identity_follows_the_content_and_not_the_folder() {
    let identity = |files: Files| load(&files).identity().to_owned();
    let mut retrained = bert()[files::WEIGHTS].clone();
    *retrained.last_mut().unwrap() ^= 1;
    assert_eq!(identity(bert()), identity(bert()));
    assert_ne!(identity(bert()), identity(with(bert(), files::WEIGHTS, retrained)));
    assert_ne!(identity(bert()), identity(with(bert(), files::POOLING, r#"{"pooling_mode": "cls"}"#)));
}

#[test]
fn a_model_that_would_give_wrong_vectors_is_refused_with_the_cause() {
    let config = String::from_utf8(bert()[files::CONFIG].clone()).unwrap();
    for (file, content, cause) in [
        (files::WEIGHTS, "version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (files::CONFIG, &config.replace("16", "32"), "disagrees with config.json"),
        (files::CONFIG, r#"{"model_type": "mpnet"}"#, "mpnet"),
        (files::CONFIG, r#"{"model_type": "bert", "hidden_act": "relu"}"#, "relu"),
        (files::POOLING, r#"{"pooling_mode_max_tokens": true}"#, "max_tokens"),
        (files::MODULES, r#"[{"type": "sentence_transformers.models.Dense"}]"#, "Dense"),
        (files::MODULES, r#"[{"type": "sentence_transformers.models.Pooling"}]"#, files::POOLING),
        (files::TOKENIZER, "{", "tokenizer.json is damaged"),
    ] {
        let error = Embedder::load(save(&with(bert(), file, content)).path()).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
