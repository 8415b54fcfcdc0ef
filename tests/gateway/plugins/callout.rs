//! An HTTP service decides.

use super::*;

async fn service(decide: impl Fn(Value) -> Value + Send + Sync + 'static) -> Simulator {
    provider(move |request| Reply::json(200, decide(request.json()).to_string())).await
}

async fn calling_out(main: &Simulator, service: &impl Upstream, settings: &str) -> Gateway {
    let entry = format!("plugins: [{{ callout: {{ url: '{}', {settings} }} }}]", service.base_url());
    Setup::standard(main).provider("api: chat").route(&entry).start().await
}

#[tokio::test]
async fn the_service_refuses_edits_and_adds_context() {
    let main = sound_provider().await;
    let orders = service(|question| match question["messages"][0]["text"].as_str().unwrap() {
        "Bad" => json!({"action": "refuse", "status": 451, "message": "Not here."}),
        _ => json!({"action": "allow", "context": "Order 7 has shipped.", "set": {"seed": 1, "user": null}}),
    })
    .await;
    let gateway = calling_out(&main, &orders, "key: service-key, headers: [x-order]").await;
    assert_eq!(gateway.chat().saying("Bad").send().await.assert_error(451), "Not here.");
    gateway.chat().with(json!({"user": "u"})).header("x-order", "7").send().await.assert_answered();

    let messages = json!([{"role": "system", "content": "Order 7 has shipped."}, {"role": "user", "content": "Hi"}]);
    assert_eq!(last_request(&main).json(), json!({"model": "chat", "messages": messages, "seed": 1}));
    let asked = last_request(&orders);
    assert_fields(&asked.json(), json!({"stage": "request", "tenant": "shop", "headers": {"x-order": "7"}}));
    assert_eq!(
        (&asked.json()["body"]["user"], asked.header("authorization")),
        (&json!("u"), Some("Bearer service-key"))
    );
}

#[tokio::test]
async fn the_service_edits_answers() {
    let main = saying(&["Good ", "day"]).await;
    let editor =
        service(|asked| json!({"action": "allow", "text": format!("{}!", asked["text"].as_str().unwrap())})).await;
    let gateway = calling_out(&main, &editor, "on: answer").await;
    for mode in modes() {
        assert_reads(&asking(&gateway, mode, "Hi").send().await, mode, "Good day!");
    }
}

#[tokio::test]
async fn a_listed_tool_call_is_held_until_it_is_approved() {
    let (main, gate) = (calling("refund", &[r#"{"sum":"#, "900}"]).await, Gate::new());
    let held = gate.clone();
    let approver = provider(move |_| {
        Reply::json(200, r#"{"action":"allow","arguments":{"sum":50}}"#).before_header(Step::Wait(held.clone()))
    })
    .await;
    let gateway = calling_out(&main, &approver, "tools: [ref*]").await;
    let mut incoming = gateway.chat().streamed().open().await;
    approver.until_received(1).await;
    incoming.until(|so_far| so_far.content() == "Wait. " && !so_far.text().contains("refund")).await;
    assert_fields(
        &last_request(&approver).json()["tool_call"],
        json!({"name": "refund", "arguments": r#"{"sum":900}"#}),
    );
    gate.open();

    let refuser = service(|_| json!({"action": "refuse"})).await;
    let (refusing, unconcerned) =
        (calling_out(&main, &refuser, "tools: [refund]").await, calling_out(&main, &refuser, "tools: [other]").await);
    for mode in modes().filter(|(path, _)| *path != PATHS[1]) {
        assert_eq!(arguments_of(&asking(&gateway, mode, "Hi").send().await, mode.1), json!({"sum": 50}));
        assert_eq!(arguments_of(&asking(&unconcerned, mode, "Hi").send().await, mode.1), json!({"sum": 900}));
        let refused = asking(&refusing, mode, "Hi").send().await.text();
        assert_contains(&refused, "does not allow");
        assert_lacks(&refused, "refund");
    }
}

#[tokio::test]
async fn a_service_that_fails_closes_the_route_unless_told_otherwise() {
    let main = sound_provider().await;
    let (stalled, odd) = (provider(|_| Reply::new(200).stall()).await, service(|_| json!({"allow": false})).await);
    let closed = ClosedPort::new();
    for (url, timeout, cause) in [
        (stalled.url(), "50ms", "longer than its `timeout`"),
        (odd.url(), "30s", "answer is wrong"),
        (closed.base_url(), "30s", "cannot be reached"),
    ] {
        let gateway = calling_out(&main, &url, &format!("timeout: {timeout}")).await;
        gateway.chat().send().await.assert_error(500);
        assert_contains(&gateway.stderr(), cause);
    }
    assert_eq!(main.received(), 0);
    calling_out(&main, &closed, "on_error: continue").await.chat().send().await.assert_answered();
}
