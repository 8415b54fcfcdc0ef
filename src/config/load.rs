//! From files to a checked [`Config`].

use std::io;
use std::path::Path;

use super::yaml::{Environment, Node, Value};
use super::{Config, ConfigError, List, Located, Place};

/// Reads a text file as people save it: UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text; save it as UTF-8")),
    }
}

impl Config {
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        let source = read_source(file, &Place::start_of(file))?;
        Self::parse(&source, file, &|name| std::env::var(name).ok())
    }

    /// Reads `source` as if it were in `file`.
    pub fn parse(source: &str, file: &Path, environment: Environment<'_>) -> Result<Self, ConfigError> {
        let mut root = Node::parse(source, file, environment)?;
        let mut matched_nothing = None;
        for pattern in include_patterns(&root)? {
            let files = matching_files(&pattern)?;
            if files.is_empty() {
                matched_nothing = Some(pattern.place.clone());
            }
            for path in files {
                let part = Node::parse(&read_source(&path, &pattern.place)?, &path, environment)?;
                if let Some(nested) = include_patterns(&part)?.first() {
                    return Err(nested
                        .place
                        .error("an included file cannot include others. List them in the main file."));
                }
                merge(&mut root, part)?;
            }
        }
        if let Value::Map(sections) = &root.value {
            sections.iter().try_for_each(|(_, section)| section.check_keys())?;
        }
        let mut config: Self = root.read()?;
        config.providers.values_mut().try_for_each(|provider| provider.complete(environment))?;
        // Without tenants no key is checked, which must never come about by accident.
        let blank = root.member("tenants").filter(|tenants| tenants.is_empty()).map(|tenants| tenants.place.clone());
        if let Some(place) = blank.or(matched_nothing).filter(|_| config.tenants.is_empty() && !config.anonymous) {
            return Err(place.error(
                "this yields no tenant, so no caller's key would be checked. Add a tenant, or remove this line.",
            ));
        }
        config.fixed = super::service::fixed_settings(&root)?;
        config.validate(&root.place)?;
        config.complete_tracing(environment, &root.place)?;
        Ok(config)
    }
}

fn read_source(file: &Path, named_at: &Place) -> Result<String, ConfigError> {
    read_text(file).map_err(|error| named_at.error(format!("cannot read {}: {error}", file.display())))
}

fn include_patterns(root: &Node) -> Result<Vec<Located<String>>, ConfigError> {
    root.member("include").map_or(Ok(Vec::new()), |patterns| patterns.read().map(|List(patterns)| patterns))
}

/// In name order. A pattern may match nothing; a plain name must exist.
fn matching_files(pattern: &Located<String>) -> Result<Vec<std::path::PathBuf>, ConfigError> {
    if glob::Pattern::escape(pattern) == **pattern {
        return Ok(vec![pattern.place.resolve(pattern)]);
    }
    let folder = glob::Pattern::escape(&pattern.place.resolve("").to_string_lossy());
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    glob::glob_with(&Path::new(&folder).join(&**pattern).to_string_lossy(), options)
        .map_err(|error| pattern.place.error(format!("{error}. Write a pattern such as tenants.d/*.yaml")))?
        .collect::<Result<_, _>>()
        .map_err(|error| pattern.place.error(error))
}

/// Adds an included file's sections: maps are joined, and lists are appended.
fn merge(root: &mut Node, part: Node) -> Result<(), ConfigError> {
    let (Value::Map(sections), Value::Map(added)) = (&mut root.value, part.value) else {
        return Err(part.place.error("an included file holds sections, such as `tenants:`. Start with one."));
    };
    for (key, node) in added.into_iter().filter(|(_, node)| !node.is_empty()) {
        let Some((first, section)) = sections.iter_mut().find(|(name, _)| name.text() == key.text()) else {
            sections.push((key, node));
            continue;
        };
        if section.is_empty() {
            *section = node;
            continue;
        }
        match (&mut section.value, node.value) {
            (Value::Map(entries), Value::Map(more)) => entries.extend(more),
            (Value::List(items), Value::List(more)) => items.extend(more),
            _ => return Err(key.place.error(format!("this is already set at {}. Keep one of them.", first.place))),
        }
    }
    Ok(())
}
