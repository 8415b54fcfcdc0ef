//! `tokenweir check`.

use std::path::PathBuf;

use super::{Outcome, print};
use crate::config::Config;
use crate::fleet::Link;
use crate::server::load_certificate;
use crate::snapshot::Snapshot;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Snapshot { config, .. } = &Snapshot::compile(Config::load(&arguments.config)?, &Default::default())?;
    config.tls.as_ref().map(load_certificate).transpose()?;
    config.redis.as_ref().map(Link::new).transpose()?;
    let (providers, routes, tenants) = (config.providers.len(), config.routes.len(), config.tenants.len());
    print(format!("The configuration is valid. Providers: {providers}, routes: {routes}, tenants: {tenants}."))
}
