//! The command line: one file per command.

mod admin_api;
mod cache;
mod check;
mod control;
mod demo;
mod demo_traffic;
mod explain;
mod explain_choice;
mod explain_spending;
mod import;
#[cfg(feature = "knowledge")]
mod kb;
mod key;
mod manual;
mod models;
mod serve;
mod usage;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// A programmable LLM gateway.
#[derive(Parser)]
#[command(name = "tokenweir", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway in the foreground
    Serve(serve::Arguments),
    /// Run the gateway in front of simulated providers: no key, no download
    Demo(demo::Arguments),
    /// Check a configuration
    Check(check::Arguments),
    /// Print the configuration's JSON Schema
    Schema,
    /// Show the route, targets and limits that a request would get
    Explain(explain::Arguments),
    /// Make a running gateway read its configuration again
    Reload(admin_api::Arguments),
    /// List a running gateway's degradation switches, or set one
    Switch(control::SwitchArguments),
    /// Make the man pages or shell completions
    #[command(subcommand)]
    Manual(manual::Command),
    /// Show usage and cost from the ledger
    Usage(usage::Arguments),
    /// Create, revoke and list tenants' keys
    #[command(subcommand)]
    Key(key::Command),
    /// Purge, export, import or evaluate the cache
    #[command(subcommand)]
    Cache(cache::Command),
    /// Index, search, check and roll back knowledge bases
    #[cfg(feature = "knowledge")]
    #[command(subcommand)]
    Kb(kb::Command),
    /// Manage the models that run in the gateway
    #[command(subcommand)]
    Models(models::Command),
    /// Write a configuration from another gateway's
    #[command(subcommand)]
    Import(import::Command),
}

/// The whole program.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    start_diagnostics();
    let _already_installed = crate::server::crypto_provider().install_default();
    let outcome = match arguments.command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Demo(arguments) => demo::run(arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Schema => print(format_args!("{:#}", crate::config::json_schema())),
        Command::Reload(arguments) => control::reload(arguments),
        Command::Switch(arguments) => control::switch(arguments),
        Command::Manual(command) => manual::run(command),
        Command::Usage(arguments) => usage::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Import(command) => import::run(command),
        Command::Key(command) => key::run(command),
        Command::Cache(command) => cache::run(command),
        #[cfg(feature = "knowledge")]
        Command::Kb(command) => kb::run(command),
        Command::Models(command) => models::run(command),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("tokenweir: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Libraries stay at errors whatever `TOKENWEIR_LOG` says: below that, Pingora prints headers with their keys.
fn start_diagnostics() {
    let level =
        std::env::var("TOKENWEIR_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(log::LevelFilter::Info);
    env_logger::Builder::new()
        .filter_level(log::LevelFilter::Error)
        .filter_module("tokenweir", level)
        .format(|out, record| writeln!(out, "tokenweir: {}: {}", record.level().as_str().to_lowercase(), record.args()))
        .init();
}

/// Unlike `println!`, does not panic when the reader has gone.
fn print(text: impl std::fmt::Display) -> Outcome {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
