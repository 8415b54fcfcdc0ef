//! The commands other than `serve -c` and `check`.

use crate::support::*;

/// The text between `start` and the next quote or line end.
fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.split_once(start)?.1.split(['"', '\'', '\n']).next()
}

#[tokio::test]
async fn a_new_key_works_against_its_hash() {
    let new_key = async || Setup::new("").run_as(&["key", "new"]).await.output;
    let (printed, again) = (new_key().await, new_key().await);
    let (key, hash) = (after(&printed, "key: ").unwrap(), after(&printed, "hash: ").unwrap());
    assert!(key.starts_with("tw-") && key.len() >= 25 && hash.starts_with("sha256:"), "{printed}");
    assert_lacks(&again, key);

    let main = sound_provider().await;
    let gateway = Setup::standard(&main).other_tenant(&format!(r#"lab: {{ keys: ["{hash}"] }}"#)).start().await;
    gateway.chat().key(key).send().await.assert_answered();
}

#[tokio::test]
async fn serve_upstream_needs_no_file_and_takes_a_key_from_the_environment() {
    let main = sound_provider().await;
    for (setup, sent) in
        [(Setup::new(""), "Bearer sk-client"), (Setup::new("").env("OPENAI_API_KEY", "sk-ours"), "Bearer sk-ours")]
    {
        let gateway = setup.start_as(&["serve", "--upstream", &main.url(), "--listen", "127.0.0.1:0"]).await;
        gateway.chat().model("any").key("sk-client").streamed().send().await.assert_answered();
        assert_eq!(last_request(&main).header("authorization"), Some(sent));
    }
}

#[tokio::test]
async fn serve_says_so_when_its_port_is_taken() {
    let main = sound_provider().await;
    let served = Setup::standard(&main).top(&format!("listen: {}", main.address())).run("serve", &[]).await;
    assert!(!served.succeeded);
    assert_contains(&served.output, &main.address().to_string());
    assert_lacks(&served.output, "listening on");
}

#[tokio::test]
async fn explain_shows_the_route_targets_and_limits_without_calling_anyone() {
    let main = sound_provider().await;
    let with_tools = json!({"model": "chat", "messages": [], "tools": [{"type": "function"}]});
    let setup = Setup::with_backup(&main, &main)
        .route("name: usual-route")
        .target("model: gpt-real")
        .first_route(
            "{ name: beta-route, model: chat, when: { header: { x-stage: beta } }, targets: [{ provider: main }] }",
        )
        .first_route("{ name: tools-route, model: chat, when: { tools: true }, targets: [{ provider: main }] }")
        .tenant("limits: { requests: 617/min }")
        .file("body.json", with_tools.to_string());
    for (arguments, expected) in [
        (&["--model", "chat"][..], &["usual-route", "main", "gpt-real", "backup", "617"][..]),
        (&["--model", "chat", "--header", "x-stage: beta"], &["beta-route"]),
        (&["--body", "body.json", "--path", "/v1/chat/completions"], &["tools-route"]),
    ] {
        let explained = setup.run("explain", &[&["--tenant", "shop"], arguments].concat()).await;
        assert!(explained.succeeded, "{explained:?}");
        expected.iter().for_each(|part| assert_contains(&explained.output, part));
        assert_eq!(explained.output.contains("gpt-real"), expected.contains(&"gpt-real"), "{explained:?}");
        assert_lacks(&explained.output, MAIN_KEY);
    }
    assert!(!setup.run("explain", &["--tenant", "nobody", "--model", "chat"]).await.succeeded);
    assert_eq!(main.received(), 0);
}

#[tokio::test]
async fn the_demo_prints_a_call_that_keeps_working_past_its_flaky_provider() {
    let demo = Setup::new("")
        .env("TMPDIR", ".")
        .start_as(&["demo", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])
        .await;
    let printed = eventually("the commands to try", async || {
        Some(demo.stdout().replace("\": \"", "\":\"")).filter(|printed| printed.contains(r#""model":""#))
    })
    .await;
    assert_contains(&printed, &format!("{}{}", demo.url, Chat.path()));
    let call = demo.chat().model(after(&printed, r#""model":""#).unwrap());
    let call = call.key(after(&printed, "Bearer ").unwrap_or("unused"));
    eventually("a call that failed over", async || {
        let response = call.clone().streamed().send().await;
        assert!(response.status == 200 && response.text().ends_with("data: [DONE]\n\n"), "{response}");
        (response.header("x-tokenweir-attempts") != "1").then_some(())
    })
    .await;
    assert_eq!(demo.admin("/healthz").await.status, 200);
}
