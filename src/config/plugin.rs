//! `plugins`: which plugin, how the gateway treats it, and settings that only the plugin can read.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

use super::yaml::{Node, Value};
use super::{Config, ConfigError, Interval, Located, suggest};

#[derive(Debug)]
pub struct PluginConfig {
    /// The plugin's name in the registry.
    pub kind: Located<String>,
    /// What logs, metrics and the admin API call it. The kind by default.
    pub name: String,
    pub on_error: OnError,
    /// For one run of one hook.
    pub timeout: Option<Interval>,
    settings: Node,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    Fail,
    Continue,
}

#[derive(Deserialize)]
struct Common {
    name: Option<String>,
    #[serde(default)]
    on_error: OnError,
    timeout: Option<Interval>,
}

impl Config {
    /// The name of a model that a plugin will call, if some route matches it.
    pub fn routed(&self, model: &Located<String>) -> Result<String, ConfigError> {
        let patterns = || self.routes.iter().filter_map(|route| route.model.as_deref());
        if patterns().any(|pattern| WildMatch::new(pattern).matches(model)) {
            return Ok(model.value.clone());
        }
        Err(model.place.error(format!("no route matches `{}`. {}", model.value, suggest(model, patterns()))))
    }
}

impl PluginConfig {
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        self.settings.read()
    }

    /// The keys that every plugin has may stand beside its kind or among its settings.
    fn from_node(node: Node) -> Result<Self, ConfigError> {
        let map = |entries| Node { value: Value::Map(entries), place: node.place.clone() };
        let is_common = |(key, _): &mut (Node, Node)| matches!(key.text(), Some("name" | "on_error" | "timeout"));
        let mut entries = match &node.value {
            Value::Map(entries) => entries.clone(),
            _ => vec![(node.clone(), map(Vec::new()))],
        };
        let mut common: Vec<_> = entries.extract_if(.., is_common).collect();
        let Ok([(kind, mut settings)]) = <[_; 1]>::try_from(entries) else {
            let message = "each entry names one plugin, with its settings below it, as in `- script: { file: a.luau }`";
            return Err(node.place.error(message));
        };
        if let Value::Map(entries) = &mut settings.value {
            common.extend(entries.extract_if(.., is_common));
        }
        let common = map(common);
        common.check_keys()?;
        let (Common { name, on_error, timeout }, kind) = (common.read()?, kind.read::<Located<String>>()?);
        Ok(Self { name: name.unwrap_or_else(|| kind.value.clone()), kind, on_error, timeout, settings })
    }
}

impl<'de> Deserialize<'de> for PluginConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_node(Node::deserialize(deserializer)?).map_err(|error| D::Error::custom(error.message))
    }
}
