//! The rewordings that English allows.

mod courtesy;
mod frames;
mod function_words;
mod lexicon;
mod nouns;
mod order;
mod pattern;
mod synonyms;
mod verbs;

use super::term::{Case, Kind, Term};
use super::words::Words;
use lexicon::{ABOUT_WORDING, AUXILIARIES, LANGUAGES, QUESTION_WORDS, REQUEST_VERBS, TELLTALES};
use pattern::{among, among_at, is_function_word, opens, words};

pub fn recognises(terms: &[Term]) -> bool {
    let opens_a_request = among_at(terms, usize::from(opens(terms, "briefly|kindly")), &REQUEST_VERBS)
        || opens(terms, "hi|hello|hey? ,|!|.? is|are|can|isn't|can't")
        || opens(terms, "do|am|will|have|can i")
        || opens(terms, "is|are it|there");
    opens_a_request || is_title_case(terms) || terms.iter().any(|term| among(term, &TELLTALES))
}

/// "How Does It Work": every word has a capital, so none marks a name.
fn is_title_case(terms: &[Term]) -> bool {
    let capitalised = |term: &Term, class: &Words| term.marks.case != Case::Acronym && class.has(&term.text);
    let all_capitals =
        terms.iter().all(|term| term.kind != Kind::Word || term.marks.case != Case::Lower || term.is("i"));
    all_capitals
        && terms.array_windows().take(2).any(|[a, b]| capitalised(a, &QUESTION_WORDS) && capitalised(b, &AUXILIARIES))
}

pub fn canonical(mut terms: Vec<Term>) -> Vec<Term> {
    terms.pop_if(|last| last.is("."));
    if is_title_case(&terms) {
        let grammar = terms.iter_mut().filter(|term| term.marks.case == Case::Name && is_function_word(&term.text));
        grammar.for_each(|term| term.marks.case = Case::Lower);
    }
    let literal = is_about_wording(&terms) || terms.iter().any(is_code);
    let mut terms = expand_contractions(terms, literal);
    courtesy::strip_opening(&mut terms);
    if literal {
        order::move_setting_to_end(&mut terms);
        frames::unify(&mut terms);
        frames::unify_meaning(&mut terms);
        return terms.into_iter().map(Term::with_fixed_case).collect();
    }
    courtesy::strip_closing(&mut terms);

    let mut canonical = Vec::with_capacity(terms.len());
    for sentence in terms.split_inclusive(|term| term.is(".")) {
        let mut sentence = sentence.to_vec();
        let stop = sentence.pop_if(|last| last.is("."));
        lower_stray_capitals(&mut sentence);
        order::move_setting_to_end(&mut sentence);
        order::move_condition_to_end(&mut sentence);
        nouns::agree_with_verb(&mut sentence);
        verbs::restore_infinitive(&mut sentence);
        frames::unify(&mut sentence);
        sentence = synonyms::unify(&sentence);
        frames::unify_content(&mut sentence);
        order::unify(&mut sentence);
        sentence = nouns::mark(&function_words::unify(&sentence));
        frames::mark_whether(&mut sentence);
        canonical.extend(sentence);
        canonical.extend(stop);
    }
    canonical
}

/// Capitals that make no name: "the World", "How To" and "the Best quiz", but not "Best Buy".
fn lower_stray_capitals(terms: &mut [Term]) {
    for at in 0..terms.len() {
        let asks = among_at(terms, 0, &QUESTION_WORDS);
        let stands_alone = terms.get(at + 1).is_some_and(Term::is_plain_word);
        let Some(term) = terms.get_mut(at).filter(|term| term.marks.case == Case::Name) else { continue };
        let is_grammar = at == 1 && matches!(term.text.as_str(), "to" | "is" | "are" | "do" | "does" | "can");
        if nouns::is_one_of_a_kind(term) || (asks && stands_alone && (is_grammar || (at < 4 && term.text == "best"))) {
            term.marks.case = Case::Lower;
        }
    }
}

fn is_about_wording(terms: &[Term]) -> bool {
    terms.iter().any(|term| among(term, &ABOUT_WORDING))
        || terms.array_windows().any(|[a, b]| (a.is("in") || a.is("into")) && LANGUAGES.has(&b.text))
}

fn is_code(term: &Term) -> bool {
    term.kind == Kind::Verbatim
        && !term.text.starts_with(['"', '`', '\''])
        && term.text.contains(['=', '{', ';', '<', '>', '|', '[', '\\', '_'])
}

/// In `literal` text only the opening is the writer's own; later contractions may be the subject.
fn expand_contractions(terms: Vec<Term>, literal: bool) -> Vec<Term> {
    let mut expanded = Vec::with_capacity(terms.len() + 2);
    let mut terms = terms.into_iter().peekable();
    while let Some(term) = terms.next() {
        let eligible = term.is_plain_word() && (!literal || expanded.is_empty());
        match long_form(&term.text, terms.peek()).filter(|_| eligible) {
            Some((first, second)) => expanded.extend(words(first).chain(words(second))),
            None => expanded.push(term),
        }
    }
    expanded
}

fn long_form<'a>(word: &'a str, next: Option<&Term>) -> Option<(&'a str, &'static str)> {
    match word {
        "can't" | "cannot" => return Some(("can", "not")),
        "won't" => return Some(("will", "not")),
        "dont" | "doesnt" | "didnt" | "isnt" | "arent" => return Some((word.strip_suffix("nt")?, "not")),
        "whats" => return Some(("what", "is")),
        _ => {}
    }
    if let Some(verb) = word.strip_suffix("n't") {
        return AUXILIARIES.has(verb).then_some((verb, "not"));
    }
    let (host, ending) = word.split_once('\'')?;
    let takes_is = QUESTION_WORDS.has(host) || matches!(host, "it" | "there" | "that" | "he" | "she");
    // Before a participle, 's may be "has".
    let before_participle = next
        .is_some_and(|next| among(next, &verbs::PARTICIPLES) || (next.is_plain_word() && next.text.ends_with("ed")));
    match ending {
        "s" if takes_is && !before_participle => Some((host, "is")),
        "re" => Some((host, "are")),
        "m" => Some((host, "am")),
        "ve" => Some((host, "have")),
        "ll" => Some((host, "will")),
        _ => None,
    }
}
