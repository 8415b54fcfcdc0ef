//! A web page's own text: its headings, paragraphs, lists, tables and code, without its menus and scripts.

use encoding_rs::{Encoding, UTF_8};
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use super::Parsed;
use super::writer::{Style, Writer, collapse};
use crate::knowledge::terms::is_cjk;
use crate::knowledge::{Error, Result};

/// As far as a browser looks for the encoding.
const PRESCAN_BYTES: usize = 1024;
const SKIPPED: [&str; 14] = [
    "script", "style", "noscript", "template", "svg", "nav", "footer", "button", "select", "iframe", "canvas", "del",
    "s", "strike",
];
/// What Sphinx, DocBook, MkDocs and MediaWiki call the furniture around a page.
const SKIPPED_CLASSES: [&str; 8] = [
    "headerlink",
    "navheader",
    "navfooter",
    "sphinxsidebar",
    "toc",
    "toctree-wrapper",
    "breadcrumbs",
    "mw-editsection",
];
const SKIPPED_ROLES: [&str; 4] = ["navigation", "search", "banner", "contentinfo"];
/// These may never be closed, so their end cannot be waited for.
const UNCLOSED: [&str; 22] = [
    "br", "hr", "img", "input", "link", "meta", "p", "li", "dt", "dd", "td", "tr", "th", "option", "area", "base",
    "col", "embed", "param", "source", "track", "wbr",
];

pub fn read_page(bytes: &[u8]) -> Result<Parsed> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(PRESCAN_BYTES)]).to_ascii_lowercase();
    let label = head
        .split("charset=")
        .nth(1)
        .and_then(|rest| rest.split(['"', '\'', '>', ' ', ';', '/']).find(|word| !word.is_empty()));
    let encoding =
        label.and_then(|label| Encoding::for_label(label.as_bytes())).map_or(UTF_8, Encoding::output_encoding);
    match encoding.decode(bytes) {
        (markup, _, false) => Ok(read(&markup)),
        _ => Err(Error(format!("it is not {} text; save it as UTF-8, or correct its charset", encoding.name()))),
    }
}

