//! A `*` in a target's `model`.

use super::*;

#[tokio::test]
async fn the_provider_is_asked_for_what_the_star_matched() {
    let vendors = any_vendor().await;
    let setup = PROVIDERS.iter().fold(every_kind(&vendors, ""), |setup, (name, ..)| {
        setup.first_route(&format!("{{ model: '{name}/*', targets: [{{ provider: {name}, model: 'v2-*' }}] }}"))
    });
    let gateway = setup.start().await;
    for (client, name, streamed) in pairs() {
        let received = ask(&gateway, client, &format!("{name}/small"), streamed).send().await;
        said(client, &received);
        let sent = last_request(&vendors);
        assert!(sent.json()["model"] == "v2-small" || sent.path.contains("/v2-small"), "{} {}", sent.path, sent.json());
        assert_eq!(gateway.log_of(&received).await["model"], "v2-small");
    }
}

#[tokio::test]
async fn such_a_model_is_listed_priced_and_cached() {
    let main = provider(|request| match request.path.ends_with("/models") {
        true => Reply::json(200, r#"{"data":[{"id":"gpt-small"},{"id":"other"}]}"#),
        false => Answer::to(request).reply(),
    })
    .await;
    let route = "{ model: 'ai/*', targets: [{ provider: main, model: 'gpt-*' }], cache: { match: exact } }";
    let setup = Setup::standard(&main).first_route(route).top("prices: { main/gpt-small: { input: 1, output: 1 } }");
    let gateway = setup.tenant("models: ['ai/*']").tenant("limits: { budget: 5/day }").start().await;
    let listed = gateway.get("/v1/models").send().await.json();
    assert_eq!(oracle::list(&listed["data"]).iter().map(|model| &model["id"]).collect::<Vec<_>>(), ["ai/small"]);
    for expected in ["miss", "hit"] {
        let received = gateway.chat().model("ai/small").send().await;
        assert_eq!(received.assert_answered().header("x-tokenweir-cache"), expected);
    }
    assert_contains(&gateway.chat().model("ai/large").send().await.assert_error(403), "gpt-large");
}

#[tokio::test]
async fn a_name_that_the_client_made_up_is_not_the_providers_fault() {
    let main = provider(|_| Reply::json(404, r#"{"error":{"code":"model_not_found","message":"No."}}"#)).await;
    let setup = Setup::standard(&main).provider("ejection: { after: 1 }").target("model: 'gpt-*'");
    let gateway = setup.start().await;
    assert_eq!(gateway.chat().send().await.status, 404);
    assert_lacks(&gateway.stderr(), "is out");
}

#[tokio::test]
async fn a_star_needs_one_in_its_route() {
    let main = sound_provider().await;
    for (route, target) in [("chat", "*"), ("a*b*", "*"), ("a?*", "*"), ("a*", "*-*")] {
        let route = format!("{{ model: '{route}', targets: [{{ provider: main, model: '{target}' }}] }}");
        let checked = Setup::standard(&main).first_route(&route).run("check", &[]).await;
        assert!(!checked.succeeded);
        assert_contains(&checked.output, "one `*` each");
    }
}
