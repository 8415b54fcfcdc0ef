//! The default embedder and reranker.

use tokenweir::model::{DEFAULT_RERANKER, Hub, ModelSource, Reranker};

use super::*;

async fn pulled(source: &ModelSource) -> PathBuf {
    let _already_installed = tokenweir::server::crypto_provider().install_default();
    Hub::from_env().pull(source).await.unwrap()
}

#[tokio::test]
async fn the_quantized_reranker_is_near_the_scores_on_its_model_card() {
    let reranker = Reranker::load(&pulled(&DEFAULT_RERANKER.parse().unwrap()).await).unwrap();
    for (passage, published) in [
        ("Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.", 8.607),
        ("Berlin is well known for its museums.", -4.320),
    ] {
        let score = reranker.score(&reranker.pair("How many people live in Berlin?", passage).unwrap()).unwrap();
        assert!((score - published).abs() < 0.25, "{score}");
    }
    assert!(reranker.pair("出差住宿费的上限是多少？", EXPENSES).is_none());
    assert!(reranker.pair("Сколько дней отпуска положено сотрудникам?", LEAVE).is_none());
}

#[tokio::test]
async fn the_default_models_find_other_words_and_other_languages() {
    pulled(&DEFAULT_RERANKER.parse().unwrap()).await;
    let mut handbook = Handbook::new("rerank_deadline: 25s").await;
    handbook.models = pulled(&ModelSource::default()).await.parent().unwrap().to_str().unwrap().to_owned();
    assert_contains(&handbook.index().await, "newly embedded: 4");
    handbook.write("hr/leave.md", LEAVE.replace("16", "20"));
    assert_contains(&handbook.index().await, "newly embedded: 1");

    let gateway = handbook.routed("deadline: 28s").start().await;
    for (question, section) in
        [("What is the annual vacation allowance?", "Leave > Holidays"), ("育儿假有多少周？", "Leave > Parental leave")]
    {
        let received = gateway.chat().saying(question).send().await;
        assert_eq!((received.header(STATUS), &sources(&received)[0]["section"]), ("used", &json!(section)));
    }
    assert_eq!(handbook.reference(&gateway, "Write a limerick about an otter.").await, "");

    handbook.settings = NO_MODELS.into();
    handbook.index().await;
    let received = gateway.chat().saying(VPN_QUESTION).header("x-tokenweir-knowledge-min-version", "3").send().await;
    assert_eq!(received.header(STATUS), "failed");
    assert_contains(&gateway.stderr(), "built with another embedder");
}

#[tokio::test]
async fn keywords_serve_while_a_model_is_missing() {
    let mut handbook = Handbook::indexed(NO_MODELS).await;
    handbook.settings = "embedder: off, rerank: ./absent".into();
    let received = handbook.routed("").start().await.chat().saying(VPN_QUESTION).send().await;
    assert_eq!((received.header(STATUS), &sources(&received)[0]["file"]), ("partial", &json!("vpn.md")));
}
