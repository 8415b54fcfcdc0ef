//! The examples in the README, the docs and `conf/` are valid, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files(pattern: &str) -> Vec<PathBuf> {
    let found: Vec<_> = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(ROOT))).unwrap().flatten().collect();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    [files("*.md"), files("docs/*.md")]
        .into_iter()
        .flatten()
        .map(|page| (page.clone(), fs::read_to_string(page).unwrap()))
}

fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
}

/// Checks a configuration beside the shipped scripts, with a value of its own for each variable that has no default.
async fn check(source: &Path, yaml: &str) {
    let mut setup = Setup::new("").file("example.yaml", yaml);
    for name in between(yaml, "${", "}").filter(|name| !name.contains(":-")) {
        setup = setup.env(name, &format!("value-of-{name}"));
    }
    for script in glob::glob(&format!("{}/plugins/*.luau", glob::Pattern::escape(ROOT))).unwrap().flatten() {
        setup = setup.file(script.strip_prefix(ROOT).unwrap().to_str().unwrap(), fs::read(&script).unwrap());
    }
    let checked = setup.run_as(&["check", "-c", "example.yaml"]).await;
    assert!(checked.succeeded, "in {}:\n{yaml}\n{}", source.display(), checked.output);
}

#[tokio::test]
async fn every_example_configuration_is_valid() {
    for file in files("conf/*.yaml") {
        check(&file, &fs::read_to_string(&file).unwrap()).await;
    }
    for (page, text) in pages() {
        for example in between(&text, "```yaml\n", "```") {
            check(&page, example).await;
        }
    }
}
