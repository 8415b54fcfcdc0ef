//! Cuts a document into chunks along its own joints.
//!
//! A chunk never crosses a heading, and holds as many whole blocks as fit. A paragraph that is too long is cut between
//! sentences, and each part then takes in its neighbours' sentences, so that few facts are split. A table is cut
//! between rows and repeats its header; code is cut between lines and repeats its fence.

mod blocks;
#[cfg(test)]
mod tests;

use std::ops::Range;

use blocks::{Kind, blocks};

use crate::prose::at_most;
pub use crate::prose::sentences;

pub const MAX_CHARS: usize = 1000;
/// The parts of a long paragraph aim at this, which leaves room for some overlap.
const PART_CHARS: usize = 900;
const MAX_HEADING_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The headings above it, outermost first, joined by ` > `.
    pub section: String,
    pub text: String,
}

pub fn split(text: &str) -> Vec<Piece> {
    let mut packer = Packer { text, headings: Vec::new(), open: None, has_body: false, pieces: Vec::new() };
    for block in blocks(text) {
        match block.kind {
            Kind::Heading { level, title } if length(title) <= MAX_HEADING_CHARS => {
                packer.heading(level, title, block.span);
            }
            kind => packer.body(kind, block.span),
        }
    }
    packer.close();
    packer.pieces.dedup();
    packer.pieces
}

struct Packer<'a> {
    text: &'a str,
    headings: Vec<(usize, &'a str)>,
    /// The chunk that is being filled.
    open: Option<Range<usize>>,
    /// Whether that holds more than headings.
    has_body: bool,
    pieces: Vec<Piece>,
}

impl<'a> Packer<'a> {
    fn heading(&mut self, level: usize, title: &'a str, span: Range<usize>) {
        if self.has_body || !self.extend(span.end) {
            self.close();
            self.begin(Kind::Paragraph, span);
        }
        self.headings.retain(|(outer, _)| *outer < level);
        self.headings.push((level, title));
    }

    fn body(&mut self, kind: Kind<'_>, mut span: Range<usize>) {
        if !self.extend(span.end) {
            // A heading is no chunk by itself, and lives on in the section's name.
            match self.open.take_if(|_| !self.has_body) {
                Some(headings) if kind == Kind::Paragraph && !fits(&self.text[span.clone()]) => {
                    span.start = headings.start;
                }
                _ => self.close(),
            }
            self.begin(kind, span);
        }
        self.has_body = true;
    }

    fn extend(&mut self, end: usize) -> bool {
        let open = self.open.as_mut().filter(|open| fits(&self.text[open.start..end]));
        open.map(|open| open.end = end).is_some()
    }

    fn begin(&mut self, kind: Kind<'_>, span: Range<usize>) {
        let block = &self.text[span.clone()];
        if fits(block) {
            self.open = Some(span);
            return;
        }
        let parts = match kind {
            Kind::Table => framed(block, if block.lines().nth(1).is_some_and(is_rule) { 2 } else { 0 }, ""),
            Kind::Code { fence } => framed(block.trim_end().trim_end_matches(fence), 1, fence),
            _ => overlapping(block),
        };
        parts.iter().for_each(|part| self.push(part));
    }

    fn close(&mut self) {
        if let Some(span) = self.open.take() {
            self.push(&self.text[span]);
        }
        self.has_body = false;
    }

    fn push(&mut self, text: &str) {
        if text.contains(char::is_alphanumeric) {
            let titles: Vec<_> = self.headings.iter().map(|(_, title)| *title).collect();
            self.pieces.push(Piece { section: titles.join(" > "), text: text.trim().to_owned() });
        }
    }
}

fn length(text: &str) -> usize {
    text.chars().count()
}

fn fits(text: &str) -> bool {
    text.trim().chars().nth(MAX_CHARS).is_none()
}

fn is_rule(line: &str) -> bool {
    line.contains('-') && line.chars().all(|character| "|-: ".contains(character))
}

/// Parts that each start with the block's first `head_lines` and end with `foot`.
fn framed(block: &str, head_lines: usize, foot: &str) -> Vec<String> {
    let (head, body) = block.split_at(block.split_inclusive('\n').take(head_lines).map(str::len).sum());
    let frame = length(head) + length(foot) + 1;
    if frame > MAX_CHARS / 2 {
        return overlapping(block);
    }
    let room = MAX_CHARS - frame;
    let mut parts: Vec<String> = Vec::new();
    for line in body.split_inclusive('\n').flat_map(|line| at_most(line, room)) {
        match parts.last_mut().filter(|part| length(part) + length(line) <= room) {
            Some(part) => part.push_str(line),
            None => parts.push(line.to_owned()),
        }
    }
    parts.iter().map(|part| format!("{head}{}\n{foot}", part.trim_end())).collect()
}

fn overlapping(paragraph: &str) -> Vec<String> {
    let units: Vec<&str> = sentences(paragraph).flat_map(|sentence| at_most(sentence, MAX_CHARS)).collect();
    let mut offsets = vec![0];
    units.iter().for_each(|unit| offsets.push(offsets[offsets.len() - 1] + length(unit)));
    let size = |from: usize, to: usize| offsets[to] - offsets[from];
    let total = size(0, units.len());
    let aim = total / total.div_ceil(PART_CHARS).max(1);

    let (mut parts, mut start) = (Vec::new(), 0);
    for end in 1..=units.len() {
        let has_room = |from, to| to <= units.len() && size(from, to) <= MAX_CHARS;
        if has_room(start, end + 1) && size(start, end) + size(end, end + 1) / 2 <= aim {
            continue;
        }
        let (mut from, mut to) = (start, end);
        loop {
            let before = (from, to);
            to += usize::from(has_room(from, to + 1));
            from -= usize::from(from > 0 && has_room(from - 1, to));
            if (from, to) == before {
                break;
            }
        }
        parts.push(units[from..to].concat());
        start = end;
    }
    parts
}
