//! The dashboard: its data, and the page in a real browser.

use std::process::Stdio;

use http::Method;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::*;

const ADMIN: &str = "admin: { listen: 127.0.0.1:0, key: admin-key }";

/// Once this many requests have ended.
async fn recent(gateway: &Gateway, requests: usize) -> Value {
    gateway.log(requests).await;
    gateway.until_metric("tokenweir_in_flight", &[], 0.0).await;
    gateway.admin_call(Method::GET, "/admin/dashboard").key("admin-key").send().await.json()["recent"].take()
}

fn total(recent: &Value, field: &str) -> u64 {
    recent["steps"].as_array().unwrap().iter().map(|step| step[field].as_u64().unwrap()).sum()
}

#[tokio::test]
async fn the_page_is_open_and_its_data_needs_the_admin_key() {
    let gateway = Setup::standard(&sound_provider().await).top(ADMIN).start().await;
    let page = gateway.admin("/").await;
    assert_contains(&page.text(), "<title>tokenweir</title>");
    assert_contains(page.header("content-security-policy"), "default-src 'none'");
    assert_lacks(page.header("content-security-policy"), "unsafe");
    gateway.admin("/admin/dashboard").await.assert_error(401);
    gateway.admin_call(Method::GET, "/admin/dashboard").key(SHOP_KEY).send().await.assert_error(401);
    gateway.get("/admin/dashboard").key("admin-key").send().await.assert_error(404);
}

#[tokio::test]
async fn a_request_is_kept_with_its_attempts_and_without_its_words() {
    let (main, backup) = (provider(|request| Fault::Overloaded.reply(request)).await, charging_provider(30, 12).await);
    let gateway = Setup::with_backup(&main, &backup).top(ADMIN).start().await;
    let response = gateway.chat().saying("a private question").streamed().send().await;
    let recent = recent(&gateway, 1).await;

    let request = &recent["requests"][0];
    let id = response.header("x-tokenweir-request-id");
    assert_fields(
        request,
        json!({"id": id, "tenant": "shop", "status": 200, "outcome": "ok", "reason": null, "tokens": 42}),
    );
    let [failed, answered] = request["attempts"].as_array().unwrap().as_slice() else { panic!("{request}") };
    assert_fields(
        failed,
        json!({"provider": "main", "result": "failed", "reason": "answered 503 Service Unavailable"}),
    );
    assert_fields(answered, json!({"provider": "backup", "result": "ok", "reason": null}));
    assert_eq!(recent["troubled"][0], *request);
    let tallies = json!([{"name": "main", "ok": 0, "failed": 1}, {"name": "backup", "ok": 1, "failed": 0}]);
    assert_fields(&recent["steps"][0], json!({"answered": 1, "tokens": 42, "providers": tallies}));
    let charted = recent["steps"][0]["first_token"][0][0].as_f64().unwrap();
    assert!((charted / request["first_token_ms"].as_f64().unwrap().max(1.0) - 1.0).abs() < 0.05, "{recent}");
    for secret in ["private", "simulated provider", SHOP_KEY, MAIN_KEY, BACKUP_KEY] {
        assert_lacks(&recent.to_string(), secret);
    }
}

#[tokio::test]
async fn what_is_kept_is_bounded_and_trouble_outlasts_the_rest() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top(ADMIN).start().await;
    gateway.chat().key("wrong").send().await.assert_error(401);
    for _ in 0..60 {
        gateway.chat().model(&"模".repeat(80)).send().await.assert_answered();
    }
    let recent = recent(&gateway, 61).await;
    assert_eq!(["requests", "troubled"].map(|list| recent[list].as_array().unwrap().len()), [50, 1]);
    assert_eq!(recent["requests"][0]["model"], "模".repeat(66));
    assert_eq!(recent["troubled"][0]["reason"], "invalid_api_key");
    assert_eq!([total(&recent, "answered"), total(&recent, "refused")], [60, 1]);
}

#[tokio::test]
async fn nothing_is_kept_until_the_admin_api_is_on() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top("admin: { listen: 127.0.0.1:0, key: null }").start().await;
    gateway.chat().send().await.assert_answered();
    gateway.edit("tokenweir.yaml", "key: null", "key: admin-key");
    gateway.change(Signal::HUP, "reload", "ok").await;
    assert_eq!(recent(&gateway, 1).await["requests"], json!([]));
    gateway.chat().send().await.assert_answered();
    assert_eq!(total(&recent(&gateway, 2).await, "answered"), 1);
}

#[tokio::test]
async fn the_page_works_in_chromium_against_the_demo_which_leaves_nothing_behind() {
    let (home, temporary) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let setup =
        Setup::new("").env("HOME", home.path().to_str().unwrap()).env("TMPDIR", temporary.path().to_str().unwrap());
    let demo = setup.start_as(&["demo", "--traffic", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]).await;
    let link = eventually("the dashboard's link", async || {
        demo.stdout().split_whitespace().find(|word| word.contains("#key=")).map(str::to_owned)
    })
    .await;

    let mut command =
        Command::new(std::env::var_os("TOKENWEIR_PYTHON").expect("set TOKENWEIR_PYTHON, or run `make test`"));
    command.args(["-B", "-m", "tests.browser.dashboard", &link, &demo.url]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let done = tokio::time::timeout(PATIENCE * 10, running).await.expect("the browser hung").unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));

    let entries = || [&home, &temporary].map(|folder| folder.path().read_dir().unwrap().count());
    assert_eq!(entries(), [0, 1]);
    demo.end_with(Signal::TERM).await;
    assert_eq!(entries(), [0, 0]);
}
