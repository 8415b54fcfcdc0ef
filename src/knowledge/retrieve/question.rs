//! What is being asked, with as much of the conversation as it needs to stand alone.

use crate::knowledge::terms::terms;

/// Of a longer message the start and the end are kept, since a question stands before or after what was pasted.
const KEPT_AT_EACH_END: usize = 400;
/// A question with more terms than this names its own subject, whatever pronouns it has.
const MOST_TERMS_OF_A_FOLLOW_UP: usize = 6;
const POINTING_WORDS: [&str; 17] = [
    "it", "its", "they", "them", "their", "that", "this", "those", "these", "he", "she", "him", "his", "her", "one",
    "ones", "same",
];
const OPENINGS: [&str; 6] = ["and ", "but ", "also ", "what about ", "how about ", "what if "];
const POINTING_CHINESE: [&str; 9] = ["它", "他们", "她", "他的", "这", "那", "呢", "该项", "上述"];
/// They are rare in documents, and so would pass for the question's subject.
const CHINESE_QUESTION_WORDS: [&str; 16] = [
    "请问",
    "为什么",
    "是什么",
    "什么",
    "怎么样",
    "怎么",
    "怎样",
    "如何",
    "哪些",
    "哪里",
    "哪个",
    "哪",
    "多少",
    "谁",
    "吗",
    "呢",
];

#[derive(Clone, Debug, Default)]
pub struct Question {
    pub text: String,
    /// The user's earlier turns, back to the last that stood alone.
    pub earlier: String,
}

impl Question {
    pub fn new(text: &str) -> Self {
        Self { text: shortened(text), earlier: String::new() }
    }

    /// `earlier` has the user's turns before this one, newest first.
    pub fn after(text: &str, earlier: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let mut question = Self::new(text);
        for turn in earlier.take(3).map(|turn| shortened(turn.as_ref())) {
            question.earlier = format!("{turn} {}", question.earlier).trim_end().to_owned();
            if !points_back(&turn) {
                break;
            }
        }
        question
    }

    pub fn is_follow_up(&self) -> bool {
        !self.earlier.is_empty() && points_back(&self.text)
    }

    /// For a model to read.
    pub fn standalone(&self) -> String {
        if self.is_follow_up() { format!("{} {}", self.earlier, self.text) } else { self.text.clone() }
    }
}

pub fn subject_terms(text: &str) -> Vec<String> {
    terms(&CHINESE_QUESTION_WORDS.iter().fold(text.to_owned(), |text, word| text.replace(word, " ")))
}

fn points_back(text: &str) -> bool {
    let (text, subject) = (text.to_lowercase(), subject_terms(text).len());
    let points = text.split(|character: char| !character.is_alphanumeric()).any(|word| POINTING_WORDS.contains(&word))
        || OPENINGS.iter().any(|opening| text.starts_with(opening))
        || POINTING_CHINESE.iter().any(|word| text.contains(word));
    // A Chinese word is about two characters, and each makes two terms.
    let most = if text.is_ascii() { MOST_TERMS_OF_A_FOLLOW_UP } else { MOST_TERMS_OF_A_FOLLOW_UP * 4 };
    subject == 0 || points && subject <= most
}

fn shortened(text: &str) -> String {
    let text = text.trim();
    let head = text.char_indices().nth(KEPT_AT_EACH_END).map(|(at, _)| at);
    match head.zip(text.char_indices().nth_back(KEPT_AT_EACH_END)) {
        Some((head, (tail, _))) if head < tail => format!("{} {}", &text[..head], &text[tail..]),
        _ => text.to_owned(),
    }
}
