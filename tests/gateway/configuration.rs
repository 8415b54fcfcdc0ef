//! Loading a configuration, and saying what is wrong with one.

use crate::support::*;

/// `check` connects to nothing, so the URL is never used.
const VALID: &str = "\
listen: 127.0.0.1:0
providers:
  main:
    url: http://127.0.0.1:1/v1
    key: ${MAIN_KEY}
routes:
  - model: chat
    targets:
      - provider: main
    timeouts: { idle: 5m }
tenants:
  shop:
    keys: [shop-key]
    providers: [main]
    limits:
      requests: 600/min
      concurrency: 4
";

fn as_saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[tokio::test]
async fn check_accepts_a_valid_file() {
    for text in [VALID.to_owned(), as_saved_on_windows(VALID)] {
        let checked = Setup::new("").file("mine.yaml", text).run_as(&["check", "-c", "mine.yaml"]).await;
        assert!(checked.succeeded, "{checked:?}");
    }
}

#[tokio::test]
async fn an_error_gives_file_line_and_a_hint() {
    for (right, wrong, line, hint) in [
        ("listen:", "lisen:", 1, "listen"),
        ("url: http://127.0.0.1:1/v1", "url: 127.0.0.1:1/v1", 4, "http"),
        ("${MAIN_KEY}", "${NEVER_SET}", 5, "NEVER_SET"),
        ("provider: main", "provider: mian", 9, "main"),
        ("idle: 5m", "idle: soon", 10, "soon"),
        ("providers: [main]", "providers: [mani]", 14, "main"),
        ("600/min", "600/fortnight", 16, "min"),
        ("concurrency: 4", "concurency: 4", 17, "concurrency"),
        ("concurrency: 4", "concurrency: many", 17, "many"),
    ] {
        let text = VALID.replace(right, wrong);
        for (command, text) in [("check", text.clone()), ("check", as_saved_on_windows(&text)), ("serve", text)] {
            let done = Setup::new("").file("mine.yaml", text).run_as(&[command, "-c", "mine.yaml"]).await;
            assert!(!done.succeeded, "{command} accepted {wrong}");
            assert_contains(&done.output, &format!("mine.yaml:{line}"));
            assert_contains(&done.output, hint);
            assert_lacks(&done.output, MAIN_KEY);
        }
    }
}

#[tokio::test]
async fn a_missing_file_is_named() {
    let checked = Setup::new("").run_as(&["check", "-c", "absent.yaml"]).await;
    assert!(!checked.succeeded);
    assert_contains(&checked.output, "absent.yaml");
}

#[tokio::test]
async fn two_tenants_may_not_share_a_key() {
    let checked =
        Setup::standard(&ClosedPort::new()).other_tenant(r#"lab: { keys: ["${SHOP_KEY}"] }"#).run("check", &[]).await;
    assert!(!checked.succeeded);
    assert_contains(&checked.output, "tokenweir.yaml:");
    assert_lacks(&checked.output, SHOP_KEY);
}

#[tokio::test]
async fn variables_have_defaults_and_their_values_stay_text() {
    const AWKWARD: &str = r#"a: "b", #c } ${D}"#;
    let main = sound_provider().await;
    let setup = Setup::standard(&main).env("AWKWARD", AWKWARD).provider("concurrency: ${UNSET:-8}");
    let headers = ["x-quoted: \"${AWKWARD}\"", "x-bare: ${AWKWARD}", "x-default: ${UNSET:-usual}"];
    let setup = setup.provider(&format!("headers:\n      {}", headers.join("\n      ")));
    setup.start().await.chat().send().await.assert_answered();
    let request = last_request(&main);
    assert_eq!(
        ["x-quoted", "x-bare", "x-default"].map(|name| request.header(name).unwrap()),
        [AWKWARD, AWKWARD, "usual"]
    );
}

#[tokio::test]
async fn includes_and_secret_files_are_found_beside_the_configuration() {
    let main = sound_provider().await;
    let root = "\
listen: 127.0.0.1:0
include: tenants.d/*.yaml
providers:
  main: { url: \"${MAIN}\", key: { file: main.key } }
routes:
  - { model: chat, targets: [{ provider: main }] }
";
    let gateway = Setup::new("")
        .url("MAIN", &main)
        .file("etc/root.yaml", as_saved_on_windows(root))
        .file("etc/main.key", as_saved_on_windows("sk-from-a-file\n"))
        .file("etc/tenants.d/lab.yaml", "tenants: { lab: { keys: [lab-key] } }")
        .file("etc/tenants.d/shop.yaml", as_saved_on_windows("tenants:\n  shop:\n    keys: [shop-key]\n"))
        .start_as(&["serve", "-c", "etc/root.yaml"])
        .await;
    for key in ["lab-key", "shop-key"] {
        gateway.chat().key(key).send().await.assert_answered();
    }
    gateway.chat().key("another").send().await.assert_error(401);
    assert_eq!(last_request(&main).header("authorization"), Some("Bearer sk-from-a-file"));
}

#[tokio::test]
async fn an_error_in_an_included_file_names_that_file() {
    let setup = Setup::standard(&ClosedPort::new()).top("include: more/*.yaml");
    let checked = setup.file("more/lab.yaml", "tenants:\n  lab:\n    kyes: [lab-key]\n").run("check", &[]).await;
    assert!(!checked.succeeded);
    assert_contains(&checked.output, "lab.yaml:3");
}

#[tokio::test]
async fn a_variable_needs_no_quotes_in_flow_style() {
    let main = sound_provider().await;
    let setup = Setup::standard(&main).env("LAB_KEY", "lab-key").other_tenant("lab: { keys: [${LAB_KEY}] }");
    setup.start().await.chat().key("lab-key").send().await.assert_answered();
}
