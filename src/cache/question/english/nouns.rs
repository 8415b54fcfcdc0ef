//! Turns articles and plural endings into marks, except where they carry the meaning.

use super::super::term::{Article, Case, Kind, Term};
use super::lexicon::{
    AFTER_LETTER, ALSO_NAMES, ASPECTS, DETERMINERS, INSTITUTIONS, LETTERED, OTHER_IN_PLURAL, PLATFORMS, QUANTITIES,
    SET_PHRASE_NOUNS, TWO_SENSE_NOUNS,
};
use super::pattern::{among, among_at, from, is_content, is_function_word, opening, opens};
use super::verbs::{EVERYDAY_VERBS, SKILL_VERBS, SOFTWARE_VERBS, TASK_VERBS};

/// What a noun phrase's first word says about its number.
#[derive(Clone, Copy)]
enum Phrase {
    Bare,
    /// After "a".
    Any,
    Specific,
    /// After "what is the best", which asks for a kind of thing, however many are named.
    Recommended,
}

/// The auxiliary already shows the number in "are the temple open" and in "how does it makes money".
pub fn agree_with_verb(terms: &mut [Term]) {
    if let Some(start) = opening(terms, "what? are there? the?") {
        let subject = terms.iter_mut().skip(start).take_while(|term| is_content(term));
        subject.for_each(|term| term.marks.generic = true);
    } else if let Some(start) = opening(terms, "how|why? does a|an|the?") {
        terms.get_mut(start + 1).into_iter().for_each(|verb| verb.marks.generic = true);
    }
}

pub fn mark(terms: &[Term]) -> Vec<Term> {
    let recommended = opening(terms, "what is the|your? best|favorite|favourite").map(|length| length - 1);
    let how_to = opens(terms, "how to");
    let is_skill =
        among_at(terms, 2, &SKILL_VERBS) || among_at(terms, 2, &EVERYDAY_VERBS) || opens(from(terms, 2), "get rid");
    let about_kinds = (how_to && is_skill)
        || opens(terms, "why|how|what do")
        || opens(terms, "what is it like")
        || opens(terms, "what is the? difference between")
        // Not "what is pandas", where the verb shows that the word is no plural.
        || (opens(terms, "what is a|an") && from(terms, 3).iter().all(is_content));

    let has_variables = terms.iter().any(|term| opens(std::slice::from_ref(term), "b|c|n|x|y"));

    let mut marked: Vec<Term> = Vec::with_capacity(terms.len());
    let mut article = Article::Absent;
    let mut phrase = Phrase::Bare;
    for (at, term) in terms.iter().enumerate() {
        let previous = at.checked_sub(1).and_then(|at| terms.get(at));
        let is_lettered =
            previous.is_none_or(|label| LETTERED.has(&label.text)) || among_at(terms, at + 1, &AFTER_LETTER);
        let is_letter = term.is("a") && (has_variables || is_lettered);
        let determiner = as_article(term, how_to);
        if recommended == Some(at) {
            phrase = Phrase::Recommended;
        } else if determiner == Some(Article::Indefinite) {
            phrase = Phrase::Any;
        } else if among(term, &DETERMINERS) || term.kind == Kind::Number {
            phrase = Phrase::Specific;
        } else if !is_content(term) {
            phrase = Phrase::Bare;
        }
        // "What is the flash" is not "what is flash".
        let defines = term.is("the") && terms.len() == 4 && opens(terms, "what|who is");
        // "Of" already makes the noun definite: "what is value of pi".
        let is_implied = at == 2
            && opens(terms, "what is the")
            && among_at(terms, 3, &TWO_SENSE_NOUNS)
            && opens(from(terms, 4), "of");
        if let Some(determiner) =
            determiner.filter(|_| !is_letter && !defines && (is_implied || is_optional(previous, from(terms, at + 1))))
        {
            // In a how-to question, "the router" is whichever one the asker has.
            article = match determiner {
                Article::Definite if singles_out(terms, at) || may_be_idiom(terms, at) => Article::Telling,
                Article::Definite if how_to => Article::AtHand,
                other => other,
            };
            continue;
        }

        let mut term = term.clone();
        term.marks.lone = !terms.get(at + 1).is_some_and(|next| is_content(next) && !next.is("worth"));
        term.marks.article = std::mem::take(&mut article);
        if term.kind == Kind::Word && is_function_word(&term.text) {
            // "US", "IT" and "The Who" are not the words they look like.
            term = term.with_fixed_case();
        } else if term.kind == Kind::Word {
            mark_noun(&mut term, phrase, about_kinds);
            // Here any word can be a name: "open Notes", "what is Cream".
            let may_be_name = (how_to && at == 3 && among_at(terms, 2, &SOFTWARE_VERBS))
                || (terms.len() == 3 && opens(terms, "what|who is"));
            term.marks.any_case &= !may_be_name || PLATFORMS.has(&term.text);
            term.marks.generic |=
                (opens(terms, "what is") && ASPECTS.has(&term.text) && opens(from(terms, at + 1), "of|for"))
                    || (opens(terms, "how to improve|develop|increase") && (term.is("skill") || term.is("chance")));
        }
        marked.push(term);
    }
    marked
}

