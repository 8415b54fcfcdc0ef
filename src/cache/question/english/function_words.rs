//! Gives function words with the same job one spelling, and drops those that have none.

use super::super::term::{Kind, Term};
use super::lexicon::{DETERMINERS, FACTUAL, OUTLETS, PLATFORMS};
use super::pattern::{among_at, from, is_article, is_content, is_noun_phrase, opening, opens, words};
use super::verbs::{PURSUITS, SELECTING_VERBS, VERBS_WITH, gerund};

/// What holds before a phrase, and what after it.
type Context = fn(&[Term], &[Term]) -> bool;

const ANYWHERE: Context = |_, _| true;

const SPELLINGS: &[(&str, &str, Context)] = &[
    ("are", "is", ANYWHERE),
    ("were", "was", ANYWHERE),
    ("does", "do", ANYWHERE),
    ("somebody", "someone", ANYWHERE),
    ("anybody", "anyone", ANYWHERE),
    ("everybody", "everyone", ANYWHERE),
    ("vs", "versus", ANYWHERE),
    ("could", "can", |before, after| before.len() == 1 && opens(before, "what|where|who") && opens(after, "i|one|be")),
    ("ever", "", |before, _| ends_with(before, "have|has") && opens(before, "what|who is the")),
    ("about", "on", |before, after| {
        // A book on Kindle is not about it.
        let is_outlet = after.first().is_some_and(|next| PLATFORMS.has(&next.text) || OUTLETS.has(&next.text));
        ends_with(before, "book|books|article|articles|essay|information|advice|tips") && !is_outlet
    }),
    ("fast", "quickly", |before, after| is_pursuit(before) && after.is_empty()),
    ("in order to", "to", |before, _| opens(before, "how|what do|should|to")),
    ("have? ever", "have", |before, _| ends_with(before, "i|you|we|they") && opens(before, "what|who is|was the")),
    ("that|which", "", |before, after| follows_noun(before) && opens(after, "i|you|he|she|we|they|one")),
    ("that", "", |before, after| ends_with(before, "me|him|her|them") && opens(after, "i|you|he|she|we|they")),
    ("which", "that", |before, after| follows_noun(before) && opens(after, "is|are|can|has|have|will|should")),
    (",", "", |_, after| opens(after, "and|or|but|if|then|what|how|why")),
    ("exactly", "", |before, after| {
        before.len() == 1 && (opens(before, "what|why|who") || (opens(before, "how") && opens(after, "do|does")))
    }),
    ("actually", "", |before, after| is_question(before) && !ends_with(before, "not") && !after.is_empty()),
    ("really", "", |before, after| {
        // Before an adjective it means "very".
        let before_verb = before.len() == 1
            || opening(before, "what|how|why? do|did|can the?").is_some_and(|subject| subject + 1 == before.len());
        let doubts = before_verb || among_at(after, 0, &FACTUAL) || after.first().is_some_and(is_article);
        is_question(before) && !ends_with(before, "not") && !after.is_empty() && doubts
    }),
    ("who", "that", |before, after| ends_with(before, "people|someone|anyone|person") && !after.is_empty()),
    ("getting", "being", |before, after| {
        ends_with(before, "avoid") && matches!(after, [verb] if verb.text.ends_with("ed"))
    }),
    ("works", "work", |before, after| opens(before, "how do") && after.is_empty()),
    ("reduce weight", "lose weight", |before, after| {
        before.len() == 2
            && opens(before, "how to")
            && (after.is_empty() || opens(after, "fast|quickly|naturally|without"))
    }),
    ("benefits of|from", "advantages of", |_, after| {
        after.first().is_some_and(|next| next.is_plain_word() && next.text.ends_with("ing"))
    }),
    ("whether", "if", |before, _| ends_with(before, "know|check|tell|see|determine")),
    ("in", "on", |before, after| {
        opens(before, "how to add|block|change|delete|hide|install|post|remove|search|send|share|unblock|upload")
            && matches!(after, [name] if PLATFORMS.has(&name.text))
    }),
    ("from home", "at home", |before, after| opens(before, "how to work|learn|study|make") && after.is_empty()),
    ("within", "in", |before, after| {
        is_pursuit(before) && opens(from(after, 1), "minutes|hours|days|weeks|months|years|day|week|month|year")
    }),
    ("by", "", |before, after| opens(before, "how to make money") && is_means(after)),
    ("below", "under", |before, after| {
        opens(before, "what is the? best") && after.first().is_some_and(|next| next.kind == Kind::Number)
    }),
    ("using", "with", |before, after| may_name_means(before) && is_name(after)),
];

