//! Word's `.docx`: a zip of XML files.

use std::collections::HashMap;
use std::error::Error as AnyError;
use std::fs;
use std::io::{Cursor, Read};
use std::path::Path;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::Parsed;
use super::writer::{Style, Writer};
use crate::knowledge::{Error, Result};

const MAX_PART_BYTES: u64 = 256 << 20;
/// Starts both a `.doc` and a `.docx` that has a password.
const COMPOUND_FILE: [u8; 4] = [0xd0, 0xcf, 0x11, 0xe0];

type Outcome<T> = std::result::Result<T, Box<dyn AnyError>>;

pub fn read(path: &Path) -> Result<Parsed> {
    let bytes = fs::read(path).map_err(Error::new)?;
    if bytes.starts_with(&COMPOUND_FILE) {
        return Err(Error::new("it has a password, or is in the old Word format; save it as a plain .docx"));
    }
    let text = convert(&bytes).map_err(|cause| Error(format!("it is damaged ({cause}); save it again from Word")))?;
    Ok(Parsed { text, ..Parsed::default() })
}

fn convert(bytes: &[u8]) -> Outcome<String> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut part = |name: &str| -> Outcome<String> {
        let mut xml = String::new();
        if archive.by_name(name)?.take(MAX_PART_BYTES).read_to_string(&mut xml)? as u64 == MAX_PART_BYTES {
            return Err(format!("{name} inflates past {} MiB", MAX_PART_BYTES >> 20).into());
        }
        Ok(xml)
    };
    let styles = styles(&part("word/styles.xml").unwrap_or_default())?;
    let mut writer = Writer::default();
    write(&part("word/document.xml")?, &styles, &mut writer)?;
    write(&part("word/footnotes.xml").unwrap_or_default(), &styles, &mut writer)?;
    Ok(writer.finish())
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    let found = tag.attributes().flatten().find(|attribute| attribute.key.local_name().as_ref() == name);
    found.map(|attribute| attribute.value.into_owned()).unwrap_or_default()
}

/// Styles by id. Ids are translated, so that Chinese Word's first heading is `1`; names are not.
fn styles(xml: &str) -> Outcome<HashMap<String, Style>> {
    let (mut reader, mut styles, mut id) = (Reader::from_str(xml), HashMap::new(), String::new());
    loop {
        let tag = match reader.read_event()? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return Ok(styles),
            _ => continue,
        };
        let style = match tag.local_name().as_ref() {
            "style" => {
                id = attribute(&tag, "styleId");
                None
            }
            "name" => named(&attribute(&tag, "val")),
            "outlineLvl" => outlined(&tag),
            _ => None,
        };
        styles.extend(style.map(|style| (id.clone(), style)));
    }
}

fn named(name: &str) -> Option<Style> {
    match name.to_lowercase().as_str() {
        "title" => Some(Style::Heading(1)),
        name if ["code", "preformatted", "verbatim"].iter().any(|word| name.contains(word)) => Some(Style::Code),
        name if name.starts_with("list bullet") || name.starts_with("list number") => Some(Style::Item),
        name => name.strip_prefix("heading")?.trim().parse().ok().map(Style::Heading),
    }
}

/// Level 9 is body text.
fn outlined(tag: &BytesStart<'_>) -> Option<Style> {
    attribute(tag, "val").parse().ok().filter(|level| *level < 9).map(|level: usize| Style::Heading(level + 1))
}

fn write(xml: &str, styles: &HashMap<String, Style>, writer: &mut Writer) -> Outcome<()> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    // A paragraph's style is known only once its first run has come.
    let (mut pending, mut is_in_text) = (None, false);
    let (mut is_in_run, mut is_dropped) = (false, false);
    loop {
        match reader.read_event()? {
            Event::Start(tag) => match tag.local_name().as_ref() {
                "p" => pending = Some(Style::Paragraph),
                "pStyle" => {
                    let id = attribute(&tag, "val");
                    pending = styles.get(&id).copied().or_else(|| named(&id)).or(pending);
                }
                "outlineLvl" => pending = outlined(&tag).or(pending),
                "numPr" if pending == Some(Style::Paragraph) => pending = Some(Style::Item),
                "r" => {
                    (is_in_run, is_dropped) = (true, false);
                    pending.take().into_iter().for_each(|style| writer.begin(style));
                }
                "vanish" | "strike" | "dstrike" if is_in_run => {
                    is_dropped |= !matches!(&*attribute(&tag, "val"), "0" | "false" | "off");
                }
                "vertAlign" if is_in_run && !is_dropped && attribute(&tag, "val") == "superscript" => writer.text("^"),
                "t" => is_in_text = !is_dropped,
                "tab" => writer.text("\t"),
                "br" | "cr" => writer.text("\n"),
                "noBreakHyphen" => writer.text("-"),
                "tbl" => writer.open_table(),
                "tr" => writer.open_row(),
                "tc" => writer.open_cell(),
                "gridSpan" => writer.span_cell(attribute(&tag, "val").parse().unwrap_or(1), 1),
                // Text that was deleted or moved away, a drawing's second copy, and a paragraph's tab stops.
                "del" | "moveFrom" | "pPrChange" | "rPrChange" | "Fallback" | "tabs" => {
                    reader.read_to_end(tag.name())?;
                }
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "t" => is_in_text = false,
                "r" => is_in_run = false,
                "tbl" => writer.close_table(),
                _ => {}
            },
            Event::Text(text) if is_in_text => writer.text(&text.xml10_content()),
            Event::GeneralRef(name) if is_in_text => writer.text(&unescape(&format!("&{};", name.xml10_content()))?),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}
