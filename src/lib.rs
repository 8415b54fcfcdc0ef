//! tokenweir: a programmable LLM gateway. `ARCHITECTURE.md` is the map.

pub mod admin;
pub mod cache;
pub mod call;
pub mod cli;
pub mod config;
pub mod fleet;
#[cfg(feature = "knowledge")]
pub mod knowledge;
pub mod limits;
pub mod model;
pub mod money;
pub mod pipeline;
pub mod plugin;
mod prose;
pub mod routing;
pub mod server;
pub mod simulator;
pub mod snapshot;
pub mod telemetry;
pub mod tenant;
pub mod upstream;
pub mod wire;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
