//! How long an answer is served, and when a request goes past it.

use super::*;

#[tokio::test]
async fn an_entry_expires() {
    let main = counting_provider().await;
    let gateway = cached(&main, "cache: { ttl: 300ms }").start().await;
    expect("miss", gateway.chat()).await;
    eventually("a new answer", async || (gateway.chat().send().await.content() == "answer 1").then_some(())).await;
}

#[tokio::test]
async fn cache_control_is_obeyed() {
    let main = counting_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    let with = |directive| gateway.chat().header("cache-control", directive);
    expect("bypass", with("no-store")).await.assert_says("answer 0");
    expect("miss", gateway.chat()).await.assert_says("answer 1");
    expect("miss", with("private, No-Cache")).await.assert_says("answer 2");
    expect("hit", with("max-age=600")).await.assert_says("answer 2");
    eventually("the entry to age", async || (gateway.chat().send().await.header("age") != "0").then_some(())).await;
    expect("miss", with("max-age=1")).await.assert_says("answer 3");
    expect("miss", with("max-age=soon")).await.assert_says("answer 4");
}

#[tokio::test]
async fn questions_about_the_present_bypass_the_cache() {
    let main = sound_provider().await;
    let own_words = "{ model: own, targets: { provider: main }, cache: { bypass_words: [in stock, C++] } }";
    let gateway = cached(&main, EXACT).first_route(own_words).start().await;
    for text in ["What is the weather TODAY?", "And\nnow?", "今天天气怎么样", "查一下latest版本"] {
        expect("bypass", gateway.chat().saying(text)).await;
        expect("bypass", gateway.chat().saying(json!([{"type": "text", "text": text}]))).await;
        expect("bypass", stateless(&gateway, Responses).with(json!({"input": text}))).await;
        expect("miss", gateway.call(Embeddings).with(json!({"input": text}))).await;
    }
    expect("miss", gateway.chat().saying("Do you know why snow is white?")).await;
    expect("bypass", gateway.chat().model("own").saying("Is it in stock?")).await;
    expect("miss", gateway.chat().model("own").saying("What is C today?")).await;
}

#[tokio::test]
async fn admission_can_wait_for_several_sightings() {
    let main = sound_provider().await;
    let gateway = cached(&main, "cache: { admit_after: 3 }").start().await;
    for wanted in ["miss", "miss", "miss", "hit"] {
        expect(wanted, gateway.chat()).await;
        expect(wanted, gateway.call(Embeddings)).await;
    }
}

#[tokio::test]
async fn a_hot_entry_is_refreshed_before_it_expires() {
    let main = counting_provider().await;
    let gateway = cached(&main, "cache: { ttl: 1h, refresh: { hits: 2, before: 3599s 999ms } }").start().await;
    expect("miss", gateway.chat()).await;
    expect("hit", gateway.chat()).await.assert_says("answer 0");
    assert_eq!(main.received(), 1);
    eventually("a new answer", async || (expect("hit", gateway.chat()).await.content() == "answer 1").then_some(()))
        .await;
    let refresh =
        eventually("its line", async || gateway.log(1).await.into_iter().find(|line| line["cache"] == "refresh"));
    assert_fields(&refresh.await, json!({"tenant": "shop", "outcome": "ok", "attempts": 1}));
}

#[tokio::test]
async fn the_oldest_entries_make_room_within_the_cap() {
    let main = provider(|request| Answer::to(request).text("x".repeat(20_000)).reply()).await;
    let gateway = cached(&main, EXACT).top("cache: { memory: 200KB }").start().await;
    for number in 0..30 {
        expect("miss", gateway.chat().saying(number.to_string())).await;
    }
    let bytes = gateway.metric("tokenweir_cache_bytes", &[]).await.unwrap();
    assert!((100_000.0..=200_000.0).contains(&bytes), "{bytes}");
    expect("hit", gateway.chat().saying("29")).await;
    expect("miss", gateway.chat().saying("0")).await;
}
