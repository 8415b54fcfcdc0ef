//! The example binary knows its own plugin and the built-in ones.

use std::process::Command;

#[test]
fn the_plugin_refuses_a_long_question() {
    let output = Command::new(env!("CARGO_BIN_EXE_example-gateway"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["explain", "-c", "tokenweir.yaml", "--body", "tests/long_question.json"])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("plugin: redact"), "{output:?}");
    assert!(printed.contains("refuses with 400 Bad Request: Ask in at most 40 characters."), "{output:?}");
}
