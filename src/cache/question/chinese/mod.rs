//! The rewordings that Chinese allows. Rules work on a string in which one stand-in character holds each other term.

mod clause;
mod courtesy;
mod lexicon;

use super::lexer::is_han;
use super::term::{Kind, Term};
use lexicon::{
    ABOUT_WORDING, ATTRIBUTES, BEFORE_FIXED_LINK, BEFORE_NOUN_NENG, BELONGINGS, MEASURES, PRAISE, SPELLINGS,
};

/// Stand-ins come from a private use plane, which holds more characters than prose may have terms.
const FIRST_STAND_IN: u32 = 0xf_0000;

const NUMERALS: &str = "一二三四五六七八九十两零百千万亿";

/// Japanese and Korean share the characters but not the grammar.
pub fn is_neighbouring_language(terms: &[Term]) -> bool {
    let is_kana_or_hangul = |c| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}');
    terms.iter().any(|term| term.text.starts_with(is_kana_or_hangul))
}

pub fn canonical(mut terms: Vec<Term>) -> Vec<Term> {
    if matches!(terms.as_slice(), [.., word, flourish] if word.kind == Kind::Han && flourish.text.chars().all(|c| c == '~' || c == '…'))
    {
        terms.pop();
    }
    let (text, others) = Others::set_aside(terms);
    let text = courtesy::strip_opening(text.trim_end_matches('.'));
    if ABOUT_WORDING.occur_in(text) {
        return clause::unify_about_wording(text).chars().map(|c| others.term(c).with_fixed_case()).collect();
    }
    let text = respell(courtesy::strip_closing(text));
    let clauses: Vec<String> = text.split([',', '.']).map(|part| clause::unify(part, &others)).collect();
    mark(&clauses.join(","), &others)
}

/// The terms that are neither Chinese characters nor punctuation.
struct Others(Vec<Term>);

impl Others {
    fn set_aside(terms: Vec<Term>) -> (String, Self) {
        let mut text = String::new();
        let mut others = Vec::new();
        let mut stand_ins = (FIRST_STAND_IN..).map_while(char::from_u32);
        for term in terms {
            if term.is("!") && text.ends_with(|c| is_han(c) || c == '.') {
                if !text.ends_with('.') {
                    text.push('.');
                }
            } else if term.kind == Kind::Han || term.is(",") || term.is(".") {
                text.push_str(&term.text);
            } else {
                text.extend(stand_ins.next());
                others.push(term);
            }
        }
        (text, Self(others))
    }

    fn term(&self, c: char) -> Term {
        let other = u32::from(c).checked_sub(FIRST_STAND_IN).and_then(|index| self.0.get(index as usize));
        other.cloned().unwrap_or_else(|| Term::new(c, Kind::Han))
    }

    fn spell(&self, text: &str) -> String {
        text.chars().map(|c| self.term(c).text).collect()
    }
}

fn respell(text: &str) -> String {
    let mut respelled = String::with_capacity(text.len());
    let mut rest = text;
    loop {
        let known = SPELLINGS.iter().find_map(|(word, spelling)| Some((spelling, rest.strip_prefix(word)?)));
        let makes_noun =
            |spelling: &str| spelling.starts_with('能') && BEFORE_NOUN_NENG.suffix_of(&respelled).is_some();
        if let Some((spelling, after)) = known.filter(|(spelling, _)| !makes_noun(spelling)) {
            respelled.push_str(spelling);
            rest = after;
        } else {
            let mut chars = rest.chars();
            let Some(next) = chars.next() else { return respelled };
            respelled.push(next);
            rest = chars.as_str();
        }
    }
}

/// Turns each 的 and comma that may be left out into a mark on the next term.
fn mark(text: &str, others: &Others) -> Vec<Term> {
    let is_numeral = |c: char| NUMERALS.contains(c) || others.term(c).kind == Kind::Number;
    let mut terms = Vec::new();
    let (mut after_link, mut after_pause) = (false, false);
    for (at, c) in text.char_indices() {
        let before = text.get(..at).unwrap_or_default();
        let after = text.get(at + c.len_utf8()..).unwrap_or_default();
        // Without what stands between them, two numbers or two names would read as one.
        let separates = || {
            (before.ends_with(is_numeral) && after.starts_with(is_numeral) && !before.ends_with(['万', '亿']))
                || (!before.ends_with(is_han) && !after.starts_with(is_han))
        };
        if c == '的' && is_optional_link(before, after) && !separates() {
            after_link = true;
        } else if c == ',' && !before.ends_with(['不', '没', '别', '是', '有', '要', '好']) && !separates() {
            after_pause = true;
        } else {
            let counts = !before.ends_with(is_numeral) && MEASURES.prefix_of(after).is_some();
            let mut term = match NUMERALS.chars().zip(1..=10).find(|&(numeral, _)| counts && numeral == c) {
                Some((_, value)) => Term::new(value.to_string(), Kind::Number),
                None => others.term(c),
            };
            term.marks.after_link = std::mem::take(&mut after_link);
            term.marks.after_pause = std::mem::take(&mut after_pause);
            term.marks.any_case = term.text.len() > 2;
            terms.push(term);
        }
    }
    terms
}

fn is_optional_link(before: &str, after: &str) -> bool {
    let inside_clause = !before.is_empty() && !before.ends_with(',') && !after.is_empty() && !after.starts_with(',');
    // A name can begin with a possessive: 我的世界, 你的名字.
    let after_pronoun = before.ends_with(['我', '你', '他', '她']);
    let belongs = BELONGINGS.prefix_of(after).or(ATTRIBUTES.prefix_of(after)).is_some()
        && BEFORE_FIXED_LINK.suffix_of(before).is_none();
    let is_praised = PRAISE.suffix_of(before).is_some()
        && !after.starts_with(['是', '有', '在', '人', '吗', '话', '哪', '什', '怎']);
    // One character is apt to join the next: 水的平方根, 水平方根.
    let after_word = before.chars().rev().take_while(|c| *c != ',').nth(1).is_some() || !before.ends_with(is_han);
    inside_clause && after_word && !after_pronoun && (belongs || is_praised)
}
