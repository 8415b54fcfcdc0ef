//! Stopping and upgrading cut no stream and grant no quota twice.

use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::join_all;
use http::Method;
use rustix::process::Signal;

use crate::support::*;

const ADMIN: &str = "admin: { listen: 127.0.0.1:0, key: admin-key }";

#[tokio::test]
async fn sigterm_lets_a_stream_finish_and_records_it() {
    let (main, gate) = pausing_provider().await;
    let mut gateway = Setup::standard(&main).start().await;
    let mut stream = gateway.chat().streamed().open().await;
    stream.until_content("one").await;
    gateway.signal(Signal::TERM);
    eventually("readiness to be withdrawn", async || (gateway.admin("/readyz").await.status == 503).then_some(()))
        .await;
    gate.open();
    stream.finish().await.assert_says("one two");
    assert!(gateway.first_process_exit().await.success());
    assert_fields(&gateway.log(1).await[0], json!({"outcome": "ok", "usage_estimated": false}));
}

#[tokio::test]
async fn twenty_reloads_and_three_upgrades_under_load_lose_nothing() {
    let (main, gate) = pausing_provider().await;
    let setup = Setup::standard(&main).top(ADMIN).top("prices: { chat: { input: 1, output: 1 } }");
    let setup =
        setup.tenant("limits: { requests: 1000000/min, tokens: 900000000/min, concurrency: 300, budget: 100/day }");
    let mut gateway = setup.provider("concurrency: 300").start().await;
    let mut streams = join_all((0..200).map(|_| gateway.chat().streamed().open())).await;
    join_all(streams.iter_mut().map(|stream| stream.until_content("one"))).await;

    let done = AtomicBool::new(false);
    let load = join_all((0..4).map(|_| async {
        while !done.load(Relaxed) {
            gateway.chat().send().await.assert_answered();
        }
    }));
    let changes = async {
        for round in 0..20 {
            gateway.edit(
                "tokenweir.yaml",
                &format!("concurrency: {}", 300 + round),
                &format!("concurrency: {}", 301 + round),
            );
            gateway.change(Signal::HUP, "reload", "ok").await;
            if round % 7 == 3 {
                gateway.upgrade().await;
            }
        }
        done.store(true, Relaxed);
    };
    tokio::join!(load, changes);

    gate.open();
    for stream in join_all(streams.into_iter().map(|stream| stream.finish())).await {
        stream.assert_says("one two");
    }
    assert!(gateway.first_process_exit().await.success());
    let calls = main.received();
    let expected = json!([calls, calls * 10, calls * 5]);
    eventually("the ledger to match the provider's count", async || {
        let report = gateway.admin_call(Method::GET, "/admin/usage?by=tenant").key("admin-key").send().await.json();
        let row = &report["rows"][0];
        (json!([row["requests"], row["input_tokens"], row["output_tokens"]]) == expected).then_some(())
    })
    .await;
}

#[tokio::test]
async fn the_old_and_the_new_process_draw_on_one_quota() {
    let (main, gate) = pausing_provider().await;
    for (tenant, provider) in [
        ("limits: { requests: 4/day, max_wait: 0s }", "limits: {}"),
        ("limits: { end_users: { requests: 4/day } }", "limits: {}"),
        ("limits: { max_wait: 0s }", "limits: { requests: 4/day }"),
    ] {
        let mut gateway = Setup::standard(&main).tenant(tenant).provider(provider).start().await;
        let mut stream = gateway.chat().header("x-tokenweir-user", "u").streamed().open().await;
        stream.until_content("one").await;
        // These are the old process's, which the open stream keeps alive.
        let mut old_connections = Vec::new();
        for _ in 0..2 {
            let mut connection = RawClient::begin(&gateway, "GET /metrics", &[]).await;
            assert_eq!(connection.response().await, 404);
            old_connections.push(connection);
        }
        gateway.upgrade().await;
        gateway.client = client().build().unwrap();

        let mut statuses = Vec::new();
        for mut old in old_connections {
            statuses.push(gateway.chat().header("x-tokenweir-user", "u").send().await.status);
            let body = Chat.body().to_string();
            let head =
                format!("host: h\r\napi-key: {SHOP_KEY}\r\nx-tokenweir-user: u\r\ncontent-length: {}", body.len());
            old.send(format!("POST {} HTTP/1.1\r\n{head}\r\n\r\n{body}", Chat.path())).await;
            statuses.push(old.status().await);
        }
        assert_eq!(statuses, [200, 200, 200, 429], "{tenant} {provider}");
    }
    gate.open();
}

#[tokio::test]
async fn what_an_old_stream_holds_comes_back_to_the_new_process() {
    let (main, gate) = pausing_provider().await;
    let gateway = Setup::standard(&main).tenant("limits: { tokens: 1000/day, max_wait: 0s }").start().await;
    let large = || gateway.chat().with(json!({"max_tokens": 900}));
    let mut stream = large().streamed().open().await;
    stream.until_content("one").await;
    gateway.upgrade().await;
    large().send().await.assert_error(429);
    gate.open();
    stream.finish().await.assert_says("one two");
    eventually("the reservation to come back", async || (large().send().await.status == 200).then_some(())).await;
}

#[tokio::test]
async fn the_old_process_carries_on_if_the_new_one_cannot_start() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    gateway.edit("tokenweir.yaml", "routes:", "rutes:");
    gateway.change(Signal::USR2, "upgrade", "refused").await;
    assert_contains(&gateway.stderr(), "unknown key `rutes`");
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn systemd_is_told_of_readiness_the_watchdog_and_the_new_main_process() {
    let (main, folder) = (sound_provider().await, tempfile::TempDir::new().unwrap());
    let path = folder.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_nonblocking(true).unwrap();
    let manager = tokio::net::UnixDatagram::from_std(manager).unwrap();
    let until = async |wanted: &str| {
        let mut message = [0; 512];
        loop {
            let length = soon(wanted, manager.recv(&mut message)).await.unwrap();
            if String::from_utf8_lossy(&message[..length]).contains(wanted) {
                return;
            }
        }
    };
    let setup = Setup::standard(&main).env("NOTIFY_SOCKET", path.to_str().unwrap()).env("WATCHDOG_USEC", "30000000");
    let gateway = setup.start().await;
    until(&format!("MAINPID={}\nREADY=1", gateway.pid().as_raw_nonzero())).await;
    until("WATCHDOG=1").await;
    gateway.upgrade().await;
    until(&format!("MAINPID={}\nREADY=1", gateway.pid().as_raw_nonzero())).await;
    until("WATCHDOG=1").await;
    gateway.signal(Signal::TERM);
    until("STOPPING=1").await;
}
