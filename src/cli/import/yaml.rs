//! The configuration that is being written. Whatever the input's text holds, it stays one value.

use crate::config::{Node, Value};

#[derive(Clone, PartialEq)]
pub enum Yaml {
    Text(String),
    /// A number, a truth value or null.
    Bare(String),
    List(Vec<Yaml>),
    Map(Map),
}

/// Keeps the order of its keys.
#[derive(Clone, Default, PartialEq)]
pub struct Map(Vec<(String, Yaml)>);

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty map or list is left out.
    pub fn set(&mut self, key: &str, value: impl Into<Yaml>) {
        self.0.retain(|(name, _)| name != key);
        match value.into() {
            Yaml::List(items) if items.is_empty() => {}
            Yaml::Map(map) if map.is_empty() => {}
            value => self.0.push((key.to_owned(), value)),
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Yaml>) -> Self {
        self.set(key, value);
        self
    }

    pub fn with_some(self, key: &str, value: Option<impl Into<Yaml>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(name, _)| name == key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `name`, or `name-2` and so on if that is taken.
    pub fn free_key(&self, name: &str) -> String {
        (1..=self.0.len() + 1)
            .map(|count| if count == 1 { name.to_owned() } else { format!("{name}-{count}") })
            .find(|key| !self.has(key))
            .unwrap_or_default()
    }
}

impl Yaml {
    pub fn document(sections: &Map) -> String {
        let sections = sections.0.iter().map(|(key, value)| format!("{key}:{}\n", value.block(1)));
        sections.collect::<Vec<_>>().join("\n")
    }

    /// What follows a key's colon.
    fn block(&self, depth: usize) -> String {
        let (flow, margin) = (self.flow(), "  ".repeat(depth));
        match self {
            Self::Map(map) if depth == 1 || flow.len() > 90 => map
                .0
                .iter()
                .map(|(key, value)| format!("\n{margin}{}:{}", quote(key), value.block(depth + 1)))
                .collect(),
            Self::List(items) if depth == 1 || flow.len() > 90 => {
                items.iter().map(|item| format!("\n{margin}- {}", item.block(depth + 1).trim_start())).collect()
            }
            _ => format!(" {flow}"),
        }
    }

    fn flow(&self) -> String {
        match self {
            Self::Text(text) => quote(text),
            Self::Bare(text) => text.clone(),
            Self::List(items) => format!("[{}]", items.iter().map(Self::flow).collect::<Vec<_>>().join(", ")),
            Self::Map(map) => {
                let entries = map.0.iter().map(|(key, value)| format!("{}: {}", quote(key), value.flow()));
                format!("{{ {} }}", entries.collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// A part of the input, with its types.
    pub fn copy_of(node: &Node) -> Self {
        match &node.value {
            Value::Scalar { text, quoted } => {
                let lower = text.to_lowercase();
                let is_bare = !quoted && serde_json::from_str::<serde_json::Value>(&lower).is_ok();
                if is_bare { Self::Bare(lower) } else { Self::Text(text.clone()) }
            }
            Value::List(items) => Self::List(items.iter().map(Self::copy_of).collect()),
            Value::Map(entries) => {
                let copy = |(key, value): &(Node, Node)| Some((key.text()?.to_owned(), Self::copy_of(value)));
                Self::Map(Map(entries.iter().filter_map(copy).collect()))
            }
        }
    }
}

fn quote(text: &str) -> String {
    const WORDS: &[&str] = &["true", "false", "null", "yes", "no", "on", "off", "nan", "inf"];
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
        && !WORDS.contains(&text.to_lowercase().as_str());
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<u64> for Yaml {
    fn from(number: u64) -> Self {
        Self::Bare(number.to_string())
    }
}

impl From<Map> for Yaml {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}

impl<T: Into<Self>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