/// Whether the "the" at `at` changes what is meant: "the Batman" is a film, and "is the water safe" is about some water.
fn singles_out(terms: &[Term], at: usize) -> bool {
    let phrase = from(terms, at + 1);
    let Some(first) = phrase.first().filter(|first| first.marks.case != Case::Acronym) else { return false };
    let name = phrase.iter().take_while(|term| term.marks.case == Case::Name).count();
    let is_unique = |term: &Term| INSTITUTIONS.has(&term.text) || is_one_of_a_kind(term);
    if is_one_of_a_kind(first) || name.checked_sub(1).and_then(|last| phrase.get(last)).is_some_and(is_unique) {
        return false;
    }
    let is_subject = opening(terms, "why? is|was") == Some(at) && !opens(phrase, "sky|ocean|sea");
    // In "the Kashmir issue", the article belongs to the issue.
    is_subject || (name > 0 && !phrase.get(name).is_some_and(|next| is_content(next) && !next.text.ends_with("ed")))
}

/// "Break the ice" and "pass the bar": a verb, "the" and one noun, unless the verb is known to be literal.
fn may_be_idiom(terms: &[Term], at: usize) -> bool {
    let is_literal = [&TASK_VERBS, &SOFTWARE_VERBS, &EVERYDAY_VERBS].iter().any(|class| among_at(terms, 2, class))
        && !opens(from(terms, 2), "get|make|draw|keep");
    at == 3 && opens(terms, "how to") && !is_literal && !terms.get(at + 2).is_some_and(is_content)
}

pub fn is_one_of_a_kind(term: &Term) -> bool {
    matches!(term.text.as_str(), "world" | "internet" | "universe")
}

fn mark_noun(term: &mut Term, phrase: Phrase, about_kinds: bool) {
    term.marks.any_case = term.text.len() > 2 && !ALSO_NAMES.has(&term.text);
    if let Some(spelling) = american_spelling(&term.text).filter(|_| term.is_plain_word()) {
        term.text = spelling;
    }
    if let Some(singular) = singular(&term.text).filter(|_| term.marks.case != Case::Acronym && term.may_be_a_word()) {
        term.text = singular;
        term.marks.plural = true;
    }
    let names_a_kind = match phrase {
        Phrase::Recommended => true,
        Phrase::Any => about_kinds && !term.marks.plural,
        Phrase::Bare => about_kinds && term.marks.plural && term.is_plain_word(),
        Phrase::Specific => false,
    };
    let shifts = [&TWO_SENSE_NOUNS, &OTHER_IN_PLURAL, &QUANTITIES].iter().any(|class| class.has(&term.text));
    term.marks.generic = (term.marks.generic || names_a_kind) && !shifts;
}

fn as_article(term: &Term, how_to: bool) -> Option<Article> {
    match term.text.as_str() {
        _ if !term.is_plain_word() => None,
        "a" | "an" => Some(Article::Indefinite),
        "the" => Some(Article::Definite),
        // "How to reset password" is about one's own.
        "my" if how_to => Some(Article::Own),
        _ => None,
    }
}

fn is_optional(previous: Option<&Term>, phrase: &[Term]) -> bool {
    let Some(first) = phrase.first() else { return false };
    // "What is the most ..." is a superlative with or without its article; "the most people" is not "most people".
    let superlative = first.is("most") && previous.is_some_and(|previous| previous.is("is"));
    let counts = among_at(phrase, 0, &QUANTITIES) && !superlative;
    let noun = singular(&first.text).unwrap_or_else(|| first.text.clone());
    let shifts =
        TWO_SENSE_NOUNS.has(&noun) || (noun != first.text && OTHER_IN_PLURAL.has(&noun)) || SET_PHRASE_NOUNS.has(&noun);
    let modifies = phrase.get(1).is_some_and(is_content) && (first.is("good") || first.is("new"));
    first.kind != Kind::Number && is_content(first) && first.text.len() > 1 && !counts && (modifies || !shifts)
}

fn american_spelling(word: &str) -> Option<String> {
    const STEMS: [(&str, &str); 9] = [
        ("isation", "ization"),
        ("favour", "favor"),
        ("colour", "color"),
        ("behaviour", "behavior"),
        ("flavour", "flavor"),
        ("humour", "humor"),
        ("neighbour", "neighbor"),
        ("centre", "center"),
        ("travell", "travel"),
    ];
    STEMS.iter().find(|(british, _)| word.contains(british)).map(|(british, american)| word.replace(british, american))
}

fn singular(word: &str) -> Option<String> {
    let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2 && !stem.ends_with(['s', 'u', 'i', '\'']))?;
    Some(match stem.strip_suffix("ie") {
        Some(root) if root.len() > 1 && !matches!(root, "mov" | "cook" | "calor" | "self") => format!("{root}y"),
        _ if ["sse", "che", "she", "xe"].iter().any(|ending| stem.ends_with(ending)) => {
            stem.strip_suffix('e')?.to_owned()
        }
        _ => stem.to_owned(),
    })
}
