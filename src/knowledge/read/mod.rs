//! Turns a file into documents, each of them clean Markdown.

mod export;
mod html;
mod layout;
mod pdf;
mod word;
mod writer;

use std::fs;
use std::path::Path;

pub use pdf::read_pdf_here;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::config::read_text;

const MAX_FILE_BYTES: u64 = 512 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Parsed {
    /// For a record of an export.
    pub id: Option<String>,
    pub title: Option<String>,
    pub url: Option<String>,
    pub text: String,
}

impl Parsed {
    /// Names the document within its base.
    pub fn key(&self, file: &str) -> String {
        self.id.as_ref().map_or_else(|| file.to_owned(), |id| format!("{file}#{id}"))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub documents: Vec<Parsed>,
    /// The lines or pages that were left out, and why.
    pub problems: Vec<String>,
}

impl From<Parsed> for Reading {
    fn from(document: Parsed) -> Self {
        Self { documents: vec![document], problems: Vec::new() }
    }
}

#[derive(PartialEq, Eq)]
enum Format {
    Text,
    Html,
    Pdf,
    Word,
    Export,
    /// A document that deserves to be named, though it cannot be read.
    Other,
}

fn format(path: &Path) -> Option<Format> {
    Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "md" | "markdown" | "mdx" | "txt" | "text" | "rst" => Format::Text,
        "html" | "htm" | "xhtml" => Format::Html,
        "pdf" => Format::Pdf,
        "docx" => Format::Word,
        "jsonl" | "ndjson" => Format::Export,
        "doc" | "odt" | "rtf" | "wps" | "pages" | "ppt" | "pptx" | "xls" | "xlsx" | "epub" => Format::Other,
        _ => return None,
    })
}

pub fn is_document(path: &Path) -> bool {
    format(path).is_some()
}

pub fn is_export(path: &Path) -> bool {
    format(path) == Some(Format::Export)
}

/// The error is the cause alone, without the file's name. A PDF is read by this program's `kb read-pdf`.
pub fn read_file(path: &Path) -> Result<Reading> {
    if fs::metadata(path).map_err(Error::new)?.len() > MAX_FILE_BYTES {
        return Err(Error(format!("it is over {} MiB; split it", MAX_FILE_BYTES >> 20)));
    }
    let mut reading = match format(path) {
        Some(Format::Text) => with_front_matter(&text_of(path)?).into(),
        Some(Format::Html) => html::read_page(&fs::read(path).map_err(Error::new)?)?.into(),
        Some(Format::Pdf) => pdf::read_in_child(path)?,
        Some(Format::Word) => word::read(path)?.into(),
        Some(Format::Export) => export::read(&text_of(path)?),
        Some(Format::Other) | None => {
            return Err(Error::new("its format is not supported; save it as .docx, .pdf, .html, .md or .txt"));
        }
    };
    reading.documents.iter_mut().for_each(|document| document.text = clean(&document.text));
    reading.documents.retain(|document| document.text.contains(char::is_alphanumeric));
    if reading.documents.is_empty() && reading.problems.is_empty() {
        reading.problems.push("it holds no text".to_owned());
    }
    Ok(reading)
}

fn text_of(path: &Path) -> Result<String> {
    match read_text(path).map_err(Error::new)? {
        text if text.contains('\0') => Err(Error::new("it is not UTF-8 text; save it as UTF-8")),
        text => Ok(clean(&text)),
    }
}

/// One kind of line end and of space, and nothing invisible.
pub fn clean(text: &str) -> String {
    let tidy = |character| match character {
        '\r' | '\u{b}' | '\u{c}' | '\u{2028}' | '\u{2029}' => Some('\n'),
        '\n' | '\t' => Some(character),
        '\u{feff}' | '\u{ad}' => None,
        _ => (!character.is_control()).then_some(character),
    };
    // Pasted terminal output brings its colour codes along.
    let mut parts = text.split("\u{1b}[");
    let first = parts.next();
    let uncoloured = parts.map(|part| {
        part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m').unwrap_or(part)
    });
    let text: String = first.into_iter().chain(uncoloured).collect();
    text.replace("\r\n", "\n").chars().filter_map(tidy).collect()
}

/// Site generators keep a page's title and address between two `---` lines at its top.
fn with_front_matter(text: &str) -> Parsed {
    let is_field = |line: &str| line.split_once(':').is_some_and(|(key, _)| !key.contains(' '));
    fn past_rule(text: &str) -> Option<&str> {
        text.strip_prefix("---")?.trim_start_matches([' ', '\t']).strip_prefix('\n')
    }
    let split = past_rule(text).and_then(|rest| {
        rest.match_indices("\n---").find_map(|(at, _)| Some((&rest[..at], past_rule(&rest[at + 1..])?)))
    });
    let is_yaml = |line: &str| line.is_empty() || line.starts_with([' ', '\t', '-', '#']) || is_field(line);
    let (fields, body) =
        split.filter(|(fields, _)| is_field(fields) && fields.lines().all(is_yaml)).unwrap_or(("", text));
    let field = |key: &str| {
        let value = fields.lines().find_map(|line| line.strip_prefix(key))?;
        Some(value.trim().trim_matches(['"', '\'']).to_owned())
    };
    Parsed { id: None, title: field("title:"), url: field("url:").or_else(|| field("source_url:")), text: body.into() }
}
