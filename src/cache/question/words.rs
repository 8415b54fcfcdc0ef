//! Word lists, written as text and indexed on first use.

use std::collections::HashSet;
use std::sync::OnceLock;

pub struct Words {
    list: &'static str,
    index: OnceLock<HashSet<&'static str>>,
}

impl Words {
    pub const fn new(list: &'static str) -> Self {
        Self { list, index: OnceLock::new() }
    }

    pub fn has(&self, word: &str) -> bool {
        self.index.get_or_init(|| self.list.split_whitespace().collect()).contains(word)
    }

    /// The longest listed word that `text` starts with, for scripts without spaces.
    pub fn prefix_of<'a>(&self, text: &'a str) -> Option<&'a str> {
        let ends = text.char_indices().take(LONGEST_CHARS).map(|(at, last)| at + last.len_utf8());
        ends.filter_map(|end| text.get(..end)).filter(|word| self.has(word)).last()
    }

    /// The longest listed word that `text` ends with, for scripts without spaces.
    pub fn suffix_of<'a>(&self, text: &'a str) -> Option<&'a str> {
        let starts = text.char_indices().rev().take(LONGEST_CHARS);
        starts.filter_map(|(start, _)| text.get(start..)).filter(|word| self.has(word)).last()
    }

    pub fn occur_in(&self, text: &str) -> bool {
        self.list.split_whitespace().any(|word| text.contains(word))
    }
}

/// The longest word that a search by prefix or suffix finds.
const LONGEST_CHARS: usize = 4;
