//! Waiting for a provider: the order, the bound, and the window.

use tokio::task::JoinHandle;

use crate::support::*;

const PATIENT: &str = "limits: { max_wait: 25s }";

/// Tenants whose key is their name. No priority rises while a test runs.
fn with_tenants(setup: Setup, queue: &str) -> Setup {
    let tenants = [("first", 1), ("lab", 3), ("batch", 5)];
    let setup = setup.tenant(PATIENT).top(&format!("queue: {{ aging: 1h, {queue} }}"));
    tenants.into_iter().fold(setup, |setup, (name, priority)| {
        setup.other_tenant(&format!("{name}: {{ keys: [{name}], priority: {priority}, {PATIENT} }}"))
    })
}

/// A gateway whose only slot is taken until the gate opens.
async fn full(queue: &str) -> (Simulator, Gate, Gateway, JoinHandle<Received>) {
    let (main, gate) = holding_provider().await;
    let gateway = with_tenants(Setup::standard(&main).provider("concurrency: 1"), queue).start().await;
    let held = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    (main, gate, gateway, held)
}

async fn until_depth(gateway: &Gateway, depth: usize) {
    gateway.until_metric("tokenweir_queue_depth", &[("provider", "main")], depth as f64).await;
}

/// Queues the calls in this order.
async fn line_up(gateway: &Gateway, calls: impl IntoIterator<Item = Call>) -> Vec<JoinHandle<Received>> {
    let mut waiting = Vec::new();
    for call in calls {
        waiting.push(call.spawn());
        until_depth(gateway, waiting.len()).await;
    }
    waiting
}

async fn all_answered(calls: impl IntoIterator<Item = JoinHandle<Received>>) {
    for call in calls {
        call.await.unwrap().assert_answered();
    }
}

