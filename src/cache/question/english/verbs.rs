//! What the rules need to know about verbs: their -ing form, and whose action they can be.

use super::super::term::{Kind, Term};
use super::super::words::Words;
use super::pattern::{among_at, from, opening, opens, reword, words};

/// What people do for themselves. "How do you lose weight" is not about the habits of a shop or an assistant.
pub static EVERYDAY_VERBS: Words = Words::new(
    "lose gain overcome become cure heal study memorize memorise meditate quit impress flirt sew knit tie swim factor
     multiply divide subtract simplify boil fry bake grill peel undo",
);

/// Other verbs that often open a how-to question.
pub static TASK_VERBS: Words = Words::new(
    "learn make earn get improve increase reduce prepare start stop find write read build create deal remove delete use
     save buy sell invest choose keep avoid prevent develop teach manage treat change add convert calculate speak run
     cook clean wash draw play solve stay grow reset recover fix repair",
);

/// Their object is picked out by what follows it: "find apps using Java" may want the apps that use Java.
pub static SELECTING_VERBS: Words =
    Words::new("find list detect identify kill stop catch spot block report see show get count filter watch avoid");

/// Their object is often a program or a library, whose name may be any common word.
pub static SOFTWARE_VERBS: Words = Words::new(
    "install uninstall reinstall import use update upgrade downgrade configure download open launch run enable disable
     require include load mock patch pin sync remove delete close cancel",
);

/// After these, "with" names a second party and not a tool: replace Java with Kotlin.
pub static VERBS_WITH: Words = Words::new(
    "replace substitute integrate share sync pair associate exchange confuse contrast align interface bundle ship fill
     help provide run open start use merge join compare combine connect link swap match mix sort group multiply",
);

/// Done to one thing as to many: train a dog, train dogs. Deleting rows or selling houses is another task.
pub static SKILL_VERBS: Words = Words::new(
    "train deal make write grow cook care treat prevent avoid choose learn clean wash build improve draw teach
     attract handle prepare",
);

/// What a business is asked about its own conduct: "how can you keep prices low".
pub static CONDUCT_VERBS: Words = Words::new("keep sell buy treat manage deal use save solve run teach earn invest");

/// Past participles that do not end in -ed.
pub static PARTICIPLES: Words = Words::new(
    "been got gotten done gone left lost won made taken given seen said had hit hurt beaten eaten broken stolen paid
     sold sent found written shot caught",
);

/// Their object is gained or lost over time, and is never itself fast.
pub static PURSUITS: Words =
    Words::new("lose gain learn earn grow heal cure memorize memorise recover improve reduce become");

pub fn gerund(verb: &str) -> String {
    const DOUBLING: [&str; 12] =
        ["get", "stop", "run", "swim", "quit", "knit", "win", "put", "set", "cut", "shop", "plan"];
    match verb.strip_suffix('e').filter(|stem| stem.len() > 1 && !stem.ends_with('e')) {
        Some(stem) => format!("{stem}ing"),
        None if DOUBLING.contains(&verb) => verb.chars().chain(verb.chars().next_back()).chain("ing".chars()).collect(),
        None => format!("{verb}ing"),
    }
}

/// The verb of an -ing form. Only a known one: spelling alone cannot tell "hoping" from "hopping".
fn plain_form(word: &Term) -> Option<Term> {
    let stem = word.text.strip_suffix("ing").filter(|_| word.is_plain_word())?;
    let undoubled = stem.get(..stem.len().checked_sub(1)?)?;
    let forms = [stem.to_owned(), format!("{stem}e"), undoubled.to_owned()];
    let is_known = |verb: &String| (EVERYDAY_VERBS.has(verb) || TASK_VERBS.has(verb)) && gerund(verb) == word.text;
    forms.into_iter().find(is_known).map(|verb| Term::new(verb, Kind::Word))
}

/// "The best way of learning X" becomes "the best way to learn X", and "how can learn X" becomes "how to learn X".
pub fn restore_infinitive(terms: &mut Vec<Term>) {
    const BEFORE_GERUND: [&str; 4] = [
        "what are some? of? the? best|good? tips for|on",
        "what|which is|are some? of? the|a? best|good? way|ways|method|methods of|for",
        "how do|can|should|would i|one go about",
        "what can|should|do i|one do for",
    ];
    for pattern in BEFORE_GERUND {
        if let Some((length, verb)) = opening(terms, pattern).and_then(|at| Some((at, plain_form(terms.get(at)?)?))) {
            terms.splice(..=length, words("how to").chain([verb]));
        }
    }
    let is_task = |at| among_at(terms, at, &TASK_VERBS) || among_at(terms, at, &EVERYDAY_VERBS);
    if is_task(2) && (opens(terms, "how i") || (opens(terms, "how can|do") && opens(from(terms, 3), "a|an|my"))) {
        terms.splice(..2, words("how to"));
    }
    // Only verbs that are never nouns: "how do start codons work" lacks nothing.
    if opens(terms, "how can|do learn|improve|earn|lose|prepare|become|overcome|avoid|prevent") {
        reword(terms, "how can|do", "how to");
    }
}
