//! Stands for `library` in a build without knowledge bases, where none can be configured.

use serde_json::Value;

use crate::config::{Config, Located};
use crate::plugin::{AdminRequest, ConfigError, Context, Result};
use crate::wire::ApiError;

pub enum Library {}

impl Library {
    pub fn new(_: &Config, base: &Located<String>) -> Result<Self, ConfigError> {
        Err(base
            .place
            .error("this build has no knowledge bases. Remove the key, or build with the `knowledge` feature."))
    }

    pub fn start(&self) {}

    pub async fn consult(&self, _: &mut Context<'_>, _: &str) -> Result<bool> {
        match *self {}
    }

    pub async fn serve(&self, _: &AdminRequest) -> Option<Result<Value, ApiError>> {
        match *self {}
    }
}
