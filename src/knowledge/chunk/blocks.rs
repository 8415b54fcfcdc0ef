//! The blocks of a Markdown or plain text, as spans of it.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    Heading { level: usize, title: &'a str },
    Paragraph,
    Table,
    Code { fence: &'a str },
}

pub struct Block<'a> {
    pub kind: Kind<'a>,
    pub span: Range<usize>,
}

pub fn blocks(text: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut is_open, mut end) = (Vec::<Block>::new(), false, 0);
    for whole_line in text.split_inclusive('\n') {
        let (start, line) = (end, whole_line.trim());
        end += whole_line.len();
        let kind = kind_of(whole_line);
        match blocks.last_mut().filter(|_| is_open) {
            Some(Block { kind: Kind::Code { fence }, span }) => {
                span.end = end;
                is_open = !(line.starts_with(*fence) && line.trim_start_matches(['`', '~']).is_empty());
            }
            _ if line.is_empty() => is_open = false,
            Some(block) if block.kind == Kind::Paragraph && is_underline(line, &text[block.span.clone()]) => {
                let level = if line.starts_with('=') { 1 } else { 2 };
                block.kind = Kind::Heading { level, title: text[block.span.clone()].trim() };
                (block.span.end, is_open) = (end, false);
            }
            Some(block) if block.kind == kind => block.span.end = end,
            _ => {
                is_open = !matches!(kind, Kind::Heading { .. });
                blocks.push(Block { kind, span: start..end });
            }
        }
    }
    blocks
}

fn kind_of(whole_line: &str) -> Kind<'_> {
    let line = whole_line.trim();
    let leading = |mark: char| line.split_at(line.len() - line.trim_start_matches(mark).len());
    let (hashes, title) = leading('#');
    if (1..=6).contains(&hashes.len()) && title.starts_with(char::is_whitespace) && !whole_line.starts_with("    ") {
        let unclosed = title.trim_end_matches('#');
        let title = if unclosed.ends_with(' ') { unclosed } else { title };
        return Kind::Heading { level: hashes.len(), title: title.trim() };
    }
    match [leading('`'), leading('~')].into_iter().find(|(fence, rest)| fence.len() >= 3 && !rest.contains('`')) {
        Some((fence, _)) => Kind::Code { fence },
        None if line.starts_with('|') => Kind::Table,
        None => Kind::Paragraph,
    }
}

/// A run of tildes as long as the line above is reStructuredText's heading, and no fence.
fn is_underline(line: &str, above: &str) -> bool {
    let is_all = |mark| line.len() >= 3 && line.chars().all(|character| character == mark);
    (is_all('=') || is_all('-') || is_all('~') && line.len() == above.trim().len()) && !above.trim_end().contains('\n')
}
