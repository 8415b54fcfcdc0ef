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

#[tokio::test]
async fn a_hit_uses_no_token_quota() {
    let main = charging_provider(90, 10).await;
    let gateway = cached(&main, EXACT).tenant("limits: { tokens: 100/day, max_wait: 0s }").start().await;
    expect("miss", gateway.chat()).await;
    gateway.chat().saying("Something else").send().await.assert_error(429);
    expect("hit", gateway.chat()).await;
}

#[tokio::test]
async fn a_route_without_a_cache_has_none() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    for _ in 0..2 {
        assert!(!gateway.chat().send().await.headers.contains_key("x-tokenweir-cache"));
    }
    assert_eq!(main.received(), 2);
}

#[tokio::test]
async fn spelling_and_incidental_headers_do_not_count() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    expect("miss", gateway.post(Chat.path(), r#"{"model":"chat","messages":[{"role":"user","content":"你好"}]}"#))
        .await;
    let body = r#"{ "messages": [ {"content": "\u4f60\u597d", "role": "user"} ], "stream": false, "model": "chat" }"#;
    let respelled = gateway.post(Chat.path(), body).header("user-agent", "other/1").header("x-stainless-lang", "js");
    expect("hit", respelled.header("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")).await;
}

#[tokio::test]
async fn every_field_and_every_header_that_matters_counts() {
    let main = sound_provider().await;
    let gateway = cached(&main, "cache: { vary: x-locale }").provider("pass_headers: x-adapter").start().await;
    let fields = [json!({}), json!({"model": "other"}), json!({"temperature": 0}), json!({"unheard_of": {"a": [1]}})];
    let headers = ["anthropic-beta", "openai-beta", "accept-language", "x-locale", "x-adapter"];
    let calls = fields.map(|fields| gateway.chat().with(fields)).into_iter();
    for call in calls.chain(headers.map(|name| gateway.chat().header(name, "zh"))) {
        expect("miss", call.clone()).await;
        expect("hit", call).await;
    }
}

#[tokio::test]
async fn end_users_whom_the_body_names_share_nothing() {
    let main = counting_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    for (text, endpoint) in
        ["Who am I?".to_owned(), long_text()].iter().flat_map(|text| [(text, Chat), (text, Responses)])
    {
        for name in ["ana", "bo"] {
            let metadata = json!({"metadata": {"user_id": name}});
            for fields in [json!({"user": name}), json!({"safety_identifier": name}), metadata] {
                let call = stateless(&gateway, endpoint).with(json!({"instructions": text})).with(fields);
                let own = expect("miss", call.clone()).await;
                assert_eq!(expect("hit", call).await.text(), own.text());
            }
        }
    }
}

/// Long enough to be found by its bytes.
fn long_text() -> String {
    "The parcel is late.\n".repeat(500)
}

#[tokio::test]
async fn a_large_request_follows_the_same_rules() {
    let main = counting_provider().await;
    let gateway = cached(&main, "cache: { vary: x-locale }").start().await;
    let (text, call) = (long_text(), gateway.chat().saying(long_text()));
    let first = expect("miss", call.clone()).await;
    let respelled =
        format!(r#"{{ "messages": [ {{"role": "user", "content": {} }} ], "model": "chat" }}"#, json!(text));
    for _ in 0..2 {
        assert_eq!(expect("hit", call.clone()).await.text(), first.text());
        assert_eq!(expect("hit", gateway.post(Chat.path(), respelled.clone())).await.text(), first.text());
        expect("bypass", call.clone().header("cache-control", "no-store")).await;
        expect("bypass", gateway.chat().saying(format!("{text}NOW what?"))).await;
    }
    for other in [
        call.clone().key(OTHER_KEY),
        call.clone().header("x-locale", "zh"),
        call.clone().header("cache-control", "no-cache"),
        gateway.chat().saying(text.replacen("late", "lost", 1)),
    ] {
        expect("miss", other).await;
    }
    purge(&gateway, &["--all"]).await;
    expect("miss", call).await;
}

#[tokio::test]
async fn an_answer_stays_within_its_scope() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT)
        .first_route("{ model: faq, targets: { provider: main }, cache: { scope: { shared: faq } } }")
        .first_route("{ model: talk, targets: { provider: main }, cache: { scope: conversation } }")
        .other_tenant("barred: { keys: [tw-barred-1a2b3c4d], providers: [] }")
        .start()
        .await;
    for (endpoint, streamed) in Endpoint::modes() {
        let call = stateless(&gateway, endpoint).streamed_if(streamed).with(json!({"user": streamed.to_string()}));
        expect("miss", call.clone()).await;
        expect("miss", call.key(OTHER_KEY)).await;
    }

    expect("miss", gateway.chat().model("faq")).await;
    expect("hit", gateway.chat().model("faq").key(OTHER_KEY)).await;
    gateway.chat().model("faq").key("tw-barred-1a2b3c4d").send().await.assert_error(403);

    let talk = |name| gateway.chat().model("talk").header("x-tokenweir-conversation", name);
    expect("miss", talk("one")).await;
    expect("hit", talk("one")).await;
    expect("miss", talk("two")).await;
    expect("miss", talk("one").key(OTHER_KEY)).await;
    expect("bypass", gateway.chat().model("talk")).await;
}