const NUMERALS: [&str; 11] =
    ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];

pub fn unify(terms: &[Term]) -> Vec<Term> {
    let mut unified = Vec::with_capacity(terms.len());
    let mut rest = terms;
    while let Some((term, after)) = rest.split_first() {
        let respelled = SPELLINGS.iter().find_map(|(pattern, phrase, applies)| {
            let after = from(rest, opening(rest, pattern)?);
            applies(&unified, after).then_some((phrase, after))
        });
        rest = if let Some((phrase, after)) = respelled {
            unified.extend(words(phrase));
            after
        } else if let Some((verb, after)) = infinitive_as_gerund(&unified, rest) {
            if opens(&unified, "what is the? best") && !ends_with(&unified, GERUND_VERBS) {
                unified.extend(words("for"));
            }
            unified.push(verb);
            after
        } else {
            // One that counts nothing may be a name: "who plays eleven".
            let counts = after.first().is_some_and(is_content);
            let value = NUMERALS.iter().zip(2..).find(|(name, _)| term.is(name) && counts);
            let is_one =
                (term.is("a") || term.is("one")) && ends_with(&unified, "in") && opens(after, "day|week|month|year");
            let value = value.or(is_one.then_some((&"one", 1)));
            unified.push(value.map_or_else(|| term.clone(), |(_, value)| Term::new(value.to_string(), Kind::Number)));
            after
        };
    }
    unified
}

/// After these, "to live" and "living" are alike. After "stop", "try" or "remember" they are not.
const GERUND_VERBS: &str = "learn|start|begin|continue|like";

/// Also turns "the best book to learn" into "the best book for learning".
fn infinitive_as_gerund<'a>(before: &[Term], rest: &'a [Term]) -> Option<(Term, &'a [Term])> {
    let [to, verb, after @ ..] = rest else { return None };
    if !to.is("to") || !verb.is_plain_word() || !(is_content(verb) || verb.is("have")) {
        return None;
    }
    let states_purpose = opening(before, "what is the? best").is_some_and(|start| is_noun_phrase(from(before, start)));
    if !states_purpose && !ends_with(before, GERUND_VERBS) {
        return None;
    }
    Some((Term::new(gerund(&verb.text), Kind::Word), after))
}

fn ends_with(terms: &[Term], choices: &str) -> bool {
    opens(from(terms, terms.len().saturating_sub(1)), choices)
}

fn is_question(terms: &[Term]) -> bool {
    opens(terms, "what|how|why|is|do|did|can")
}

fn follows_noun(before: &[Term]) -> bool {
    before.last().is_some_and(is_content) && !ends_with(before, "know|decide|choose|tell|stop|start|keep|avoid")
}

fn follows_object(before: &[Term]) -> bool {
    opens(before, "how to") && before.len() > 3 && follows_noun(before)
}

/// Whether what comes next says how the thing is done, and not which thing is meant.
fn may_name_means(before: &[Term]) -> bool {
    follows_object(before) && [&SELECTING_VERBS, &VERBS_WITH].iter().all(|class| !among_at(before, 2, class))
}

/// Whether a how-to question is about reaching a goal, where "fast" can only mean soon. Not "make my code fast".
fn is_pursuit(before: &[Term]) -> bool {
    opens(before, "how to")
        && (among_at(before, 2, &PURSUITS) || opens(from(before, 2), "make money") || opens(from(before, 2), "get rid"))
        && !among_at(before, before.len() - 1, &DETERMINERS)
        && !before.iter().skip(3).any(|term| term.is("to") || term.text.ends_with("ing"))
}

/// A gerund with its object: "selling photos".
fn is_means(after: &[Term]) -> bool {
    matches!(after, [verb, _, ..] if verb.is_plain_word() && verb.text.len() > 4 && verb.text.ends_with("ing"))
}

fn is_name(after: &[Term]) -> bool {
    after.first().is_some_and(|term| term.kind == Kind::Word && !term.is_plain_word())
}
