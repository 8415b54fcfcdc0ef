//! Identical requests in flight share one call.

use super::*;

/// A provider whose streams stop after their first word until the gate opens.
async fn pausing_provider() -> (Simulator, Gate) {
    let gate = Gate::new();
    let held = gate.clone();
    let main = provider(move |request| {
        let answer = Answer::to(request).usage(10, 5);
        answer.begin().send(answer.delta("one ")).wait(&held).send(answer.delta("two")).send(answer.ending())
    });
    (main.await, gate)
}

#[tokio::test]
async fn a_hundred_identical_requests_make_one_call_and_one_bill() {
    for streamed in [true, false] {
        let (main, gate) = holding_provider().await;
        let gateway = cached(&main, EXACT).tenant("limits: { tokens: 100/day, max_wait: 0s }").start().await;
        let call = gateway.chat().with(json!({"max_tokens": 60})).streamed_if(streamed);
        let clients: Vec<_> = (0..100).map(|_| call.clone().spawn()).collect();
        until_shared(&gateway, 99).await;
        gate.open();
        let mut shared = 0;
        for client in clients {
            shared += usize::from(status(client.await.unwrap().assert_answered()) == "shared");
        }
        assert_eq!((main.received(), shared), (1, 99));
        let billed: u64 = gateway.log(100).await.iter().map(|line| line["input_tokens"].as_u64().unwrap()).sum();
        assert_eq!(billed, 10);
        assert_eq!(gateway.metric("tokenweir_cache_saved_tokens_total", &[("kind", "input")]).await, Some(990.0));
    }
}

#[tokio::test]
async fn a_latecomer_gets_what_it_missed_and_outlives_the_leader() {
    let (main, gate) = pausing_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    let mut leader = gateway.chat().streamed().open().await;
    leader.until_content("one ").await;
    let mut follower = gateway.chat().streamed().with(json!({"stream_options": {"include_usage": true}})).open().await;
    follower.until_content("one ").await;
    let stranger = gateway.chat().streamed().key(OTHER_KEY).open().await;
    drop(leader);
    gate.open();
    let followed = follower.finish().await;
    assert_eq!(status(followed.assert_says("one two")), "shared");
    assert_contains(&followed.text(), r#""total_tokens":15"#);
    assert_eq!((status(&stranger.finish().await), main.received()), ("miss", 2));
    expect("hit", gateway.chat()).await.assert_says("one two");
}

#[tokio::test]
async fn the_call_is_cancelled_when_all_have_left() {
    let (main, _closed) = pausing_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    drop([gateway.chat().streamed().open().await, gateway.chat().streamed().open().await]);
    soon("the provider's connection to close", main.until_idle()).await;

    let waiting = [gateway.chat().spawn(), gateway.chat().spawn()];
    until_shared(&gateway, 1).await;
    soon("the plain call", main.until_received(2)).await;
    waiting.iter().for_each(|client| client.abort());
    soon("the provider's connection to close", main.until_idle()).await;
    assert_eq!(status(&gateway.chat().streamed().open().await.so_far), "miss");
}

#[tokio::test]
async fn a_follower_that_does_not_read_holds_nobody_up() {
    const SIZE: usize = 32 << 20;
    let gate = Gate::new();
    let held = gate.clone();
    let main = provider(move |request| {
        let answer = Answer::to(request);
        let piece = answer.delta(&"x".repeat(SIZE / 256));
        let pieces = std::iter::repeat_n(piece, 256).map(|piece| Step::Send(piece.into()));
        answer.begin().send(answer.delta("x")).wait(&held).generate(pieces).send(answer.ending())
    });
    let main = main.await;
    let gateway = cached(&main, EXACT).start().await;
    let (stalled, reading) = (gateway.chat().streamed().open().await, gateway.chat().streamed().open().await);
    gate.open();
    let whole = reading.finish().await;
    assert!(whole.body.len() > SIZE && whole.body.ends_with(b"data: [DONE]\n\n"));
    let cut = stalled.finish().await.text();
    assert!(cut.contains("fell_behind") && !cut.contains("[DONE]"));
    assert_eq!((main.received(), gateway.metric("tokenweir_cache_entries", &[]).await), (1, Some(0.0)));
}

#[tokio::test]
async fn nobody_waits_in_another_tenants_queue() {
    let main = charging_provider(50, 50).await;
    let setup = cached(&main, "cache: { scope: { shared: all } }").tenant("limits: { tokens: 100/min, max_wait: 2m }");
    let gateway = setup.start().await;
    let costly = |text| gateway.chat().saying(text).with(json!({"max_tokens": 90}));
    expect("miss", costly("first")).await;
    let queued = costly("second").spawn();
    gateway.until_metric("tokenweir_cache_requests_total", &[("result", "miss")], 2.0).await;
    expect("miss", costly("second").key(OTHER_KEY)).await;
    assert!(!queued.is_finished());
}

#[tokio::test]
async fn coalescing_can_be_turned_off() {
    let (main, _closed) = pausing_provider().await;
    let gateway = cached(&main, "cache: { coalesce: false }").start().await;
    let _open = [gateway.chat().streamed().open().await, gateway.chat().streamed().open().await];
    assert_eq!(main.received(), 2);
}

#[tokio::test]
async fn what_a_plugin_made_for_one_caller_is_not_shared() {
    let source = r#"
      function on_miss(request)
        if request:header("x-customer") then
          request:insert(1, "system", "The customer is " .. request:header("x-customer"))
          request:skip_cache()
        end
      end"#;
    for streamed in [true, false] {
        let (main, gate) = holding_provider().await;
        let setup = cached(&main, EXACT).file("a.luau", source).route("plugins: [{ script: { file: a.luau } }]");
        let gateway = setup.start().await;
        let call = gateway.chat().streamed_if(streamed);
        let leader = call.clone().header("x-customer", "ana").spawn();
        soon("the call", main.until_received(1)).await;
        let follower = call.clone().spawn();
        until_shared(&gateway, 1).await;
        gate.open();
        let (private, own) = (leader.await.unwrap(), follower.await.unwrap());
        assert_eq!((status(private.assert_answered()), status(own.assert_answered())), ("miss", "miss"));
        assert_eq!(main.received(), 2);
        assert_eq!(expect("hit", call).await.text(), own.text());
    }
}
