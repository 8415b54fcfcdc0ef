//! Keys go where they belong and nowhere else.

use crate::support::*;

/// Everything that the client and the operator can see of a call.
async fn all_that_shows(gateway: &Gateway, response: &Received) -> String {
    gateway.log_of(response).await;
    [response.to_string(), gateway.stdout(), gateway.stderr(), gateway.admin("/metrics").await.text()].concat()
}

#[tokio::test]
async fn a_tenants_key_works_in_any_usual_header_and_never_reaches_the_provider() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    for (header, scheme) in
        [("authorization", "Bearer "), ("authorization", "bearer "), ("x-api-key", ""), ("api-key", "")]
    {
        let response = gateway.chat().without_key().header(header, &format!("{scheme}{SHOP_KEY}")).send().await;
        assert_lacks(&all_that_shows(&gateway, response.assert_answered()).await, SHOP_KEY);
        let request = last_request(&main);
        assert_lacks(&format!("{request:?}"), SHOP_KEY);
        assert_eq!(request.header("authorization"), Some(format!("Bearer {MAIN_KEY}").as_str()));
    }
}

#[tokio::test]
async fn a_provider_key_echoed_in_an_error_is_removed() {
    let main = provider(|request| {
        let (answer, echo) =
            (Answer::to(request), format!("Trouble with {}", request.header("authorization").unwrap()));
        match request.json()["model"].as_str().unwrap() {
            "inside" => answer.begin().send(answer.failure(&echo)),
            "late" => answer.begin().send(answer.delta("one")).send(answer.failure(&echo)),
            status => openai::error(status.parse().unwrap(), "trouble", &echo).header("www-authenticate", &echo),
        }
    })
    .await;
    let gateway = Setup::standard(&main).route("retries: 0").env("RUST_LOG", "debug").start().await;
    for (model, streamed) in [
        ("400", false),
        ("401", false),
        ("429", true),
        ("500", false),
        ("inside", false),
        ("inside", true),
        ("late", true),
    ] {
        let response = gateway.chat().model(model).streamed_if(streamed).send().await;
        assert_contains(&response.text(), r#""error""#);
        assert_lacks(&all_that_shows(&gateway, &response).await, MAIN_KEY);
    }
}

#[tokio::test]
async fn a_key_in_a_url_stays_out_of_answers_and_logs() {
    let main = provider(|request| Fault::Reset.reply(request)).await;
    let setup = Setup::standard(&format!("{}?key=secret-in-the-url", main.url()));
    assert_lacks(&setup.run("explain", &["--tenant", "shop", "--model", "chat"]).await.output, "secret-in-the-url");
    let gateway = setup.start().await;
    let response = gateway.post(&format!("{}?api-key={SHOP_KEY}", Chat.path()), Chat.body().to_string()).send().await;
    response.assert_error(502);
    let shown = all_that_shows(&gateway, &response).await;
    assert_lacks(&shown, "secret-in-the-url");
    assert_lacks(&shown, SHOP_KEY);
    let request = last_request(&main);
    assert_contains(&request.query.unwrap(), "key=secret-in-the-url");
    assert_eq!(request.path, Chat.path());
}

#[tokio::test]
async fn a_providers_redirect_is_not_followed() {
    let elsewhere = sound_provider().await;
    let location = elsewhere.url() + "/chat/completions";
    let main = provider(move |_| Reply::new(307).header("location", &location)).await;
    let gateway = Setup::standard(&main).start().await;
    assert_ne!(gateway.chat().send().await.status, 200);
    assert_eq!(elsewhere.received(), 0);
}
