//! Which route a call takes, and which of its targets.

use crate::support::*;

/// The model that the provider was asked for, which names the route taken.
async fn routed(provider: &Simulator, call: Call) -> Value {
    call.send().await.assert_answered();
    last_request(provider).json()["model"].take()
}

#[tokio::test]
async fn the_first_route_whose_glob_matches_wins() {
    let main = sound_provider().await;
    let setup = Setup::new(
        r#"
        providers:
          main: { url: "${MAIN}", key: "${MAIN_KEY}" }
        routes:
          - { model: gpt-4o, targets: [{ provider: main, model: exact }] }
          - { name: family, model: "gpt-*", targets: [{ provider: main }] }
          - { model: "*-mini", targets: [{ provider: main, model: mini }] }
          - { model: 通义, targets: [{ provider: main, model: qwen }] }
        "#,
    );
    let gateway = setup.url("MAIN", &main).start().await;
    for (asked, sent, route) in [
        ("gpt-4o", "exact", "gpt-4o"),
        ("gpt-5-mini", "gpt-5-mini", "family"),
        ("org/o4-mini", "mini", "*-mini"),
        ("通义", "qwen", "通义"),
    ] {
        let response = gateway.chat().model(asked).send().await;
        assert_fields(&gateway.log_of(response.assert_answered()).await, json!({"route": route}));
        assert_eq!(last_request(&main).json()["model"], sent);
    }
    let unknown = gateway.chat().model("claude").send().await;
    assert_contains(&unknown.assert_error(404), "claude");
    assert_eq!(unknown.json()["error"]["code"], "model_not_found");
    assert_eq!(main.received(), 4);
}

#[tokio::test]
async fn conditions_choose_between_routes() {
    let main = sound_provider().await;
    let mut setup = Setup::standard(&main).other_tenant("lab: { keys: [lab-key] }");
    for (name, when) in [
        ("lab", "tenant: [lab]"),
        ("beta", r#"header: { X-Stage: "beta-*" }"#),
        ("long", "min_prompt_tokens: 1000"),
        ("tools", "tools: true"),
        ("images", "images: true"),
        ("short-test", "max_prompt_tokens: 100, header: { x-stage: test }"),
    ] {
        let targets = format!("[{{ provider: main, model: {name} }}]");
        setup = setup.first_route(&format!("{{ name: {name}, model: chat, when: {{ {when} }}, targets: {targets} }}"));
    }
    let gateway = setup.start().await;
    let picture = "data:image/png;base64,QUJD";
    let responses_picture = json!([{"role": "user", "content": [{"type": "input_image", "image_url": picture}]}]);
    for (call, route) in [
        (gateway.chat(), "chat"),
        (gateway.chat().key("lab-key"), "lab"),
        (gateway.chat().header("x-stage", "beta-2"), "beta"),
        (gateway.chat().header("x-stage", "live"), "chat"),
        (gateway.chat().saying("many words ".repeat(2000)), "long"),
        (gateway.chat().header("x-stage", "test"), "short-test"),
        (gateway.chat().header("x-stage", "test").saying("many words ".repeat(150)), "chat"),
        (gateway.chat().with(json!({"tools": [{"type": "function", "function": {"name": "f"}}]})), "tools"),
        (gateway.chat().with(json!({"tools": []})), "chat"),
        (gateway.chat().saying(json!([{"type": "image_url", "image_url": {"url": picture}}])), "images"),
        (gateway.call(Responses).with(json!({"input": responses_picture})), "images"),
        (gateway.chat().saying(r#"What does "type":"image_url" mean?"#), "chat"),
    ] {
        assert_eq!(routed(&main, call).await, route);
    }
}

#[tokio::test]
async fn targets_share_the_load_by_weight() {
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let route = "{ model: chat, targets: [{ provider: main, weight: 4 }, { provider: backup, weight: 1 }] }";
    let gateway = Setup::standard(&main).backup(&backup).first_route(route).start().await;
    for _ in 0..300 {
        gateway.chat().send().await.assert_answered();
    }
    // Five standard deviations either side of 60.
    assert!((25..=95).contains(&backup.received()), "the light target took {} of 300", backup.received());
}

#[tokio::test]
async fn fallbacks_are_tried_in_order_after_every_target() {
    let main = provider(|request| match request.json()["model"].as_str() {
        Some("e" | "f") => openai::answer(request),
        _ => Fault::Overloaded.reply(request),
    })
    .await;
    let list =
        |models: &str| models.chars().map(|model| json!({"provider": "main", "model": model})).collect::<Value>();
    let route = json!({"model": "chat", "targets": list("ab"), "fallback": list("cdef")});
    let gateway = Setup::standard(&main).first_route(&route.to_string()).start().await;
    gateway.chat().send().await.assert_answered();
    let order: String =
        main.requests().iter().map(|request| request.json()["model"].as_str().unwrap().to_owned()).collect();
    assert!(["abcde", "bacde"].contains(&order.as_str()), "{order}");
}
