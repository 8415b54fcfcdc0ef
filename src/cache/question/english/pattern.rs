//! Matches short phrases: `"what|which is the? way"` has alternatives and an optional word.

use super::super::term::{Kind, Term};
use super::super::words::Words;
use super::lexicon::{AUXILIARIES, DETERMINERS, OTHER_FUNCTION_WORDS, PREPOSITIONS, QUESTION_WORDS};

/// How many terms `pattern` matches at the start of `terms`.
pub fn opening(terms: &[Term], pattern: &str) -> Option<usize> {
    pattern.split(' ').try_fold(0, |matched, step| {
        let choices = step.trim_end_matches('?');
        if terms.get(matched).is_some_and(|term| choices.split('|').any(|choice| term.is(choice))) {
            Some(matched + 1)
        } else {
            step.ends_with('?').then_some(matched)
        }
    })
}

pub fn opens(terms: &[Term], pattern: &str) -> bool {
    opening(terms, pattern).is_some()
}

pub fn words(phrase: &str) -> impl Iterator<Item = Term> {
    phrase.split_whitespace().map(|word| Term::new(word, Kind::Word))
}

/// Replaces an opening that matches, and says whether there was one.
pub fn reword(terms: &mut Vec<Term>, pattern: &str, phrase: &str) -> bool {
    opening(terms, pattern).map(|length| drop(terms.splice(..length, words(phrase)))).is_some()
}

pub fn among(term: &Term, class: &Words) -> bool {
    term.is_plain_word() && class.has(&term.text)
}

pub fn among_at(terms: &[Term], at: usize, class: &Words) -> bool {
    terms.get(at).is_some_and(|term| among(term, class))
}

pub fn is_function_word(text: &str) -> bool {
    [&DETERMINERS, &PREPOSITIONS, &AUXILIARIES, &QUESTION_WORDS, &OTHER_FUNCTION_WORDS]
        .iter()
        .any(|class| class.has(text))
}

pub fn is_content(term: &Term) -> bool {
    term.kind != Kind::Punctuation && !(term.is_plain_word() && is_function_word(&term.text))
}

pub fn is_article(term: &Term) -> bool {
    term.is("a") || term.is("an") || term.is("the")
}

/// The length of the simple noun phrase that opens `terms`: an article, then content words.
pub fn noun_phrase(terms: &[Term]) -> usize {
    let article = usize::from(terms.first().is_some_and(is_article));
    match terms.iter().skip(article).take_while(|term| is_content(term)).count() {
        0 => 0,
        content => article + content,
    }
}

pub fn is_noun_phrase(terms: &[Term]) -> bool {
    !terms.is_empty() && noun_phrase(terms) == terms.len()
}

/// The terms from `at` on; none when `at` is past the end.
pub fn from(terms: &[Term], at: usize) -> &[Term] {
    terms.get(at..).unwrap_or_default()
}
