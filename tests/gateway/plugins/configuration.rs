//! Mistakes in `plugins`, and in scripts, are found before the gateway serves.

use crate::support::*;

async fn error_of(setup: Setup) -> String {
    let checked = setup.run("check", &[]).await;
    assert!(!checked.succeeded, "{}", checked.output);
    checked.output
}

fn with_entry(entry: &str) -> Setup {
    Setup::new(&format!("providers: {{ main: {{ url: 'http://127.0.0.1:1/v1' }} }}\nplugins:\n  - {entry}"))
}

#[tokio::test]
async fn an_unknown_plugin_is_named_with_its_line() {
    assert_contains(&error_of(with_entry("nonsense: {}")).await, "tokenweir.yaml:3: there is no plugin `nonsense`");
}

#[tokio::test]
async fn wrong_settings_are_named_with_their_line() {
    for (entry, expected) in [
        ("redact:\n      detect: [emial]", "tokenweir.yaml:4: unknown value `emial`. Did you mean `email`?"),
        ("redact:\n      patterns: { a: '(' }", "tokenweir.yaml:4: the pattern `a` cannot be used"),
        ("redact: { on_error: carry_on }", "tokenweir.yaml:3: unknown value `carry_on`"),
        ("callout: { url: orders }", "tokenweir.yaml:3: this is not a URL"),
        ("script: { file: missing.luau }", "tokenweir.yaml:3: cannot read missing.luau"),
        ("script:\n    file: a.luau", "each entry names one plugin"),
    ] {
        assert_contains(&error_of(with_entry(entry)).await, expected);
    }
}

#[tokio::test]
async fn check_compiles_scripts() {
    for (source, expected) in [
        ("function on_request(request)\n  if then\nend", "a.luau:2: Expected identifier"),
        ("function on_requset(request) end", "Did you mean `on_request`?"),
        ("local function on_request(request) end", "a.luau has no hook"),
        ("\nwhile true do end", "a.luau:2: it ran for longer than its `cpu_limit`"),
        ("require('./other')", "a.luau:1: attempt to call a nil value"),
    ] {
        assert_contains(&error_of(with_entry("script: { file: a.luau }").file("a.luau", source)).await, expected);
    }
    let from_windows =
        with_entry("script: { file: a.luau }").file("a.luau", "\u{feff}function on_request(r)\r\nend\r\n");
    assert!(from_windows.run("check", &[]).await.succeeded);
}

#[tokio::test]
async fn a_plugin_can_be_skipped_while_the_gateway_runs() {
    let main = sound_provider().await;
    let setup = super::with_script(&main, "function on_request(request) request:reject(403) end");
    let gateway = setup.top("admin: { listen: 127.0.0.1:0, key: admin-key-0123456789abcdef }").start().await;
    let admin = |method, path| gateway.admin_call(method, path).key("admin-key-0123456789abcdef").send();

    let listed = admin(http::Method::PUT, "/admin/plugins/script/skip").await.json();
    assert_fields(&listed["plugins"][0], json!({"name": "script", "hooks": ["on_request"], "skipped": true}));
    gateway.chat().send().await.assert_answered();
    assert_eq!(gateway.metric("tokenweir_switch_on", &[("switch", "skip:script")]).await, Some(1.0));
    admin(http::Method::DELETE, "/admin/plugins/script/skip").await;
    gateway.chat().send().await.assert_error(403);
    admin(http::Method::PUT, "/admin/plugins/script/skip").await;
    admin(http::Method::DELETE, "/admin/switches/skip:script").await;
    gateway.chat().send().await.assert_error(403);
    admin(http::Method::PUT, "/admin/plugins/other/skip").await.assert_error(404);
}