#[tokio::test]
async fn a_forwarded_credential_is_the_scope_in_whichever_header_it_comes() {
    let main = sound_provider().await;
    let yaml =
        "providers: { main: { url: '${MAIN}' } }\nroutes: [{ model: '*', targets: { provider: main }, cache: {} }]";
    let gateway = Setup::new(yaml).url("MAIN", &main).start().await;
    for name in ["authorization", "x-api-key", "x-own-credential"] {
        let with = |value| gateway.chat().without_key().header(name, value);
        expect("miss", with("one")).await;
        expect("miss", with("two")).await;
        expect("hit", with("one").header("x-request-id", "7")).await;
    }
}

#[tokio::test]
async fn what_involves_the_provider_is_never_cached() {
    let main = sound_provider().await;
    let storing = "{ model: storing, targets: { provider: main, set: { store: true } }, cache: {} }";
    let gateway = cached(&main, EXACT).first_route(storing).start().await;
    for call in [
        gateway.call(Responses),
        stateless(&gateway, Responses).with(json!({"tools": [{"type": "web_search"}]})),
        stateless(&gateway, Responses).with(json!({"background": true})),
        stateless(&gateway, Responses).model("storing"),
        gateway.chat().with(json!({"store": true})),
        gateway.chat().with(json!({"web_search_options": {}})),
        gateway.chat().model("gpt-4o-search-preview"),
    ] {
        expect("bypass", call).await;
    }
    let own_tool = gateway.chat().with(json!({"tools": [{"type": "function", "function": {"name": "search"}}]}));
    expect("miss", own_tool.clone()).await;
    expect("hit", own_tool).await;
}

#[tokio::test]
async fn only_a_whole_answer_is_kept() {
    let breaks: [fn(Answer) -> Reply; 4] = [
        |answer| answer.begin().send(answer.delta("Hel")).send(answer.delta("lo")).close(),
        |answer| answer.begin().send(answer.delta("Hel")).send(answer.failure("overloaded")),
        |answer| answer.begin().send(answer.delta("Hel")).send("data: [DONE]\n\n"),
        |_| openai::error(400, "bad", "No."),
    ];
    let main = provider(move |request| match request.json()["seed"].as_u64() {
        Some(fault) if request.sequence % 2 == 0 => breaks[fault as usize](Answer::to(request)),
        _ => openai::answer(request),
    });
    let main = main.await;
    let gateway = cached(&main, EXACT).start().await;
    for (endpoint, fault) in Endpoint::STREAMING.into_iter().flat_map(|endpoint| (0..4).map(move |n| (endpoint, n))) {
        let call = stateless(&gateway, endpoint).streamed().with(json!({"seed": fault}));
        let broken = call.clone().send().await;
        if fault < 2 {
            broken.assert_ends_in_error();
            assert_eq!(gateway.log_of(&broken).await["outcome"], "failed");
        }
        expect("miss", call).await.assert_answered();
    }
}

#[tokio::test]
async fn a_fallback_is_kept_only_if_it_is_the_same_model() {
    let (main, backup) = (ClosedPort::new(), sound_provider().await);
    for (fallback, second) in [("{ provider: backup, model: lesser }", "miss"), ("{ provider: backup }", "hit")] {
        let setup = Setup::standard(&main).backup(&backup).route(EXACT).route(&format!("fallback: [{fallback}]"));
        let gateway = setup.start().await;
        expect("miss", gateway.chat()).await;
        expect(second, gateway.chat()).await;
    }
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused() {
    let main = sound_provider().await;
    for (setting, advice) in [
        ("cache: { match: semantik }", "semantic"),
        ("cache: { ttl: 0s }", "`ttl` cannot be zero"),
        ("cache: { scope: everyone }", "shared: NAME"),
        ("cache: { threshold: 0.9 }", "match: semantic"),
        ("cache: { match: semantic, threshold: 92 }", "cosine"),
        ("cache: { match: semantic, accept: judge }", "judge: { route: MODEL }"),
        ("cache: { match: semantic, embedder: minilm }", "owner/name"),
        ("cache: { ttl: 1m, refresh: { hits: 2, before: 5m } }", "shorter than `ttl`"),
    ] {
        let checked = cached(&main, setting).run("check", &[]).await;
        assert!(!checked.succeeded, "{setting}");
        assert_contains(&checked.output, advice);
    }
}

#[tokio::test]
async fn routes_of_one_name_keep_their_answers_apart() {
    let main = sound_provider().await;
    let french = "{ model: faq, when: { header: { x-site: fr } }, targets: { provider: main }, cache: {} }";
    let english = french.replace(": fr ", ": en ");
    let gateway = cached(&main, EXACT).first_route(french).first_route(&english).start().await;
    for (site, status) in [("fr", "miss"), ("en", "miss"), ("fr", "hit")] {
        expect(status, gateway.chat().model("faq").header("x-site", site)).await;
    }
}
