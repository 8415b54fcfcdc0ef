use super::*;

const HEADER: &str = "x-tokenweir-watch";

pub(super) fn call_of(path: &str, id: &str) -> Value {
    match path {
        "/v1/responses" => json!({"type": "function_call", "call_id": id, "name": "find", "arguments": "{}"}),
        "/v1/messages" => {
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "find", "input": {}}]})
        }
        _ => {
            let call = json!({"id": id, "type": "function", "function": {"name": "find", "arguments": "{}"}});
            json!({"role": "assistant", "tool_calls": [call]})
        }
    }
}

#[tokio::test]
async fn an_agent_in_a_loop_is_stopped_in_every_dialect() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "watch").start().await;
    for mode in modes() {
        let work = |rounds: usize| {
            let round = |id: String| [call_of(mode.0, &id), result_of(mode.0, &id, "没有找到")];
            [vec![user("Find it.")], (0..rounds).flat_map(|n| round(format!("call_{n}"))).collect()].concat()
        };
        let allowed = sending(&gateway, mode, work(4)).send().await;
        assert_eq!((said(&allowed, mode).as_str(), allowed.header(HEADER)), (TEXT, "ok; turn=1; repeats=4"));
        let stopped = sending(&gateway, mode, work(5)).send().await;
        assert_eq!((stopped.status, stopped.header(HEADER)), (400, "loop; turn=1; repeats=5"));
        assert_contains(&stopped.text(), "same call to `find`, with the same result, 5 times");
    }
    assert_eq!(main.requests().len(), 6);
    gateway.until_metric("tokenweir_watch_loops_total", &[("tenant", "shop")], 6.0).await;
}

#[tokio::test]
async fn turns_are_counted_from_the_request_or_by_the_conversations_name() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "watch").other_tenant("bank: { keys: [tw-bank-key] }").start().await;
    let whole = sending(&gateway, (CHAT, false), [user("One"), assistant("Yes"), user("Two")]).send().await;
    assert_eq!(whole.header(HEADER), "ok; turn=2; repeats=0");
    for (sent, (key, turn)) in [(SHOP_KEY, 1), (SHOP_KEY, 2), ("tw-bank-key", 1), (SHOP_KEY, 3)].into_iter().enumerate()
    {
        let received = gateway.chat().key(key).header(CONVERSATION, "a").send().await;
        assert_eq!(received.header(HEADER), format!("ok; turn={turn}; repeats=0"));
        gateway.until_metric("tokenweir_watch_turns_count", &[], sent as f64 + 2.0).await;
    }
    assert_eq!(admin(&gateway, Method::DELETE, "/admin/conversations/a?tenant=shop").send().await.json()["turns"], 3);
    assert_contains(gateway.chat().header(CONVERSATION, "a").send().await.header(HEADER), "turn=1");
}

/// Asks twenty questions on one subject, and gives the drift's row once they have all been counted.
async fn drift_after(gateway: &Gateway, subject: [&str; 4], is_counted: impl Fn(&Value) -> bool) -> Value {
    for number in 0..20 {
        let question = format!("{} {}?", subject[number % 4], subject[(number + 1 + number / 4 % 3) % 4]);
        gateway.chat().saying(question).send().await.assert_answered();
    }
    eventually("the questions to be counted", async || {
        Some(admin(gateway, Method::GET, "/admin/drift").send().await.json()["rows"][0].take()).filter(&is_counted)
    })
    .await
}

#[tokio::test]
async fn drift_rises_when_the_subject_changes_and_its_baseline_outlives_the_process() {
    let (parcels, refunds) = (["parcel", "delivery", "courier", "address"], ["退款", "发票", "账单", "扣费"]);
    let (main, state) = (sound_provider().await, tempfile::tempdir().unwrap());
    let setup = || with_plugin(&main, "watch: { sample: 20 }").top(&format!("state_dir: {:?}", state.path()));
    let is_full = |row: &Value| row["sample"] == 20;

    let gateway = setup().start().await;
    assert_eq!(drift_after(&gateway, parcels, |row| row["baseline"] == 20).await["drift"], Value::Null);
    assert!(drift_after(&gateway, parcels, is_full).await["drift"].as_f64().unwrap() < 0.1);

    let gateway = setup().start().await;
    assert!(drift_after(&gateway, refunds, is_full).await["drift"].as_f64().unwrap() > 0.8);
    assert!(gateway.metric("tokenweir_watch_drift", &[("tenant", "shop")]).await.unwrap() > 0.8);

    assert_eq!(admin(&gateway, Method::DELETE, "/admin/drift").send().await.json()["rows"], json!([]));
    drift_after(&gateway, refunds, |row| row["baseline"] == 20).await;
    assert!(drift_after(&gateway, refunds, is_full).await["drift"].as_f64().unwrap() < 0.1);
}
