//! What must hold on every pair of dialects.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn two_parallel_calls_stay_two_also_from_the_cache() {
    let vendors = provider(vendors::agent).await;
    let gateway = every_kind(&vendors, "cache: { match: exact }").start().await;
    for (client, name, streamed) in pairs() {
        let question = json!([{"role": "user", "content": format!("Weather? {streamed}")}]);
        let call = ask(&gateway, client, name, streamed).with(json!({history_key(client): question, "store": false}));
        for cache in ["miss", "hit"] {
            let response = call.clone().send().await;
            let said = said(client, &response);
            let calls = ["Oslo", "北京"].map(|city| ("weather".to_owned(), json!({"city": city})));
            assert_eq!((&*said.text, &*said.calls, said.stop), ("Let me look.", &calls[..], "tools"), "{response}");
            assert_eq!(oracle::usage(client, &response.body), (10, 5));
            match client {
                Dialect::Chat => assert_contains(&response.text(), r#""finish_reason":"tool_calls""#),
                Dialect::Anthropic => assert_contains(&response.text(), r#""stop_reason":"tool_use""#),
                _ => {}
            }
            if client == Dialect::Chat && streamed {
                let chunks = oracle::values(client, &response.body);
                let deltas = chunks.iter().flat_map(|chunk| oracle::list(&chunk["choices"][0]["delta"]["tool_calls"]));
                let opened: Vec<_> = deltas.filter(|call| call["id"].is_string()).map(|call| &call["index"]).collect();
                assert_eq!(opened, [0, 1]);
            }
            assert_eq!(response.header("x-tokenweir-cache"), cache);
        }
    }
}

#[tokio::test]
async fn an_answer_that_ends_on_the_token_limit_says_so_and_is_metered() {
    let vendors = provider(|request| Turn { cut: true, ..Turn::default() }.reply(request)).await;
    let gateway = every_kind(&vendors, "").start().await;
    let mut responses = Vec::new();
    for (client, name, streamed) in pairs() {
        let response = ask(&gateway, client, name, streamed).send().await;
        let said = said(client, &response);
        assert_eq!((&*said.text, said.stop), (TEXT, "length"));
        assert_eq!(dialect_of(&last_request(&vendors)), Some(dialect_named(name)));
        responses.push(response);
    }
    for response in responses {
        let expected = json!({"input_tokens": 10, "output_tokens": 5, "usage_estimated": false, "outcome": "ok"});
        assert_fields(&gateway.log_of(&response).await, expected);
    }
}

#[tokio::test]
async fn a_bucket_that_one_pair_empties_refuses_on_every_endpoint() {
    let vendors = provider(|request| Turn { input_tokens: 5000, ..Turn::default() }.reply(request)).await;
    let key = |(client, name, streamed)| format!("key-{client:?}-{name}-{streamed}");
    let tenant = |pair| format!("{0}: {{ keys: [{0}], limits: {{ tokens: 1000/day, max_wait: 0s }} }}", key(pair));
    let gateway = pairs().fold(every_kind(&vendors, ""), |setup, pair| setup.other_tenant(&tenant(pair))).start().await;
    for pair @ (client, name, streamed) in pairs() {
        said(client, &ask(&gateway, client, name, streamed).key(&key(pair)).send().await);
        let calls = CLIENTS.map(|next| (next, ask(&gateway, next, name, false)));
        for (next, call) in calls.into_iter().chain([(Dialect::Chat, gateway.call(Embeddings).model("gemini"))]) {
            let refused = call.key(&key(pair)).send().await;
            error_for(next, &refused, 429);
            assert_eq!(refused.header("x-ratelimit-remaining-tokens"), "0");
            assert!(refused.header("retry-after").parse::<u64>().unwrap() > 0);
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_ends_in_an_error_event() {
    let vendors = provider(|request| {
        let mut reply = Turn::default().reply(request);
        reply.steps.truncate(5);
        reply
    })
    .await;
    let gateway = every_kind(&vendors, "").start().await;
    for (client, name, _) in pairs().filter(|(.., streamed)| *streamed) {
        let response = ask(&gateway, client, name, true).send().await;
        response.assert_ends_in_error();
        assert_lacks(&response.text(), "message_stop");
        assert_eq!(response.events().pop().unwrap().name.is_some(), client != Dialect::Chat);
    }
}

#[tokio::test]
async fn events_are_translated_as_they_come() {
    let vendors = provider(|request| {
        let mut reply = Turn::default().reply(request);
        reply.steps.truncate(5);
        reply.stall()
    })
    .await;
    let gateway = every_kind(&vendors, "").start().await;
    for (client, name, _) in pairs().filter(|(.., streamed)| *streamed) {
        let mut incoming = ask(&gateway, client, name, true).open().await;
        incoming.until(|so_far| so_far.text().contains("from ")).await;
        drop(incoming);
        soon("the provider's connection to close", vendors.until_idle()).await;
    }
}

#[tokio::test]
async fn a_vendor_that_fails_before_content_is_replaced_unseen_by_another() {
    let vendors = provider(|request| {
        let mut reply = Turn::default().reply(request);
        if addressee(request) != "gemini2" {
            reply.steps.truncate(usize::from(reply.steps.len() > 1 && addressee(request) != "gemini"));
        }
        reply
    })
    .await;
    let gateway = every_kind(&vendors, "fallback: [{ provider: gemini2 }]").start().await;
    for (client, name, streamed) in pairs() {
        let response = ask(&gateway, client, name, streamed).send().await;
        assert_eq!((&*said(client, &response).text, response.provider()), (TEXT, "gemini2"));
        let openings = ["event: message_start", "event: response.created", r#""delta":{"role""#];
        assert_eq!(
            openings.map(|opening| response.text().matches(opening).count()).iter().sum::<usize>(),
            usize::from(streamed)
        );
    }
}

#[tokio::test]
async fn a_providers_error_reaches_the_client_in_its_own_shape_and_without_the_key() {
    let vendors = provider(|request| {
        let message = format!("Slow down, {MAIN_KEY}.");
        let body = match dialect_of(request).unwrap() {
            Dialect::Anthropic => json!({"type": "error", "error": {"type": "rate_limit_error", "message": message}}),
            Dialect::Gemini => json!({"error": {"code": 429, "message": message, "details": [{"retryDelay": "7s"}]}}),
            Dialect::Bedrock => json!({"message": message}),
            _ => json!({"error": {"message": message, "type": "tokens", "param": null, "code": null}}),
        };
        let reply = Reply::json(429, body.to_string());
        if addressee(request) == "gemini" { reply } else { reply.header("retry-after", "7") }
    })
    .await;
    let gateway = every_kind(&vendors, "").start().await;
    for (client, name, streamed) in pairs() {
        let response = ask(&gateway, client, name, streamed).send().await;
        assert_eq!(error_for(client, &response, 429), "Slow down, [redacted].");
        assert_eq!(response.header("retry-after"), "7");
    }
    assert_lacks(&(gateway.stdout() + &gateway.stderr()), MAIN_KEY);
}

#[tokio::test]
async fn an_error_inside_a_stream_is_told_without_the_key() {
    let vendors = provider(|request| {
        let mut reply = Turn::default().reply(request);
        reply.steps.truncate(5);
        let error = json!({"type": "error", "error": {"message": format!("Lost {MAIN_KEY}")}}).to_string();
        match dialect_of(request).unwrap() {
            Dialect::Bedrock => {
                reply.send(tokenweir::wire::bedrock::encode_frame("modelStreamErrorException", error.as_bytes()))
            }
            _ => reply.send(format!("data: {error}\n\n")),
        }
    })
    .await;
    let gateway = every_kind(&vendors, "").start().await;
    for (client, name, _) in pairs().filter(|(.., streamed)| *streamed) {
        let response = ask(&gateway, client, name, true).send().await;
        response.assert_ends_in_error();
        assert_contains(&response.text(), "Lost [redacted]");
        assert_lacks(&response.text(), MAIN_KEY);
        assert!(client != Dialect::Anthropic || response.events().pop().unwrap().name.unwrap() == "error");
    }
}

#[tokio::test]
async fn a_custom_tools_input_that_is_held_back_still_counts_as_progress() {
    let event = |delta: Value| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}));
    let piece = move |function: Value| event(json!({"tool_calls": [{"index": 0, "function": function}]}));
    let main = provider(move |_| {
        let begun = Reply::stream().send(piece(json!({"name": "patch", "arguments": "{\"input\":\""})));
        let grown = (0..50)
            .fold(begun, |reply, _| reply.pause(Duration::from_millis(50)).send(piece(json!({"arguments": "x"}))));
        grown.send(piece(json!({"arguments": "\"}"}))).send("data: [DONE]\n\n")
    })
    .await;
    let gateway = Setup::standard(&main).provider("api: chat").route("timeouts: { idle: 2s }").start().await;
    let response =
        gateway.call(Responses).streamed().with(json!({"tools": [{"type": "custom", "name": "patch"}]})).send().await;
    assert_eq!(response.events().pop().unwrap().json()["response"]["output"][0]["input"], "x".repeat(50), "{response}");
}
