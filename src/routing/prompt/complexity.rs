//! A cheap guess at how hard a request is, from the surface of its latest question, in English or Chinese.

use super::{Speaker, read};
use crate::wire::Request;

/// Bytes read at each end of the question. One that is longer already counts as long.
const SAMPLE: usize = 1024;

/// Words that ask for reasoning or for code.
const ENGLISH_CUES: &[&str] = &[
    "algorithm",
    "analyse",
    "analyze",
    "calculate",
    "compare",
    "debug",
    "derive",
    "design",
    "evaluate",
    "implement",
    "optimise",
    "optimize",
    "prove",
    "refactor",
    "solve",
    "tradeoffs",
];
const CHINESE_CUES: &[[char; 2]] = &[
    ['算', '法'],
    ['分', '析'],
    ['计', '算'],
    ['比', '较'],
    ['对', '比'],
    ['调', '试'],
    ['推', '导'],
    ['设', '计'],
    ['评', '估'],
    ['实', '现'],
    ['优', '化'],
    ['证', '明'],
    ['重', '构'],
    ['求', '解'],
    ['权', '衡'],
];
/// Chinese has no capitals, but names of organisations and places mostly end in one of these.
const NAME_ENDINGS: &[[char; 2]] =
    &[['公', '司'], ['集', '团'], ['银', '行'], ['大', '学'], ['学', '院'], ['医', '院'], ['协', '会'], ['政', '府']];

/// From 0, for a greeting, towards 1.
pub fn complexity(request: &Request) -> f64 {
    let (mut question, mut turns) = (super::Texts::new(), 0_u32);
    read(request, |speaker, texts| {
        turns = turns.saturating_add((speaker == Speaker::User).into());
        // A message that holds only a tool's result continues the question before it.
        if speaker == Speaker::User && !texts.is_empty() {
            question = texts.into();
        }
        true
    });
    let mut signs = Signs::default();
    let last = question.len().saturating_sub(1);
    for (position, text) in question.iter().enumerate() {
        let (head, rest) = text.split_at(if position == 0 || position == last { text.len().min(SAMPLE) } else { 0 });
        let tail = &rest[rest.len().saturating_sub(if position == last { SAMPLE } else { 0 })..];
        [head, tail].into_iter().filter(|part| !part.is_empty()).for_each(|part| signs.read(part));
        signs.words += (rest.len() - tail.len()) as f64 / 6.0;
    }
    // Each sign: how much was seen, the amount at which it has its full effect, and that effect.
    let signs = [
        (signs.words, 250.0, 0.55),
        (request.facts().prompt_tokens as f64, 16_000.0, 0.4),
        (signs.names, 6.0, 0.35),
        (signs.numbers, 6.0, 0.4),
        (signs.code, 6.0, 0.6),
        (signs.cues, 1.5, 0.5),
        (turns.saturating_sub(1).into(), 8.0, 0.35),
    ];
    1.0 - signs
        .into_iter()
        .map(|(seen, full, effect): (f64, f64, f64)| 1.0 - effect * (seen / full).min(1.0))
        .product::<f64>()
}

#[derive(Default)]
struct Signs {
    words: f64,
    names: f64,
    numbers: f64,
    code: f64,
    cues: f64,
}

impl Signs {
    /// `text` is escaped, and may have been cut anywhere.
    fn read(&mut self, mut text: &[u8]) {
        let (mut previous, mut starts_sentence, mut in_name) = (' ', true, false);
        while let Some(first) = text.first() {
            if first.is_ascii_alphanumeric() {
                let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
                let (word, rest) = text.split_at(text.iter().take_while(is_part).count());
                let is_name = first.is_ascii_uppercase() && word.len() > 1 && !starts_sentence;
                // "New York" is one name, and "3.14" one number.
                self.names += f64::from(is_name && !in_name);
                self.numbers += f64::from(first.is_ascii_digit() && !matches!(previous, '.' | ',' | ':'));
                self.code += f64::from(word.contains(&b'_') || rest.starts_with(b"("));
                self.cues += f64::from(
                    word.len() > 4 && ENGLISH_CUES.iter().any(|cue| word.eq_ignore_ascii_case(cue.as_bytes())),
                );
                self.words += 1.0;
                (text, previous, starts_sentence, in_name) = (rest, 'a', false, is_name);
                continue;
            }
            let (letter, size) = decode(text);
            match letter {
                '.' | '?' | '!' | '\n' | '。' | '？' | '！' => starts_sentence = true,
                '{' | '}' | '`' | '=' | '[' | '^' | '|' | '<' => self.code += 1.0,
                '《' | '「' | '·' => self.names += 1.0,
                '０'..='９' => self.numbers += f64::from(!('０'..='９').contains(&previous)),
                '\u{4e00}'..='\u{9fff}' => {
                    self.read_chinese(previous, letter);
                    starts_sentence = false;
                }
                // Other scripts count by length alone.
                _ if !letter.is_ascii() && letter.is_alphabetic() => self.words += 0.25,
                _ => {}
            }
            (text, previous, in_name) = (text.get(size..).unwrap_or_default(), letter, in_name && letter == ' ');
        }
    }

    fn read_chinese(&mut self, previous: char, letter: char) {
        let is_numeral = |letter| matches!(letter, '一' | '二' | '两' | '三' | '四' | '五' | '六' | '七' | '八' | '九');
        let is_place =
            matches!(letter, '省' | '县' | '州') || letter == '市' && !matches!(previous, '城' | '超' | '上');
        self.words += 0.6;
        self.numbers += f64::from(is_numeral(previous) && matches!(letter, '十' | '百' | '千' | '万' | '亿'));
        self.names += f64::from(is_place || NAME_ENDINGS.contains(&[previous, letter]));
        self.cues += f64::from(CHINESE_CUES.contains(&[previous, letter]));
    }
}

/// The first character of escaped text, and its size there. What was cut in two reads as a space.
fn decode(text: &[u8]) -> (char, usize) {
    let from_utf8 = |size| Some((std::str::from_utf8(text.get(..size)?).ok()?.chars().next()?, size));
    let decoded = match text {
        [b'\\', b'u', digits @ ..] => {
            let code =
                digits.iter().take(4).try_fold(0, |code, digit| Some(code << 4 | char::from(*digit).to_digit(16)?));
            Some((code.and_then(char::from_u32).unwrap_or(' '), 6))
        }
        [b'\\', b'n', ..] => Some(('\n', 2)),
        [b'\\', ..] => Some((' ', 2)),
        [byte @ ..0x80, ..] => Some((char::from(*byte), 1)),
        [byte, ..] => from_utf8(byte.leading_ones() as usize),
        [] => None,
    };
    decoded.unwrap_or((' ', 1))
}
