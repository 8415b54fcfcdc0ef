//! Text to search terms: English by stem, and Chinese, Japanese and Korean by characters and pairs of them, which
//! needs no dictionary and so knows every name.

use tantivy::tokenizer::{Language, RawTokenizer, Stemmer, TextAnalyzer};
use unicode_normalization::UnicodeNormalization;

use super::chunk::sentences;

const LONGEST_WORD_BYTES: usize = 64;

pub fn is_cjk(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

#[rustfmt::skip]
fn is_stop_word(word: &str) -> bool {
    matches!(word,
        "a" | "an" | "the" | "of" | "in" | "on" | "at" | "to" | "for" | "from" | "by" | "with" | "and" | "or" | "is"
        | "are" | "was" | "were" | "be" | "been" | "being" | "do" | "does" | "did" | "what" | "which" | "who" | "whom"
        | "whose" | "when" | "where" | "why" | "how" | "that" | "this" | "these" | "those" | "it" | "its" | "as" | "has"
        | "have" | "had" | "can" | "could" | "would" | "should" | "will" | "may" | "i" | "my" | "me" | "you" | "we"
        | "they" | "there" | "their" | "about" | "into" | "than" | "s" | "please")
}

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
