//! Degradation switches.

use http::Method;

use crate::support::*;

const ADMIN: &str = "admin: { listen: 127.0.0.1:0, key: admin-key }";

async fn switch(gateway: &Gateway, name: &str, position: &str) -> String {
    let command = Setup::new("").env("TOKENWEIR_ADMIN_KEY", "admin-key");
    let done = command.run_as(&["switch", name, position, "--admin", &gateway.admin_url()]).await;
    assert!(done.succeeded, "{done:?}");
    done.output
}

#[tokio::test]
async fn a_provider_is_drained_and_a_route_is_forced_onto_its_fallback() {
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).top(ADMIN).start().await;
    for name in ["drain:main", "fallback:*"] {
        assert_contains(&switch(&gateway, name, "on").await, &format!("on   {name}"));
        assert_eq!(gateway.metric("tokenweir_switch_on", &[("switch", name)]).await, Some(1.0));
        assert_eq!(gateway.chat().send().await.provider(), "backup");
        switch(&gateway, name, "off").await;
        assert_eq!(gateway.chat().send().await.provider(), "main");
    }
    switch(&gateway, "drain:main", "on").await;
    switch(&gateway, "drain:backup", "on").await;
    gateway.upgrade().await;
    let on_a_new_connection = gateway.chat().header("connection", "close");
    drop(on_a_new_connection.send().await);
    gateway.chat().send().await.assert_error(503);

    let unknown = gateway.admin_call(Method::PUT, "/admin/switches/drain:mian").key("admin-key").send().await;
    assert_contains(&unknown.assert_error(404), "drain:main");
}

#[tokio::test]
async fn the_cache_switch_stops_writes_and_keeps_serving_hits() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).route("cache: { match: exact }").top(ADMIN).start().await;
    let ask =
        async |question: &str| gateway.chat().saying(question).send().await.header("x-tokenweir-cache").to_owned();
    assert_eq!([ask("first").await, ask("first").await], ["miss", "hit"]);
    switch(&gateway, "cache", "on").await;
    assert_eq!([ask("first").await, ask("second").await, ask("second").await], ["hit", "miss", "miss"]);
}

#[tokio::test]
async fn a_plugin_is_skipped() {
    let main = sound_provider().await;
    let setup = Setup::standard(&main).route("plugins: [{ redact: { detect: [email] } }]");
    let gateway = setup.top(ADMIN).start().await;
    for (position, reaches_provider) in [("on", true), ("off", false)] {
        switch(&gateway, "skip:redact", position).await;
        gateway.chat().saying("ada@example.com").send().await.assert_answered();
        assert_eq!(last_request(&main).json().to_string().contains("ada@example.com"), reaches_provider);
    }
}

#[tokio::test]
async fn a_full_queue_sheds_low_priorities_while_open_calls_live_on() {
    let (main, gate) = holding_provider().await;
    let setup =
        Setup::standard(&main).provider("concurrency: 1").tenant("priority: 5").tenant("limits: { max_wait: 1h }");
    let gateway = setup.top("queue: { size: 1 }\ndegrade: { calm: 0s }").start().await;
    let running = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    assert_ne!(gateway.chat().send().await.status, 200);
    assert_contains(&gateway.stderr(), "\"shed\" is on, because of pressure");
    gateway.until_metric("tokenweir_switch_on", &[("switch", "shed")], 0.0).await;
    gate.open();
    running.await.unwrap().assert_answered();
}

#[tokio::test]
async fn memory_pressure_turns_switches_on() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top(ADMIN).top("degrade: { memory: 1MiB }").start().await;
    gateway.until_metric("tokenweir_switch_on", &[], 2.0).await;
    assert_contains(&switch(&gateway, "cache", "off").await, "on   cache  (because of pressure)");
    gateway.chat().send().await.assert_answered();
}
