//! Text to search terms: English by stem, and Chinese, Japanese and Korean by characters and pairs of them, which
//! needs no dictionary and so knows every name.

use tantivy::tokenizer::{Language, RawTokenizer, Stemmer, TextAnalyzer};
use unicode_normalization::UnicodeNormalization;

pub use crate::prose::is_cjk;
use crate::prose::{is_stop_word, sentences};

const LONGEST_WORD_BYTES: usize = 64;

/// The terms of a text, in order.
pub fn terms(text: &str) -> Vec<String> {
    let mut stemmer = TextAnalyzer::builder(RawTokenizer::default()).filter(Stemmer::new(Language::English)).build();
    let text: Vec<char> = text.nfkc().flat_map(char::to_lowercase).collect();
    let mut terms = Vec::new();
    let class = |character: &char| (character.is_alphanumeric(), is_cjk(*character));
    for run in text.chunk_by(|a, b| class(a) == class(b)) {
        match run.first().map(class) {
            Some((true, true)) => {
                for (position, character) in run.iter().enumerate() {
                    terms.push(character.to_string());
                    terms.extend(run.get(position..position + 2).map(String::from_iter));
                }
            }
            Some((true, false)) => {
                let word = String::from_iter(run);
                if word.len() <= LONGEST_WORD_BYTES && !is_stop_word(&word) {
                    stemmer.token_stream(&word).process(&mut |stem| terms.push(stem.text.clone()));
                }
            }
            _ => {}
        }
    }
    terms
}

/// A chunk's terms as the index keeps them: a line for its heading, then one for each sentence.
pub fn term_lines(heading: &str, text: &str) -> String {
    let lines: Vec<_> = [heading].into_iter().chain(sentences(text)).map(|line| terms(line).join(" ")).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::terms;

    #[test]
    fn words_are_stemmed_and_chinese_is_paired() {
        assert_eq!(terms("How are the ＶＰＮ tokens renewed?"), ["vpn", "token", "renew"]);
        assert_eq!(terms("年假15天"), ["年", "年假", "假", "15", "天"]);
    }
}
