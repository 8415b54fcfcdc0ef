//! Finds what was meant by a word that no chunk has.

use crate::knowledge::terms::is_cjk;
use crate::knowledge::{Result, Version};

/// Each costs a pass over part of the vocabulary.
const MAX_LOOKUPS: usize = 3;
/// Shorter words are too often one letter away from another word.
const LETTERS_FOR_ONE_SLIP: usize = 6;
const LETTERS_FOR_TWO_SLIPS: usize = 8;
/// People rarely slip in the first letters.
const SURE_LETTERS: usize = 2;

/// The terms, each unknown one followed by its likely spelling. It stays, so that a guess counts for less than a match.
pub fn with_corrections(terms: Vec<String>, version: &Version) -> Result<Vec<String>> {
    let (mut all, mut lookups) = (Vec::new(), 0);
    for term in terms {
        all.push(term.clone());
        if term.contains(is_cjk) || version.keywords.frequency(&term)? > 0 {
            continue;
        }
        let letters: Vec<char> = term.chars().collect();
        if letters.iter().any(char::is_ascii_digit) {
            // `iso27001` may be written `ISO 27001`, but a figure is never a slip for another.
            let parts: Vec<_> = letters.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect();
            all.extend(parts.iter().filter(|_| parts.len() == 2).map(|part| String::from_iter(*part)));
        } else if letters.len() >= LETTERS_FOR_ONE_SLIP && lookups < MAX_LOOKUPS {
            lookups += 1;
            let most = if letters.len() >= LETTERS_FOR_TWO_SLIPS { 2 } else { 1 };
            let slips = |known: &str| {
                let is_as_long = known.chars().count().abs_diff(letters.len()) <= most;
                is_as_long.then(|| strsim::osa_distance(&term, known)).filter(|slips| *slips <= most)
            };
            all.extend(version.keywords.nearest(&String::from_iter(&letters[..SURE_LETTERS]), slips)?);
        }
    }
    Ok(all)
}
