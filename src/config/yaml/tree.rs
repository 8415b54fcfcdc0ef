//! A YAML document as a tree in which every node knows its place.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle};

use super::env::{self, Environment};
use crate::config::{ConfigError, Place};

const MAX_DEPTH: usize = 64;
/// Aliases of aliases can make a small file huge.
const MAX_NODES: usize = 5_000_000;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// Scalars stay text until their type is known, so the model `3.10` and the key `0123` are not taken for numbers.
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn parse(source: &str, file: &Path, environment: Environment<'_>) -> Result<Self, ConfigError> {
        let source = env::hide_references(source);
        let mut builder =
            Builder { file: file.into(), environment, open: Vec::new(), anchors: HashMap::new(), nodes: 0 };
        let mut documents = Vec::new();
        for step in Parser::new_from_str(&source) {
            let (event, span) = step.map_err(|error| {
                let message = format!(
                    "this is not valid YAML: {}. Check the indentation (spaces only), quotes and brackets.",
                    error.info()
                );
                builder.place(error.marker().line()).error(message)
            })?;
            documents.extend(builder.take(event, builder.place(span.start.line()))?.filter(|node| !node.is_empty()));
        }
        if let Some(second) = documents.get(1) {
            return Err(second.place.error("a second document starts here. Remove the `---`, or use `include`."));
        }
        Ok(documents.pop().unwrap_or(Self { value: Value::Map(Vec::new()), place: builder.place(1) }))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
    }

    /// Nothing was written after the key.
    pub fn is_empty(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, quoted: false } if text.is_empty())
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, quoted: false } if matches!(&**text, "null" | "Null" | "NULL" | "~"))
    }

    /// Fails if this is a map that has a key twice.
    pub fn check_keys(&self) -> Result<(), ConfigError> {
        let Value::Map(entries) = &self.value else { return Ok(()) };
        let mut seen = HashMap::new();
        for (key, _) in entries {
            let name =
                key.text().ok_or_else(|| key.place.error("a key must be plain text. Check the brackets here."))?;
            if let Some(first) = seen.insert(name, &key.place) {
                return Err(key.place.error(format!("`{name}` is already set at {first}. Keep one of them.")));
            }
        }
        Ok(())
    }
}

struct Builder<'a> {
    file: Arc<Path>,
    environment: Environment<'a>,
    open: Vec<Open>,
    /// Each anchored node, with its size.
    anchors: HashMap<usize, (Node, usize)>,
    nodes: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    children: Vec<Node>,
    place: Place,
    anchor: usize,
    nodes_before: usize,
}

impl Builder<'_> {
    fn place(&self, line: usize) -> Place {
        Place { file: self.file.clone(), line }
    }

    /// Returns the root node once it is complete.
    fn take(&mut self, event: Event<'_>, place: Place) -> Result<Option<Node>, ConfigError> {
        if self.open.len() > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(place.error("the file is too deeply nested or too large. Simplify it."));
        }
        let mut nodes_before = self.nodes;
        self.nodes += 1;
        let (node, anchor) = match event {
            Event::SequenceStart { anchor_id: anchor, .. } | Event::MappingStart { anchor_id: anchor, .. } => {
                self.open.push(Open { children: Vec::new(), place, anchor, nodes_before });
                return Ok(None);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else { return Ok(None) };
                nodes_before = open.nodes_before;
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let value = if is_list { Value::List(open.children) } else { map(open.children)? };
                (Node { value, place: open.place }, open.anchor)
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let written = if matches!(style, ScalarStyle::Plain { implicit: true, .. }) { "" } else { &value };
                let text = env::expand(written, self.environment).map_err(|message| place.error(message))?;
                // An empty variable is an empty value, not a missing one.
                let quoted =
                    !matches!(style, ScalarStyle::Plain { .. }) || text.is_empty() && env::has_reference(&value);
                (Node { value: Value::Scalar { text, quoted }, place }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let (node, size) = self
                    .anchors
                    .get(&anchor_id)
                    .ok_or_else(|| place.error("an alias cannot be inside its own anchor."))?;
                self.nodes += size;
                (node.clone(), 0)
            }
            _ => return Ok(None),
        };
        node.check_keys()?;
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.nodes - nodes_before));
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(node)) };
        parent.children.push(node);
        Ok(None)
    }
}

/// Pairs keys with values, and applies `<<` merges.
fn map(children: Vec<Node>) -> Result<Value, ConfigError> {
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        if value.is_empty() {
            value.place = key.place.clone();
        }
        match (key.text(), value.value) {
            (Some("<<"), Value::List(sources)) => merged.extend(sources),
            (Some("<<"), source) => merged.push(Node { value: source, place: value.place }),
            (_, other) => entries.push((key, Node { value: other, place: value.place })),
        }
    }
    for source in merged {
        let Value::Map(inherited) = source.value else { return Err(source.place.error("`<<` merges maps only.")) };
        let own: HashSet<_> = entries.iter().map(|(key, _)| key.text().map(str::to_owned)).collect();
        entries.extend(inherited.into_iter().filter(|(key, _)| !own.contains(&key.text().map(str::to_owned))));
    }
    Ok(Value::Map(entries))
}
