//! Gives each way of opening the same kind of question one spelling.

use super::super::term::{Asks, Kind, Term};
use super::lexicon::{
    APPRAISALS, AUXILIARIES, NOT_RECOMMENDED, PERSONAL_VERBS, PLATFORMS, RECOMMENDED, SPEAKER, TOOLS,
};
use super::pattern::{
    among, among_at, from, is_article, is_content, is_noun_phrase, noun_phrase, opening, opens, reword, words,
};
use super::verbs::{CONDUCT_VERBS, EVERYDAY_VERBS, SOFTWARE_VERBS, TASK_VERBS};

/// Applied in order, so a later pattern sees the result of an earlier one.
const OPENINGS: &[(&str, &str)] = &[
    ("exactly how", "how"),
    ("which one|ones is|are the? best", "what is the best"),
    ("which one|ones is|are better", "what is better"),
    ("which one|ones is|are the", "what is the"),
    ("in what way|ways can|could", "how can"),
    ("how i|one can|should", "how to"),
    ("which", "what"),
    ("what are", "what is"),
    ("what do you think is|are", "what is"),
    ("what would|will be the best", "what is the best"),
    ("what is some? of? the|a? most effective way|ways", "what is the best way"),
    ("what is some of the", "what is the"),
    ("how do|can|could|should|shall|would i|one", "how to"),
    ("how could|should we", "how can we"),
    ("what is some? of? the? best|good? tips to", "how to"),
    ("how does|can|could|should|would one|someone|somebody", "how to"),
    ("how does|can|could|should a person", "how to"),
    ("how am i supposed to", "how to"),
    ("what do i need|have to do in? order? to", "how to"),
    ("what can|should|do i|one do in order to", "how to"),
    ("what steps can|should|do i|one take to", "how to"),
    ("what is the steps|procedure to", "how to"),
    ("what is some? of? the|a? best|good? method|methods to", "how to"),
    ("what is some? of? the|a? best|good? way|ways in|by which i|one can", "how to"),
    ("what can|should|do i|one do to", "how to"),
    ("what to do to", "how to"),
    ("what is some? of? the|a? best|good? way|ways to", "how to"),
    ("what is some? of? the|a? best|good? way|ways that? i|one can", "how to"),
    ("what is some? of? the|a? best|good? way|ways for me to", "how to"),
    ("the? best way|ways to", "how to"),
    ("how to best", "how to"),
    ("how to be a good", "how to become a good"),
    ("how to be a better", "how to become a better"),
    ("how to know whether", "how to know if"),
    ("how to find out if|whether", "how to know if"),
    ("where do|can|could i|one", "where to"),
    ("what should i|one do", "what to do"),
    ("what do i do if", "what to do if"),
    ("what do i do when", "what to do when"),
    ("what will|would happen if", "what happens if"),
    ("what if", "what happens if"),
    ("do i have to", "do i need to"),
    ("can one", "can i"),
    ("am i able to", "can i"),
    ("is it possible for me to", "can i"),
    ("is it possible to", "can i"),
    ("is|are there any", "is there"),
    ("how|what does it feel like? to", "what is it like to"),
    ("how is it like to", "what is it like to"),
    ("how|what does it feel like? when", "what is it like when"),
    ("how|what does it feel like? being", "what is it like being"),
    ("what is the reason why|that", "why"),
    ("what do you think of|about", "what do you think about"),
    ("what is your opinion|opinions|view|views|thoughts|take on|about|of", "what do you think about"),
    ("what is meaning of", "what is the meaning of"),
    ("what is meant by", "what is"),
    ("what is the? causes of|for", "what causes"),
];

/// Rewrites only the first words and who they refer to, so it is safe whatever follows.
pub fn unify(terms: &mut Vec<Term>) {
    restore_question_order(terms);
    if let Some(verb) = opening(terms, "how does|can|could|should someone|somebody|one")
        && let Some(owner) = terms.get_mut(verb + 1).filter(|owner| owner.is("their") || owner.is("one's"))
    {
        "my".clone_into(&mut owner.text);
    }
    let speaker_appears = terms.iter().any(|term| among(term, &SPEAKER));
    let asks_for_a_way = ["is there a|any way for? me? to", "is there a|any way that? i can"]
        .iter()
        .any(|way| reword(terms, way, "how to"));
    for (pattern, phrase) in OPENINGS {
        reword(terms, pattern, phrase);
    }
    if !speaker_appears {
        unify_anyone(terms);
    }
    reword(terms, "how to tell if|whether", "how to know if");
    if let Some(first) = terms.first_mut().filter(|_| asks_for_a_way) {
        first.marks.asks = Asks::WhetherAndHow;
    }
}

