//! `queue`, a provider's `concurrency`, and a tenant's `end_users`.

use std::num::NonZeroU32;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Interval, Rate, RateLimits, Shape};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct QueueConfig {
    /// The most calls that wait, for all providers together.
    pub size: usize,
    pub reserve: Reserve,
    /// How long a priority is passed over before it rises a step.
    pub aging: Interval,
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self { size: 4096, reserve: Reserve(30), aging: Interval(std::time::Duration::from_millis(500)) }
    }
}

/// The percentage of a provider's window that only priorities 1 and 2 may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Reserve(u8);

impl Reserve {
    /// The slots of `window` that the other priorities may hold. Never none.
    pub fn leaves(self, window: u32) -> u32 {
        let kept = (u64::from(window) * u64::from(self.0) + 50) / 100;
        window.saturating_sub(kept as u32).max(1)
    }
}

impl TryFrom<String> for Reserve {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let digits = text.strip_suffix('%').or(Some(text.as_str()).filter(|text| *text == "0"));
        let percent = digits.and_then(|digits| digits.trim().parse().ok()).filter(|percent| *percent < 100);
        percent.map(Self).ok_or_else(|| format!("`{text}` is not a share from 0% to 99%. Write one such as 30%."))
    }
}

/// A number, or `{ max, adaptive, min }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concurrency {
    pub max: NonZeroU32,
    /// The smallest window, if it adapts.
    pub adapts_down_to: Option<NonZeroU32>,
}

impl<'de> Deserialize<'de> for Concurrency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Long {
            max: NonZeroU32,
            #[serde(default)]
            adaptive: bool,
            min: Option<NonZeroU32>,
        }
        let Long { max, adaptive, min } = match Shape::here() {
            Shape::Map => Long::deserialize(deserializer)?,
            _ => Long { max: NonZeroU32::deserialize(deserializer)?, adaptive: false, min: None },
        };
        match min {
            Some(_) if !adaptive => Err(Error::custom("`min` is for a window that adapts. Add `adaptive: true`.")),
            Some(min) if min > max => Err(Error::custom("`min` is above `max`. Lower it.")),
            _ => {
                let min = min.unwrap_or(NonZeroU32::MIN.saturating_add(1).min(max));
                Ok(Self { max, adapts_down_to: adaptive.then_some(min) })
            }
        }
    }
}

/// The limits that each of a tenant's end users has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct EndUserLimits {
    pub requests: Option<Rate>,
    pub tokens: Option<Rate>,
    pub concurrency: Option<NonZeroU32>,
    /// Whether a call that names no end user is refused.
    pub required: bool,
}

impl EndUserLimits {
    pub fn each(&self) -> RateLimits {
        RateLimits { requests: self.requests, tokens: self.tokens, concurrency: self.concurrency }
    }
}
