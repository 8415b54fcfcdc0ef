//! Rebuilds a PDF's lines, paragraphs, headings, code and table rows from where its glyphs stand.
//!
//! Distances are in font sizes, and `y` grows upwards.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::writer::{collapse, fenced};
use crate::knowledge::terms::is_cjk;

const WORD_GAP: f64 = 0.15;
const CELL_GAP: f64 = 1.1;
/// Justified text stretches most after a full stop.
const SENTENCE_GAP: f64 = 2.5;
/// Further back than an accent is set: the cell before has overflowed.
const OVERLAP: f64 = 0.9;
const PARAGRAPH_GAP: f64 = 1.45;
/// Chinese is set with more room between its lines.
const CHINESE_PARAGRAPH_GAP: f64 = 1.7;
const HEADING_SIZE: f64 = 1.14;
/// Wider than a label or a list's item, and no wider than a column of prose.
const LONG_LINE: f64 = 22.0;
const LONGEST_HEADING: usize = 120;

pub struct Glyph<'a> {
    pub x: f64,
    pub y: f64,
    pub advance: f64,
    pub size: f64,
    pub text: &'a str,
}

#[derive(Default)]
pub struct Page {
    lines: Vec<Line>,
}

struct Line {
    /// With a tab for each wide gap.
    text: String,
    left: f64,
    right: f64,
    y: f64,
    /// That of most of its letters, whose baseline `y` is: bullets, footnote marks and inline code are smaller.
    size: f64,
    /// By how many letters that size leads.
    lead: usize,
    /// The least and the greatest advance of its ASCII glyphs.
    advances: (f64, f64),
}

impl Page {
    pub fn add(&mut self, glyph: &Glyph<'_>) {
        let Glyph { x, y, advance, size, text } = *glyph;
        let continues = |line: &Line| (line.y - y).abs() < line.size.max(size) * 0.6 && x > line.right - size * 3.0;
        if !self.lines.last().is_some_and(continues) {
            let (text, advances) = (String::new(), (f64::MAX, 0.0));
            self.lines.push(Line { text, left: x, right: x, y, size, lead: 0, advances });
        }
        let Some(line) = self.lines.last_mut().filter(|_| !text.is_empty()) else { return };
        let gap = (x - line.right) / size;
        let widest = if line.text.trim_end().ends_with(['.', '?', '!', ',', ';']) { SENTENCE_GAP } else { CELL_GAP };
        if !(-OVERLAP..=widest).contains(&gap) {
            line.text.push('\t');
        } else if gap > WORD_GAP && !(line.text.ends_with(is_wide) && text.starts_with(is_wide)) {
            line.text.push(' ');
        }
        // Ligatures, and the radicals that some fonts give for whole characters.
        let is_variant = |character| matches!(character, '\u{fb00}'..='\u{fb06}' | '\u{2e80}'..='\u{2fdf}');
        if text.contains(is_variant) {
            line.text.extend(text.nfkc())
        } else {
            line.text.push_str(text)
        }
        line.right = x + advance;
        match line.lead {
            _ if !text.contains(char::is_alphabetic) => {}
            0 => (line.size, line.y, line.lead) = (size, y, 1),
            _ if (line.size - size).abs() < 0.05 => line.lead += 1,
            _ => line.lead -= 1,
        }
        if text.is_ascii() && text != " " {
            line.advances = (line.advances.0.min(advance), line.advances.1.max(advance));
        }
    }
}

impl Line {
    /// Digits have one width in any font, and a few letters may by chance.
    fn is_code(&self) -> bool {
        let letters = self.text.chars().filter(|character| character.is_ascii_graphic() && !character.is_ascii_digit());
        self.advances.1 - self.advances.0 < 0.01 && letters.count() >= 4 && !self.text.trim_start().starts_with(is_wide)
    }

    fn is_long(&self) -> bool {
        self.right - self.left > self.size * LONG_LINE && !self.text.contains('\t')
    }

    /// The height at which a running head or a page number would repeat.
    fn height(&self) -> i64 {
        self.y.round() as i64
    }

    fn wording(&self) -> String {
        collapse(&self.text.replace(|character: char| character.is_ascii_digit(), ""))
    }
}

fn is_wide(character: char) -> bool {
    is_cjk(character) || matches!(character, '\u{3000}'..='\u{303f}' | '\u{ff00}'..='\u{ffef}')
}

