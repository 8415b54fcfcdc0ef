//! What became of each setting. It names settings and never shows their values, so it holds no secret.

use std::collections::HashMap;

use crate::config::{Node, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Exact,
    Approximate,
    Unsupported,
}

#[derive(Clone)]
pub struct Line {
    pub verdict: Verdict,
    pub subject: String,
    pub note: String,
}

#[derive(Default)]
pub struct Report {
    /// By the setting's path. A verdict on a map or list covers all that is in it.
    settings: HashMap<String, (Verdict, String)>,
    /// About keys, and about what the file leaves unsaid.
    pub others: Vec<Line>,
}

impl Report {
    /// Of several verdicts on one setting, the worst stands.
    pub fn judge(&mut self, path: &str, verdict: Verdict, note: &str) {
        if self.settings.get(path).is_none_or(|(earlier, _)| *earlier < verdict) {
            self.settings.insert(path.to_owned(), (verdict, note.to_owned()));
        }
    }

    pub fn render(&self, root: &Node) -> String {
        let mut lines = Vec::new();
        self.collect(root, "", &mut lines);
        lines.extend(self.others.iter().cloned());
        let (mut text, mut totals) = (String::new(), Vec::new());
        for (verdict, label) in
            [(Verdict::Exact, "exact"), (Verdict::Approximate, "approximate"), (Verdict::Unsupported, "unsupported")]
        {
            let lines: Vec<_> = lines.iter().filter(|line| line.verdict == verdict).collect();
            totals.push(format!("{} {label}", lines.len()));
            for Line { subject, note, .. } in lines {
                let colon = if note.is_empty() { "" } else { ": " };
                text += &format!("{label:<12} {subject}{colon}{note}").replace(char::is_control, " ");
                text.push('\n');
            }
        }
        format!("{text}\n{}.\n", totals.join(", "))
    }

    /// A setting that nothing has judged is unsupported, so none can go unreported.
    fn collect(&self, node: &Node, path: &str, lines: &mut Vec<Line>) {
        let children = children(node, path);
        let (verdict, note) = match self.settings.get(path) {
            Some(judged) => judged.clone(),
            None if node.is_null() || node.is_empty() => (Verdict::Exact, "it is not set".into()),
            None if children.is_empty() && node.text().is_none() => (Verdict::Exact, "it is empty".into()),
            None if children.is_empty() => (Verdict::Unsupported, "it has no counterpart, and was left out".into()),
            None => return children.iter().for_each(|(path, child)| self.collect(child, path, lines)),
        };
        lines.push(Line { verdict, subject: format!("{path} ({})", node.place), note });
    }
}

/// What is directly in a map or list, each with its path.
pub fn children<'a>(node: &'a Node, path: &str) -> Vec<(String, &'a Node)> {
    match &node.value {
        Value::Scalar { .. } => Vec::new(),
        Value::List(items) => {
            items.iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item)).collect()
        }
        Value::Map(entries) => {
            entries.iter().map(|(key, value)| (member_path(path, key.text().unwrap_or_default()), value)).collect()
        }
    }
}

pub fn member_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}
