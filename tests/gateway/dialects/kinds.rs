//! Each kind's URLs, credentials and quirks.

use super::*;

const ENTRA_TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJhdWQiOiJ0ZXN0In0.";
const CREDENTIAL_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// One provider and no tenants. `HOST` stands for the simulator's origin.
fn lone(simulator: &Simulator, settings: &str) -> Setup {
    let settings = settings.replace("HOST", &format!("http://{}", simulator.address()));
    Setup::new(&format!("providers:\n  main: {{ {settings} }}"))
}

fn target(request: &Request) -> String {
    [Some(&request.path), request.query.as_ref()].into_iter().flatten().cloned().collect::<Vec<_>>().join("?")
}

fn credentials(request: &Request) -> Vec<String> {
    CREDENTIAL_HEADERS.iter().filter_map(|name| Some(format!("{name}: {}", request.header(name)?))).collect()
}

#[tokio::test]
async fn each_kind_is_called_at_its_path_with_our_key_or_the_clients_in_its_header() {
    let main = any_vendor().await;
    for (settings, path, header) in [
        ("url: HOST/v1", "/v1/chat/completions", "authorization: Bearer"),
        ("kind: anthropic, url: HOST", "/v1/messages", "x-api-key:"),
        ("kind: gemini, url: HOST", "/v1beta/models/a%2Fb%3A0:streamGenerateContent?alt=sse", "x-goog-api-key:"),
        ("kind: bedrock, url: HOST", "/model/a%2Fb%3A0/converse-stream", "authorization: Bearer"),
        ("kind: azure, url: HOST", "/openai/v1/chat/completions", "api-key:"),
        (
            "kind: azure, url: HOST, api_version: v9",
            "/openai/deployments/a%2Fb%3A0/chat/completions?api-version=v9",
            "api-key:",
        ),
        (
            "kind: azure, url: 'HOST/openai/deployments/d?api-version=v9'",
            "/openai/deployments/d/chat/completions?api-version=v9",
            "api-key:",
        ),
        ("kind: azure, url: HOST, api_version: v9, api: responses", "/openai/responses?api-version=v9", "api-key:"),
    ] {
        for (own_key, sent) in [(", key: '${MAIN_KEY}'", MAIN_KEY), ("", SHOP_KEY)] {
            let gateway = lone(&main, &format!("{settings}{own_key}")).start().await;
            let [chat, messages] =
                [Dialect::Chat, Dialect::Anthropic].map(|client| ask(&gateway, client, "a/b:0", true));
            for call in [chat, messages.without_key().header("x-api-key", SHOP_KEY)] {
                let response = call.send().await;
                assert_eq!(response.status, 200, "{settings}: {response}");
                let request = last_request(&main);
                assert_eq!((&*target(&request), credentials(&request)), (path, vec![format!("{header} {sent}")]));
                assert_eq!(request.header("anthropic-version").is_some(), settings.contains("anthropic"));
            }
        }
    }
}

#[tokio::test]
async fn azure_takes_an_entra_token_and_embeddings() {
    let main = sound_provider().await;
    let gateway = lone(&main, &format!("kind: azure, url: HOST, api_version: v9, key: {ENTRA_TOKEN}")).start().await;
    gateway.call(Embeddings).model("small").send().await.assert_answered();
    let request = last_request(&main);
    assert_eq!(target(&request), "/openai/deployments/small/embeddings?api-version=v9");
    assert_eq!(credentials(&request), [format!("authorization: Bearer {ENTRA_TOKEN}")]);
    assert_contains(&gateway.chat().model("..").send().await.assert_error(400), "`model`");
}

