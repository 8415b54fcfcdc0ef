//! What is the same request, and what is kept.

use super::*;

#[tokio::test]
async fn a_repeat_gets_the_same_bytes_and_costs_nothing() {
    let main = charging_provider(10, 5).await;
    for (endpoint, streamed) in Endpoint::modes() {
        let gateway = cached(&main, EXACT).start().await;
        let (call, before) = (stateless(&gateway, endpoint).streamed_if(streamed), main.received());
        let first = expect("miss", call.clone()).await;
        let second = expect("hit", call).await;
        assert_eq!(second.assert_answered().text(), first.text());
        assert_eq!(main.received(), before + 1);
        assert!(second.header("age").parse::<u64>().is_ok(), "{second}");
        assert_fields(&gateway.log_of(&first).await, json!({"cache": "miss", "input_tokens": 10, "outcome": "ok"}));
        assert_fields(
            &gateway.log_of(&second).await,
            json!({"cache": "hit", "input_tokens": 0, "output_tokens": 0, "attempts": 0, "outcome": "ok"}),
        );
        let saved = gateway.metric("tokenweir_cache_saved_tokens_total", &[("tenant", "shop"), ("kind", "input")]);
        assert_eq!(saved.await, Some(10.0));
    }
}
