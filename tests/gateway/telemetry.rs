//! The access log, metrics and health checks.

use crate::support::*;

#[tokio::test]
async fn the_access_log_describes_a_call_without_its_words() {
    let main = charging_provider(11, 7).await;
    let gateway = Setup::standard(&main).route("name: everything").start().await;
    let response = gateway.chat().saying("a private question").streamed().send().await;
    assert_eq!((response.assert_answered().provider(), response.header("x-tokenweir-attempts")), ("main", "1"));
    let line = gateway.log_of(&response).await;
    assert_fields(
        &line,
        json!({
            "tenant": "shop", "route": "everything", "provider": "main", "model": "chat", "status": 200, "outcome": "ok",
            "attempts": 1, "input_tokens": 11, "output_tokens": 7, "usage_estimated": false,
        }),
    );
    assert!(line["first_token_ms"].as_f64().unwrap() <= line["duration_ms"].as_f64().unwrap(), "{line}");
    assert!(line.get("cost_usd").is_some() && line.get("cache").is_some(), "{line}");
    for private in ["private question", "Hello from"] {
        assert_lacks(&(gateway.stdout() + &gateway.stderr()), private);
    }
}

#[tokio::test]
async fn a_clients_text_cannot_forge_a_log_line() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    let response = gateway.chat().model("x\"}\n{\"tenant\":\"forged").send().await;
    assert_fields(&gateway.log_of(&response).await, json!({"tenant": "shop"}));
    assert_eq!(gateway.log(1).await.len(), 1);
}

#[tokio::test]
async fn the_access_log_can_go_to_a_file() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top("access_log: access.jsonl").start().await;
    let response = gateway.chat().send().await;
    let id = response.header("x-tokenweir-request-id");
    eventually("the line in the file", async || gateway.lines_in("access.jsonl").contains(id).then_some(())).await;
    assert_eq!(gateway.stdout(), "");
}

#[tokio::test]
async fn metrics_count_requests_tokens_latency_and_attempts() {
    let (main, backup) = (provider(|request| Fault::Overloaded.reply(request)).await, charging_provider(11, 7).await);
    let gateway = Setup::with_backup(&main, &backup).route("name: all").start().await;
    for _ in 0..2 {
        gateway.chat().streamed().send().await.assert_answered();
    }
    for (name, labels, value) in [
        ("tokenweir_requests_total", &[("tenant", "shop"), ("route", "all"), ("outcome", "ok")][..], 2.0),
        ("tokenweir_tokens_total", &[("tenant", "shop"), ("route", "all"), ("kind", "input")], 22.0),
        ("tokenweir_tokens_total", &[("tenant", "shop"), ("route", "all"), ("kind", "output")], 14.0),
        ("tokenweir_first_token_seconds_count", &[("route", "all")], 2.0),
        ("tokenweir_request_seconds_count", &[("route", "all")], 2.0),
        ("tokenweir_attempts_total", &[("provider", "main")], 2.0),
        ("tokenweir_attempts_total", &[("provider", "backup")], 2.0),
    ] {
        gateway.until_metric(name, labels, value).await;
    }
}

#[tokio::test]
async fn the_in_flight_gauge_follows_open_calls() {
    let (main, gate) = holding_provider().await;
    let gateway = Setup::standard(&main).start().await;
    let call = gateway.chat().spawn();
    gateway.until_metric("tokenweir_in_flight", &[], 1.0).await;
    gate.open();
    call.await.unwrap().assert_answered();
    gateway.until_metric("tokenweir_in_flight", &[], 0.0).await;
}

#[tokio::test]
async fn model_names_from_clients_do_not_grow_the_metrics_without_bound() {
    const NAMES: usize = 1500;
    let main = provider(|request| Fault::ServerError.reply(request)).await;
    let gateway = Setup::standard(&main).route("retries: 0").start().await;
    for number in 0..NAMES {
        gateway.chat().model(&format!("invented-{number}")).send().await.assert_error(500);
    }
    let series = gateway.admin("/metrics").await.text().matches("invented-").count();
    assert!(series < NAMES, "{series} series carry a client's model name");
}

#[tokio::test]
async fn health_and_metrics_are_on_the_admin_listener_only() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(gateway.admin(path).await.status, 200, "{path}");
        assert_eq!(gateway.get(path).send().await.status, 404, "{path}");
        assert_eq!(gateway.get(path).without_key().send().await.status, 404, "{path}");
    }
    assert_eq!(gateway.admin("/v1/models").await.status, 404);
}
