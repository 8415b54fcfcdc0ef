//! Cuts prose into terms. Whatever is not clearly a word, a number or punctuation is kept as typed.

use super::term::{Case, Kind, Term};

const OPERATORS: [char; 8] = ['+', '-', '*', '/', '×', '÷', '=', '^'];

pub fn terms(prose: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    let mut rest = prose.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = if let Some((quotation, length)) = quotation(rest, first) {
            terms.push(Term::new(quotation, Kind::Verbatim));
            length
        } else if is_han(first) {
            terms.push(Term::new(first, Kind::Han));
            first.len_utf8()
        } else if is_wide_punctuation(first) {
            push_punctuation(&mut terms, first);
            first.len_utf8()
        } else {
            let length = rest.char_indices().skip(1).find(|&(_, c)| ends_chunk(c)).map_or(rest.len(), |(at, _)| at);
            let (chunk, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
            push_chunk(&mut terms, &chunk.chars().map(narrow).collect::<String>(), after.trim_start().is_empty());
            length
        };
        rest = rest.get(length..).unwrap_or_default().trim_start();
    }
    terms
}

pub fn is_han(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}')
}

fn is_wide_punctuation(c: char) -> bool {
    matches!(c, '，' | '。' | '？' | '！')
}

fn ends_chunk(c: char) -> bool {
    c.is_whitespace() || is_han(c) || is_wide_punctuation(c) || matches!(c, '"' | '`' | '“' | '《' | '「')
}

/// Full-width forms and curly apostrophes, as ASCII.
fn narrow(c: char) -> char {
    match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        '’' => '\'',
        _ => c,
    }
}

/// The quotation that opens `text`, and its length there. One that is never closed runs to the end.
fn quotation(text: &str, opener: char) -> Option<(String, usize)> {
    let (closer, style) = match opener {
        '"' | '`' | '\'' => (opener, opener),
        '“' => ('”', '"'),
        '「' => ('」', '"'),
        '‘' => ('’', '\''),
        '《' => ('》', opener),
        _ => return None,
    };
    let inside = text.strip_prefix(opener)?;
    let is_apostrophe = |after: &str| style == '\'' && after.starts_with(|c: char| c.is_ascii_alphabetic());
    let end = inside.match_indices(closer).find(|(at, mark)| !inside.get(at + mark.len()..).is_some_and(is_apostrophe));
    Some(match end {
        Some((at, mark)) => (format!("{style}{}{style}", inside.get(..at)?), opener.len_utf8() + at + mark.len()),
        None => (text.to_owned(), text.len()),
    })
}

fn push_punctuation(terms: &mut Vec<Term>, mark: char) {
    let text = match mark {
        ',' | '，' => ",",
        '!' | '！' => "!",
        _ => ".",
    };
    // "5!!" is not "5!".
    if text == "!" || !terms.last().is_some_and(|last| last.is(text)) {
        terms.push(Term::new(text, Kind::Punctuation));
    }
}

fn push_chunk(terms: &mut Vec<Term>, chunk: &str, ends_text: bool) {
    if chunk == "better:" {
        return push_chunk(terms, "better,", ends_text);
    }
    let body = chunk.trim_end_matches([',', '.', '?', '!']);
    let tail = chunk.strip_prefix(body).unwrap_or_default();
    let after_han = terms.last().is_some_and(|last| last.kind == Kind::Han);
    // Punctuation that stands alone may be an argument, as in "git add .".
    let punctuates = if body.is_empty() {
        after_han || tail == "," || (ends_text && tail.starts_with('?'))
    } else {
        !tail.contains("..") && (!tail.starts_with('.') || !body.ends_with(['/', '\\', '*']))
    };
    if !punctuates {
        return terms.push(Term::new(chunk, Kind::Verbatim));
    }
    if !body.is_empty() {
        push_body(terms, body);
    }
    tail.chars().for_each(|mark| push_punctuation(terms, mark));
}

fn push_body(terms: &mut Vec<Term>, body: &str) {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.' || c == ',';
    let is_word = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphabetic() || c == '\'' || c == '-')
    };
    if matches!(body, "c#" | "c++") {
        return terms.push(Term::new(body.to_ascii_uppercase(), Kind::Verbatim));
    }
    if is_word(body) {
        // Two hyphens make a phrase, as in "step-by-step", and so does one in "short-term". It makes another word in
        // "re-sign" and "make-up", and another grouping in "man-eating".
        let is_compound = body.split_once('-').is_some_and(|(first, second)| {
            first.len() > 3 && second.len() > 3 && !second.ends_with("ing") && !second.ends_with("over")
        });
        let is_phrase = (is_compound || body.matches('-').count() > 1) && body.split('-').all(is_word);
        if is_phrase || body.strip_prefix("non-").is_some_and(is_word) {
            return body.split('-').for_each(|text| terms.push(word(text, terms.last())));
        }
        return terms.push(word(body, terms.last()));
    }
    if body.starts_with(|c: char| c.is_ascii_digit()) {
        if body.chars().all(|c| is_numeric(c) || OPERATORS.contains(&c)) {
            return push_arithmetic(terms, body);
        }
        // "50mg" and "4-year-old".
        let unit = body.trim_start_matches(is_numeric);
        let words = unit.strip_prefix('-').unwrap_or(unit);
        if words.len() > 1 && words.split('-').all(is_word) {
            terms.push(Term::new(body.strip_suffix(unit).unwrap_or(body), Kind::Number));
            return words.split('-').for_each(|text| terms.push(word(text, terms.last())));
        }
    }
    terms.push(Term::new(body, Kind::Verbatim));
}

/// Splits at operators, so that the spaces around them do not matter.
fn push_arithmetic(terms: &mut Vec<Term>, sum: &str) {
    for piece in sum.split_inclusive(OPERATORS) {
        let number = piece.trim_end_matches(OPERATORS);
        let operator = piece.strip_prefix(number).unwrap_or_default();
        let parts = [(number, Kind::Number), (operator, Kind::Verbatim)];
        terms.extend(parts.into_iter().filter(|(text, _)| !text.is_empty()).map(|(text, kind)| Term::new(text, kind)));
    }
}

fn word(text: &str, previous: Option<&Term>) -> Term {
    let capitals = text.chars().filter(char::is_ascii_uppercase).count();
    let capitalised = text.starts_with(|c: char| c.is_ascii_uppercase());
    let opens = previous.is_none_or(|term| term.is(".") || term.is("!"));
    let is_unit = text.len() <= 4 && previous.is_some_and(|term| term.kind == Kind::Number);
    let case = if capitals == 0 || text == "I" || text.starts_with("I'") {
        Case::Lower
    } else if matches!(text, "iPhone" | "iPhones" | "iPad" | "iPod" | "iTunes" | "iCloud" | "eBay") {
        Case::Name
    } else if text.len() == 1 || is_unit || !capitalised {
        return Term::new(text, Kind::Verbatim);
    } else if !text.contains(|c: char| c.is_ascii_lowercase()) {
        Case::Acronym
    } else if capitals > 1 && text.len() < 6 {
        return Term::new(text, Kind::Verbatim);
    } else if opens {
        Case::Opening
    } else {
        Case::Name
    };
    let mut term = Term::new(text.to_ascii_lowercase(), Kind::Word);
    if term.may_be_a_word() || text.len() < 3 {
        term.marks.case = case;
    }
    term
}
