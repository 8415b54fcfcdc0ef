//! Who may call, and what they may call.

use ring::digest::{SHA256, digest};

use crate::support::*;

#[tokio::test]
async fn a_missing_or_wrong_key_gets_401() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    for call in [gateway.chat(), gateway.get("/v1/models")] {
        call.clone().without_key().send().await.assert_error(401);
        for key in ["", "wrong", &SHOP_KEY[..SHOP_KEY.len() - 1], &format!("{SHOP_KEY}x"), MAIN_KEY] {
            call.clone().key(key).send().await.assert_error(401);
        }
    }
    assert_eq!(main.received(), 0);
}

#[tokio::test]
async fn the_key_is_checked_before_the_body_is_read() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top("body_timeout: 1h").start().await;
    let mut client = RawClient::connect(&gateway).await;
    client.send("POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100000\r\n\r\n").await;
    assert_eq!(client.status().await, 401);
}

#[tokio::test]
async fn a_key_may_be_hashed_and_named() {
    let hash = format!("sha256:{}", hex::encode(digest(&SHA256, b"lab-nightly-key")));
    let main = sound_provider().await;
    let lab = format!(r#"lab: {{ keys: [lab-plain-key, {{ name: nightly, key: "{hash}" }}] }}"#);
    let gateway = Setup::standard(&main).other_tenant(&lab).start().await;
    let response = gateway.chat().key("lab-nightly-key").send().await;
    assert_fields(&gateway.log_of(response.assert_answered()).await, json!({"tenant": "lab", "key": "nightly"}));
    gateway.chat().key("lab-plain-key").send().await.assert_answered();
    gateway.chat().key(&hash).send().await.assert_error(401);
}

#[tokio::test]
async fn a_tenant_may_call_only_its_models() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).tenant(r#"models: ["small-*"]"#).start().await;
    for endpoint in Endpoint::ALL {
        gateway.call(endpoint).model("small-1").send().await.assert_answered();
        gateway.call(endpoint).model("large-1").send().await.assert_error(403);
    }
    assert_eq!(main.received(), 4);
}

#[tokio::test]
async fn a_tenants_providers_bind_targets_and_fallbacks() {
    let (main, backup) = (provider(|request| Fault::Overloaded.reply(request)).await, sound_provider().await);
    let setup = Setup::with_backup(&main, &backup).tenant("providers: [main]");
    let setup = setup.other_tenant("lab: { keys: [lab-key], providers: [backup] }");
    let gateway = setup.first_route("{ model: elsewhere, targets: [{ provider: backup }] }").start().await;

    assert_eq!(gateway.chat().key("lab-key").send().await.assert_answered().provider(), "backup");
    assert_eq!(main.received(), 0);
    gateway.chat().send().await.assert_error(503);
    gateway.chat().model("elsewhere").send().await.assert_error(403);
    assert_eq!(backup.received(), 1);
}

#[tokio::test]
async fn the_model_list_is_the_tenants_own() {
    let main = sound_provider().await;
    let setup = Setup::new(
        r#"
        providers:
          main: { url: "${MAIN}", key: "${MAIN_KEY}" }
        routes:
          - { model: small, targets: [{ provider: main }] }
          - { model: large, targets: [{ provider: main }] }
          - { model: small-preview, when: { tenant: [lab] }, targets: [{ provider: main }] }
        tenants:
          shop: { keys: ["${SHOP_KEY}"], models: ["small*"] }
          lab: { keys: [lab-key] }
        "#,
    );
    let gateway = setup.url("MAIN", &main).start().await;
    for (key, expected) in [(SHOP_KEY, vec!["small"]), ("lab-key", vec!["large", "small", "small-preview"])] {
        let list = gateway.get("/v1/models").key(key).send().await.json();
        assert_eq!(list["object"], "list");
        let mut models: Vec<_> =
            list["data"].as_array().unwrap().iter().map(|model| model["id"].as_str().unwrap()).collect();
        models.sort_unstable();
        assert_eq!(models, expected);
    }
}

#[tokio::test]
async fn the_models_list_binds_a_fallback_unless_it_grants_an_alias() {
    let (main, backup) = (provider(|request| Fault::ServerError.reply(request)).await, sound_provider().await);
    let alias =
        "{ model: alias, targets: { provider: main, model: cheap }, fallback: { provider: backup, model: dear } }";
    let setup =
        Setup::standard(&main).backup(&backup).route("fallback: { provider: backup, model: dear }").first_route(alias);
    let setup = setup.tenant("models: [cheap]").other_tenant("lab: { keys: lab-key, models: [alias] }");
    let gateway = setup.other_tenant("rich: { keys: rich-key, models: [cheap, dear] }").start().await;
    gateway.chat().model("cheap").send().await.assert_error(500);
    assert_eq!(backup.received(), 0);
    gateway.chat().key("rich-key").model("cheap").send().await.assert_answered();
    gateway.chat().key("lab-key").model("alias").send().await.assert_answered();
}