pub fn markdown(mut pages: Vec<Page>) -> String {
    // A table of contents would match every question and answer none.
    let is_contents = |text: &str| {
        text.replace([' ', '\t'], "").contains("......") && text.trim_end().ends_with(char::is_alphanumeric)
    };
    for page in &mut pages {
        page.lines.retain(|line| !line.text.trim().is_empty() && !is_contents(&line.text));
    }
    drop_running_heads(&mut pages);
    let mut letters: HashMap<i64, usize> = HashMap::new();
    for line in pages.iter().flat_map(|page| &page.lines) {
        *letters.entry((line.size * 10.0).round() as i64).or_default() += line.text.len();
    }
    let body =
        letters.iter().max_by_key(|(size, count)| (**count, **size)).map_or(0.0, |(size, _)| *size as f64 / 10.0);
    let is_larger = |size: f64, than: f64| size > than * HEADING_SIZE;
    let mut heading_sizes: Vec<f64> = letters.into_keys().map(|size| size as f64 / 10.0).collect();
    heading_sizes.retain(|size| is_larger(*size, body));

    // Whether the last block is prose that stops in mid-sentence: at the foot of a page or a column, say.
    let (mut blocks, mut is_unfinished) = (Vec::<String>::new(), false);
    for page in &pages {
        for (position, lines) in page.lines.chunk_by(share_a_block).enumerate() {
            let (size, text, was_unfinished) = (lines[0].size, prose(lines), std::mem::take(&mut is_unfinished));
            let block = if is_larger(size, body) && text.chars().count() <= LONGEST_HEADING {
                let level = 1 + heading_sizes.iter().filter(|other| **other > size + 0.1).count();
                format!("{} {}", "#".repeat(level.min(6)), collapse(&text.replace(" | ", " ")))
            } else if lines.iter().filter(|line| line.is_code()).count() * 2 > lines.len() {
                code(lines)
            } else if text.lines().next().is_some_and(|line| line.contains(" | ")) {
                rows(&text)
            } else {
                // A line of prose that starts like a heading is none.
                let mut text = format!("\n{text}").replace("\n#", "\n    #").split_off(1);
                // Chinese has no capitals to tell a new paragraph by, so it runs on only at the top of a page.
                let goes_on = |first: char| first.is_lowercase() || is_cjk(first) && position == 0;
                if was_unfinished && text.starts_with(goes_on) {
                    let rest = std::mem::replace(&mut text, blocks.pop().unwrap_or_default());
                    run_on(&mut text, &rest);
                }
                let is_cut = text.ends_with(|last: char| last.is_alphabetic() || ",-，、".contains(last));
                is_unfinished = is_cut && lines.last().is_some_and(Line::is_long);
                text
            };
            blocks.push(block);
        }
    }
    blocks.chunk_by(|a, b| a.starts_with('|') && b.starts_with('|')).map(joined).collect::<Vec<_>>().join("\n\n")
}

/// A line with one cell continues the row above.
fn rows(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines.chunk_by(|_, next| !next.contains(" | ")).map(|row| format!("| {} |\n", row.join(" "))).collect()
}

/// One block, or a run of rows as a table whose header is the first.
fn joined(blocks: &[String]) -> String {
    let text = blocks.concat();
    match text.trim_end().split_once('\n') {
        Some((header, rest)) if header.starts_with('|') => {
            format!("{header}\n|{}\n{rest}", "---|".repeat(header.matches(" | ").count() + 1))
        }
        _ => text.trim_end().to_owned(),
    }
}

/// Drops the top and bottom lines that stand at one height on most pages, if their wording repeats too.
fn drop_running_heads(pages: &mut [Page]) {
    let edges = |page: &Page| {
        let heights = || page.lines.iter().map(Line::height);
        [heights().min(), heights().max()]
    };
    let mut wordings: HashMap<i64, HashMap<String, usize>> = HashMap::new();
    for page in pages.iter() {
        let edges = edges(page);
        for line in page.lines.iter().filter(|line| edges.contains(&Some(line.height()))) {
            *wordings.entry(line.height()).or_default().entry(line.wording()).or_default() += 1;
        }
    }
    wordings.retain(|_, counts| counts.values().filter(|count| **count > 1).sum::<usize>() >= (pages.len() / 3).max(3));
    for page in pages {
        let edges = edges(page);
        page.lines.retain(|line| !(edges.contains(&Some(line.height())) && wordings.contains_key(&line.height())));
    }
}

fn share_a_block(above: &Line, below: &Line) -> bool {
    let most = if above.text.contains(is_cjk) { CHINESE_PARAGRAPH_GAP } else { PARAGRAPH_GAP };
    let is_one_size = above.size.max(below.size) <= above.size.min(below.size) * HEADING_SIZE;
    is_one_size && (above.y - below.y).abs() < above.size * most
}

/// Joins each line that ran to the block's margin with the next.
fn prose(lines: &[Line]) -> String {
    let margin = lines.iter().fold(f64::MIN, |margin, line| margin.max(line.right));
    let (mut text, mut was_full) = (String::new(), false);
    for line in lines {
        let cells: Vec<_> = line.text.split('\t').map(collapse).filter(|cell| !cell.is_empty()).collect();
        let next = cells.join(" | ");
        match () {
            () if text.is_empty() => text = next,
            () if !was_full || cells.len() > 1 || next.starts_with(['•', '–', '▪']) => {
                text += &format!("\n{next}")
            }
            () => run_on(&mut text, &next),
        }
        was_full = line.right > margin - (margin - line.left) * 0.2;
    }
    text
}

/// Undoes a line break within a sentence.
fn run_on(text: &mut String, next: &str) {
    let is_hyphenated = text.strip_suffix('-').is_some_and(|stem| stem.ends_with(char::is_lowercase));
    match () {
        () if is_hyphenated && next.starts_with(char::is_lowercase) => drop(text.pop()),
        () if text.ends_with('-') || text.ends_with(is_wide) && next.starts_with(is_wide) => {}
        () => text.push(' '),
    }
    *text += next;
}

fn code(lines: &[Line]) -> String {
    let margin = lines.iter().fold(f64::MAX, |margin, line| margin.min(line.left));
    let indented = lines.iter().map(|line| {
        let indent = ((line.left - margin) / line.advances.1.max(line.size / 2.0)).round().clamp(0.0, 40.0);
        format!("{}{}\n", " ".repeat(indent as usize), line.text.replace('\t', "  "))
    });
    fenced(&indented.collect::<String>())
}
