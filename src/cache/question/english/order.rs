//! The few movements that keep every word's role. All other order counts.

use super::super::term::{Case, Kind, Term};
use super::lexicon::{ACCOUNT_PARTS, AUXILIARIES, DEPICTIONS, PREPOSITIONS, QUESTION_WORDS, REQUEST_VERBS};
use super::pattern::{
    among, among_at, from, is_article, is_content, is_noun_phrase, noun_phrase, opening, opens, reword, words,
};

/// "In Tokyo, what can I buy" and "briefly explain X" put their first part last.
pub fn move_setting_to_end(terms: &mut Vec<Term>) {
    if terms.iter().any(|term| term.is(".")) {
        return;
    }
    if opens(terms, "briefly|quickly|concisely") && among_at(terms, 1, &REQUEST_VERBS) {
        terms.rotate_left(1);
    } else if opens(terms, "in|on|at|for|with|using|during") {
        let comma = 1 + noun_phrase(from(terms, 1));
        let asks =
            [&QUESTION_WORDS, &AUXILIARIES, &REQUEST_VERBS].iter().any(|class| among_at(terms, comma + 1, class));
        if comma > 1 && opens(from(terms, comma), ",") && asks {
            terms.remove(comma);
            terms.rotate_left(comma);
        }
    }
}

/// "If I miss a payment, what happens" puts its condition last. With a second condition, the order could count.
pub fn move_condition_to_end(terms: &mut Vec<Term>) {
    let mut parts = terms.split(|term| term.is(","));
    let (Some(condition), Some(question), None) = (parts.next(), parts.next(), parts.next()) else { return };
    let is_simple = !question.iter().any(|term| ["if", "and", "or", "that", "not"].iter().any(|word| term.is(word)));
    if opens(condition, "if") && among_at(question, 0, &QUESTION_WORDS) && is_simple {
        let comma = condition.len();
        terms.remove(comma);
        terms.rotate_left(comma);
    }
}

pub fn unify(terms: &mut Vec<Term>) {
    unfold_possessive(terms);
    unfold_cleft(terms);
    fold_service(terms);
    fold_kind(terms);
    move_manner_to_end(terms);
    move_place_to_end(terms);
    sort_compared(terms);
    if opens(terms, "what|who is") && terms.iter().any(is_superlative) {
        // "The tallest in the world" is "the world's tallest".
        let start = (terms.len().saturating_sub(3)..terms.len())
            .find(|&at| opening(from(terms, at), "in the? world") == Some(terms.len() - at));
        if let Some(preposition) = start.and_then(|at| terms.get_mut(at)) {
            "of".clone_into(&mut preposition.text);
        }
    }
}

/// "What are the foods that can ..." becomes "what foods can ...".
fn unfold_cleft(terms: &mut Vec<Term>) {
    let Some(start) = opening(terms, "what is the?") else { return };
    let end = start + noun_phrase(from(terms, start));
    if end == start || opens(from(terms, start), "a|an") {
        return;
    }
    let advice = opening(from(terms, end), "that|which? i|one should|can");
    if opens(from(terms, start), "best") {
        // "The best books I should read" are "the best books to read".
        if let Some(length) = advice.filter(|length| terms.get(end + length).is_some_and(is_content)) {
            terms.splice(end..end + length, words("to"));
        }
    } else if let Some(length) = advice {
        terms.swap(end + length - 2, end + length - 1);
        terms.drain(end..end + length - 2);
        terms.drain(1..start);
    } else if opens(from(terms, end), "that|which can|should|are|is|will|have") {
        terms.remove(end);
        terms.drain(1..start);
    }
    reword(terms, "what things should i", "what should i");
}

/// "How to change my password on Gmail" becomes "how to change my Gmail password".
fn fold_service(terms: &mut Vec<Term>) {
    let [.., my, thing, on, service] = terms.as_slice() else { return };
    let is_name = service.kind == Kind::Word && service.marks.case == Case::Name;
    if opens(terms, "how to") && my.is("my") && among(thing, &ACCOUNT_PARTS) && (on.is("on") || on.is("in")) && is_name
    {
        let last = terms.len() - 1;
        terms.swap(last - 2, last);
        terms.remove(last - 1);
    }
}

/// "The best brand of tea" becomes "the best tea brand".
fn fold_kind(terms: &mut Vec<Term>) {
    let Some(start) = opening(terms, "what is the? best") else { return };
    let thing = noun_phrase(from(terms, start + 2));
    if thing > 0 && opens(from(terms, start), "brand|brands|field|fields|branch|branches|style|styles|model|models of")
    {
        terms.remove(start + 1);
        terms.get_mut(start..=start + thing).unwrap_or_default().rotate_left(1);
    }
}

