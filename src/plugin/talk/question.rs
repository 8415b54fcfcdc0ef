//! How much of a question a sentence repeats. Terms are packed into integers, so reading a text allocates nothing.

use foldhash::HashMap;

use super::entities::Entities;
use crate::prose::{is_cjk, is_stop_word};

/// A set of a question's terms, by position.
pub type Matches = u128;

const BYTES_AT_EACH_END: usize = 300;
/// With no more weight of terms than this, a question may lean on the one before it.
const WEIGHT_OF_A_FOLLOW_UP: f32 = 4.0;
const SHARE_OF_THE_PREVIOUS: f32 = 0.3;
const STEM_BYTES: usize = 6;
/// They are rare in statements, and so would pass for the question's subject.
const ASKING_WORDS: [&str; 14] =
    ["请问", "为什么", "是什么", "什么", "怎么", "如何", "哪些", "哪里", "哪", "多少", "谁", "吗", " many ", " much "];

mod weight {
    pub const WORD: f32 = 1.0;
    pub const TWO_WORDS: f32 = 0.25;
    pub const CHARACTER: f32 = 0.6;
    pub const TWO_CHARACTERS: f32 = 0.4;
}

#[derive(Default)]
pub struct Question {
    positions: HashMap<u64, usize>,
    weights: Vec<f32>,
    pub(super) asks_for: Entities,
}

impl Question {
    /// `previous` is the user's message before it.
    pub fn new(text: &str, previous: &str) -> Self {
        let (mut question, ends) = (Self::default(), ends(text));
        question.asks_for = Entities::asked_by(&ends);
        // The end first, as there may be more terms than places.
        ends.rsplit(" … ").for_each(|end| question.add(end, 1.0));
        if question.weights.iter().sum::<f32>() <= WEIGHT_OF_A_FOLLOW_UP && previous.len() <= BYTES_AT_EACH_END {
            question.add(previous, SHARE_OF_THE_PREVIOUS);
        }
        question
    }

    fn add(&mut self, text: &str, share: f32) {
        let subject = ASKING_WORDS.iter().fold(text.to_owned(), |text, word| text.replace(word, " "));
        each_term(&subject, |term, weight| {
            if self.weights.len() < Matches::BITS as usize && !self.positions.contains_key(&term) {
                self.positions.insert(term, self.weights.len());
                self.weights.push(weight * share);
            }
        });
    }

    pub(super) fn matches(&self, sentence: &str) -> Matches {
        let mut matches = 0;
        each_term(sentence, |term, _| matches |= self.positions.get(&term).map_or(0, |position| 1 << position));
        matches
    }

    /// Gives a measure from 0 to 1 of a set of terms, in which those count most that are rare among `sentences`.
    pub(super) fn measure(&self, sentences: impl Iterator<Item = Matches>) -> impl Fn(Matches) -> f32 + 'static {
        let (mut counts, mut all) = (vec![0.0f32; self.weights.len()], 0.0f32);
        for matches in sentences {
            all += 1.0;
            positions(matches).for_each(|position| counts[position] += 1.0);
        }
        let tells = |count: f32| count > 0.0 && count <= (all / 2.0).max(8.0);
        let rarity = |count: f32| if tells(count) { ((all + 1.0) / (count + 0.5)).ln() } else { 0.0 };
        let weights: Vec<_> = self.weights.iter().zip(counts).map(|(weight, count)| weight * rarity(count)).collect();
        // One more rare word that nothing holds, or a single chance word would pass for all of the question.
        let total = weights.iter().sum::<f32>() + (all + 2.0).ln();
        move |matches| positions(matches).map(|position| weights[position]).sum::<f32>() / total
    }
}

/// The start and the end of a long message, since a question stands before or after what was pasted.
pub fn ends(text: &str) -> String {
    if text.len() <= 2 * BYTES_AT_EACH_END {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(BYTES_AT_EACH_END), text.ceil_char_boundary(text.len() - BYTES_AT_EACH_END));
    format!("{} … {}", &text[..head], &text[tail..])
}

fn positions(matches: Matches) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(matches), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|rest| *rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// Words by their stems, Chinese by its characters, and the neighbouring pairs of both. Each comes with its weight.
pub fn each_term(text: &str, mut visit: impl FnMut(u64, f32)) {
    let (mut word, mut previous) = (String::new(), None);
    let mut emit = |term: u64, previous: Option<u64>, alone, paired| {
        visit(term, alone);
        previous.into_iter().for_each(|previous| visit(mix(previous, term), paired));
        Some(term)
    };
    for letter in text.chars().chain([' ']) {
        let letter = match letter {
            '！'..='～' => char::from_u32(u32::from(letter) - 0xfee0).unwrap_or(letter),
            other => other,
        };
        if letter.is_ascii_alphanumeric() {
            word.push(letter.to_ascii_lowercase());
            continue;
        }
        let is_character = is_cjk(letter);
        if !is_character && !letter.is_ascii() && letter.is_alphanumeric() {
            word.extend(letter.to_lowercase());
            continue;
        }
        if !word.is_empty() && !is_stop_word(&word) {
            let term = stem(&word).iter().fold(1 << 32, |hash, byte| mix(hash, u64::from(*byte)));
            previous = emit(term, previous, weight::WORD, weight::TWO_WORDS);
        }
        word.clear();
        if is_character {
            let alone = if is_particle(letter) { 0.0 } else { weight::CHARACTER };
            previous = emit(letter.into(), previous, alone, weight::TWO_CHARACTERS);
        } else if !letter.is_ascii() {
            previous = None;
        }
    }
}

fn is_particle(character: char) -> bool {
    matches!(character, '的' | '了' | '是' | '在' | '那' | '这' | '和' | '有' | '个' | '吗' | '呢')
}

/// The same in every process, since `watch` stores terms.
fn mix(first: u64, second: u64) -> u64 {
    (first.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ second).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// Rough, and many times quicker than a true stemmer. A word with a digit is an id, and stays whole.
fn stem(word: &str) -> &[u8] {
    let word = word.as_bytes();
    let stem = match word {
        _ if word.iter().any(u8::is_ascii_digit) => return word,
        [.., b's', b's'] => word,
        [stem @ .., b'i', b'e', b's' | b'd'] | [stem @ .., b'i', b'n', b'g'] if stem.len() >= 3 => stem,
        [stem @ .., b'e', b's' | b'd'] | [stem @ .., b'l', b'y'] if stem.len() >= 3 => stem,
        [stem @ .., b's' | b'e' | b'y'] if stem.len() >= 3 => stem,
        _ => word,
    };
    &stem[..stem.len().min(STEM_BYTES)]
}
