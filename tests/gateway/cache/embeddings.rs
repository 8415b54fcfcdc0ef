//! Batches are cached input by input.

use super::*;

fn embed(gateway: &Gateway, input: Value) -> Call {
    gateway.call(Embeddings).with(json!({"input": input}))
}

#[tokio::test]
async fn a_batch_asks_only_for_what_is_missing_and_keeps_its_order() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    for format in ["float", "base64"] {
        let embed = |input| embed(&gateway, input).with(json!({"encoding_format": format}));
        let uncached = expect("bypass", embed(json!(["b", "a", "c"])).header("cache-control", "no-store")).await.json();
        expect("miss", embed(json!(["a"]))).await;
        let mixed = expect("miss", embed(json!(["b", "a", "c"]))).await.json();
        assert_eq!(last_request(&main).json()["input"], json!(["b", "c"]));
        assert_eq!(mixed["data"], uncached["data"]);

        let again = expect("hit", embed(json!(["b", "a", "c"]))).await.json();
        assert_eq!(again, mixed);
        let alone = expect("hit", embed(json!("c"))).await.json();
        assert_fields(&alone["data"][0], json!({"index": 0, "embedding": uncached["data"][2]["embedding"]}));
        let repeated = expect("hit", embed(json!(["a", "a"]))).await.json();
        assert_fields(&repeated["data"][1], json!({"index": 1, "embedding": uncached["data"][1]["embedding"]}));
    }
}

#[tokio::test]
async fn a_list_of_token_ids_is_one_input() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    expect("miss", embed(&gateway, json!([1, 2]))).await;
    expect("miss", embed(&gateway, json!([2, 1]))).await;
    assert_eq!(expect("hit", embed(&gateway, json!([[2, 1], [1, 2]]))).await.json()["data"][1]["index"], 1);
}

#[tokio::test]
async fn vectors_of_two_models_are_never_mixed() {
    let main = provider(|request| match request.sequence {
        0 => openai::answer(request),
        _ => openai::error(500, "server_error", "Down."),
    });
    let (main, backup) = (main.await, sound_provider().await);
    let gateway =
        cached(&main, EXACT).backup(&backup).route("fallback: { provider: backup, model: lesser }").start().await;
    expect("miss", embed(&gateway, json!(["a"]))).await;
    assert_eq!(expect("miss", embed(&gateway, json!(["a", "b"]))).await.json()["model"], "lesser");
    assert_eq!(last_request(&backup).json()["input"], json!(["a", "b"]));
}

#[tokio::test]
async fn a_batch_is_whole_when_a_canary_answers() {
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let canary = "canary: { target: { provider: backup }, share: 50% }";
    let gateway = cached(&main, EXACT).backup(&backup).route(canary).start().await;
    for serial in 0..60 {
        let known = format!("known {serial}");
        embed(&gateway, json!([known])).send().await;
        let batch = expect("miss", embed(&gateway, json!([known, format!("new {serial}")]))).await.json();
        assert_eq!(batch["data"].as_array().unwrap().len(), 2);
    }
    assert!(backup.requests().iter().any(|request| request.json()["input"][0].to_string().contains("new")));
}
