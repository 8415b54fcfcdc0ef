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