/// The models that the provider was asked for, after the call that held the slot.
fn order(provider: &Simulator) -> String {
    provider.requests()[1..].iter().map(|request| request.json()["model"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn calls_are_served_by_priority_which_a_client_can_lower_but_not_raise() {
    let (main, gate, gateway, _held) = full("").await;
    let call = |model, key| gateway.chat().model(model).key(key);
    let asking = |model, key, priority| call(model, key).header("x-tokenweir-priority", priority);
    let calls = [
        call("d", "batch"),
        asking("e", "batch", "1"),
        asking("c", "first", "4"),
        call("b", "lab"),
        call("a", "first"),
    ];
    let waiting = line_up(&gateway, calls).await;
    asking("f", "first", "high").send().await.assert_error(400);
    gate.open();
    all_answered(waiting).await;
    assert_eq!(order(&main), "abcde");
    gateway
        .until_metric("tokenweir_queue_wait_seconds_count", &[("outcome", "admitted"), ("priority", "5")], 2.0)
        .await;
    assert_eq!(gateway.log(7).await.iter().filter(|line| line["queue_ms"].is_number()).count(), 5);
}

#[tokio::test]
async fn tenants_of_one_priority_take_turns_by_tokens() {
    let gate = Gate::new();
    let held = gate.clone();
    let main = provider(move |request| {
        let input = if request.json()["model"] == "L" { 250 } else { 100 };
        Answer::to(request).usage(input, 0).reply().before_header(Step::Wait(held.clone()))
    });
    let main = main.await;
    let gateway = with_tenants(Setup::standard(&main).provider("concurrency: 1"), "").start().await;
    let _held = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    let (large, small) = (gateway.chat().model("L").key("lab"), gateway.chat().model("s"));
    let waiting = line_up(&gateway, [vec![large; 3], vec![small; 6]].concat()).await;
    gate.open();
    all_answered(waiting).await;
    assert_eq!(order(&main), "LsssLssLs");
}

#[tokio::test]
async fn a_priority_that_keeps_being_passed_over_rises() {
    let (main, gate) = holding_provider().await;
    let setup = Setup::standard(&main).provider("concurrency: 1").tenant(PATIENT).top("queue: { aging: 0s }");
    let gateway = setup.start().await;
    let _held = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    let low = gateway.chat().model("5").header("x-tokenweir-priority", "5");
    let waiting = line_up(&gateway, [vec![low; 2], vec![gateway.chat().model("3"); 6]].concat()).await;
    gate.open();
    all_answered(waiting).await;
    assert_eq!(order(&main), "33335335");
}

#[tokio::test]
async fn a_share_of_the_window_is_kept_only_where_there_are_urgent_tenants() {
    for (priority, ordinary_slots) in [(2, 7), (3, 10)] {
        let main = provider(|request| match request.json()["model"] == "quick" {
            true => openai::answer(request),
            false => Fault::Stall.reply(request),
        });
        let main = main.await;
        let setup = Setup::standard(&main).provider("concurrency: 10").tenant(PATIENT);
        let gateway = setup.other_tenant(&format!("lab: {{ keys: [lab], priority: {priority} }}")).start().await;
        let _flood: Vec<_> = (0..12).map(|_| gateway.chat().spawn()).collect();
        gateway.until_metric("tokenweir_provider_in_flight", &[], ordinary_slots as f64).await;
        until_depth(&gateway, 12 - ordinary_slots).await;
        if priority == 2 {
            let urgent = gateway.chat().model("quick").key("lab").send().await;
            assert_eq!(gateway.log_of(urgent.assert_answered()).await["queue_ms"], Value::Null);
        }
    }
}

#[tokio::test]
async fn a_full_queue_sheds_the_lowest_priority_and_then_the_largest_crowd() {
    let (main, gate, gateway, _held) = full("size: 3").await;
    let call = |model, key| gateway.chat().model(model).key(key);
    let mut waiting = line_up(&gateway, [call("b", "lab"), call("x", "lab"), call("y", "batch")]).await;
    let assert_shed = |response: Received| {
        response.assert_error(429);
        assert_eq!((&response.json()["error"]["code"], response.header("retry-after")), (&json!("queue_full"), "1"));
    };
    assert_shed(call("z", "batch").send().await);
    let urgent = call("a", "first").spawn();
    assert_shed(waiting.pop().unwrap().await.unwrap());
    let modest = call("c", SHOP_KEY).spawn();
    assert_shed(waiting.pop().unwrap().await.unwrap());
    gate.open();
    all_answered(waiting.into_iter().chain([urgent, modest])).await;
    assert_eq!(order(&main), "abc");
}

#[tokio::test]
async fn a_client_that_leaves_gives_up_its_place() {
    let (main, gate, gateway, _held) = full("").await;
    let calls = [gateway.chat().model("x"), gateway.chat().model("y").streamed(), gateway.chat().model("a")];
    let mut waiting = line_up(&gateway, calls).await;
    waiting.drain(..2).for_each(|call| call.abort());
    until_depth(&gateway, 1).await;
    gate.open();
    all_answered(waiting).await;
    assert_eq!(order(&main), "a");
    gateway.until_metric("tokenweir_queue_wait_seconds_count", &[("outcome", "cancelled")], 2.0).await;
}

#[tokio::test]
async fn a_waiting_call_takes_whichever_target_has_room_first() {
    let ((main, _never_opened), (backup, gate)) = (holding_provider().await, holding_provider().await);
    let setup = Setup::new(
        r#"
        providers:
          main: { url: "${MAIN}", key: "${MAIN_KEY}", concurrency: 1 }
          backup: { url: "${BACKUP}", key: "${BACKUP_KEY}", concurrency: 1 }
        routes: [{ model: chat, targets: [{ provider: main }], fallback: [{ provider: backup }] }]
        tenants: { shop: { keys: ["${SHOP_KEY}"], limits: { max_wait: 25s } } }
        "#,
    );
    let gateway = setup.url("MAIN", &main).url("BACKUP", &backup).start().await;
    let _held = [gateway.chat().spawn(), gateway.chat().spawn()];
    soon("both providers to be full", async { tokio::join!(main.until_received(1), backup.until_received(1)) }).await;
    let waiting = line_up(&gateway, [gateway.chat()]).await.remove(0);
    gate.open();
    assert_eq!(waiting.await.unwrap().assert_answered().provider(), "backup");
    until_depth(&gateway, 0).await;
}

#[tokio::test]
async fn calls_wait_for_a_providers_rate() {
    for limit in ["requests: { rate: 600/min, burst: 1 }", "tokens: { rate: 90000/min, burst: 200 }"] {
        let main = charging_provider(10, 150).await;
        let gateway = Setup::standard(&main).provider(&format!("limits: {{ {limit} }}")).tenant(PATIENT).start().await;
        all_answered([(); 4].map(|()| gateway.chat().with(json!({"max_tokens": 150})).spawn())).await;
    }
}

#[tokio::test]
async fn a_wait_ends_after_max_wait_and_one_that_cannot_succeed_is_not_begun() {
    for (limit, max_wait, code) in
        [("concurrency: 1", "50ms", "queue_timeout"), ("limits: { requests: 1/day }", "5m", "rate_limit_exceeded")]
    {
        let (main, _never_opened) = holding_provider().await;
        let setup = Setup::standard(&main).provider(limit);
        let gateway = setup.tenant(&format!("limits: {{ max_wait: {max_wait} }}")).start().await;
        let _held = gateway.chat().spawn();
        soon("the first call", main.until_received(1)).await;
        let refused = gateway.chat().send().await;
        assert_fields(&gateway.log_of(&refused).await, json!({"status": 429, "outcome": "refused", "reason": code}));
        until_depth(&gateway, 0).await;
    }
}

#[tokio::test]
async fn an_adaptive_window_widens_on_answers_and_narrows_on_429s_and_errors() {
    for fault in [Fault::Throttled, Fault::Overloaded] {
        let main =
            provider(move |request| if request.sequence < 2 { openai::answer(request) } else { fault.reply(request) });
        let main = main.await;
        let gateway = Setup::standard(&main).provider("concurrency: { max: 64, adaptive: true }").start().await;
        let window = async || gateway.metric("tokenweir_provider_window", &[("provider", "main")]).await;
        assert_eq!(window().await, Some(4.0));
        gateway.chat().send().await.assert_answered();
        gateway.chat().streamed().send().await.assert_answered();
        assert_eq!(window().await, Some(6.0));
        for _ in 0..5 {
            gateway.chat().send().await;
        }
        assert_eq!(window().await, Some(2.0), "{fault:?}");
    }
}

#[tokio::test]
async fn mistaken_settings_are_explained() {
    let main = sound_provider().await;
    for (setup, words) in [
        (Setup::standard(&main).tenant("priority: 0"), "1 (first) to 5"),
        (Setup::standard(&main).top("queue: { reserve: 0.3 }"), "30%"),
        (Setup::standard(&main).provider("concurrency: { max: 4, min: 8, adaptive: true }"), "above `max`"),
    ] {
        let checked = setup.run("check", &[]).await;
        assert!(!checked.succeeded);
        assert_contains(&checked.output, words);
    }
}
