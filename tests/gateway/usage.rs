//! What a call is charged, and how the figures are got from the provider.

use crate::support::*;

fn reported(input: u64, output: u64) -> Value {
    json!({"input_tokens": input, "output_tokens": output, "usage_estimated": false})
}

fn chunk(content: &str, input: u64, output: u64) -> String {
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": content}}], "usage": usage}))
}

#[tokio::test]
async fn every_endpoint_is_charged_the_providers_figures() {
    let main = charging_provider(11, 7).await;
    let gateway = Setup::standard(&main).start().await;
    for (endpoint, streamed) in Endpoint::modes() {
        let response = gateway.call(endpoint).streamed_if(streamed).send().await;
        let output = if endpoint == Embeddings { 0 } else { 7 };
        assert_fields(&gateway.log_of(response.assert_answered()).await, reported(11, output));
    }
}

#[tokio::test]
async fn the_usage_chunk_reaches_only_a_client_that_asked_for_it() {
    let main = charging_provider(11, 7).await;
    let gateway = Setup::standard(&main).start().await;
    for (options, chunks) in [
        (json!({}), 0),
        (json!({"stream_options": null}), 0),
        (json!({"stream_options": {}}), 0),
        (json!({"stream_options": {"include_usage": false}}), 0),
        (json!({"stream_options": {"include_usage": true}}), 1),
    ] {
        for endpoint in [Chat, Completions] {
            let response = gateway.call(endpoint).streamed().with(options.clone()).send().await;
            assert_eq!(last_request(&main).json()["stream_options"], json!({"include_usage": true}), "{options}");
            assert_eq!(response.assert_answered().text().matches(r#""choices":[]"#).count(), chunks, "{options}");
            assert_fields(&gateway.log_of(&response).await, reported(11, 7));
        }
    }
}

#[tokio::test]
async fn include_usage_joins_other_options_and_is_added_only_where_it_is_valid() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    gateway.chat().streamed().with(json!({"stream_options": {"other": 1}})).send().await.assert_answered();
    assert_eq!(last_request(&main).json()["stream_options"], json!({"other": 1, "include_usage": true}));
    for call in [gateway.chat(), gateway.call(Responses).streamed()] {
        call.send().await.assert_answered();
        assert_eq!(last_request(&main).json().get("stream_options"), None);
    }
}

#[tokio::test]
async fn a_provider_that_refuses_include_usage_is_asked_without_it_from_then_on() {
    for (status, refusal) in [
        (400, r#"{"error":{"message":"Unrecognized request argument supplied: stream_options"}}"#),
        (422, r#"{"message":{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}}"#),
    ] {
        let main = provider(move |request| match request.json().get("stream_options") {
            Some(_) => Reply::json(status, refusal),
            None => openai::answer(request),
        })
        .await;
        let gateway = Setup::standard(&main).route("retries: 0").start().await;
        gateway.chat().streamed().send().await.assert_answered();
        assert_eq!(main.received(), 2);
        let response = gateway.chat().streamed().send().await;
        assert_eq!(main.received(), 3);
        assert_fields(&gateway.log_of(response.assert_answered()).await, json!({"usage_estimated": true}));
    }
}

#[tokio::test]
async fn usage_on_every_chunk_counts_once_and_hides_no_content() {
    let main = provider(|_| {
        Reply::stream().send(chunk("a", 11, 1)).send(chunk("b", 11, 2)).send(chunk("c", 11, 3)).send("data: [DONE]\n\n")
    })
    .await;
    let gateway = Setup::standard(&main).start().await;
    let response = gateway.chat().streamed().send().await;
    assert_fields(&gateway.log_of(response.assert_says("abc")).await, reported(11, 3));
}

#[tokio::test]
async fn reasoning_hidden_in_the_total_counts_as_output() {
    let usage = json!({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109});
    let body = json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage}).to_string();
    let main = provider(move |_| Reply::json(200, body.clone())).await;
    let gateway = Setup::standard(&main).start().await;
    assert_fields(&gateway.log_of(&gateway.chat().send().await).await, reported(35, 74));
}

#[tokio::test]
async fn absurd_usage_does_no_harm() {
    let main = provider(|request| {
        let usage = &request.json()["report"];
        Reply::json(200, json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage}).to_string())
    })
    .await;
    let gateway = Setup::standard(&main).tenant("limits: { tokens: 100000/min }").start().await;
    for usage in [
        json!("plenty"),
        json!({"prompt_tokens": -1, "completion_tokens": 1.5}),
        json!({"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 2}),
        json!({"prompt_tokens": u64::MAX, "completion_tokens": u64::MAX}),
    ] {
        let response = gateway.chat().with(json!({"report": usage})).send().await;
        assert_fields(&gateway.log_of(response.assert_says("Hi")).await, json!({"outcome": "ok"}));
    }
}

#[tokio::test]
async fn a_client_that_leaves_before_the_usage_chunk_is_charged_an_estimate() {
    let text = "All of the answer. ".repeat(200);
    let said = text.clone();
    let main = provider(move |request| {
        let answer = Answer::to(request);
        answer.begin().send(answer.delta(&said)).stall()
    })
    .await;
    let gateway = Setup::standard(&main).tenant("limits: { tokens: 300/day, max_wait: 0s }").start().await;
    let call = gateway.chat().streamed().with(json!({"max_tokens": 10}));
    call.clone().open().await.until_content(&text).await;
    let line = &gateway.log(1).await[0];
    assert_fields(line, json!({"usage_estimated": true, "outcome": "cancelled"}));
    assert!(line["input_tokens"].as_u64() > Some(0) && line["output_tokens"].as_u64() > Some(300), "{line}");
    call.send().await.assert_error(429);
}

#[tokio::test]
async fn the_estimate_weighs_english_chinese_and_media_sensibly() {
    let main = provider(|_| Reply::json(200, r#"{"choices":[{"message":{"content":"Hi"}}]}"#)).await;
    let gateway = Setup::standard(&main).start().await;
    let chat = |content: &str| format!(r#"{{"model":"chat","messages":[{{"role":"user","content":{content}}}]}}"#);
    let picture = json!([{"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", "QUJD".repeat(250_000))}}]);
    for (kind, content, plausible) in [
        ("1,000 English words", json!("the quick brown fox jumps ".repeat(200)).to_string(), 800..2000),
        ("1,000 Chinese characters", json!("今天天气很好我们出去".repeat(100)).to_string(), 500..1600),
        ("the same, escaped", format!("\"{}\"", r"\u4eca\u5929".repeat(500)), 500..1600),
        ("a megabyte of picture", picture.to_string(), 50..10_000),
    ] {
        let line = gateway.log_of(&gateway.post(Chat.path(), chat(&content)).send().await).await;
        assert_fields(&line, json!({"usage_estimated": true}));
        assert!(plausible.contains(&line["input_tokens"].as_u64().unwrap()), "{kind}: {line}");
    }
}

#[tokio::test]
async fn a_background_response_is_charged_its_cap() {
    let main = provider(|_| Reply::json(200, r#"{"id":"resp_1","status":"queued","output":[],"usage":null}"#)).await;
    let gateway = Setup::standard(&main).start().await;
    let queued = gateway.call(Responses).with(json!({"background": true, "max_output_tokens": 1500})).send().await;
    assert_fields(&gateway.log_of(&queued).await, json!({"output_tokens": 1500, "usage_estimated": true}));
}
