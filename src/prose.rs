//! Sentences and words, for all that searches English and Chinese text.

pub fn is_cjk(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

#[rustfmt::skip]
pub fn is_stop_word(word: &str) -> bool {
    matches!(word,
        "a" | "an" | "the" | "of" | "in" | "on" | "at" | "to" | "for" | "from" | "by" | "with" | "and" | "or" | "is"
        | "are" | "was" | "were" | "be" | "been" | "being" | "do" | "does" | "did" | "what" | "which" | "who" | "whom"
        | "whose" | "when" | "where" | "why" | "how" | "that" | "this" | "these" | "those" | "it" | "its" | "as" | "has"
        | "have" | "had" | "can" | "could" | "would" | "should" | "will" | "may" | "i" | "my" | "me" | "you" | "we"
        | "they" | "there" | "their" | "about" | "into" | "than" | "s" | "please")
}

/// Cuts a text that has no better joint after a space or a comma, or else anywhere.
pub fn at_most(mut text: &str, most: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.char_indices().nth(most).map_or(text.len(), |(limit, _)| {
            let mut joints = text[..limit].rmatch_indices([' ', '，', '、', '；']);
            joints.next().map_or(limit, |(at, joint)| at + joint.len())
        });
        let head;
        (head, text) = text.split_at(end);
        (!head.is_empty()).then_some(head)
    })
}

/// The sentences, with the white space after each, so that together they are the text.
pub fn sentences(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut marks = text.match_indices(['.', '?', '!', '\n', '。', '！', '？']);
        let end = marks.find_map(|(at, mark)| {
            let after = text[at + mark.len()..].trim_start_matches(['"', '”', '’', ')', '）', '」']);
            let next = after.trim_start();
            let is_spaced = mark == "\n" || next.len() < after.len();
            let is_end = !mark.is_ascii() || is_spaced && !next.starts_with(char::is_lowercase);
            is_end.then_some(text.len() - next.len())
        });
        let head;
        (head, text) = text.split_at(end.unwrap_or(text.len()));
        (!head.is_empty()).then_some(head)
    })
}
