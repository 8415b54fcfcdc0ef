//! Black-box tests: the real binary on real sockets.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod support;

mod bad_input;
mod balancing;
mod budgets;
mod cache;
mod canary;
mod cli;
mod conf;
mod configuration;
mod conversations;
mod corpus;
mod cors;
mod dashboard;
mod dialects;
mod discovery;
mod docs;
mod end_users;
mod failover;
mod fidelity;
mod fleet;
mod health;
mod hedging;
mod import;
mod jwt;
mod keys;
#[cfg(feature = "knowledge")]
mod knowledge;
mod ledger;
mod limits;
mod packaging;
mod passthrough;
mod plugins;
mod prices;
mod provider_state;
mod queue;
mod reload;
mod routing;
mod safe_defaults;
mod sdk;
mod secrets;
mod simulator;
mod streams;
mod switches;
mod telemetry;
mod tenants;
mod tracing;
mod transport;
mod upgrade;
mod usage;
