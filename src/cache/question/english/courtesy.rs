//! Drops politeness from the edges, where grammar shows that it is not the subject.

use super::super::term::{Case, Kind, Term};
use super::lexicon::{AUXILIARIES, DETERMINERS, QUESTION_WORDS, REQUEST_VERBS, TELLING_VERBS};
use super::pattern::{among_at, from, is_content, opening, opens};

type Follows = fn(&[Term]) -> bool;

/// Each opening, with what must follow it. "Hello Kitty" and "Please Please Me" keep their words.
const OPENINGS: [(&str, Follows); 12] = [
    ("hi|hello|hey there? ,|!|.", is_sentence),
    ("hi|hello|hey there?", is_request),
    ("good morning|afternoon|evening ,|!|.", is_sentence),
    ("excuse me ,|!|.", is_sentence),
    ("please ,", is_sentence),
    ("can|could|would|will you|anyone|someone please|kindly", is_request),
    ("can|could|would you|anyone|someone", asks_for_something),
    ("please|kindly", is_request),
    ("tell me ,?", is_indirect_question),
    ("explain to? me?", is_how_to),
    ("do you know", is_indirect_question),
    ("i would? want|like|need to know", is_indirect_question),
];

const CLOSINGS: [&str; 4] =
    ["many? thanks in? advance?", "thanks a lot", "thank you very|so? much? in? advance?", "please"];

/// Terms in the longest closing.
const LONGEST_CLOSING: usize = 6;

pub fn strip_opening(terms: &mut Vec<Term>) {
    for (pattern, follows) in OPENINGS {
        let Some(length) = opening(terms, pattern) else { continue };
        if follows(from(terms, length)) {
            terms.drain(..length);
        }
    }
}

fn is_request(terms: &[Term]) -> bool {
    terms.len() > 1
        && (among_at(terms, 0, &REQUEST_VERBS)
            || among_at(terms, 0, &QUESTION_WORDS)
            || opens(terms, "can|could|would you|i")
            || opens(terms, "please"))
}

fn is_sentence(terms: &[Term]) -> bool {
    // In "Hey, is that rude?" the greeting is what "that" points to.
    is_request(terms) || opens(terms, "i") || (among_at(terms, 0, &AUXILIARIES) && !opens(from(terms, 1), "that|this"))
}

fn asks_for_something(terms: &[Term]) -> bool {
    // "Can you send a fax" and "can you teach a class" ask what is on offer.
    let is_service = opens(terms, "send|teach|share|provide");
    let has_object = (among_at(terms, 1, &DETERMINERS) && !is_service) || opens(from(terms, 1), "me");
    // "Can you tell time" has the verb in another sense.
    (among_at(terms, 0, &TELLING_VERBS) && (!opens(terms, "tell|show|give") || among_at(terms, 1, &QUESTION_WORDS)))
        || (among_at(terms, 0, &REQUEST_VERBS) && has_object)
}

fn is_indirect_question(terms: &[Term]) -> bool {
    // "Tell me when it is done" is not a question.
    terms.len() > 2 && opens(terms, "what|which|who|where|why|how") && !opens(from(terms, 1), "by|from")
}

fn is_how_to(terms: &[Term]) -> bool {
    opens(terms, "how to")
}

pub fn strip_closing(terms: &mut Vec<Term>) {
    // "..., please. Thanks!" has two.
    for _ in 0..2 {
        let end = terms.iter().rposition(|term| term.kind != Kind::Punctuation).map_or(0, |last| last + 1);
        let start = (end.saturating_sub(LONGEST_CLOSING)..end).find(|&start| {
            CLOSINGS.iter().any(|closing| opening(from(terms, start), closing) == Some(end - start))
                && terms.get(..start).is_some_and(|body| is_complete(body, from(terms, start)))
        });
        let Some(start) = start else { break };
        terms.truncate(start);
        terms.pop_if(|last| last.is(",") || last.is("."));
    }
    // After a lone letter or a number, "!" is a factorial.
    let exclaims = matches!(terms.as_slice(), [.., word, mark] if mark.is("!") && word.marks.case != Case::Acronym
        && word.kind == Kind::Word && word.text.len() > 1);
    if exclaims && among_at(terms, 0, &REQUEST_VERBS) {
        terms.pop();
    }
}

/// Whether `body` is a whole request without the closing.
fn is_complete(body: &[Term], closing: &[Term]) -> bool {
    let [_, .., before_last, last] = body else {
        return among_at(body, 0, &REQUEST_VERBS) && body.len() == 2 && body.iter().all(is_content);
    };
    let ends_a_list = last.is(",") && from(body, body.len().saturating_sub(3)).first().is_some_and(|term| term.is(","));
    if last.kind == Kind::Punctuation {
        return !ends_a_list && !before_last.is("no") && !before_last.is("yes");
    }
    opens(closing, "please") && among_at(body, 0, &REQUEST_VERBS) && is_content(last)
}