pub fn read(markup: &str) -> Parsed {
    let markup: String = markup.split_inclusive('>').map(without_empty_raw_element).collect();
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut page = Page::default();
    for token in Tokenizer::new_with_emitter(markup.as_str(), emitter).flatten() {
        match token {
            Token::StartTag(tag) => page.open(&String::from_utf8_lossy(&tag.name), &tag),
            Token::EndTag(tag) => page.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => page.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    Parsed { id: None, title: page.title, url: page.url, text: page.writer.finish() }
}

/// The tokenizer would take all that follows XHTML's `<script/>` for the script.
fn without_empty_raw_element(piece: &str) -> &str {
    let is_raw = |tag: &str| {
        tag.split([' ', '\t', '\r', '\n'])
            .next()
            .is_some_and(|name| ["script", "style", "title", "textarea", "iframe"].contains(&name))
    };
    piece
        .strip_suffix("/>")
        .and_then(|rest| rest.rsplit_once('<'))
        .filter(|(_, tag)| is_raw(tag))
        .map_or(piece, |(before, _)| before)
}

#[derive(Default)]
struct Page {
    writer: Writer,
    /// The element that is being passed over, and how many of its name are open.
    skipping: Option<(String, usize)>,
    is_in_title: bool,
    title: Option<String>,
    url: Option<String>,
}

impl Page {
    fn open(&mut self, name: &str, tag: &StartTag<()>) {
        self.end_skipped_paragraph(name);
        if let Some((skipped, depth)) = &mut self.skipping {
            *depth += usize::from(skipped == name && !tag.self_closing);
            return;
        }
        let attribute = |name: &str| tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value));
        let has =
            |name, values: &[&str]| attribute(name).is_some_and(|all| all.split(' ').any(|one| values.contains(&one)));
        let is_question = name == "button"
            && (matches!(self.writer.style(), Style::Heading(_)) || attribute("aria-expanded").is_some());
        let is_furniture =
            (SKIPPED.contains(&name) && !is_question) || has("class", &SKIPPED_CLASSES) || has("role", &SKIPPED_ROLES);
        let can_skip =
            !tag.self_closing && (name == "p" || !UNCLOSED.contains(&name)) && !matches!(name, "html" | "body");
        let is_undisplayed = attribute("style").is_some_and(|style| style.replace(' ', "").contains("display:none"));
        if can_skip && (is_furniture || is_undisplayed || attribute("hidden").is_some_and(|how| how != "until-found")) {
            self.skipping = Some((name.to_owned(), 1));
            return;
        }
        match name.as_bytes() {
            b"title" => self.is_in_title = !tag.self_closing,
            b"link" if has("rel", &["canonical"]) => self.url = attribute("href").map(String::from),
            b"sup" => self.writer.text("^"),
            b"br" => self.writer.text("\n"),
            b"pre" => self.writer.begin(Style::Code),
            b"li" => self.writer.begin(Style::Item),
            [b'h', level @ b'1'..=b'6'] => self.writer.begin(Style::Heading(usize::from(level - b'0'))),
            b"table" => self.writer.open_table(),
            b"tr" => self.writer.open_row(),
            b"td" | b"th" => {
                let span = |name| attribute(name).and_then(|count| count.trim().parse().ok()).unwrap_or(1);
                self.writer.open_cell();
                self.writer.span_cell(span("colspan"), span("rowspan"));
            }
            _ => self.part(name),
        }
    }

    fn close(&mut self, name: &str) {
        self.end_skipped_paragraph(name);
        if let Some((skipped, depth)) = &mut self.skipping {
            *depth -= usize::from(skipped == name);
            self.skipping.take_if(|(_, depth)| *depth == 0);
            return;
        }
        match name.as_bytes() {
            b"title" => self.is_in_title = false,
            b"table" => self.writer.close_table(),
            b"pre" | b"li" | [b'h', b'1'..=b'6'] => self.writer.begin(Style::Paragraph),
            _ => self.part(name),
        }
    }

    /// A paragraph needs no end tag: any block ends it.
    fn end_skipped_paragraph(&mut self, name: &str) {
        let ends = Self::is_block(name)
            || matches!(name.as_bytes(), b"pre" | b"li" | b"table" | b"tr" | b"td" | b"th" | [b'h', b'1'..=b'6']);
        self.skipping.take_if(|(skipped, _)| ends && skipped.as_str() == "p");
    }

    #[rustfmt::skip]
    fn is_block(name: &str) -> bool {
        matches!(name,
            "p" | "div" | "section" | "article" | "main" | "header" | "aside" | "blockquote" | "ul" | "ol" | "dl" | "dt"
            | "dd" | "hr" | "figure" | "figcaption" | "caption" | "details" | "summary" | "address")
    }

    fn part(&mut self, name: &str) {
        if Self::is_block(name) && matches!(self.writer.style(), Style::Paragraph | Style::Item) {
            self.writer.begin(Style::Paragraph);
        }
    }

    fn text(&mut self, text: &str) {
        match () {
            () if self.skipping.is_some() => {}
            () if self.is_in_title => self.title = Some(collapse(text)),
            () if self.writer.style() == Style::Code => self.writer.text(text),
            () => self.writer.text(&unwrapped(text)),
        }
    }
}

/// A line end in the source is a space, except within Chinese.
fn unwrapped(text: &str) -> String {
    let mut lines = text.split('\n');
    let mut joined = lines.next().unwrap_or_default().to_owned();
    for line in lines {
        let is_chinese = joined.ends_with(is_cjk) && line.trim_start().starts_with(is_cjk);
        joined += if is_chinese { "" } else { " " };
        joined += line.trim_start();
    }
    joined
}
