//! Plugins around the cache.

use super::*;

const CACHE: &str = "cache: { match: exact }";
const STATUS: &str = "x-tokenweir-cache";

#[tokio::test]
async fn masked_and_refused_answers_are_not_kept() {
    let main = saying(&["Try ", "ada@example.com"]).await;
    for action in ["mask", "refuse"] {
        let plugins = format!("plugins: [{{ redact: {{ action: {action} }} }}]");
        let (gateway, before) = (Setup::standard(&main).route(CACHE).route(&plugins).start().await, main.received());
        for stream in [false, false, true, true] {
            assert_lacks(&gateway.chat().streamed_if(stream).send().await.text(), "ada@");
        }
        assert_eq!(main.received() - before, 4);
    }
}

#[tokio::test]
async fn an_answer_that_was_only_held_back_is_kept() {
    let main = saying(&["Good mor", "ning"]).await;
    let gateway = Setup::standard(&main).route(CACHE).route("plugins: [redact]").start().await;
    for status in ["miss", "hit"] {
        assert_eq!(gateway.chat().streamed().send().await.assert_says("Good morning").header(STATUS), status);
    }
}

#[tokio::test]
async fn callers_who_share_an_answer_each_get_their_own_originals() {
    let gate = Gate::new();
    let held = gate.clone();
    let main = provider(move |request| {
        let answer = Answer::to(request);
        answer.begin().send(answer.delta("Hello, ")).wait(&held).send(answer.delta("[EMAIL_1]")).send(answer.ending())
    })
    .await;
    let gateway = Setup::standard(&main).route(CACHE).route("plugins: [{ redact: { action: restore } }]").start().await;
    let ask = |address: &str| gateway.chat().saying(format!("I am {address}")).streamed();
    let (ada, bo) = (ask("ada@example.com").open().await, ask("bo@example.com").open().await);
    gate.open();
    ada.finish().await.assert_says("Hello, ada@example.com");
    assert_eq!(bo.finish().await.assert_says("Hello, bo@example.com").header(STATUS), "shared");
    ask("cy@example.com").send().await.assert_says("Hello, cy@example.com");
}

#[tokio::test]
async fn context_is_added_only_after_a_miss_and_its_version_is_in_the_key() {
    let source = r#"function on_request(request)
        request:vary_cache(request:header("x-version"))
        request:remember("fact", "Fact " .. request:header("x-version"))
      end
      function on_miss(request)
        request:insert(1, "system", request:recall("fact"))
        metrics.count("misses")
      end"#;
    let main = sound_provider().await;
    let gateway = with_script(&main, source).route(CACHE).start().await;
    for (version, stream, status) in
        [("1", true, "miss"), ("1", false, "hit"), ("2", false, "miss"), ("2", true, "hit")]
    {
        let received = gateway.chat().header("x-version", version).streamed_if(stream).send().await;
        assert_eq!(received.assert_answered().header(STATUS), status);
        assert_contains(&sent(&main), &format!("Fact {version}"));
    }
    assert_eq!(gateway.metric("tokenweir_script_count_total", &[("counter", "misses")]).await, Some(2.0));
}

#[tokio::test]
async fn context_that_the_key_does_not_name_keeps_the_answer_out() {
    let add = r#"request:insert(1, "system", "The customer is " .. request:header("x-customer"))"#;
    let vary = r#"request:vary_cache(request:header("x-customer"))"#;
    let main = sound_provider().await;
    for source in [
        format!("function on_miss(request) {add} end"),
        format!("function on_miss(request) {vary} {add} end"),
        format!(
            r#"function on_request(request) request:vary_cache("1") end function on_miss(request) {vary} {add} end"#
        ),
    ] {
        let gateway = with_script(&main, &source).route(CACHE).start().await;
        for (customer, stream) in [("ana", false), ("bo", true), ("cy", false)] {
            let received = gateway.chat().header("x-customer", customer).streamed_if(stream).send().await;
            assert_eq!(received.assert_answered().header(STATUS), "miss");
            assert_contains(&sent(&main), &format!("The customer is {customer}"));
            assert_contains(&gateway.log_of(&received).await.to_string(), "not cached: call vary_cache");
        }
    }
}
