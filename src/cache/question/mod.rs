//! Decides whether two prompts ask the same question. Any difference that no rule explains means they do not.
//!
//! Each text is rewritten on its own to a canonical key, in which word order counts. Two questions are the same when
//! their keys are equal and the marks on each term (article, number, letter case) do not contradict each other.

mod chinese;
mod english;
mod layout;
mod lexer;
mod term;
#[cfg(test)]
mod tests;
mod words;

use layout::Layout;
use term::{Kind, Marks, Term, Typing};

/// Stands between the parts of a key. UTF-8 never holds this byte, so no text can imitate a boundary.
const SEPARATOR: u8 = 0xff;

/// A prompt, reduced to what decides its answer.
#[derive(Clone, Debug)]
pub struct Question {
    fingerprint: u64,
    key: Box<[u8]>,
    marks: Box<[Marks]>,
    typing: Typing,
}

impl Question {
    /// Reads a prompt in any language, in time linear in its length.
    pub fn new(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let Layout { preamble, prose, payload } = Layout::of(&text);
        let terms = canonical(lexer::terms(prose));

        let mut key = Vec::with_capacity(text.len() + terms.len());
        for part in [preamble, payload].into_iter().chain(terms.iter().map(|term| term.text.as_str())) {
            key.extend_from_slice(part.as_bytes());
            key.push(SEPARATOR);
        }
        Self {
            fingerprint: fnv1a(&key),
            key: key.into(),
            marks: terms.iter().map(|term| term.marks).collect(),
            typing: Typing::of(prose),
        }
    }

    /// Equal for any two questions that [`same_as`](Self::same_as) accepts, in every process and on every host.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Whether the answer to one can be served for the other. Symmetric, but not transitive.
    pub fn same_as(&self, other: &Self) -> bool {
        self.key == other.key && term::agree(&self.marks, &other.marks, self.typing.excuses_case(other.typing))
    }
}

fn canonical(terms: Vec<Term>) -> Vec<Term> {
    let has_han = terms.iter().any(|term| term.kind == Kind::Han);
    let mut terms = match (has_han, english::recognises(&terms)) {
        (false, true) => english::canonical(terms),
        (true, false) if !chinese::is_neighbouring_language(&terms) => chinese::canonical(terms),
        _ => terms.into_iter().map(Term::with_fixed_case).collect(),
    };
    terms.pop_if(|last| last.is("."));
    terms
}

/// Unlike the standard library's hasher, FNV-1a is the same in every build.
fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
