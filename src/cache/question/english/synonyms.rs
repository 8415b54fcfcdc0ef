//! Words and set phrases that have one sense wherever the rule applies. A word with a second sense is left out, or
//! listed only with the neighbour that settles it.

use super::super::term::{Case, Kind, Term};
use super::pattern::{from, opening, words};

/// The first match wins, so a longer phrase stands before its parts.
const SYNONYMS: &[(&str, &str)] = &[
    ("earn money", "make money"),
    ("earning money", "making money"),
    ("quit|stop smoking", "stop smoking"),
    ("give up smoking", "stop smoking"),
    ("cope up? with", "deal with"),
    ("prepare myself for", "prepare for"),
    ("learn how to", "learn to"),
    ("to enhance", "to improve"),
    ("to purchase a|an", "to buy a"),
    ("log|sign in to", "log into"),
    ("login|signin to", "log into"),
    ("sign into", "log into"),
    ("pros and cons", "advantages and disadvantages"),
    ("merits and demerits", "advantages and disadvantages"),
    ("drawbacks|downsides", "disadvantages"),
    ("of all time", "ever"),
    ("how much time", "how long"),
    ("each other", "one another"),
    ("cell|mobile phone", "cellphone"),
    ("cell|mobile phones", "cellphones"),
    ("smart phone", "smartphone"),
    ("smart phones", "smartphones"),
    ("web site", "website"),
    ("web sites", "websites"),
    ("e-mail", "email"),
    ("on-line", "online"),
    ("wi-fi", "wifi"),
    ("best films", "best movies"),
    ("maths|mathematics", "math"),
    ("at college", "in college"),
    ("reason behind", "reason for"),
    ("reasons behind", "reasons for"),
    ("weirdest", "strangest"),
    ("quickest", "fastest"),
    ("simplest way", "easiest way"),
    ("okay|alright", "ok"),
    ("amongst", "among"),
    ("whilst", "while"),
    ("towards", "toward"),
    ("learnt", "learned"),
];

pub fn unify(terms: &[Term]) -> Vec<Term> {
    let mut unified: Vec<Term> = Vec::with_capacity(terms.len());
    let mut rest = terms;
    while let Some(term) = rest.first() {
        let synonym = SYNONYMS.iter().find_map(|(pattern, phrase)| Some((opening(rest, pattern)?, phrase)));
        let length = if let Some(length) = united_states(rest) {
            let mut name = Term::new("usa", Kind::Word);
            name.marks.case = Case::Acronym;
            unified.push(name);
            length
        } else if let Some((length, phrase)) = synonym {
            unified.extend(words(phrase));
            length
        } else {
            unified.push(term.clone());
            1
        };
        rest = from(rest, length);
    }
    unified
}

/// The length of that country's name, in any of its spellings.
fn united_states(terms: &[Term]) -> Option<usize> {
    let texts: Vec<&str> = terms.iter().take(4).map(|term| term.text.as_str()).collect();
    match texts[..] {
        ["united", "states", "of", "america"] => Some(4),
        ["united", "states", ..] => Some(2),
        ["usa" | "U.S" | "U.S.A", ..] => Some(1),
        ["us", ..] => terms.first().filter(|term| term.marks.case == Case::Acronym).map(|_| 1),
        _ => None,
    }
}
