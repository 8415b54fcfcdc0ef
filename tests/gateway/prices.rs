//! What calls cost, by `prices` and by a price list.

use crate::support::*;

const LIST: &str = r#"[
  {"id": "maker", "name": "Maker", "api_pattern": "https://api\\.maker\\.example", "model_match": {"starts_with": "mk-"},
   "models": [
     {"id": "mk-long", "match": {"or": [{"equals": "MK-Long"}, {"regex": "^mk-long-\\d{8}$"}]}, "prices": {
        "input_mtok": {"base": 3, "tiers": [{"start": 500, "price": 6}]}, "output_mtok": 15, "web_searches_kcount": 10}},
     {"id": "mk-cut", "match": {"starts_with": "mk-cut"}, "prices": [
        {"prices": {"input_mtok": 10, "output_mtok": 40}},
        {"constraint": {"start_date": "2020-06-10"}, "prices": {"input_mtok": 2, "output_mtok": 8, "requests_kcount": 5}},
        {"constraint": {"start_date": "2999-01-01"}, "prices": {"input_mtok": 1, "output_mtok": 1}}]},
     {"id": "mk-unknown", "match": {"equals": "mk-unknown"}, "prices": {}}]},
  {"id": "reseller", "name": "转售商", "api_pattern": "https://reseller\\.example", "fallback_model_providers": ["maker"],
   "models": [{"id": "mk-cut", "match": {"contains": "cut"}, "prices": {"input_mtok": 100, "output_mtok": 0}}]}
]"#;

async fn cost_of(gateway: &Gateway, model: &str) -> Value {
    gateway.log_of(&gateway.chat().model(model).send().await).await["cost_usd"].clone()
}

#[tokio::test]
async fn cached_prompt_tokens_cost_the_cached_price() {
    let usage =
        json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}});
    let body =
        json!({"choices": [{"index": 0, "message": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage});
    let main = provider(move |_| Reply::json(200, body.to_string())).await;
    let gateway = Setup::standard(&main)
        .top("prices: { chat: { input: 0.15, cached_input: 0.075, output: 0.60 } }")
        .start()
        .await;
    // 100 × 0.15 + 900 × 0.075 + 10 × 0.60
    assert_eq!(cost_of(&gateway, "chat").await, 0.0000885);
    assert_eq!(gateway.metric("tokenweir_cost_usd_total", &[("tenant", "shop")]).await, Some(0.0000885));
    assert_eq!(cost_of(&gateway, "unpriced").await, Value::Null);
}

#[tokio::test]
async fn anthropics_cache_writes_are_priced_by_how_long_they_are_kept() {
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 500,
        "cache_creation": {"ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 200}});
    let body = json!({"id": "msg_1", "type": "message", "role": "assistant", "model": "chat", "stop_reason": "end_turn",
        "content": [{"type": "text", "text": "Hi"}], "usage": usage});
    let main = provider(move |_| Reply::json(200, body.to_string())).await;
    let prices = "prices: { chat: { input: 3, cached_input: 0.3, cache_write: 3.75, cache_write_1h: 6, output: 15 } }";
    let gateway = Setup::standard(&main).provider("kind: anthropic").top(prices).start().await;
    // 100 × 3 + 1000 × 0.3 + 300 × 3.75 + 200 × 6 + 10 × 15
    assert_eq!(cost_of(&gateway, "chat").await, 0.003075);
}

#[tokio::test]
async fn the_most_specific_price_wins() {
    let main = charging_provider(1_000_000, 0).await;
    let prices = r#"prices: { "main/a": { input: 1, output: 0 }, a: { input: 2, output: 0 }, ab: { input: 3, output: 0 },
  "a*": { input: 4, output: 0 }, "abc*": { input: 5, output: 0 }, "org/b": { input: 6, output: 0, above: { 1000: { input: 7 } } } }"#;
    let gateway = Setup::standard(&main).top(prices).start().await;
    for (model, dollars) in [("a", 1), ("ab", 3), ("ax", 4), ("abcd", 5), ("org/b", 7)] {
        assert_eq!(cost_of(&gateway, model).await, dollars, "{model}");
    }
}

#[tokio::test]
async fn a_price_list_prices_by_provider_model_size_and_date() {
    let main = charging_provider(1000, 100).await;
    let setup = |list: &str| Setup::standard(&main).file("list.json", LIST).top(list);
    let gateway = setup("price_list: list.json").top("prices: { mk-cut-own: { input: 1, output: 0 } }").start().await;
    for (model, cost) in [
        ("mk-long", json!(0.0075)),
        ("mk-long-20270101", json!(0.0075)),
        ("mk-cut", json!(0.0078)),
        ("mk-cut-own", json!(0.001)),
        ("mk-unknown", Value::Null),
        ("other", Value::Null),
    ] {
        assert_eq!(cost_of(&gateway, model).await, cost, "{model}");
    }
    let resold = setup("price_list: { file: list.json, providers: { main: reseller } }").start().await;
    assert_eq!([cost_of(&resold, "mk-cut").await, cost_of(&resold, "mk-long").await], [0.1, 0.0075]);
}

fn checked_against(list: impl AsRef<[u8]>, url: &str, model: &str) -> Setup {
    let setup = Setup::standard(&url.to_owned()).target(&format!("model: {model}")).tenant("limits: { budget: 1/day }");
    setup.top("price_list: list.json").file("list.json", list)
}

#[tokio::test]
async fn a_price_list_is_read_however_it_was_saved_or_says_what_is_wrong() {
    let check =
        async |list: &[u8]| checked_against(list, "https://reseller.example/v1", "haircut").run("check", &[]).await;
    let utf16: Vec<_> = format!("\u{feff}{LIST}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for list in [format!("\u{feff}{}", LIST.replace('\n', "\r\n")).into_bytes(), utf16] {
        let checked = check(&list).await;
        assert!(checked.succeeded, "{checked:?}");
    }
    for (list, cause) in [
        ("", "is not a price list"),
        (&LIST[..200], "at line 4"),
        (&LIST.replace("15", "-15"), "numbers from zero up"),
        (&LIST.replace("{8}", "("), "not a regular expression"),
        ("[]", "`haircut` has no price"),
    ] {
        assert_contains(&check(list.as_bytes()).await.output, cause);
    }
}

#[tokio::test]
async fn the_published_price_list_is_understood() {
    let Some(corpus) = std::env::var_os("TOKENWEIR_CORPUS") else {
        return eprintln!("skipped: TOKENWEIR_CORPUS is not set");
    };
    let list = std::fs::read(std::path::Path::new(&corpus).join("wire/spec/genai-prices.json")).unwrap();
    let main = charging_provider(300_000, 1000).await;
    let gateway = Setup::standard(&main).file("list.json", list).top("price_list: list.json").start().await;
    for (model, cost) in [("gpt-4o-2024-08-06", 0.76), ("o3", 0.608), ("claude-sonnet-4-5-20250929", 1.8225)] {
        assert_eq!(cost_of(&gateway, model).await, cost, "{model}");
    }
}