/// "How to quickly lose weight" becomes "how to lose weight quickly", when there is one verb for it to describe.
fn move_manner_to_end(terms: &mut [Term]) {
    let simple =
        !from(terms, 3).iter().any(|term| ["to", "and", "or", "that", "if", "when"].iter().any(|w| term.is(w)));
    if simple && opens(terms, "how to quickly|easily|permanently|efficiently|effectively|safely|completely|properly") {
        terms.get_mut(2..).unwrap_or_default().rotate_left(1);
    }
}

/// "The best school in Pune for law" becomes "the best school for law in Pune".
fn move_place_to_end(terms: &mut [Term]) {
    let Some(start) = opening(terms, "what is the? best") else { return };
    let place = start + noun_phrase(from(terms, start));
    let name = noun_phrase(from(terms, place + 1));
    let purpose = from(terms, place + 1 + name);
    if opens(from(terms, place), "in") && name > 0 && opens(purpose, "for|to") && is_noun_phrase(from(purpose, 1)) {
        terms.get_mut(place..).unwrap_or_default().rotate_left(1 + name);
    }
}

fn is_superlative(term: &Term) -> bool {
    term.is("most") || (term.is_plain_word() && term.text.ends_with("est"))
}

/// "What is Austria's capital" becomes "what is capital of Austria".
fn unfold_possessive(terms: &mut Vec<Term>) {
    let Some(start) = opening(terms, "what|who|where|when is|was|are|were") else { return };
    let phrase = from(terms, start);
    let is_owner = |term: &Term| term.kind == Kind::Word && term.text.ends_with("'s");
    let Some(owner) = phrase.iter().position(is_owner) else { return };
    let owned = from(phrase, owner + 1);
    // "A bachelor's degree" and "athlete's foot" are kinds of thing, and belong to nobody.
    let has_owner = opens(phrase, "the|your|my")
        || phrase.get(owner).is_some_and(|owner| !owner.is_plain_word() || owner.is("world's"));
    // Capitals on both sides make a title, such as "Gulliver's Travels".
    if !is_noun_phrase(from(phrase, usize::from(opens(phrase, "your|my"))))
        || !has_owner
        || owned.is_empty()
        || owned.iter().any(|term| is_owner(term) || term.marks.case == Case::Name || among(term, &DEPICTIONS))
    {
        return;
    }
    let owned = terms.split_off(start + owner + 1);
    if let Some(owner) = terms.last_mut() {
        owner.text.truncate(owner.text.len().saturating_sub("'s".len()));
    }
    terms.splice(start..start, owned.into_iter().chain(words("of")));
}

const MUTUAL: &str = "what is the? main|key? difference|similarity|similarities|relationship|connection between";

/// The two sides of "the difference between A and B", or of "which is better, A or B", may swap.
fn sort_compared(terms: &mut Vec<Term>) {
    if let [is, choices @ .., better] = terms.as_slice()
        && is.is("is")
        && better.is("better")
        && choices.split(|term| term.is("or")).map(is_noun_phrase).eq([true, true])
    {
        terms.pop();
        reword(terms, "is", "what is better");
    }
    if terms.iter().any(|term| term.is("or")) && !opens(from(terms, 3), "for|to|in") {
        reword(terms, "what is better ,", "what is better");
    }
    let (start, joiner) = match opening(terms, MUTUAL) {
        Some(start) => (start, "and"),
        None if opens(terms, "what|who") => match terms.iter().rposition(|term| term.is(",")) {
            Some(comma) => (comma + 1, "or"),
            None if opens(terms, "what is better") => (3, "or"),
            None => return,
        },
        None => return,
    };
    let middle = start + noun_phrase(from(terms, start));
    let end = middle + 1 + noun_phrase(from(terms, middle + 1));
    let (Some(left), Some(right)) = (terms.get(start..middle), terms.get(middle + 1..end)) else { return };
    let ends_there = terms.get(end).is_none_or(|next| among(next, &PREPOSITIONS) && !next.is("of"));
    // The difference between two numbers has a sign.
    let is_sortable = |side: &[Term]| !side.is_empty() && !side.first().is_some_and(|term| term.kind == Kind::Number);
    if !opens(from(terms, middle), joiner) || !ends_there || !is_sortable(left) || !is_sortable(right) {
        return;
    }
    if spelling(left).gt(spelling(right)) {
        let swapped: Vec<Term> = right.iter().cloned().chain(words(joiner)).chain(left.iter().cloned()).collect();
        terms.splice(start..end, swapped);
    }
}

fn spelling(phrase: &[Term]) -> impl Iterator<Item = &str> {
    phrase.iter().filter(|term| !is_article(term)).map(|term| term.text.as_str())
}
