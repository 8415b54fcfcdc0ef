//! OpenAI's and Anthropic's official SDKs complete a tool loop with each vendor, and from each to each.

use std::process::Stdio;

use tokio::process::Command;

use super::*;

/// Runs a script in `tests/sdk`, and returns the JSON that it prints.
pub async fn run_python(script: &str, arguments: &[String]) -> Value {
    let python = std::env::var_os("TOKENWEIR_PYTHON")
        .expect("set TOKENWEIR_PYTHON to a Python that has tests/sdk/requirements.txt installed, or run `make test`");
    let mut command = Command::new(python);
    command.arg(format!("{}/tests/sdk/{script}", env!("CARGO_MANIFEST_DIR"))).args(arguments);
    let running = command.env_clear().stdin(Stdio::null()).kill_on_drop(true).output();
    let done = tokio::time::timeout(PATIENCE * 8, running).await.expect("Python hung").expect("Python did not start");
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    serde_json::from_slice(&done.stdout).unwrap()
}

#[tokio::test]
async fn both_sdks_complete_a_tool_loop_with_every_vendor_and_across_vendors() {
    let vendors = provider(vendors::agent).await;
    let gateway = every_kind(&vendors, "").start().await;
    let names = PROVIDERS.map(|(name, ..)| name);
    let arguments: Vec<_> = [&gateway.url, SHOP_KEY].into_iter().chain(names).map(String::from).collect();
    let seen = run_python("tool_loop.py", &arguments).await;

    assert_eq!(oracle::list(&seen["loops"]).len(), CLIENTS.len() * 2 * names.len() * names.len());
    for run in oracle::list(&seen["loops"]) {
        let first = run["first"].as_str().unwrap();
        let signed = run["second"] == first && dialect_named(first) != Dialect::Chat;
        assert_eq!(run["answer"], if signed { "snow and sun, signed" } else { "snow and sun" }, "{run}");
    }
    assert_eq!(seen["models"], json!(["anthropic", "azure", "bedrock", "chat", "gemini", "responses"]));
    assert_eq!(seen["errors"], json!(["AuthenticationError", "NotFoundError", "BadRequestError"]));
    assert!(seen["counted"].as_u64().unwrap() > 0);
}
