//! `balance`: how a route chooses among its targets.

use std::fmt::{self, Display};
use std::num::NonZeroU8;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{Interval, Shape};

/// A name alone, or a name with its settings: `latency`, or `{ latency: { slow_after: 2s } }`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Balance {
    #[default]
    Weighted,
    LeastBusy,
    Latency(LatencyConfig),
    Prefix(PrefixConfig),
    Cost,
    Adaptive(AdaptiveConfig),
}

impl<'de> Deserialize<'de> for Balance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Name {
            Weighted,
            LeastBusy,
            Latency,
            Prefix,
            Cost,
            Adaptive,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum WithSettings {
            Latency(LatencyConfig),
            Prefix(PrefixConfig),
            Adaptive(AdaptiveConfig),
        }
        if Shape::here() == Shape::Map {
            return Ok(match WithSettings::deserialize(deserializer)? {
                WithSettings::Latency(settings) => Self::Latency(settings),
                WithSettings::Prefix(settings) => Self::Prefix(settings),
                WithSettings::Adaptive(settings) => Self::Adaptive(settings),
            });
        }
        Ok(match Name::deserialize(deserializer)? {
            Name::Weighted => Self::Weighted,
            Name::LeastBusy => Self::LeastBusy,
            Name::Latency => Self::Latency(LatencyConfig::default()),
            Name::Prefix => Self::Prefix(PrefixConfig::default()),
            Name::Cost => Self::Cost,
            Name::Adaptive => Self::Adaptive(AdaptiveConfig::default()),
        })
    }
}

impl Display for Balance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weighted => write!(out, "weighted"),
            Self::LeastBusy => write!(out, "least_busy"),
            Self::Latency(LatencyConfig { window, slow_after, probe_every }) => {
                write!(out, "latency (window {window}, slow_after {slow_after}, probe_every {probe_every})")
            }
            Self::Prefix(PrefixConfig { by, max_load }) => {
                let by = if *by == Affinity::Prompt { "prompt" } else { "conversation" };
                write!(out, "prefix (by {by}, max_load {})", max_load.0)
            }
            Self::Cost => write!(out, "cost"),
            Self::Adaptive(AdaptiveConfig { cost, latency, errors, feedback, explore }) => write!(
                out,
                "adaptive (cost {}, latency {}, errors {}, feedback {}, explore {explore})",
                cost.0, latency.0, errors.0, feedback.0
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LatencyConfig {
    /// How many of an instance's latest calls are averaged.
    pub window: NonZeroU8,
    pub slow_after: Interval,
    pub probe_every: Interval,
}

impl Default for LatencyConfig {
    fn default() -> Self {
        Self {
            window: NonZeroU8::MIN.saturating_add(9),
            slow_after: Interval(Duration::from_millis(1500)),
            probe_every: Interval::seconds(5),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PrefixConfig {
    pub by: Affinity,
    /// The most that an instance takes, as a multiple of its fair share.
    pub max_load: Factor,
}

impl Default for PrefixConfig {
    fn default() -> Self {
        Self { by: Affinity::Conversation, max_load: Factor(1.25) }
    }
}

/// What `prefix` keeps together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Affinity {
    Conversation,
    /// Also every conversation behind one long system prompt.
    Prompt,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AdaptiveConfig {
    pub cost: Importance,
    pub latency: Importance,
    pub errors: Importance,
    pub feedback: Importance,
    /// The share of calls that go by weight, so that every target stays measured.
    pub explore: Percent,
}

impl Default for AdaptiveConfig {
    fn default() -> Self {
        Self {
            cost: Importance(1.0),
            latency: Importance(0.5),
            errors: Importance(5.0),
            feedback: Importance(5.0),
            explore: Percent(0.04),
        }
    }
}

/// A share, written as `10%` and held as 0.1.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Percent(pub f64);

impl TryFrom<String> for Percent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = text.trim().strip_suffix(['%', '％']).and_then(|number| number.trim().parse::<f64>().ok());
        let share = number.filter(|number| (0.0..=100.0).contains(number)).map(|number| Self(number / 100.0));
        share.ok_or_else(|| format!("`{text}` is not a share. Write one from 0% to 100%, with the sign."))
    }
}

impl Display for Percent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}%", (self.0 * 1e6).round() / 1e4)
    }
}

/// A multiple above one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Factor(pub f64);

impl TryFrom<f64> for Factor {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let factor = (number > 1.0 && number <= 1000.0).then_some(Self(number));
        factor.ok_or_else(|| format!("{number} is out of range. Give a multiple above 1 and up to 1000, such as 1.5."))
    }
}

/// How much one aim counts beside the others.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Importance(pub f64);

impl TryFrom<f64> for Importance {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let weight = (0.0..=1000.0).contains(&number).then_some(Self(number));
        weight.ok_or_else(|| format!("{number} is out of range. Give a weight from 0 to 1000."))
    }
}

/// A point on a scale from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(try_from = "f64")]
pub struct Score(pub f64);

impl TryFrom<f64> for Score {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let score = (0.0..=1.0).contains(&number).then_some(Self(number));
        score.ok_or_else(|| format!("{number} is out of range. Give a score from 0 to 1."))
    }
}

/// A business tag. Tags are compared without regard to ASCII case.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Tag(pub String);

impl TryFrom<String> for Tag {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let tag = (!text.trim().is_empty() && !text.contains(',')).then(|| Self(text.trim().to_ascii_lowercase()));
        tag.ok_or_else(|| format!("`{text}` is not one tag. Write several as a list, as in [payments, vip]."))
    }
}
