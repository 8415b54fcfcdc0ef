//! Gives function words with the same job one spelling, and drops those that have none.

use super::super::term::{Kind, Term};
use super::pattern::{from, is_content, is_noun_phrase, opening, opens, words};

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
    ("could", "can", |before, _| before.len() == 1 && opens(before, "what|where|who")),
    ("ever", "", |before, _| ends_with(before, "have|has") && opens(before, "what|who is the")),
    ("about", "on", |before, _| ends_with(before, "book|books|article|articles|essay|information|advice|tips")),
    ("fast", "quickly", |before, after| {
        opens(before, "how to") && before.len() > 3 && follows_noun(before) && after.is_empty()
    }),
    ("in order to", "to", |before, _| opens(before, "how|what do|should|to")),
    ("have? ever", "have", |before, _| ends_with(before, "i|you|we|they") && opens(before, "what|who is the")),
    ("that|which", "", |before, after| follows_noun(before) && opens(after, "i|you|he|she|we|they|one")),
    ("that", "", |before, after| ends_with(before, "me|him|her|them") && opens(after, "i|you|he|she|we|they")),
    ("which", "that", |before, after| follows_noun(before) && opens(after, "is|are|can|has|have|will|should")),
    (",", "", |_, after| opens(after, "and|or|but|if|then|what|how|why")),
    ("exactly", "", |before, _| before.len() == 1 && opens(before, "what|how|why|who")),
    ("really|actually", "", |before, after| is_question(before) && !ends_with(before, "not") && !after.is_empty()),
    ("within", "in", |_, after| opens(from(after, 1), "minutes|hours|days|weeks|months|years|day|week|month|year")),
    ("by", "", |before, after| opens(before, "how to") && before.len() > 3 && follows_noun(before) && is_means(after)),
    ("below", "under", |_, after| after.first().is_some_and(|next| next.kind == Kind::Number)),
    ("using", "with", |before, after| {
        opens(before, "how to") && before.len() > 3 && follows_noun(before) && is_name(after)
    }),
    ("at", "in", |before, after| !ends_with(before, "look|looking|good|bad") && is_premises(after)),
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
        } else if let Some((gerund, after)) = infinitive_as_gerund(&unified, rest) {
            if opens(&unified, "what is the? best") && !ends_with(&unified, GERUND_VERBS) {
                unified.extend(words("for"));
            }
            unified.push(gerund);
            after
        } else {
            let value = NUMERALS.iter().zip(2..).find(|(name, _)| term.is(name));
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
    if !to.is("to") || !verb.is_plain_word() || !is_content(verb) {
        return None;
    }
    let states_purpose = opening(before, "what is the? best").is_some_and(|start| is_noun_phrase(from(before, start)));
    if !states_purpose && !ends_with(before, GERUND_VERBS) {
        return None;
    }
    let stem = verb.text.strip_suffix('e').filter(|stem| stem.len() > 1 && !stem.ends_with('e')).unwrap_or(&verb.text);
    Some((Term::new(format!("{stem}ing"), Kind::Word), after))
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

/// One is "at" and "in" these alike.
fn is_premises(after: &[Term]) -> bool {
    opens(after, "a|an|the|my? college|university|airport|hotel|restaurant|library|gym|store|supermarket")
}

/// A gerund with its object: "selling photos".
fn is_means(after: &[Term]) -> bool {
    matches!(after, [verb, _, ..] if verb.is_plain_word() && verb.text.len() > 4 && verb.text.ends_with("ing"))
}

fn is_name(after: &[Term]) -> bool {
    after.first().is_some_and(|term| term.kind == Kind::Word && !term.is_plain_word())
}
