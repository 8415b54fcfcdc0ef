//! Rows from LiteLLM's database or API, as CSV or JSON.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::report::Verdict;
use super::source::Source;
use crate::config::read_text;

pub struct Row {
    /// The file and the row, for messages.
    pub place: String,
    /// An absent column then means that it was not exported, where JSON may only have left out a null.
    pub is_csv: bool,
    fields: Map<String, Value>,
}

pub fn read_all(files: &[PathBuf], source: &Source) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    for file in files {
        let text = read_text(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let is_json = text.trim_start().starts_with(['{', '[']);
        let read = if is_json { from_json(&text, file, source) } else { from_csv(&text, file) };
        rows.extend(read.map_err(|problem| format!("{}: {problem}", file.display()))?);
    }
    Ok(rows)
}

fn from_json(text: &str, file: &Path, source: &Source) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    for page in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let page = page.map_err(|error| format!("this is not valid JSON: {error}. Export it again."))?;
        let listed = ["keys", "teams", "users", "data"].iter().find_map(|name| page.get(name)?.as_array());
        let is_row = page.get("token").or(page.get("team_id")).or(page.get("user_id")).is_some();
        let items = listed.filter(|_| !is_row).or(page.as_array()).map_or(std::slice::from_ref(&page), Vec::as_slice);
        if page["total_pages"].as_u64().is_some_and(|pages| pages > 1) {
            source.remark(
                Verdict::Approximate,
                &file.display().to_string(),
                "it is one page of several; give them all",
            );
        }
        for item in items {
            let fields = item.as_object().ok_or("it lists no details. Ask for /key/list?return_full_object=true")?;
            let place = format!("{}, item {}", file.display(), rows.len() + 1);
            rows.push(Row { place, is_csv: false, fields: fields.clone() });
        }
    }
    Ok(rows)
}

fn from_csv(text: &str, file: &Path) -> Result<Vec<Row>, String> {
    let header = text.lines().find(|line| !line.trim().is_empty()).ok_or("it is empty. Export it again.")?;
    let uses = |delimiter: &u8| header.bytes().filter(|byte| byte == delimiter).count();
    let delimiter = b"|\t;,".iter().copied().max_by_key(uses).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.trim_start().as_bytes());
    let invalid = |error: csv::Error| format!("{error}. Export it again, with the column names as its first line.");
    let names: Vec<_> =
        reader.headers().map_err(invalid)?.iter().map(|name| name.to_lowercase().replace(' ', "_")).collect();
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record.map_err(invalid)?;
        let fields: Map<_, _> = names.iter().cloned().zip(record.iter().map(Value::from)).collect();
        if record.iter().all(str::is_empty) {
            continue;
        }
        let number = rows.len() + 1;
        if record.len() != names.len() {
            return Err(format!("row {number} does not match the column names in the first line. Export it again."));
        }
        if fields.len() < names.iter().filter(|name| !name.is_empty()).count() {
            return Err("two columns have the same name. Export each table by itself.".into());
        }
        rows.push(Row { place: format!("{}, row {number}", file.display()), is_csv: true, fields });
    }
    Ok(rows)
}

impl Row {
    pub fn has_column(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    /// None for all the ways to write that there is nothing.
    pub fn text(&self, name: &str) -> Option<String> {
        let text = match self.fields.get(name)? {
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        };
        Some(text).filter(|text| !matches!(text.as_str(), "" | "null" | "NULL" | "\\N" | "{}" | "[]"))
    }

    /// A JSON array, or PostgreSQL's `{a,"b c"}`. A list that is not empty never reads as empty, which means "all".
    pub fn list(&self, name: &str) -> Vec<String> {
        let Some(text) = self.text(name) else { return Vec::new() };
        serde_json::from_str(&text).unwrap_or_else(|_| {
            let items = text.trim_matches(['{', '}', '[', ']']).split(',');
            items.map(|item| item.trim().trim_matches(['"', '\'']).to_owned()).collect()
        })
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>, String> {
        let parse = |text: String| text.parse().ok().filter(|number| (0.0..1e19).contains(number));
        let wrong = || format!("`{name}` is not a plain number, such as 1200.5");
        self.text(name).map(|text| parse(text).ok_or_else(wrong)).transpose()
    }

    /// Anything but a clear no counts as yes.
    pub fn is_set(&self, name: &str) -> bool {
        self.text(name).is_some_and(|text| !matches!(text.to_lowercase().as_str(), "f" | "false" | "0" | "no"))
    }

    /// A column that holds JSON, as a row of its own.
    pub fn nested(&self, name: &str) -> Result<Self, String> {
        let fields = self.text(name).map(|text| serde_json::from_str(&text)).transpose();
        let fields = fields.map_err(|_| format!("`{name}` is not a JSON object"))?.unwrap_or_default();
        Ok(Self { place: self.place.clone(), is_csv: false, fields })
    }
}
