//! The plugins that a configuration can name.

use std::fmt::Display;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Plugin, callout, redact, script};
use crate::config::{Config, ConfigError, PluginConfig, suggest};

const BUILT_IN: &[Registration] = &[
    Registration { kind: "script", build: script::build },
    Registration { kind: "callout", build: callout::build },
    Registration { kind: "redact", build: redact::build },
    Registration { kind: "compress", build: super::compress::build },
    Registration { kind: "memory", build: super::memory::build },
    Registration { kind: "escalate", build: super::escalate::build },
    Registration { kind: "watch", build: super::watch::build },
    #[cfg(feature = "knowledge")]
    Registration { kind: "knowledge", build: super::knowledge::build },
];

static ADDED: Mutex<Vec<Registration>> = Mutex::new(Vec::new());

type Build = fn(&Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError>;

#[derive(Clone, Copy)]
pub struct Registration {
    /// The key in a `plugins` list.
    pub kind: &'static str,
    /// Runs for each entry: at the start, at each reload, and in `tokenweir check`, where there is no async runtime.
    pub build: Build,
}

/// Adds a plugin to this program. Call it before [`cli::main`](crate::cli::main).
pub fn register(kind: &'static str, build: Build) {
    ADDED.lock().push(Registration { kind, build });
}

/// What a plugin is built from. State and metrics that must outlive a reload are with the [`host`](super::host).
pub struct Setup<'a> {
    /// All of the configuration, for [`Config::state_folder`] and other top-level settings.
    pub config: &'a Config,
    pub entry: &'a PluginConfig,
}

impl Setup<'_> {
    /// The entry's own settings. Errors name the file and the line.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        self.entry.settings()
    }

    /// An error at the entry's line.
    pub fn error(&self, message: impl Display) -> ConfigError {
        self.entry.kind.place.error(message)
    }

    pub(super) fn build(&self) -> Result<Box<dyn Plugin>, ConfigError> {
        let (known, kind) = ([&ADDED.lock(), BUILT_IN].concat(), &self.entry.kind.value);
        match known.iter().find(|known| known.kind == kind) {
            Some(found) => (found.build)(self),
            None => {
                let advice = suggest(kind, known.iter().map(|known| known.kind));
                Err(self.error(format!("there is no plugin `{kind}`. {advice}")))
            }
        }
    }
}
