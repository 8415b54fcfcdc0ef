//! JSON Lines exports of wikis and ticket systems: one document to a line.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{Parsed, Reading, clean, html};
use crate::knowledge::digest;

const MAX_PROBLEMS: usize = 10;
const BODIES: [&str; 9] =
    ["text", "body", "content", "markdown", "description", "question", "answer", "resolution", "comments"];

pub fn read(text: &str) -> Reading {
    let mut reading = Reading::default();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        match record(line) {
            Ok(document) => reading.documents.push(document),
            Err(cause) => reading.problems.push(format!("line {number} {cause}")),
        }
    }
    // Records that share an identity are told apart by their text, so that deleting one is noticed.
    let mut counts = HashMap::<_, usize>::new();
    for record in &reading.documents {
        *counts.entry(record.id.clone()).or_default() += 1;
    }
    for record in reading.documents.iter_mut().filter(|record| counts.get(&record.id) > Some(&1)) {
        record.id = Some(digest([clean(&record.text).as_str()]));
    }
    if let Some(more @ 1..) = reading.problems.len().checked_sub(MAX_PROBLEMS) {
        reading.problems.truncate(MAX_PROBLEMS);
        reading.problems.push(format!("{more} more lines cannot be read"));
    }
    reading
}

fn record(line: &str) -> Result<Parsed, String> {
    let fields: Map<String, Value> = serde_json::from_str(line)
        .map_err(|error| format!("is not a JSON object (column {}); write one object to a line", error.column()))?;
    let first = |names: &[&str]| {
        names.iter().find_map(|name| match field(&fields, name)? {
            Value::String(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    };
    let body = body(&fields);
    if body.is_empty() {
        return Err("has no text; put it in a field named `text`, `body`, `content` or `description`".to_owned());
    }
    let title = first(&["title", "subject", "summary", "name"]);
    let url = first(&["source_url", "html_url", "web_url", "url", "link", "source"]);
    let id = first(&["id", "key", "number"]).or_else(|| url.clone()).or_else(|| title.clone());
    Ok(Parsed { id: id.or_else(|| Some(digest([body.as_str()]))), title, url, text: body })
}

fn field<'a>(fields: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    fields.iter().find_map(|(key, value)| key.trim().eq_ignore_ascii_case(name).then_some(value))
}

fn body(fields: &Map<String, Value>) -> String {
    let marked_up = field(fields, "html").and_then(Value::as_str).map(|markup| html::read(markup).text);
    let plain = joined(BODIES.iter().filter_map(|name| field(fields, name)));
    marked_up.filter(|_| plain.is_empty()).unwrap_or(plain)
}

/// Tickets also quote XML, whose tags are their content.
fn is_html(text: &str) -> bool {
    let closings = ["p>", "div>", "li>", "td>", "h1>", "h2>", "h3>", "html>", "a>", "span>", "pre>", "b>", "strong>"];
    text.trim_start().starts_with('<')
        && text.to_ascii_lowercase().split("</").skip(1).any(|rest| closings.iter().any(|name| rest.starts_with(name)))
}

fn joined<'a>(values: impl Iterator<Item = &'a Value>) -> String {
    let texts = values.map(|value| match value {
        Value::String(text) if is_html(text) => html::read(text).text,
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => joined(items.iter()),
        Value::Object(fields) if field(fields, "public") == Some(&Value::Bool(false)) => String::new(),
        Value::Object(fields) => body(fields),
        _ => String::new(),
    });
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}
