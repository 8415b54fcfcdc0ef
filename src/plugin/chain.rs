//! A configuration's plugins, built and put in order for each route.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use prometheus::IntCounter;

use super::host::Skip;
use super::{Hooks, Plugin, Setup, host};
use crate::config::{Config, ConfigError, OnError, Place, PluginConfig};

/// One entry of a `plugins` list.
pub struct Instance {
    /// Its position among all of the configuration's entries.
    pub id: usize,
    pub name: Arc<str>,
    pub place: Place,
    pub hooks: Hooks,
    pub plugin: Box<dyn Plugin>,
    pub(super) timeout: Duration,
    pub(super) on_error: OnError,
    pub(super) errors: IntCounter,
    skip: Arc<Skip>,
}

#[derive(Default)]
pub struct Chains {
    all: Vec<Arc<Instance>>,
    /// By the route's position. The top-level plugins come first in each.
    routes: Vec<Vec<Arc<Instance>>>,
}

impl Chains {
    pub fn compile(config: &Config) -> Result<Self, ConfigError> {
        #[cfg(feature = "knowledge")]
        crate::knowledge::Settings::all(config)?;
        let mut chains = Self::default();
        let everywhere = chains.add(config, &config.plugins)?;
        for route in &config.routes {
            if let (Some(entry), None) = (route.plugins.first(), &route.model) {
                let message =
                    "a route with `paths` passes bodies through unread, so plugins cannot run on it. Remove them.";
                return Err(entry.kind.place.error(message));
            }
            let own = chains.add(config, &route.plugins)?;
            chains.routes.push([&everywhere[..], &own].concat());
        }
        Ok(chains)
    }

    fn add(&mut self, config: &Config, entries: &[PluginConfig]) -> Result<Vec<Arc<Instance>>, ConfigError> {
        let first = self.all.len();
        for entry in entries {
            let setup = Setup { config, entry };
            let plugin = setup.build()?;
            let errors = host().counter("plugin_errors_total", "Hooks that failed or ran out of time", &["plugin"]);
            self.all.push(Arc::new(Instance {
                id: self.all.len(),
                name: entry.name.as_str().into(),
                place: entry.kind.place.clone(),
                hooks: plugin.hooks(),
                timeout: entry.timeout.map_or_else(|| plugin.timeout(), |timeout| timeout.0),
                on_error: entry.on_error,
                errors: errors.map_err(|error| setup.error(error))?.with_label_values(&[&entry.name]),
                skip: host().shared(&entry.name, Skip::default),
                plugin,
            }));
        }
        Ok(self.all[first..].to_vec())
    }

    pub fn of_route(&self, index: usize) -> &[Arc<Instance>] {
        self.routes.get(index).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> &[Arc<Instance>] {
        &self.all
    }
}

impl Instance {
    pub fn is_skipped(&self) -> bool {
        self.skip.0.load(Relaxed)
    }
}
