//! Drops politeness from the edges, where it is not part of a word or the subject.

use super::lexicon::{
    ASKING, CANVASSING, ENTREATIES, GREETINGS, QUESTION_WORDS, REQUEST_VERBS, SENTENCE_OPENERS, TAGS, TELLING_VERBS,
    THANKS,
};

/// A shorter remainder is more likely the rest of a name than a question.
const SHORTEST_QUESTION_CHARS: usize = 3;

pub fn strip_opening(text: &str) -> &str {
    let text = without(text, GREETINGS.prefix_of(text), |rest| {
        // "你好，李焕英" is a film.
        let request = rest.trim_start_matches([',', '.']);
        let asks = ASKING.prefix_of(request).is_some() || ENTREATIES.prefix_of(request).is_some();
        let opens_question =
            QUESTION_WORDS.prefix_of(request).is_some() || SENTENCE_OPENERS.prefix_of(request).is_some();
        let may_be_title = text.starts_with(['你', '嗨', '哈']) && !opens_question;
        asks || (request.len() < rest.len()
            && !may_be_title
            && request.contains(['怎', '如', '吗', '能', '什', '哪', '我', '多']))
    });
    let text = without(text, ASKING.prefix_of(text), |rest| {
        !["的", "和", "与", "用", "是什么", "这个词", "一词", "怎么说"].iter().any(|word| rest.starts_with(word))
    });
    let text = without(text, CANVASSING.prefix_of(text), |rest| QUESTION_WORDS.occur_in(rest));
    without(text, ENTREATIES.prefix_of(text), |rest| {
        // An order is no yes-or-no question, so there the 请 belongs to a name.
        let asks_whether = rest.ends_with('吗') && !rest.contains(',') && TAGS.suffix_of(rest).is_none();
        // Nor is it any other question, unless it asks to be told: "请翻译多少钱" is about hiring a translator.
        let first_clause = rest.split([',', '.']).next().unwrap_or(rest);
        let is_question = QUESTION_WORDS.occur_in(&first_clause.replace('几', "")) || rest.ends_with('不');
        let object = REQUEST_VERBS.prefix_of(rest).and_then(|verb| rest.strip_prefix(verb));
        let names_a_trade = |object: &str| object.starts_with(['师', '家', '员']);
        object.is_some_and(|object| !names_a_trade(object))
            && !asks_whether
            && (!is_question || TELLING_VERBS.prefix_of(rest).is_some())
    })
}

fn without<'a>(text: &'a str, opening: Option<&str>, may_follow: impl Fn(&str) -> bool) -> &'a str {
    opening
        .and_then(|opening| text.strip_prefix(opening))
        .filter(|rest| may_follow(rest))
        .map(|rest| rest.trim_start_matches([',', '.']))
        .filter(|rest| rest.chars().count() >= SHORTEST_QUESTION_CHARS)
        .unwrap_or(text)
}

pub fn strip_closing(text: &str) -> &str {
    let text = match text.rsplit_once([',', '.']) {
        Some((body, last)) if THANKS.has(last) && body.chars().count() > SHORTEST_QUESTION_CHARS => body,
        _ => text,
    };
    // Only a softened request takes a tag: in "吃这个好吗" it is the question.
    match TAGS.suffix_of(text).and_then(|tag| text.strip_suffix(tag)) {
        Some(body) if super::clause::without_softener(body).is_some() => body.trim_end_matches(','),
        _ => text,
    }
}
