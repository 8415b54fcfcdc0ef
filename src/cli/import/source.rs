//! LiteLLM's file, read setting by setting, with a verdict on each.

use std::cell::RefCell;
use std::path::Path;

use super::report::{Line, Report, Verdict, children, member_path};
use crate::config::{Node, Value, read_text};

const MAX_INCLUDE_DEPTH: usize = 8;

pub struct Source {
    root: Node,
    report: RefCell<Report>,
}

impl Source {
    pub fn load(file: &Path) -> Result<Self, String> {
        let source = Self { root: read(file, 0)?, report: RefCell::default() };
        source.root().get("include").inspect(|include| include.exact());
        Ok(source)
    }

    pub fn root(&self) -> Setting<'_> {
        Setting { source: self, node: &self.root, path: String::new() }
    }

    pub fn remark(&self, verdict: Verdict, subject: &str, note: &str) {
        self.report.borrow_mut().others.push(Line { verdict, subject: subject.into(), note: note.into() });
    }

    pub fn report(&self) -> String {
        self.report.borrow().render(&self.root)
    }

    /// A reference to a variable, or its value if the file's `environment_variables` sets it.
    pub fn variable(&self, name: &str) -> String {
        self.defined(name).unwrap_or_else(|| format!("${{{name}}}"))
    }

    pub fn variable_or(&self, name: &str, default: &str) -> String {
        self.defined(name).unwrap_or_else(|| format!("${{{name}:-{default}}}"))
    }

    fn defined(&self, name: &str) -> Option<String> {
        let setting = self.root().get("environment_variables")?.get(name)?;
        let text = setting.node.text()?;
        setting.exact();
        Some(text.strip_prefix("os.environ/").map_or(text.to_owned(), |other| format!("${{{other}}}")))
    }
}

/// As in LiteLLM, an included list is appended, and any other included section replaces the one before it.
fn read(file: &Path, depth: usize) -> Result<Node, String> {
    let text = read_text(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    // A template's `${NAME}` is carried over, not looked up.
    let mut root = Node::parse(&text.replace("${", "$${"), file, &|_| None).map_err(|error| error.to_string())?;
    let included = match root.member("include") {
        Some(Node { value: Value::List(names), .. }) => names.clone(),
        other => other.into_iter().filter(|name| !name.is_empty()).cloned().collect(),
    };
    let Value::Map(sections) = &mut root.value else {
        return Err(format!("{} is not a LiteLLM configuration. Give the file with `model_list`.", file.display()));
    };
    for name in included {
        if depth == MAX_INCLUDE_DEPTH {
            return Err(format!("{}: these files include each other. Remove this line.", name.place));
        }
        let part = read(&name.place.resolve(name.text().unwrap_or_default()), depth + 1)?;
        let Value::Map(added) = part.value else { continue };
        for (key, node) in added {
            match (sections.iter_mut().find(|(name, _)| name.text() == key.text()), node) {
                (Some((_, Node { value: Value::List(items), .. })), Node { value: Value::List(more), .. }) => {
                    items.extend(more);
                }
                (Some((_, section)), node) => *section = node,
                (None, node) => sections.push((key, node)),
            }
        }
    }
    Ok(root)
}

#[derive(Clone)]
pub struct Setting<'a> {
    pub source: &'a Source,
    pub node: &'a Node,
    pub path: String,
}

impl Setting<'_> {
    /// Null counts as absent.
    pub fn get(&self, name: &str) -> Option<Self> {
        let node = self.node.member(name).filter(|node| !node.is_null() && !node.is_empty())?;
        Some(Self { source: self.source, node, path: member_path(&self.path, name) })
    }

    /// A list's items, or a map's values.
    pub fn items(&self) -> Vec<Self> {
        children(self.node, &self.path)
            .into_iter()
            .map(|(path, node)| Self { source: self.source, node, path })
            .collect()
    }

    pub fn items_of(&self, name: &str) -> Vec<Self> {
        self.get(name).map(|list| list.items()).unwrap_or_default()
    }

    pub fn entries(&self) -> Vec<(String, Self)> {
        let Value::Map(entries) = &self.node.value else { return Vec::new() };
        entries.iter().map(|(key, _)| key.text().unwrap_or_default().to_owned()).zip(self.items()).collect()
    }

    /// With `os.environ/NAME` as `${NAME}`.
    pub fn text(&self) -> Option<String> {
        let text = self.node.text()?.trim();
        let text = text.strip_prefix("os.environ/").map_or(text.to_owned(), |name| self.source.variable(name));
        Some(text).filter(|text| !text.is_empty())
    }

    /// The text of a setting that is carried over as it is.
    pub fn take(&self) -> Option<String> {
        self.text().inspect(|_| self.exact())
    }

    /// One name, or a list of them.
    pub fn names(&self) -> Vec<String> {
        self.text().into_iter().chain(self.items().iter().filter_map(Self::text)).collect()
    }

    pub fn number(&self) -> Option<f64> {
        let number = self.text().and_then(|text| text.replace('_', "").parse().ok());
        let number = number.filter(|number| (0.0..1e15).contains(number));
        if number.is_none() {
            self.unsupported("it is not a plain number of zero or more; set it in the result");
        }
        number
    }

    /// A whole number above zero.
    pub fn count(&self) -> Option<u64> {
        self.number().map(|number| number as u64).filter(|count| *count > 0)
    }

    /// Seconds, as one of our times.
    pub fn time(&self) -> Option<String> {
        if let Some(reference) = self.text().filter(|text| text.starts_with("${")) {
            return Some(format!("{reference}s"));
        }
        match (self.number()? * 1000.0).min(3e11) as u64 {
            0 => None,
            millis if millis.is_multiple_of(1000) => Some(format!("{}s", millis / 1000)),
            millis => Some(format!("{millis}ms")),
        }
    }

    pub fn is_on(&self) -> bool {
        self.text().is_some_and(|text| matches!(text.to_lowercase().as_str(), "true" | "yes" | "on" | "1"))
    }

    pub fn exact(&self) {
        self.judge(Verdict::Exact, "");
    }

    pub fn approximate(&self, note: &str) {
        self.judge(Verdict::Approximate, note);
    }

    pub fn unsupported(&self, note: &str) {
        self.judge(Verdict::Unsupported, note);
    }

    pub fn judge(&self, verdict: Verdict, note: &str) {
        self.source.report.borrow_mut().judge(&self.path, verdict, note);
    }

    /// From the root: a setting of the router, which LiteLLM also takes from `litellm_settings`.
    pub fn router(&self, name: &str) -> Option<Self> {
        let mut found =
            ["router_settings", "litellm_settings"].into_iter().filter_map(|section| self.get(section)?.get(name));
        let first = found.next();
        found.for_each(|other| other.approximate("the one in `router_settings` takes its place"));
        first
    }
}
