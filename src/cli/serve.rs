//! `tokenweir serve`.

use std::path::{Path, PathBuf};

use super::Outcome;
use crate::config::{Config, ConfigError};
use crate::server::{self, Server};
use crate::wire::json::quote;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Arguments {
    /// The configuration file
    #[arg(short, long, value_name = "FILE", group = "source")]
    config: Option<PathBuf>,
    /// Serve every model from this one base URL, with the key in OPENAI_API_KEY if that is set
    #[arg(long, value_name = "URL", group = "source")]
    upstream: Option<String>,
    /// The address to listen on, with --upstream
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", conflicts_with = "config")]
    listen: String,
}

pub fn run(arguments: Arguments) -> Outcome {
    let config = match &arguments.config {
        Some(file) => Config::load(file)?,
        None => for_upstream(&arguments.upstream.unwrap_or_default(), &arguments.listen)?,
    };
    server::runtime(&config)?.block_on(async {
        Server::start(config, arguments.config)?.run().await;
        Ok(())
    })
}

fn for_upstream(url: &str, listen: &str) -> Result<Config, ConfigError> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let key = variable("OPENAI_API_KEY").map_or("", |_| ", key: ${OPENAI_API_KEY}");
    let source = format!("{{ listen: {}, providers: {{ upstream: {{ url: {}{key} }} }} }}", quote(listen), quote(url));
    Config::parse(&source, Path::new("command line"), &variable)
}
