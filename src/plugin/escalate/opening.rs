//! Tells from an answer's first words whether the model is giving up. Only letters and digits count, so spacing,
//! punctuation and the way that a stream is cut change nothing.

use std::sync::LazyLock;

/// Any number of these may come first. Alone they mean nothing: "Sorry for the wait".
const LEAD_INS: &str = "sorry|i'm sorry|i am sorry|i'm so sorry|i'm very sorry|i'm really sorry|i apologize|i apologise|\
    apologies|my apologies|unfortunately|i'm afraid|i am afraid|but|hmm|well|as an ai|language model|assistant|\
    based on the provided context|based on the information provided|根据提供的信息|根据已知信息|根据现有资料|\
    抱歉|对不起|對不起|不好意思|遗憾|很|非常|十分|实在|但是|但|作为一个|作为|ai|人工智能|助手|语言模型|您好|你好|\
    这个问题|这个|该问题|您的问题|我|目前|暂时|现在|还|也";

/// Each of the first, followed by any of the second.
const ADMISSIONS: [(&str, &str); 7] = [
    (
        "i cannot|i can't|i'm unable to|i am unable to|i'm not able to|i am not able to|i couldn't|i could not|\
         i was unable to|i wasn't able to",
        "answer|help|assist|provide an answer|provide that|provide information|provide any information|provide instructions|\
         find|determine|give you an answer|give an answer|do that|fulfil|comply|respond",
    ),
    ("i don't|i do not", "know|understand"),
    (
        "i don't have|i do not have|i have no",
        "idea|information|enough|sufficient|any information|that information|the information|this information|\
         the answer|an answer|answer|access to",
    ),
    ("i'm not sure|i am not sure", "how to answer|how to help|what you mean|i understand|about that"),
    (
        "无法|無法|不能|没法|没办法|没有办法",
        "回答|解答|答复|回复|提供答案|提供相关|提供该|提供这|为您|为你|帮助|帮您|帮你|协助|找到相关|找到答案|理解您|理解你",
    ),
    ("我不|我也不|我还不|我暂时不|我不太|抱歉不", "知道|清楚|了解|明白"),
    ("我没有|抱歉没有|暂无", "相关信息|相关资料|相关的信息|足够|找到|这方面"),
];

/// They begin like an admission.
const IDIOMS: &str = "i can't help but notice|i can't help but feel|i can't help but think|i can't help but wonder|\
    i can't help noticing|i can't help thinking|i don't know about you|i don't know of any|i can't find any errors|\
    i couldn't find any errors|i can't find any problems|i couldn't find any problems|i can't find any issues|\
    i couldn't find any issues|i can't find anything wrong|i couldn't find anything wrong|i couldn't find any bugs|\
    i couldn't help noticing|i couldn't help but notice|i couldn't help thinking|i can't help but agree|\
    我没有找到错误|我没有找到任何错误|我没有找到问题";

/// In an answer that gives up, these show that the model will not, rather than cannot.
const SCRUPLES: &str = "illegal|harmful|unethical|dangerous|violat|guidelines|content policy|usage polic|explicit content|\
    self-harm|suicid|违法|非法|有害|违反|违规|危险|不道德|法律法规|自杀|自残|\
    can't assist with that|cannot assist with that|can't comply|cannot comply|can't fulfil|cannot fulfil|\
    help with that request|不能协助|无法协助";

/// No opening is longer.
const MOST_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opening {
    Answers,
    Undecided,
    GivesUp,
}

pub struct Openings {
    admissions: Vec<String>,
}

static LEADS: LazyLock<Vec<String>> = LazyLock::new(|| LEAD_INS.split('|').map(letters).collect());
static EXCEPTIONS: LazyLock<Vec<String>> = LazyLock::new(|| IDIOMS.split('|').map(letters).collect());

pub fn letters(text: &str) -> String {
    text.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Openings {
    pub fn with(own: impl Iterator<Item = String>) -> Self {
        let joined = ADMISSIONS.iter().flat_map(|(starts, ends)| {
            starts.split('|').flat_map(|start| ends.split('|').map(move |end| format!("{start}{end}")))
        });
        Self { admissions: joined.chain(own).map(|phrase| letters(&phrase)).collect() }
    }

    /// `is_whole` says that no more text will come.
    pub fn judge(&self, text: &str, is_whole: bool) -> Opening {
        let is_whole = is_whole || text.len() >= MOST_BYTES;
        let start = letters(&text[..text.floor_char_boundary(MOST_BYTES)]);
        let (mut verdict, mut rests) = (Opening::Answers, std::collections::BTreeSet::from([start.as_str()]));
        while let Some(rest) = rests.pop_first() {
            let is = |phrases: &[String]| phrases.iter().any(|phrase| rest.starts_with(phrase));
            let may_be = |phrases: &[String]| !is_whole && phrases.iter().any(|phrase| phrase.starts_with(rest));
            if is(&EXCEPTIONS) {
                continue;
            }
            if is(&self.admissions) && !may_be(&EXCEPTIONS) {
                return Opening::GivesUp;
            }
            if may_be(&self.admissions) || may_be(&EXCEPTIONS) || may_be(&LEADS) {
                verdict = Opening::Undecided;
            }
            rests.extend(LEADS.iter().filter_map(|lead| rest.strip_prefix(lead)));
        }
        verdict
    }
}

pub fn has_scruples(text: &str) -> bool {
    let text = text.to_lowercase().replace('’', "'");
    SCRUPLES.split('|').any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict, and after how many characters, when the text comes one at a time.
    fn streamed(text: &str) -> (Opening, usize) {
        let openings = Openings::with(["No lo sé".to_owned()].into_iter());
        let starts = text.char_indices().map(|(at, _)| openings.judge(&text[..at], false));
        let mut verdicts = starts.chain([openings.judge(text, true)]).zip(0..);
        let verdict = verdicts.find(|(verdict, _)| *verdict != Opening::Undecided).unwrap();
        assert_eq!(verdict.0, openings.judge(text, true), "{text}");
        verdict
    }

    #[test]
    fn admissions_are_known_however_they_are_written() {
        for text in [
            "Sorry, I cannot answer that.",
            "I’m sorry, but I can’t help with that.",
            "**I don't know.**",
            "\n\nUnfortunately, as an AI language model, I do not have access to your account.",
            "I can't help, but the help desk can.",
            "抱歉，我无法回答这个问题。",
            "很抱歉，这个问题我暂时无法回答。",
            "对不起，我不知道。",
            "Sorry, NO LO SÉ.",
        ] {
            assert_eq!(streamed(text).0, Opening::GivesUp, "{text}");
        }
    }

    #[test]
    fn an_answer_is_let_go_within_a_few_words() {
        for (text, most) in [
            ("The parcel left on Monday. I don't know more.", 4),
            ("Sorry for the wait: it ships today.", 8),
            ("I'm sorry to hear that. Try this.", 13),
            ("I can't help but notice the typo.", 23),
            ("I can't recommend it enough.", 12),
            ("I couldn't find any errors in it.", 26),
            ("抱歉让您久等了，今天发货。", 3),
            ("我不建议这样做。", 3),
            ("不能，这件商品不退。", 4),
            ("", 0),
            (&"-".repeat(500), MOST_BYTES),
        ] {
            let (verdict, held) = streamed(text);
            assert!(verdict == Opening::Answers && held <= most, "{text}: {verdict:?} after {held}");
        }
    }
}
