//! Tells whether a text has one of a route's `bypass_words`.

use regex_automata::meta::{BuildError, Regex};

use crate::config::{CacheConfig, ConfigError};
use crate::wire::json::Json;

const DEFAULT_WORDS: &str = "now,today,tonight,tomorrow,yesterday,latest,currently,at the moment,this morning,\
    this afternoon,this evening,this week,this weekend,this month,this year,current time,current date,what time is it,\
    what day is it,现在,現在,今天,今日,今晚,明天,昨天,最新,目前,此刻,本周,这周,本月,这个月,今年";

pub struct PresentMoment(Regex);

impl PresentMoment {
    /// `None` if the route has no such words.
    pub fn compile(cache: &CacheConfig) -> Result<Option<Self>, ConfigError> {
        let words: Vec<&str> = match &cache.bypass_words {
            Some(words) => words.iter().map(|word| word.trim()).filter(|word| !word.is_empty()).collect(),
            None => DEFAULT_WORDS.split(',').collect(),
        };
        let compiled = (!words.is_empty()).then(|| Self::of(&words)).transpose();
        compiled.map_err(|error| cache.place.error(format!("{error}. List fewer `bypass_words`.")))
    }

    fn of(words: &[&str]) -> Result<Self, Box<BuildError>> {
        let pattern = |word: &&str| {
            // "now" is not in "know", but Chinese has no spaces to go by.
            let edge = |letter: Option<char>| letter.filter(char::is_ascii_alphanumeric).map_or("", |_| r"(?-u:\b)");
            let letters: String = word.chars().map(letter_pattern).collect();
            format!("{}{letters}{}", edge(word.chars().next()), edge(word.chars().next_back()))
        };
        Ok(Self(Regex::new(&words.iter().map(pattern).collect::<Vec<_>>().join("|"))?))
    }

    /// `text` is a JSON string.
    pub fn occurs_in(&self, text: Json<'_>) -> bool {
        let decoded = || Some(text.as_str()?.into_owned().into_bytes());
        roughly_decoded(text).or_else(decoded).is_some_and(|mut text| {
            // Plain literals are found many times faster than those of any case.
            text.make_ascii_lowercase();
            self.0.is_match(&text)
        })
    }
}

/// Writes the character of each common escape twice, so that nothing has to move. `None` if there is another escape.
fn roughly_decoded(text: Json<'_>) -> Option<Vec<u8>> {
    let escaped = text.raw().strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let (mut decoded, mut done) = (escaped.to_vec(), 0);
    for at in memchr::memchr_iter(b'\\', escaped) {
        if at >= done {
            done = at + 2;
            let escape = decoded.get_mut(at..done)?;
            escape.fill(match *escape.last()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                itself @ (b'"' | b'\\') => itself,
                _ => return None,
            });
        }
    }
    Some(decoded)
}

fn letter_pattern(letter: char) -> String {
    let escaped = format!(r"\x{{{:x}}}", u32::from(letter.to_ascii_lowercase()));
    match letter {
        '\n' | '\r' | '\t' | '"' | '\\' => escaped + "{1,2}",
        _ if letter.is_ascii() => escaped,
        _ => format!("(?i:{escaped})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_neither_hide_a_word_nor_make_one() {
        let words = PresentMoment::of(&["now", "今天", "été", r#"a "b" c"#, "24/7"]).unwrap();
        for (text, wanted) in [
            (r#""Late.\nNOW what?""#, true),
            (r#""\tnow\r""#, true),
            (r#""C:\\now""#, true),
            (r#""\"now\"""#, true),
            (r#""\u004eow""#, true),
            (r#""a\n\u4eca\u5929""#, true),
            (r#""ÉTÉ""#, true),
            (r#""a \"b\" c""#, true),
            (r#""\u0061 \"b\" c""#, true),
            (r#""24\/7""#, true),
            (r#""\now""#, false),
            (r#""\\\now""#, false),
            (r#""I know\n""#, false),
        ] {
            assert_eq!(words.occurs_in(Json::parse(text.as_bytes()).unwrap()), wanted, "{text}");
        }
    }
}
