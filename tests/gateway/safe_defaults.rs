//! Whose credential is spent, and on which paths.

use http::Method;

use crate::support::*;

const KEYLESS: &str = r#"
    providers:
      main:
        url: ${MAIN}
    routes:
      - model: "*"
        targets: [{ provider: main }]
"#;

fn keyless(main: &Simulator) -> Setup {
    Setup::new(KEYLESS).url("MAIN", main)
}

fn keyed_without_tenants(main: &Simulator) -> Setup {
    keyless(main).provider("key: ${MAIN_KEY}")
}

async fn echoing_provider() -> Simulator {
    provider(|request| Reply::json(200, json!({"path": request.path}).to_string())).await
}

#[tokio::test]
async fn with_no_tenants_and_no_key_the_clients_credential_goes_on() {
    let main = sound_provider().await;
    let gateway = keyless(&main).start().await;
    let call = gateway.call(Responses).key("sk-my-own").header("openai-project", "mine");
    call.with(json!({"previous_response_id": "resp_mine"})).send().await.assert_answered();
    let request = last_request(&main);
    assert_eq!(
        (request.header("authorization"), request.header("openai-project")),
        (Some("Bearer sk-my-own"), Some("mine"))
    );
}

#[tokio::test]
async fn with_no_tenants_and_no_key_every_path_passes_through() {
    let main = echoing_provider().await;
    let gateway = keyless(&main).start().await;
    let upload = vec![0xff_u8; 200_000];
    for (method, path, body) in [
        (Method::GET, "/v1/models", &[][..]),
        (Method::DELETE, "/v1/responses/resp_1", &[]),
        (Method::POST, "/v1/files", &upload),
    ] {
        let call = gateway.request(method.clone(), &format!("{path}?limit=2")).key("sk-my-own").body(body.to_vec());
        assert_eq!(call.send().await.json()["path"], path);
        let request = last_request(&main);
        assert_eq!(
            (request.query.as_deref(), request.header("authorization")),
            (Some("limit=2"), Some("Bearer sk-my-own"))
        );
        assert!(request.method == method && request.body == body);
    }
}

#[tokio::test]
async fn a_forwarded_credential_may_not_have_a_second_provider() {
    let main = sound_provider().await;
    let providers = "providers: { main: { url: '${MAIN}' }, backup: { url: '${MAIN}' } }";
    for route in [
        "{ model: chat, targets: [{ provider: main }, { provider: backup }] }",
        "{ model: chat, targets: [{ provider: main }], fallback: [{ provider: backup }] }",
    ] {
        let checked = Setup::new(&format!("{providers}\nroutes: [{route}]")).url("MAIN", &main).run("check", &[]).await;
        assert!(!checked.succeeded, "{checked:?}");
        assert_contains(&checked.output, "tokenweir.yaml:");
    }
}

#[tokio::test]
async fn one_clients_account_trouble_passes_through_and_costs_no_health() {
    let main = provider(|request| match request.json()["status"].as_u64() {
        Some(status) => openai::error(status as u16, "your_account", "It is your account."),
        None => openai::answer(request),
    })
    .await;
    let gateway = keyless(&main).provider("ejection: { after: 1, for: 1h }").start().await;
    for status in [401, 402, 403, 429] {
        let response = gateway.chat().with(json!({"status": status})).send().await;
        assert_eq!(response.assert_error(status), "It is your account.");
        assert_ne!(gateway.metric("tokenweir_instance_up", &[]).await, Some(0.0), "after {status}");
    }
    assert_eq!(main.received(), 4);
}

#[tokio::test]
async fn with_tenants_or_a_key_the_clients_credential_stays_here() {
    let main = sound_provider().await;
    let ours = format!("Bearer {MAIN_KEY}");
    for (setup, authorization) in [
        (keyless(&main).top(r#"tenants: { shop: { keys: ["${SHOP_KEY}"] } }"#), None),
        (keyed_without_tenants(&main), Some(ours.as_str())),
    ] {
        setup.start().await.chat().send().await.assert_answered();
        assert_eq!(last_request(&main).header("authorization"), authorization);
    }
}

#[tokio::test]
async fn with_tenants_or_a_key_account_wide_paths_are_not_served() {
    let main = echoing_provider().await;
    for setup in [Setup::standard(&main), keyed_without_tenants(&main)] {
        let gateway = setup.start().await;
        for path in ["/v1/files", "/v1/batches", "/v1/responses/resp_1", "/v1/vector_stores", "/v1/fine_tuning/jobs"] {
            gateway.get(path).send().await.assert_error(404);
            gateway.post(path, Chat.body().to_string()).send().await.assert_error(404);
        }
        // A GET here lists the account's stored completions.
        assert!([404, 405].contains(&gateway.get(Chat.path()).send().await.status));
    }
    assert_eq!(main.received(), 0);
}

#[tokio::test]
async fn a_route_opens_the_paths_it_names_and_no_others() {
    let main = echoing_provider().await;
    let route =
        r#"{ paths: ["/v1/files*"], when: { tenant: [shop] }, foreign_ids: true, targets: [{ provider: main }] }"#;
    let gateway = Setup::standard(&main).first_route(route).other_tenant("lab: { keys: [lab-key] }").start().await;
    assert_eq!(gateway.get("/v1/files/file-1").send().await.json()["path"], "/v1/files/file-1");
    assert_eq!(last_request(&main).header("authorization"), Some(format!("Bearer {MAIN_KEY}").as_str()));

    gateway.get("/v1/batches").send().await.assert_error(404);
    gateway.get("/v1/files").without_key().send().await.assert_error(401);
    gateway.get("/v1/files").key("lab-key").send().await.assert_error(404);
    for path in ["/v1/files/../batches", "/v1/files/%2e%2e/batches", "/v1/files%2F..%2Fbatches"] {
        let status = RawClient::begin(&gateway, &format!("GET {path}"), &[]).await.status().await;
        assert!([400, 404].contains(&status), "{path} got {status}");
    }
    assert_eq!(main.received(), 1);
}

#[tokio::test]
async fn an_unguarded_key_is_not_offered_to_the_network_unless_anonymous_is_set() {
    let main = sound_provider().await;
    let exposed = keyed_without_tenants(&main).top("listen: 0.0.0.0:0");
    let served = exposed.run("serve", &[]).await;
    assert!(!served.succeeded);
    assert_contains(&served.output, "anonymous");
    let checked = exposed.top("anonymous: true").run("check", &[]).await;
    assert!(checked.succeeded, "{checked:?}");
}

#[tokio::test]
async fn a_web_page_cannot_spend_an_unguarded_key_on_loopback() {
    let main = sound_provider().await;
    let gateway = keyed_without_tenants(&main).top("cors: { origins: [https://app.example] }").start().await;
    let call = || gateway.chat().without_key();
    for (header, value) in [
        ("origin", "https://other.example"),
        ("origin", "null"),
        ("host", "rebound.example:8080"),
        ("host", "localhost.rebound.example"),
        ("host", "127.0.0.1.rebound.example"),
    ] {
        call().header("content-type", "text/plain").header(header, value).send().await.assert_error(403);
    }
    assert_eq!(main.received(), 0);
    for (header, value) in [("origin", "https://app.example"), ("host", "localhost:8080"), ("host", "[::1]:8080")] {
        call().header(header, value).send().await.assert_answered();
    }
}
