//! The systemd unit and the Debian package.

use std::fs;
use std::process::Command;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn run(command: &mut Command) -> String {
    let done = command.output().unwrap();
    let output = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
    assert!(done.status.success(), "{command:?}: {output}");
    output
}

#[test]
fn the_unit_is_valid_and_hardened() {
    let folder = tempfile::TempDir::new().unwrap();
    let unit = folder.path().join("tokenweir.service");
    let shipped = fs::read_to_string(format!("{ROOT}/systemd/tokenweir.service")).unwrap();
    fs::write(&unit, shipped.replace("/usr/bin/tokenweir", env!("CARGO_BIN_EXE_tokenweir"))).unwrap();
    assert_lacks(&run(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(&unit)), "tokenweir.service");
    run(Command::new("systemd-analyze").args(["security", "--offline=yes", "--threshold=20"]).arg(&unit));
}

#[tokio::test]
async fn the_shipped_configuration_is_valid_and_has_a_manual() {
    let mut setup = Setup::new("").file("shipped.yaml", fs::read(format!("{ROOT}/systemd/tokenweir.yaml")).unwrap());
    for secret in ["admin", "main", "default-tenant"] {
        setup = setup.file(&format!("secrets/{secret}.key"), format!("{secret}-key\n"));
    }
    let checked = setup.run_as(&["check", "-c", "shipped.yaml"]).await;
    assert!(checked.succeeded, "{checked:?}");
    assert_contains(&setup.run_as(&["manual", "completions", "bash"]).await.output, "explain");

    let pages = tempfile::TempDir::new().unwrap();
    assert!(setup.run_as(&["manual", "pages", pages.path().to_str().unwrap()]).await.succeeded);
    assert_contains(&fs::read_to_string(pages.path().join("tokenweir-serve.1")).unwrap(), "upstream");
}
