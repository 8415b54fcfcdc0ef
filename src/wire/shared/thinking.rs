//! How hard a model should think: a word for some vendors, a number of tokens for others.

use super::Text;
use super::read::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    Off,
    Effort(Effort),
    Budget(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    ExtraHigh,
    Max,
}

impl Thinking {
    /// Reads Anthropic's `thinking` object, which chat clients borrow too.
    pub fn read(value: Field<'_>) -> Option<Self> {
        let [kind, budget] = value.pick(&["type", "budget_tokens"]);
        match kind.word() {
            b"" => None,
            b"disabled" => Some(Self::Off),
            _ => Some(budget.count().map_or(Self::Effort(Effort::High), Self::Budget)),
        }
    }

    /// `Off` has none: many models refuse the effort `none`, and all accept its absence.
    pub fn effort(self) -> Option<Effort> {
        match self {
            Self::Off => None,
            Self::Effort(effort) => Some(effort),
            Self::Budget(..4096) => Some(Effort::Low),
            Self::Budget(..16384) => Some(Effort::Medium),
            Self::Budget(_) => Some(Effort::High),
        }
    }

    pub fn budget(self) -> u64 {
        match self {
            Self::Off | Self::Effort(Effort::None) => 0,
            Self::Effort(Effort::Minimal) => 1024,
            Self::Effort(Effort::Low) => 2048,
            Self::Effort(Effort::Medium) => 8192,
            Self::Effort(Effort::High) => 16384,
            Self::Effort(Effort::ExtraHigh | Effort::Max) => 32768,
            Self::Budget(tokens) => tokens,
        }
    }
}

impl Effort {
    pub fn read(word: Field<'_>) -> Option<Self> {
        let all = [Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::ExtraHigh, Self::Max];
        all.into_iter().find(|effort| effort.word().0 == word.word())
    }

    pub fn word(self) -> Text<'static> {
        Text(match self {
            Self::None => b"none",
            Self::Minimal => b"minimal",
            Self::Low => b"low",
            Self::Medium => b"medium",
            Self::High => b"high",
            Self::ExtraHigh => b"xhigh",
            Self::Max => b"max",
        })
    }
}
