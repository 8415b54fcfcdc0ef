//! A route's `capture`.

use http::Method;

use super::with_script;
use crate::support::*;

const ADMIN: &str = "admin: { listen: 127.0.0.1:0, key: admin-key }";

fn asking_for(gateway: &Gateway, answer: &Received) -> Call {
    gateway.admin_call(Method::GET, &format!("/admin/captures/{}", answer.header("x-tokenweir-request-id")))
}

async fn captured(gateway: &Gateway, answer: &Received) -> Received {
    asking_for(gateway, answer).key("admin-key").send().await
}

async fn only_call(gateway: &Gateway, answer: &Received) -> Value {
    let page = captured(gateway, answer).await.json();
    assert_eq!(page["calls"].as_array().map(Vec::len), Some(1), "{page}");
    page["calls"][0].clone()
}

#[tokio::test]
async fn the_prompt_as_plugins_left_it_and_the_answer_are_read_by_request_id() {
    let main = sound_provider().await;
    let source = r#"
        function on_request(request)
          request:set("temperature", 0); request:vary_cache("Saturday"); gateway.ask("private", "Hello")
        end
        function on_miss(request) request:insert(1, "system", "今天是星期六") end"#;
    let gateway = with_script(Setup::standard(&main), source)
        .route("capture: on")
        .route("cache: { match: exact }")
        .first_route("{ model: private, targets: [{ provider: main }] }")
        .top(ADMIN)
        .start()
        .await;

    for stream in [false, true] {
        let answer = gateway.chat().saying(format!("Streamed: {stream}")).streamed_if(stream).send().await;
        let call = only_call(&gateway, answer.assert_answered()).await;
        assert_fields(&call, json!({"tenant": "shop", "status": 200, "streamed": stream, "finished": true}));
        assert_fields(&call["prompt"], json!({"temperature": 0, "messages": last_request(&main).json()["messages"]}));
        assert_eq!(call["prompt"]["messages"][0]["content"], "今天是星期六");
        assert_eq!(call["answer"]["choices"][0]["message"]["content"], TEXT);
        asking_for(&gateway, &answer).key(SHOP_KEY).send().await.assert_error(401);
    }

    let hit = gateway.chat().saying("Streamed: false").send().await;
    assert_eq!(hit.header("x-tokenweir-cache"), "hit");
    assert_eq!(only_call(&gateway, &hit).await["answer"], hit.json());

    let elsewhere = gateway.chat().model("private").send().await;
    captured(&gateway, elsewhere.assert_answered()).await.assert_error(404);
    assert_lacks(&(gateway.stdout() + &gateway.stderr()), "Streamed");
}

#[tokio::test]
async fn an_open_stream_and_a_failure_can_be_read() {
    let (main, gate) = pausing_provider().await;
    let backup = provider(|_| openai::error(400, "invalid", &format!("No, {BACKUP_KEY}."))).await;
    let setup = Setup::standard(&main).backup(&backup).route("capture: on").top(ADMIN);
    let gateway = setup.first_route("{ model: bad, capture: on, targets: [{ provider: backup }] }").start().await;
    let mut stream = gateway.chat().streamed().open().await;
    stream.until_content("one").await;
    let call = only_call(&gateway, &stream.so_far).await;
    assert_eq!(call["finished"], false);
    assert_contains(call["answer"].as_str().unwrap(), r#""one""#);
    gate.open();
    let call = only_call(&gateway, &stream.finish().await).await;
    assert_eq!(call["answer"]["choices"][0]["message"]["content"], "one two");

    let call = only_call(&gateway, &gateway.chat().model("bad").send().await).await;
    assert_eq!((&call["status"], &call["answer"]["error"]["message"]), (&json!(400), &json!("No, [redacted].")));
}

#[tokio::test]
async fn captures_are_bounded_in_size_memory_and_time() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main)
        .route("capture: { max_size: 4KiB }")
        .first_route("{ model: brief, capture: { keep: 100ms }, targets: [{ provider: main }] }")
        .top(ADMIN)
        .top("capture_memory: 32KiB")
        .start()
        .await;
    let long = "长".repeat(10_000);
    let first = gateway.chat().saying(&*long).send().await;
    let call = only_call(&gateway, &first).await;
    assert_fields(&call, json!({"prompt_truncated": true, "answer_truncated": false}));
    assert!((4096..4100).contains(&call["prompt"].as_str().unwrap().len()));
    assert_eq!(last_request(&main).json()["messages"][0]["content"], long);

    for _ in 0..8 {
        only_call(&gateway, &gateway.chat().saying(&*long).send().await).await;
    }
    captured(&gateway, &first).await.assert_error(404);

    let brief = gateway.chat().model("brief").send().await;
    eventually("it to expire", async || (captured(&gateway, &brief).await.status == 404).then_some(())).await;
}
