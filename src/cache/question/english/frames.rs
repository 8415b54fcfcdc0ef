//! Gives each way of opening the same kind of question one spelling.

use super::super::term::{Kind, Term};
use super::lexicon::{AUXILIARIES, PERSONAL_VERBS, SPEAKER};
use super::pattern::{among, among_at, from, is_content, is_noun_phrase, noun_phrase, opening, opens, reword, words};

/// Applied in order, so a later pattern sees the result of an earlier one.
const OPENINGS: &[(&str, &str)] = &[
    ("exactly how", "how"),
    ("which one is", "what is"),
    ("which", "what"),
    ("what are", "what is"),
    ("what do you think is|are", "what is"),
    ("what would|will be the best", "what is the best"),
    ("what is some? of? the|a? most effective way|ways", "what is the best way"),
    ("what is some of the", "what is the"),
    ("how do|can|could|should|would i|one", "how to"),
    ("how does|can one|someone", "how to"),
    ("what can|should|do i|one do to", "how to"),
    ("what to do to", "how to"),
    ("what is some? of? the|a? best|good? way|ways to", "how to"),
    ("what is some? of? the|a? best|good? way|ways i|one can", "how to"),
    ("the? best way|ways to", "how to"),
    ("where do|can|could|should i|one", "where to"),
    ("what should i|one do", "what to do"),
    ("can one", "can i"),
    ("am i able to", "can i"),
    ("is it possible for me to", "can i"),
    ("is there a|any way to", "is it possible to"),
    ("is|are there any", "is there"),
    ("how|what does it feel like? to", "what is it like to"),
    ("what do you think of|about", "what do you think about"),
    ("what is your opinion|opinions|view|views|thoughts on|about|of", "what do you think about"),
    ("what is meant by", "what is"),
];

/// Rewrites only the first words and who they refer to, so it is safe whatever follows.
pub fn unify(terms: &mut Vec<Term>) {
    restore_question_order(terms);
    let speaker_appears = terms.iter().any(|term| among(term, &SPEAKER));
    for (pattern, phrase) in OPENINGS {
        reword(terms, pattern, phrase);
    }
    if !speaker_appears {
        unify_anyone(terms);
    }
}

/// "what X is", left by "tell me", becomes "what is X".
fn restore_question_order(terms: &mut Vec<Term>) {
    let [_, subject @ .., verb] = terms.as_slice() else { return };
    if !opens(terms, "what|who|where") || among_at(subject, 0, &AUXILIARIES) {
        return;
    }
    let plain_subject = !subject.is_empty()
        && subject
            .iter()
            .all(|term| is_content(term) || term.is("the") || term.is("a") || term.is("an") || term.is("of"));
    if plain_subject && (verb.is("is") || verb.is("are")) {
        from_mut(terms, 1).rotate_right(1);
    } else if plain_subject && verb.is("does") {
        from_mut(terms, 1).rotate_right(1);
        terms.extend(words("do"));
    }
}

fn from_mut(terms: &mut [Term], at: usize) -> &mut [Term] {
    terms.get_mut(at..).unwrap_or_default()
}

/// "How can you reset your router" asks how anyone can. "How do you use cookies" may ask about the habits of the one
/// addressed, so "do" needs another sign: an object that is named, or is any one of its kind.
fn unify_anyone(terms: &mut Vec<Term>) {
    let Some(length) = opening(terms, "how do|can|could|should you|we").or_else(|| opening(terms, "how to")) else {
        return;
    };
    if terms.len() < length + 2 || among_at(terms, length, &PERSONAL_VERBS) {
        return;
    }
    let object = from(terms, length + 1);
    let is_about_anyone =
        opens(object, "a|an") || object.iter().any(|term| term.kind == Kind::Word && !term.is_plain_word());
    if opens(terms, "how do") && (!is_about_anyone || object.iter().any(|term| term.is("your") || term.is("our"))) {
        return;
    }
    // In "how do we reach your office" there are two parties.
    let possessives = if opens(from(terms, 2), "we") { "our" } else { "your" };
    terms.splice(..length, words("how to"));
    for term in terms {
        if term.is(possessives) {
            "my".clone_into(&mut term.text);
        } else if term.is("yourself") {
            "myself".clone_into(&mut term.text);
        }
    }
}