/// "Can I X" is not "how to X", but "is there a way to X" is both. So all three have one key, and a mark parts them.
pub fn mark_whether(terms: &mut Vec<Term>) {
    if reword(terms, "can i", "how to")
        && let Some(first) = terms.first_mut()
    {
        first.marks.asks = Asks::Whether;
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
/// addressed, so "do" needs another sign: something that only people do, or a named program, as "in Git".
fn unify_anyone(terms: &mut Vec<Term>) {
    let Some(length) = opening(terms, "how do|can|could|should you|we").or_else(|| opening(terms, "how to")) else {
        return;
    };
    let seeks_signs = opens(from(terms, length), "know|tell if|whether someone|a|an");
    if terms.len() < length + 2 || (among_at(terms, length, &PERSONAL_VERBS) && !seeks_signs) {
        return;
    }
    let object = from(terms, length + 1);
    let is_everyday = among_at(terms, length, &EVERYDAY_VERBS) || opens(from(terms, length), "get rid|over");
    let is_in_software = object.array_windows().any(|[place, name]| {
        (place.is("in") || place.is("on")) && (PLATFORMS.has(&name.text) || TOOLS.has(&name.text))
    });
    let is_operation = opens(from(terms, length), "delete|remove|install|uninstall|reset|fix|repair|clean|cook a|an");
    let is_about_anyone = is_everyday || is_in_software || is_operation || seeks_signs;
    let is_theirs = object.iter().any(|term| term.is("your") || term.is("our"));
    if opens(terms, "how do") && (!is_about_anyone || is_theirs) {
        return;
    }
    // "How can you make mistakes" is a reproach.
    let is_task = match opens(from(terms, length), "make") {
        true => opens(object, "a|an|money"),
        false => among_at(terms, length, &TASK_VERBS) || among_at(terms, length, &SOFTWARE_VERBS),
    };
    let is_conduct = among_at(terms, length, &CONDUCT_VERBS)
        || object.iter().any(|term| ["so", "such", "this", "that", "the"].iter().any(|word| term.is(word)))
        || (is_theirs && !opens(from(terms, length), "reset|recover|repair|clean|wash"));
    if !is_about_anyone && (!is_task || is_conduct) && !opens(terms, "how to") {
        return;
    }
    // In "how do we reach your office" there are two parties.
    let possessives = if opens(from(terms, 2), "we") { "our" } else { "your" };
    if !opens(terms, "how to") {
        terms.splice(..length, words("how to"));
    }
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
    let pronoun = opens(from(terms, 1), "i|you|we|they|it|he|she|there");
    let subject = if pronoun { 1 } else { noun_phrase(from(terms, 1)) };
    let lacks_auxiliary = !terms.iter().any(|term| among(term, &AUXILIARIES));
    if lacks_auxiliary
        && opens(terms, "how")
        && subject > 1
        && subject + 1 == terms.len()
        && reword_last(terms, "works", "work")
    {
        terms.splice(1..1, words("does"));
        return;
    }
    // After "how", a content word is usually a degree: "how big is it".
    if subject == 0 || (!pronoun && opens(terms, "how")) {
        return;
    }
    if opens(from(terms, 1 + subject), "is|are|was|were|can|should|will")
        || opens(from(terms, 1 + subject), "do|does|did not")
    {
        terms.get_mut(1..subject + 2).unwrap_or_default().rotate_right(1);
    } else if opens(from(terms, 1), "i|you|we|they|people") && terms.get(2).is_some_and(is_content)
        || lacks_auxiliary && subject > 1 && terms.last().is_some_and(Term::is_plain_word)
    {
        terms.splice(1..1, words("do"));
    }
}

/// "Why is not it" is what "why isn't it" expands to, and the same as "why is it not".
fn place_negation(terms: &mut [Term]) {
    let is_subject = |term: &Term| term.kind == Kind::Word && !term.is_plain_word();
    let one_word_subject = opens(from(terms, 3), "i|you|we|they|it|he|she|people")
        || (terms.get(3).is_some_and(is_subject) && terms.get(4).is_some_and(Term::is_plain_word));
    // In "why can I not go", the going may be what is negated, so modals stay as they are.
    if one_word_subject && opens(terms, "why is|are|am|was|were|do|does|did not") {
        terms.swap(2, 3);
    }
}

/// "What qualities does a manager need" loses its "does": the word after it already shows where the subject begins.
fn drop_do_support(terms: &mut Vec<Term>) {
    let asked = from(terms, 1).iter().take_while(|term| is_content(term)).count();
    if asked > 0 && opens(terms, "what") && opens(from(terms, 1 + asked), "do|does a|an|i|you|we|they") {
        terms.remove(1 + asked);
    }
}

fn reword_last(terms: &mut Vec<Term>, word: &str, with: &str) -> bool {
    terms.pop_if(|last| last.is(word)).map(|_| terms.extend(words(with))).is_some()
}

/// "How much does X cost" becomes "what is the cost of X".
fn unify_cost(terms: &mut Vec<Term>) {
    let Some(start) = opening(terms, "how much do|does") else { return };
    // "How much does living cost" is not "the cost of living".
    let is_thing = terms.get(start).is_some_and(|first| is_article(first) || !first.is_plain_word());
    if is_thing && is_noun_phrase(from(terms, start)) && terms.len() > start + 1 && reword_last(terms, "cost", "") {
        terms.splice(..start, words("what is the cost of"));
    }
}

/// "How is A different from B" and "how does A differ from B" ask for the difference between them.
fn unify_contrast(terms: &mut Vec<Term>) {
    let Some(start) = opening(terms, "how is|are|do|does") else { return };
    let both = from(terms, start).split_last().filter(|(verb, _)| verb.is("differ") || verb.is("different"));
    if both.is_some_and(|(_, both)| both.split(|term| term.is("and")).map(is_noun_phrase).eq([true, true])) {
        terms.pop();
        terms.splice(..start, words("what is the difference between"));
        return;
    }
    let Some(end) = (start..terms.len()).find(|&at| opens(from(terms, at), "different|differ from|than")) else {
        return;
    };
    if terms.get(start..end).is_some_and(is_noun_phrase) {
        terms.splice(end..end + 2, words("and"));
        terms.splice(..start, words("what is the difference between"));
    }
}

/// "What is a good X", "what are some good Xs" and "which X is best" ask for the best X.
fn unify_recommendation(terms: &mut Vec<Term>) {
    // Not "some great apes".
    if terms.get(4).is_some_and(|kind| RECOMMENDED.has(kind.text.trim_end_matches('s'))) {
        reword(terms, "what is some great", "what is some good");
    }
    let mut topic = terms.iter().skip_while(|term| !term.is("good")).skip(1).take_while(|term| is_content(term));
    if topic.any(|term| NOT_RECOMMENDED.has(&term.text) || NOT_RECOMMENDED.has(term.text.trim_end_matches('s')))
        || opens(terms, "what is a good will")
    {
        return;
    }
    let plural_asked = terms.iter().any(|term| term.marks.generic);
    reword(terms, "suggest|recommend me? some good", "what is the best");
    reword(terms, "suggest|recommend me? a good", "what is the best");
    reword(terms, "what is some of? the? good|best", "what is the best");
    // "A good credit limit" asks where a scale turns good, and scales are too many to list.
    let head = noun_phrase(from(terms, 2)) + 1;
    if among_at(terms, head, &RECOMMENDED) || opens(terms, "what is a best") {
        reword(terms, "what is a good|best", "what is the best");
    }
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
    if opens(terms, "explain") && is_noun_phrase(from(terms, 1)) && !opens(from(terms, 1), "the|yourself") {
        reword(terms, "explain", "what is");
    }
    if opens(terms, "explain|tell? me? the? difference|differences between") {
        reword(terms, "explain|tell? me?", "what is");
    }
    if terms.iter().any(|term| term.kind == Kind::Number) && opens(terms, "calculate|compute") {
        reword(terms, "calculate|compute", "what is");
    }
    reword(terms, "what is the? differences between", "what is the difference between");
    reword(terms, "what is the? main|major|key difference|differences between", "what is the main difference between");
    unify_cost(terms);
    invert_auxiliary(terms);
    place_negation(terms);
    drop_do_support(terms);
    unify_contrast(terms);
    unify_recommendation(terms);
    reword(terms, "what is some of? the? most", "what is the most");
    // "What are some prions" wants examples and "what are prions" a definition, but "some uses of X" are "uses of X".
    if let Some(length) = opening(terms, "what is some of? the?") {
        let head = from(terms, length).iter().take_while(|term| is_content(term)).count();
        let is_appraised = head > 1 && among_at(terms, length, &APPRAISALS);
        if is_appraised || (head > 0 && opens(from(terms, length + head), "of|for|to|about|between|that|i|one")) {
            terms.splice(..length, words("what is"));
        }
    }
}