#[tokio::test]
async fn embeddings_reach_gemini() {
    let main = provider(|_| Reply::json(200, r#"{"embeddings":[{"values":[0.5,1]},{"values":[2,3]}]}"#)).await;
    let gateway = lone(&main, "kind: gemini, url: HOST, key: '${MAIN_KEY}'").start().await;
    let answer = gateway.call(Embeddings).with(json!({"input": ["a", "b"]})).send().await.json();
    assert_eq!(answer["data"][1], json!({"object": "embedding", "index": 1, "embedding": [2, 3]}));
    assert_eq!(last_request(&main).path, "/v1beta/models/chat:batchEmbedContents");
}

#[tokio::test]
async fn a_messages_call_reaches_anthropic_byte_for_byte_with_its_version_and_betas() {
    let main = any_vendor().await;
    let gateway = Setup::standard(&main).provider("kind: anthropic").start().await;
    let body = r#"{ "zebra":1.0, "model":"m","max_tokens":9,"messages":[{"role":"user","content":"\u0048i"}]}"#;
    let call = gateway.post("/v1/messages?beta=true", body).header("anthropic-version", "2026-10-21");
    said(Dialect::Anthropic, &call.header("anthropic-beta", "one,two").send().await);
    let sent = last_request(&main);
    assert_eq!(sent.body, body);
    assert_eq!(
        [sent.header("anthropic-version"), sent.header("anthropic-beta")],
        [Some("2026-10-21"), Some("one,two")]
    );
}

#[tokio::test]
async fn bedrock_signs_with_the_environments_key_and_never_shows_it() {
    let main = provider(|request| match request.sequence {
        0 => Turn::default().reply(request),
        1 => {
            Reply::json(400, r#"{"message":"Bad: session\/token"}"#).header("x-amzn-errortype", "ValidationException:x")
        }
        _ => Reply::json(403, r#"{"message":"Expired"}"#).header("x-amzn-errortype", "ExpiredTokenException"),
    })
    .await;
    let setup = lone(&main, "kind: bedrock, url: HOST, region: eu-west-1").env("AWS_ACCESS_KEY_ID", "EXAMPLEKEYID");
    let gateway =
        setup.env("AWS_SECRET_ACCESS_KEY", "example-secret").env("AWS_SESSION_TOKEN", "session/token").start().await;
    gateway.chat().send().await.assert_answered();
    let sent = last_request(&main);
    let day = &sent.header("x-amz-date").unwrap()[..8];
    let opening = format!("AWS4-HMAC-SHA256 Credential=EXAMPLEKEYID/{day}/eu-west-1/bedrock/aws4_request");
    assert_contains(sent.header("authorization").unwrap(), &opening);
    assert_eq!(sent.header("x-amz-security-token"), Some("session/token"));
    assert_eq!(gateway.chat().send().await.assert_error(400), "Bad: [redacted]");
    assert_contains(&gateway.chat().send().await.assert_error(502), "rejected the gateway's key");
}

#[tokio::test]
async fn default_urls_are_the_vendors_and_mistakes_are_explained() {
    for (settings, succeeds, told) in [
        ("kind: openai", true, "https://api.openai.com/v1"),
        ("kind: anthropic", true, "https://api.anthropic.com/v1"),
        ("kind: gemini", true, "https://generativelanguage.googleapis.com/v1beta"),
        ("kind: bedrock, region: eu-west-1, key: k", true, "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("key: k", false, "no `url`"),
        ("kind: azure", false, "no `url`"),
        ("kind: bedrock, key: k", false, "no `region`"),
        ("kind: bedrock, region: eu-west-1", false, "no credentials"),
        ("kind: bedrock, region: a.example/, key: k", false, "not an AWS region"),
        ("kind: gemini, api: chat", false, "`api` means nothing"),
        ("url: 'http://127.0.0.1:1', quirks: mistrel", false, "mistral"),
    ] {
        // This command calls no provider.
        let done = Setup::new(&format!("providers:\n  main: {{ {settings} }}")).run("explain", &["--model", "m"]).await;
        assert_eq!(done.succeeded, succeeds, "{done:?}");
        assert_contains(&done.output, told);
    }
}

#[tokio::test]
async fn named_quirks_apply_also_in_the_clients_own_dialect() {
    let main = any_vendor().await;
    let gateway = Setup::standard(&main).provider("quirks: mistral").start().await;
    let result = json!([{"role": "tool", "tool_call_id": "toolu_0123456789", "content": "sun"}]);
    let fields = json!({"messages": result, "store": true, "max_completion_tokens": 9});
    gateway.chat().streamed().with(fields).send().await.assert_answered();
    let sent = last_request(&main).json();
    assert_fields(
        &sent,
        json!({"max_tokens": 9, "max_completion_tokens": null, "store": null, "stream_options": null}),
    );
    assert_eq!(sent["messages"][0]["tool_call_id"].as_str().unwrap().len(), 9);
    gateway.call(Responses).send().await.assert_answered();
    assert_eq!(last_request(&main).path, "/v1/chat/completions");
}

#[tokio::test]
async fn a_translated_stream_is_repeated_without_a_usage_option_that_is_refused() {
    let main = provider(|request| match request.json().get("stream_options") {
        Some(_) => openai::error(422, "invalid_request_error", "stream_options is not permitted"),
        None => Turn::default().reply(request),
    })
    .await;
    let gateway = Setup::standard(&main).start().await;
    for requests in [2, 3] {
        assert_eq!(said(Dialect::Anthropic, &ask(&gateway, Dialect::Anthropic, "m", true).send().await).text, TEXT);
        assert_eq!(main.received(), requests);
    }
}

#[tokio::test]
async fn models_are_listed_in_the_clients_shape_whoever_provides_them() {
    let main = provider(|request| {
        let list = match request.query.as_deref() {
            Some("pageSize=1000") => json!({"models": [{"name": "models/m"}]}),
            Some(_) => json!({"data": [{"type": "model", "id": "m"}]}),
            None if request.path.contains("claude") => json!({"data": [{"type": "model", "id": "m"}]}),
            None => json!({"data": [{"object": "model", "id": "m"}]}),
        };
        Reply::json(if credentials(request).is_empty() { 401 } else { 200 }, list.to_string())
    })
    .await;
    for settings in ["url: HOST/v1", "kind: anthropic, url: HOST/claude", "kind: gemini, url: HOST"] {
        for key in [", key: '${MAIN_KEY}'", ""] {
            let gateway = lone(&main, &format!("{settings}{key}")).start().await;
            let list = gateway.get("/v1/models");
            assert_fields(&list.clone().send().await.json()["data"][0], json!({"id": "m", "object": "model"}));
            let listed = list.header("anthropic-version", "2023-06-01").send().await.json();
            assert_fields(&listed["data"][0], json!({"id": "m", "type": "model"}));
        }
    }
}
