//! A changed configuration goes into service with nothing lost.

use http::Method;
use rustix::process::Signal;

use crate::support::*;

const FILE: &str = "tokenweir.yaml";

#[tokio::test]
async fn a_stream_and_the_buckets_outlive_a_good_file_and_a_bad_one() {
    let (main, gate) = pausing_provider().await;
    let gateway = Setup::standard(&main).tenant("limits: { requests: 2/day, max_wait: 0s }").start().await;
    let mut stream = gateway.chat().streamed().open().await;
    stream.until_content("one").await;

    gateway.edit(FILE, "tenants:\n", "tenants:\n  lab: { keys: [lab-key] }\n");
    gateway.change(Signal::HUP, "reload", "ok").await;
    gateway.chat().key("lab-key").send().await.assert_answered();

    gateway.edit(FILE, "lab: { keys", "lab: { kyes");
    gateway.change(Signal::HUP, "reload", "refused").await;
    assert_contains(&gateway.stderr(), "unknown key `kyes`");
    gateway.chat().key("lab-key").send().await.assert_answered();

    gate.open();
    stream.finish().await.assert_says("one two");
    gateway.chat().send().await.assert_answered();
    gateway.chat().send().await.assert_error(429);
}

#[tokio::test]
async fn a_changed_limit_counts_what_was_used_and_what_is_held_under_the_old_one() {
    let (main, gate) = pausing_provider().await;
    let gateway =
        Setup::standard(&main).tenant("limits: { requests: 2/day, concurrency: 1, max_wait: 0s }").start().await;
    let mut stream = gateway.chat().streamed().open().await;
    stream.until_content("one").await;
    gateway.edit(FILE, "2/day", "3/day");
    gateway.change(Signal::HUP, "reload", "ok").await;
    assert_contains(&gateway.chat().send().await.assert_error(429), "at once");

    gate.open();
    stream.finish().await.assert_says("one two");
    for status in [200, 200, 429] {
        assert_eq!(gateway.chat().send().await.status, status);
    }
}

#[tokio::test]
async fn a_provider_key_and_a_certificate_are_rotated() {
    let (main, first, second) = (sound_provider().await, Pki::new(), Pki::new());
    let setup = Setup::new(
        "providers: { main: { url: '${MAIN}', key: { file: main.key } } }\ntls: { cert: both.pem, key: both.pem }",
    );
    let setup = setup.url("MAIN", &main).file("main.key", "sk-first\n");
    let mut gateway = setup.file("both.pem", format!("{}{}", first.certificate, first.key)).start().await;
    for (pki, key) in [(&first, "sk-first"), (&second, "sk-second")] {
        gateway.client = pki.client().build().unwrap();
        gateway.chat().send().await.assert_answered();
        assert_eq!(last_request(&main).header("authorization"), Some(format!("Bearer {key}").as_str()));
        std::fs::write(gateway.path("main.key"), "sk-second\n").unwrap();
        std::fs::write(gateway.path("both.pem"), format!("{}{}", second.certificate, second.key)).unwrap();
        gateway.change(Signal::HUP, "reload", "ok").await;
    }
}

#[tokio::test]
async fn the_admin_api_reloads_and_returns_the_error() {
    let main = sound_provider().await;
    let gateway =
        Setup::standard(&main).top("admin: { listen: 127.0.0.1:0, key: admin-key }\nthreads: 1").start().await;
    let reload = || gateway.admin_call(Method::POST, "/admin/reload");
    reload().send().await.assert_error(401);
    assert_eq!(reload().key("admin-key").send().await.status, 200);
    gateway.edit(FILE, "threads: 1", "threads: 2");
    assert_contains(&reload().key("admin-key").send().await.assert_error(400), "`threads` has changed");
}
