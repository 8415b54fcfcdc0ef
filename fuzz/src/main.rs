//! `make fuzz` runs this once for each target. A panic is a finding, and so is output that is not what it claims to be.

#![no_main]

mod seeds;
mod texts;
mod wire;

use std::sync::LazyLock;

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: &[Target] = &[
    Target { name: "requests", run: wire::request, seeds: seeds::requests },
    Target { name: "answers", run: wire::answer, seeds: seeds::answers },
    Target { name: "configuration", run: texts::configuration, seeds: || seeds::files("conf") },
    Target { name: "text", run: texts::prompt, seeds: seeds::prompts },
    Target {
        name: "documents",
        run: texts::document,
        seeds: || [seeds::files("fuzz/seeds/documents"), seeds::files("docs")].concat(),
    },
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target in fuzz/src/main.rs")
});

fn plant() {
    let Some(folder) = std::env::var_os("FUZZ_CORPUS").map(std::path::PathBuf::from) else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| (TARGET.run)(input));
