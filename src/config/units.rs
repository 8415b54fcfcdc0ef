//! Small values with units, as people write them.

use std::fmt::{self, Display};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU64;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderName;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Place, Shape};

/// A length of time: `250ms`, `5s`, `10m`, `24h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Interval(pub Duration);

impl Interval {
    /// Anything shorter can be added to a clock without overflow.
    const MAX: Duration = Duration::from_secs(10 * 366 * 86_400);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = humantime::parse_duration(text.trim()).ok().filter(|duration| *duration <= Self::MAX);
        parsed.map(Self).ok_or_else(|| {
            format!("`{text}` is not a length of time up to ten years. Give a unit, as in 250ms, 5s, 10m or 24h.")
        })
    }
}

impl Display for Interval {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(out)
    }
}

/// A number of bytes: `4096`, `512KiB`, `64MiB`, `1GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub usize);

impl Size {
    pub const fn mebibytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(|letter: char| letter.is_alphabetic()).unwrap_or(text.len()));
        let unit = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => Some(1.0),
            "kb" => Some(1e3),
            "mb" => Some(1e6),
            "gb" => Some(1e9),
            "k" | "ki" | "kib" => Some(1024.0),
            "m" | "mi" | "mib" => Some(1024.0 * 1024.0),
            "g" | "gi" | "gib" => Some(1024.0 * 1024.0 * 1024.0),
            _ => None,
        };
        match (number.trim().replace('_', "").parse::<f64>(), unit) {
            (Ok(number), Some(unit)) if (1.0..1e15).contains(&(number * unit)) => Ok(Self((number * unit) as usize)),
            _ => Err(format!("`{text}` is not a size. Write one such as 4096, 512KiB or 64MiB.")),
        }
    }
}

impl Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes.is_multiple_of(1 << 20) => write!(out, "{} MiB ({bytes} bytes)", bytes >> 20),
            bytes => write!(out, "{bytes} bytes"),
        }
    }
}

/// A bucket's refill and capacity: `600/min`, or `{ rate: 600/min, burst: 50 }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub amount: NonZeroU64,
    pub period: Duration,
    /// The capacity: one period's worth unless it was set.
    pub burst: NonZeroU64,
}

impl std::str::FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (amount, period) = text.split_once('/')?;
            let amount = amount.trim().replace('_', "").parse().ok()?;
            let period = period.trim();
            let one = if period.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "1" };
            let Interval(period) = format!("{one}{period}").try_into().ok()?;
            (!period.is_zero()).then_some(Self { amount, period, burst: amount })
        };
        parse().ok_or_else(|| {
            format!(
                "`{text}` is not a rate. Write a whole number above zero and a period, as in 10/s, 600/min or 5000/day."
            )
        })
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct WithBurst {
            rate: Rate,
            burst: Option<NonZeroU64>,
        }
        if Shape::here() != Shape::Map {
            return String::deserialize(deserializer)?.parse().map_err(Error::custom);
        }
        let WithBurst { rate, burst } = WithBurst::deserialize(deserializer)?;
        Ok(Self { burst: burst.unwrap_or(rate.burst), ..rate })
    }
}

impl Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = Interval(self.period).to_string();
        let period = match period.as_str() {
            "1s" => "s",
            "1m" => "min",
            "1h" => "hour",
            "1day" => "day",
            other => other,
        };
        write!(out, "{}/{period}", self.amount)?;
        if self.burst == self.amount { Ok(()) } else { write!(out, " (burst {})", self.burst) }
    }
}

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        found
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not an address. Write a host and a port, as in 127.0.0.1:8080."))
    }
}

/// The name of an HTTP header.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Header(pub HeaderName);

impl TryFrom<String> for Header {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not a header name. Use letters, digits and dashes."))
    }
}

/// A path; a relative one starts at the file that names it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct FilePath(pub PathBuf);

impl From<String> for FilePath {
    fn from(text: String) -> Self {
        Self(Place::here().resolve(&text))
    }
}

/// A list, in which a single item needs no brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Shape::here() {
            Shape::List => Vec::deserialize(deserializer).map(Self),
            _ => T::deserialize(deserializer).map(|item| Self(vec![item])),
        }
    }
}

/// Settings that are on by default, and that `off` turns off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch<T>(pub Option<T>);

impl<T: Default> Default for Switch<T> {
    fn default() -> Self {
        Self(Some(T::default()))
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Shape::here() {
            Shape::Map => T::deserialize(deserializer).map(|settings| Self(Some(settings))),
            _ => bool::deserialize(deserializer).map(|on| Self(on.then(T::default))),
        }
    }
}
