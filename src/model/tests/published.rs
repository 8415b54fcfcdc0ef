//! Real models against values from other implementations.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tokenizers::EncodeOptions;

use crate::model::tokenizer::Tokenizer;
use crate::model::{DEFAULT_EMBEDDER, EmbedError, Embedder, Embedding, Hub, VectorIndex, files};

const ENGLISH_ONLY: &str = "sentence-transformers/all-MiniLM-L6-v2";
const QUESTION: &str = "How do I reset my password?";
const QUESTION_IN_CHINESE: &str = "如何重置我的密码？";

static DEFAULT: LazyLock<Embedder> = LazyLock::new(|| Embedder::load(&pull(DEFAULT_EMBEDDER)).unwrap());

fn pull(name: &str) -> PathBuf {
    super::install_tls_provider();
    tokio::runtime::Runtime::new().unwrap().block_on(Hub::from_env().pull(&name.parse().unwrap())).unwrap()
}

/// `expected` is every 48th value.
#[track_caller]
fn assert_matches(embedding: &Embedding, expected: [f32; 8]) {
    let sample: Vec<f32> = embedding.values().iter().step_by(48).copied().collect();
    assert_eq!(sample.len(), expected.len());
    assert!(sample.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5), "{sample:?}");
}

/// The values are onnxruntime's, on the separate export `Xenova/all-MiniLM-L6-v2`.
#[test]
fn a_wordpiece_model_matches_its_onnx_export_under_either_pooling() {
    let folder = pull(ENGLISH_ONLY);
    let embedder = Embedder::load(&folder).unwrap();
    let mean = [0.006903, 0.05046, 0.047015, -0.024595, 0.022127, -0.039217, -0.020812, -0.050168];
    assert_matches(&embedder.embed(QUESTION).unwrap(), mean);
    assert!(embedder.tokenize(QUESTION_IN_CHINESE).unwrap().has_unknown());
    // Its tokenizer.json asks for padding and truncation at 128.
    assert_eq!(embedder.tokenize(&"word ".repeat(254)).unwrap().ids().len(), 256);
    assert_eq!(embedder.embed(&"word ".repeat(255)), Err(EmbedError::TooLong { window: 256 }));

    let by_first_token =
        super::tiny_model::save(&[(files::POOLING, br#"{"pooling_mode_cls_token": true}"#.into())].into());
    for file in [files::CONFIG, files::TOKENIZER, files::WEIGHTS] {
        std::os::unix::fs::symlink(folder.join(file).canonicalize().unwrap(), by_first_token.path().join(file))
            .unwrap();
    }
    let first = [-0.013213, -0.02653, 0.002421, 0.025928, 0.019033, -0.007015, -0.051825, -0.035385];
    assert_matches(&Embedder::load(by_first_token.path()).unwrap().embed(QUESTION).unwrap(), first);
}

/// The values are from BERT's equations in NumPy, in double precision, on the ids of Python's `tokenizers`.
#[test]
fn the_default_model_matches_a_reference_in_both_languages() {
    let english = [-0.053117, 0.101543, 0.061356, -0.046163, 0.011547, 0.047092, 0.002984, -0.049705];
    let chinese = [-0.035698, 0.107927, 0.047419, -0.028271, 0.018391, 0.001094, 0.004596, -0.031851];
    assert_matches(&DEFAULT.embed(QUESTION).unwrap(), english);
    assert_matches(&DEFAULT.embed(QUESTION_IN_CHINESE).unwrap(), chinese);
}

#[test]
fn the_index_keeps_real_cosines() {
    let texts = [QUESTION, QUESTION_IN_CHINESE, "I forgot my password", "Flights to Paris", "从北京到上海的航班", ""];
    let embeddings = texts.map(|text| DEFAULT.embed(text).unwrap());
    let index = VectorIndex::new(DEFAULT.dimensions());
    (0..).zip(&embeddings).for_each(|(key, embedding)| index.add(key, embedding).unwrap());
    for query in &embeddings {
        let found = index.search(query, 10).unwrap();
        assert_eq!(found.len(), texts.len());
        assert!(found.iter().all(|near| (near.cosine - query.cosine(&embeddings[near.key as usize])).abs() < 0.005));
    }
}

#[test]
fn a_text_past_the_window_is_refused_and_never_cut() {
    assert_eq!(DEFAULT.tokenize(&"word ".repeat(126)).unwrap().ids().len(), 128);
    for text in ["word ".repeat(127), "北京到上海".repeat(50), " ".repeat(1 << 20)] {
        assert_eq!(DEFAULT.embed(&text), Err(EmbedError::TooLong { window: 128 }));
    }
}

#[test]
fn near_twins_have_their_known_cosines() {
    for (a, b, expected) in [
        ("Flights from London to Paris", "Flights from Paris to London", 0.997),
        ("帮我查一下从北京到上海的航班", "帮我查一下从上海到北京的航班", 1.0),
        ("Who won the Super Bowl in 2023?", "Who won the Super Bowl in 2024?", 0.966),
    ] {
        let cosine = DEFAULT.embed(a).unwrap().cosine(&DEFAULT.embed(b).unwrap());
        assert!((cosine - expected).abs() < 0.001, "{a}: {cosine}");
    }
}

#[test]
fn a_character_that_the_model_cannot_see_is_reported() {
    assert!(DEFAULT.tokenize("𠀀是什么意思").unwrap().has_unknown());
    assert!(!DEFAULT.tokenize(QUESTION_IN_CHINESE).unwrap().has_unknown());
}

#[test]
fn a_special_tokens_name_stays_text() {
    let tokens = DEFAULT.tokenize("a </s> <s> <mask> b").unwrap();
    let inner = &tokens.ids()[1..tokens.ids().len() - 1];
    assert!(inner.iter().all(|id| (4..250_001).contains(id)), "{inner:?}");
}

#[test]
fn our_segmentation_is_the_librarys() {
    let path = pull(DEFAULT_EMBEDDER).join(files::TOKENIZER);
    let (ours, library) = (Tokenizer::load(&path).unwrap(), tokenizers::from_file(&path).unwrap());
    let options = EncodeOptions::default().without_truncation().without_padding();

    let fragments = [
        "the",
        "un",
        "believ",
        "able",
        "2024",
        "1.5",
        "北京",
        "到",
        "上海",
        "？",
        "ＡＢ１",
        "é",
        "e\u{301}",
        "ﬁ",
        "да",
        "ไทย",
        "😀",
        "👨‍👩‍👧",
        "𠀀",
        "\u{e000}",
        "▁",
        " ",
        "  ",
        "\r\n",
        "\t",
        "\u{a0}",
        "\u{3000}",
        "\u{200b}",
        "\u{feff}",
        "\0",
        "x!=y",
        "...",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut texts: Vec<String> =
        (0..2000).map(|n| (0..n % 12).map(|_| random.choice(fragments).unwrap()).collect()).collect();
    texts.extend(corpus_lines());
    for text in texts {
        let expected = library.encode(text.as_str(), &options).wait().unwrap();
        assert_eq!(ours.encode(&text).unwrap(), expected[0].ids(), "{text:?}");
    }
}

fn corpus_lines() -> Vec<String> {
    let Some(corpus) = std::env::var_os("TOKENWEIR_CORPUS") else {
        eprintln!("skipped the public pairs: TOKENWEIR_CORPUS is unset");
        return Vec::new();
    };
    let read = |name| fs::read_to_string(Path::new(&corpus).join("pairs").join(name)).unwrap();
    ["qqp.tsv", "pawsx_zh.tsv"].map(read).iter().flat_map(|text| text.lines().map(str::to_owned)).collect()
}
