//! Separates the wording of a request from the material it is about, which must match to the letter.

/// Longer prose is compared verbatim, which bounds the work of every rule.
const MAX_PROSE_BYTES: usize = 2048;

/// Labels with which a prompt template introduces what its user asked.
const QUESTION_LABELS: [&str; 5] = ["question:", "Question:", "问题：", "问题:", "提问："];

/// A template that works on the question's wording, rather than answering it, holds one of these.
const EDITING_TASKS: [&str; 14] = [
    "translat",
    "rewrit",
    "rephras",
    "paraphras",
    "gramma",
    "proofread",
    "spell",
    "repeat",
    "correct",
    "翻译",
    "改写",
    "语法",
    "润色",
    "重复",
];

pub struct Layout<'a> {
    /// A template's text, before the question.
    pub preamble: &'a str,
    /// The part that may be reworded.
    pub prose: &'a str,
    /// What follows a colon or a line break.
    pub payload: &'a str,
}

impl<'a> Layout<'a> {
    pub fn of(text: &'a str) -> Self {
        let text = text.trim_end();
        let (preamble, request) = split_template(text).unwrap_or(("", text));
        match split_payload(request) {
            Some((prose, payload)) if prose.len() <= MAX_PROSE_BYTES => Self { preamble, prose, payload },
            _ => Self { preamble, prose: "", payload: request },
        }
    }
}

fn split_template(text: &str) -> Option<(&str, &str)> {
    let end = QUESTION_LABELS.iter().filter_map(|label| Some(text.rfind(label)? + label.len())).max()?;
    let (preamble, question) = text.split_at_checked(end)?;
    let instructions = preamble.to_lowercase();
    (!EDITING_TASKS.iter().any(|task| instructions.contains(task))).then_some((preamble, question))
}

/// `None` for several lines that do not open with a request: the first may be data like the others.
fn split_payload(text: &str) -> Option<(&str, &str)> {
    let Some((at, mark)) = text.char_indices().find(|&(at, c)| c == '\n' || c == '：' || is_prose_colon(text, at, c))
    else {
        return Some((text, ""));
    };
    let (prose, rest) = text.split_at_checked(at)?;
    if mark == '\n' {
        return prose.trim_end().ends_with(['?', '？']).then_some((prose, rest));
    }
    // "Which is better: tea or coffee?" is one question.
    if prose.ends_with("is better") && !rest.contains('\n') && rest.ends_with('?') {
        return Some((text, ""));
    }
    let payload = rest.strip_prefix(mark)?.trim_start_matches(' ');
    Some(if payload.is_empty() { (text, "") } else { (prose, payload) })
}

/// Not the colon of a time, a URL or a path.
fn is_prose_colon(text: &str, at: usize, c: char) -> bool {
    c == ':'
        && text.split_at_checked(at).is_some_and(|(before, after)| {
            before.ends_with(|c: char| !c.is_ascii()) || after.chars().nth(1).is_some_and(|c| !c.is_ascii_graphic())
        })
}