/// "What does X mean" becomes "what is the meaning of X".
pub fn unify_meaning(terms: &mut Vec<Term>) {
    if terms.len() > 3 && terms.last().is_some_and(|last| last.is("mean")) {
        let about_someone = opens(from(terms, 2), "he|she|it|i|you|we|they");
        if !about_someone && reword(terms, "what does", "what is the meaning of") {
            terms.pop();
        }
    }
}

/// "Why the sky is blue" becomes "why is the sky blue", and "why we sleep" becomes "why do we sleep".
fn invert_auxiliary(terms: &mut Vec<Term>) {
    if !opens(terms, "why|how") || opens(terms, "how much|many|long|far|often|old") {
        return;
    }
    let pronoun = opens(from(terms, 1), "i|you|we|they|it|he|she");
    let subject = if pronoun { 1 } else { noun_phrase(from(terms, 1)) };
    // After "how", a content word is usually a degree: "how big is it".
    if subject == 0 || (!pronoun && opens(terms, "how")) {
        return;
    }
    if opens(from(terms, 1 + subject), "is|are|was|were|can|should|will") {
        terms.get_mut(1..subject + 2).unwrap_or_default().rotate_right(1);
    } else if opens(from(terms, 1), "i|you|we|they") && terms.get(2).is_some_and(is_content) {
        terms.splice(1..1, words("do"));
    }
}

/// "How is A different from B" and "how does A differ from B" ask for the difference between them.
fn unify_contrast(terms: &mut Vec<Term>) {
    let Some(start) = opening(terms, "how is|are|do|does") else { return };
    let Some(end) = (start..terms.len()).find(|&at| opens(from(terms, at), "different|differ from")) else { return };
    if terms.get(start..end).is_some_and(is_noun_phrase) {
        terms.splice(end..end + 2, words("and"));
        terms.splice(..start, words("what is the difference between"));
    }
}

/// "What is a good X", "what are some good Xs" and "which X is best" ask for the best X.
fn unify_recommendation(terms: &mut Vec<Term>) {
    let plural_asked = terms.iter().any(|term| term.marks.generic);
    reword(terms, "what is some of? the? good|best", "what is the best");
    reword(terms, "what is a good|best", "what is the best");
    if plural_asked {
        reword(terms, "what is the? good", "what is the best");
    }
    if opens(terms, "where is|are the? best place|places") {
        reword(terms, "where is|are", "what is");
    }
    let thing = noun_phrase(from(terms, 1));
    let verb = opening(from(terms, 1 + thing), "is|are the? best");
    if let Some(verb) = verb.filter(|_| thing > 0 && opens(terms, "what")) {
        terms.drain(1 + thing..1 + thing + verb);
        reword(terms, "what", "what is the best");
    }
}

/// The openings that depend on what follows them.
pub fn unify_content(terms: &mut Vec<Term>) {
    // "Explain the error" is not "what is the error", so the topic must be bare.
    if opens(terms, "explain") && is_noun_phrase(from(terms, 1)) && !opens(from(terms, 1), "the") {
        reword(terms, "explain", "what is");
    }
    if opens(terms, "explain|tell? me? the? difference|differences between") {
        reword(terms, "explain|tell? me?", "what is");
    }
    if terms.iter().any(|term| term.kind == Kind::Number) && opens(terms, "calculate|compute") {
        reword(terms, "calculate|compute", "what is");
    }
    reword(terms, "what is the? differences between", "what is the difference between");
    invert_auxiliary(terms);
    unify_contrast(terms);
    unify_recommendation(terms);
    reword(terms, "what is some of? the? most", "what is the most");
    // "What are some prions" wants examples and "what are prions" a definition, but "some uses of X" are "uses of X".
    if let Some(length) = opening(terms, "what is some of? the?") {
        let head = from(terms, length).iter().take_while(|term| is_content(term)).count();
        if head > 0 && opens(from(terms, length + head), "of|for|to|about|between|that") {
            terms.splice(..length, words("what is"));
        }
    }
}
