//! What is wrong or too large is refused quickly and clearly.

use std::iter::repeat_n;
use std::time::Duration;

use bytes::Bytes;

use crate::support::*;

/// A valid chat body of exactly this many bytes.
fn body_of(length: usize) -> String {
    let body = |content: &str| json!({"model": "chat", "messages": [{"role": "user", "content": content}]}).to_string();
    body(&"x".repeat(length - body("").len()))
}

async fn assert_all_refused(bodies: impl IntoIterator<Item = impl Into<Bytes>>) {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    for body in bodies.into_iter().map(Into::into) {
        println!("{:.100}", String::from_utf8_lossy(&body));
        for endpoint in Endpoint::ALL {
            gateway.post(endpoint.path(), body.clone()).send().await.assert_error(400);
        }
    }
    assert_eq!(main.received(), 0);
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn invalid_json_is_refused() {
    assert_all_refused([
        &b""[..],
        b"hello",
        b"[]",
        b"null",
        br#"{"model":"chat""#,
        br#"{"model":"chat",}"#,
        br#"{"model":"chat"} {"model":"other"}"#,
        br#"{"model":"chat","input":[1 2]}"#,
        br#"{"model":"chat","input":[1}}"#,
        br#"{"model":"chat","input":tru}"#,
        br#"{"model":"chat","input":"unfinished\"#,
        b"{\"model\":\"chat\",\"input\":\"\xff\"}",
    ])
    .await;
}

#[tokio::test]
async fn a_missing_model_is_refused() {
    assert_all_refused(["{}", r#"{"model":null}"#, r#"{"model":7}"#, r#"{"input":{"model":"chat"}}"#]).await;
}

#[tokio::test]
async fn a_repeated_or_respelled_policy_field_is_refused() {
    assert_all_refused([
        r#"{"model":"chat","model":"other"}"#,
        r#"{"model":"chat","mod\u0065l":"other"}"#,
        r#"{"mod\u0065l":"chat"}"#,
        r#"{"model":"chat","Model":"other"}"#,
        r#"{"model":"chat","stream":false,"stream":true}"#,
        r#"{"model":"chat","max_tokens":1,"max_tokens":9999}"#,
        r#"{"model":"chat","MAX_TOKENS":9999}"#,
        r#"{"model":"chat","max_completion_tokens":1,"max_completion_token\u0073":9999}"#,
        r#"{"model":"chat","max_output_tokens":1,"Max_Output_Tokens":9999}"#,
        r#"{"model":"chat","n":1,"N":8}"#,
    ])
    .await;
}

#[tokio::test]
async fn deep_nesting_is_refused() {
    let nested =
        |open: &str, close: &str| format!(r#"{{"model":"chat","x":{}1{}}}"#, open.repeat(50_000), close.repeat(50_000));
    assert_all_refused([nested("[", "]"), nested(r#"{"a":"#, "}")]).await;
}

#[tokio::test]
async fn extreme_output_caps_do_no_harm() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).tenant("limits: { tokens: 100000/min, max_wait: 0s }").start().await;
    for cap in ["18446744073709551615", "99999999999999999999999", "1e400", "-1", "0", "null"] {
        let body = format!(r#"{{"model":"chat","messages":[],"max_tokens":{cap},"n":{cap}}}"#);
        let response = gateway.post(Chat.path(), body).send().await;
        assert!([200, 400, 429].contains(&response.status), "{cap}: {response}");
    }
}

#[tokio::test]
async fn a_body_at_the_limit_passes_and_one_byte_more_is_refused() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top("max_body: 2000").start().await;
    assert_contains(&gateway.post(Chat.path(), body_of(2001)).send().await.assert_error(413), "2000");
    gateway.post(Chat.path(), body_of(2000)).send().await.assert_answered();
    for (length, status) in [(2001, 413), (2000, 200)] {
        let mut client = RawClient::begin_chat(&gateway, "transfer-encoding: chunked").await;
        client.send(format!("{length:x}\r\n{}\r\n0\r\n\r\n", body_of(length))).await;
        assert_eq!(client.status().await, status);
    }
    assert_eq!(main.received(), 2);
}

#[tokio::test]
async fn a_length_over_the_default_limit_is_refused_before_the_body_comes() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    let mut client = RawClient::begin_chat(&gateway, &format!("content-length: {}", (64 << 20) + 1)).await;
    assert_eq!(client.status().await, 413);
}

#[tokio::test]
async fn a_dribbled_body_times_out_although_bytes_keep_coming() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top("body_timeout: 300ms").start().await;
    let mut client = RawClient::begin_chat(&gateway, "content-length: 100000").await;
    let status = soon("the gateway to lose patience", async {
        loop {
            client.send(" ").await;
            if let Ok(status) = tokio::time::timeout(Duration::from_millis(50), client.status()).await {
                return status;
            }
        }
    });
    assert_eq!((status.await, main.received()), (408, 0));
}

#[tokio::test]
async fn buffered_bodies_share_one_memory_budget() {
    const LENGTH: usize = 700 << 10;
    let (main, gate) = holding_provider().await;
    let gateway = Setup::standard(&main).top("max_body: 1MiB\nbody_memory: 1MiB").start().await;
    let held = gateway.post(Chat.path(), body_of(LENGTH)).spawn();
    soon("the first call", main.until_received(1)).await;

    let mut client = RawClient::begin_chat(&gateway, &format!("content-length: {LENGTH}")).await;
    client.send(body_of(LENGTH)).await;
    assert_eq!(client.status().await, 503);

    gate.open();
    gateway.log_of(held.await.unwrap().assert_answered()).await;
    gateway.post(Chat.path(), body_of(LENGTH)).send().await.assert_answered();
}

#[tokio::test]
async fn an_endless_event_or_answer_is_cut() {
    let main = provider(|request| {
        let answer = Answer::to(request);
        let begun = match answer.is_streamed() {
            true => answer.begin().send(answer.delta("one")).send("data: {\"x\":\""),
            false => answer.header().send("{\"x\":\""),
        };
        begun.generate(repeat_n(Bytes::from(vec![b'x'; 64 << 10]), 256).map(Step::Send)).stall()
    })
    .await;
    let gateway = Setup::standard(&main).route("retries: 0").top("max_answer: 1MiB").start().await;
    gateway.chat().send().await.assert_error(502);
    gateway.chat().streamed().send().await.assert_ends_in_error();
    soon("the provider's connections to close", main.until_idle()).await;
}

#[tokio::test]
async fn an_answer_of_nearly_64_mib_passes_by_default() {
    let answer = Bytes::from(format!(r#"{{"choices":[{{"message":{{"content":"{}"}}}}]}}"#, "x".repeat(63 << 20)));
    let sent = answer.clone();
    let main = provider(move |_| Reply::json(200, sent.clone())).await;
    let gateway = Setup::standard(&main).start().await;
    let response = gateway.chat().send().await;
    assert!(response.status == 200 && response.body == answer, "{response}");
}

#[tokio::test]
async fn a_large_upload_that_stalls_times_out_however_much_it_has_sent() {
    const LENGTH: usize = 16 << 20;
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top("body_timeout: 2s").start().await;
    let mut client = RawClient::begin_chat(&gateway, &format!("content-length: {LENGTH}")).await;
    client.send(vec![b' '; LENGTH - 1]).await;
    assert_eq!(client.status().await, 408);
}

#[tokio::test]
async fn a_malformed_chunk_gets_400() {
    let gateway = Setup::standard(&sound_provider().await).start().await;
    let mut client = RawClient::begin_chat(&gateway, "transfer-encoding: chunked").await;
    client.send("zz\r\n{}\r\n").await;
    assert_eq!(client.status().await, 400);
}

#[tokio::test]
async fn a_request_shorter_than_the_http2_preface_is_answered() {
    let gateway = Setup::standard(&sound_provider().await).start().await;
    let mut client = RawClient::connect(&gateway).await;
    client.send("GET / HTTP/1.0\r\n\r\n").await;
    assert_eq!(client.status().await, 401);
}

#[tokio::test]
async fn a_request_sent_right_behind_a_long_body_is_kept_apart_from_it() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    let request = |length| {
        let head = format!(
            "POST {} HTTP/1.1\r\nhost: h\r\napi-key: {SHOP_KEY}\r\ncontent-length: {length}\r\n\r\n",
            Chat.path()
        );
        [head.into_bytes(), Vec::from(body_of(length))].concat()
    };
    let mut client = RawClient::connect(&gateway).await;
    client.send([request(100_000), request(3_000_000), request(500)].concat()).await;
    soon("all three calls", main.until_received(3)).await;
    assert!(main.requests().iter().map(|request| request.body.len()).eq([100_000, 3_000_000, 500]));
}
