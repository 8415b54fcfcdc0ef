//! `tokenweir models`.

use std::path::PathBuf;

use super::{Outcome, print};
use crate::config::Config;
use crate::model::{Hub, ModelSource};
use crate::snapshot::Snapshot;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Download models ahead of their first use
    Pull {
        /// Download those that this configuration uses
        #[arg(short, long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Hugging Face names [default: the default embedder]
        #[arg(value_name = "MODEL")]
        names: Vec<ModelSource>,
    },
}

pub fn run(Command::Pull { config, mut names }: Command) -> Outcome {
    match config {
        Some(file) => names.extend(used_by(&Snapshot::compile(Config::load(&file)?, &Default::default())?)),
        None if names.is_empty() => names.push(ModelSource::default()),
        None => {}
    }
    if names.is_empty() {
        return print("This configuration uses no model that runs in the gateway.");
    }
    names.sort_by_key(ToString::to_string);
    names.dedup();
    let (hub, runtime) = (Hub::from_env(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    names.iter().try_for_each(|name| print(format!("{name} is in {}", runtime.block_on(hub.pull(name))?.display())))
}

fn used_by(snapshot: &Snapshot) -> impl Iterator<Item = ModelSource> {
    let caches = snapshot.routes.routes().filter_map(|route| snapshot.cache_policy(route));
    let models = caches.filter_map(|policy| policy.semantic.as_ref()?.model().cloned());
    #[cfg(feature = "knowledge")]
    let models = models.chain(crate::knowledge::Settings::models_of(&snapshot.config));
    models
}
