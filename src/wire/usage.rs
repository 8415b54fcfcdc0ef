//! Token counts: those that a provider reports, and those that we estimate from sizes.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use super::json::Json;

/// The tokens of one call, in the same terms for every dialect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// All input, including `cached_input` and `cache_write`.
    pub input: u64,
    /// All output, including `reasoning`.
    pub output: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    pub reasoning: u64,
}

impl Usage {
    /// No call comes near this. Clamping every count to it keeps all later sums and prices from overflowing.
    pub const MAX_TOKENS: u64 = u32::MAX as u64;

    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// The input that was neither read from a prompt cache nor written to one.
    pub fn fresh_input(&self) -> u64 {
        self.input.saturating_sub(self.cached_input).saturating_sub(self.cache_write)
    }

    /// A token count as a provider wrote it.
    pub fn count(value: Json<'_>) -> Option<u64> {
        value.as_u64().map(|count| count.min(Self::MAX_TOKENS))
    }

    /// Reads the `usage` object of chat, completions, embeddings or Responses.
    pub fn from_openai(report: Json<'_>) -> Option<Self> {
        let mut usage = Self::default();
        let (mut input, mut output, mut total) = (None, None, None);
        let detail = |details: Json<'_>, name| details.get(name).and_then(Self::count).unwrap_or(0);
        for (key, value) in report.members() {
            match key {
                b"prompt_tokens" | b"input_tokens" => input = input.max(Self::count(value)),
                b"completion_tokens" | b"output_tokens" => output = output.max(Self::count(value)),
                b"total_tokens" => total = Self::count(value),
                b"prompt_cache_hit_tokens" => {
                    usage.cached_input = usage.cached_input.max(Self::count(value).unwrap_or(0));
                }
                b"prompt_tokens_details" | b"input_tokens_details" => {
                    usage.cached_input = usage.cached_input.max(detail(value, "cached_tokens"));
                    usage.cache_write = detail(value, "cache_write_tokens");
                }
                b"completion_tokens_details" | b"output_tokens_details" => {
                    usage.reasoning = detail(value, "reasoning_tokens");
                }
                _ => {}
            }
        }
        let output = output.unwrap_or(0);
        usage.input = input.or(total.map(|total| total.saturating_sub(output)))?;
        // Some providers count reasoning in the total alone.
        usage.output = output.max(total.unwrap_or(0).saturating_sub(usage.input));
        // All zeros is a placeholder: no real call is free of tokens.
        (usage.total() > 0).then_some(usage)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.output += other.output;
        self.cached_input += other.cached_input;
        self.cache_write += other.cache_write;
        self.reasoning += other.reasoning;
    }
}

/// An estimate of tokens from sizes alone, in twelfths of a token: four ASCII bytes make a token, and so do three
/// other bytes (one Chinese character) or one `\uXXXX` escape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TextWeight {
    likely: u64,
    /// What a less thrifty model may count on top: half as much again for text that is not ASCII.
    margin: u64,
}

impl TextWeight {
    pub const fn of_tokens(tokens: u64) -> Self {
        Self::between(tokens, tokens)
    }

    pub const fn between(likely: u64, most: u64) -> Self {
        Self { likely: likely * 12, margin: (most - likely) * 12 }
    }

    pub const fn of_bytes(all: usize, non_ascii: usize, unicode_escapes: usize) -> Self {
        let (non_ascii, escapes) = (non_ascii as u64, unicode_escapes as u64);
        Self { likely: (all as u64 * 3 + non_ascii).saturating_sub(escapes * 6), margin: non_ascii * 2 + escapes * 6 }
    }

    pub const fn tokens(self) -> u64 {
        self.likely.div_ceil(12)
    }

    pub const fn margin(self) -> u64 {
        self.margin.div_ceil(12)
    }
}

impl Add for TextWeight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { likely: self.likely + other.likely, margin: self.margin + other.margin }
    }
}

impl AddAssign for TextWeight {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for TextWeight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(report: &str) -> Option<Usage> {
        Usage::from_openai(Json::parse(report.as_bytes()).unwrap())
    }

    #[test]
    fn reasoning_hidden_in_the_total_counts_as_output() {
        let usage = read(r#"{"prompt_tokens":35,"completion_tokens":12,"total_tokens":109}"#).unwrap();
        assert_eq!((usage.input, usage.output), (35, 74));
    }

    #[test]
    fn details_are_read_in_both_spellings() {
        let expected = Usage { input: 10, output: 5, cached_input: 8, cache_write: 0, reasoning: 3 };
        let chat = r#"{"prompt_tokens":10,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":8},
            "completion_tokens_details":{"reasoning_tokens":3}}"#;
        assert_eq!(read(chat), Some(expected));
        assert_eq!(read(&chat.replace("prompt", "input").replace("completion", "output")), Some(expected));
    }

    #[test]
    fn placeholders_and_nonsense_are_no_report() {
        for report in ["null", "{}", r#"{"prompt_tokens":0,"total_tokens":0}"#, r#"{"prompt_tokens":-4}"#] {
            assert_eq!(read(report), None, "{report}");
        }
    }
}
