//! What tenants and keys may spend, and where spending is recorded.

use std::fmt::{self, Display};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::str::FromStr;

use http::HeaderName;
use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Config, Header, Located, Place, Shape};
use crate::money::Usd;

/// `50/day`, or `{ limit: 50/day, zone: Asia/Shanghai, warn_at: 80% }`.
#[derive(Clone, Debug)]
pub struct BudgetConfig {
    pub limit: Usd,
    pub per: CalendarUnit,
    pub zone: TimeZone,
    pub warn_at: BudgetShare,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CalendarUnit {
    Hour,
    Day,
    Month,
}

impl CalendarUnit {
    pub fn label(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
        }
    }
}

impl FromStr for BudgetConfig {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a budget. Write US dollars per hour, day or month, as in 50/day.");
        let (limit, per) = text.split_once('/').ok_or_else(wrong)?;
        let per = match per.trim().to_ascii_lowercase().as_str() {
            "hour" | "h" => CalendarUnit::Hour,
            "day" | "d" => CalendarUnit::Day,
            "month" => CalendarUnit::Month,
            _ => return Err(wrong()),
        };
        let limit = limit.parse().map_err(|_| wrong())?;
        Ok(Self { limit, per, zone: TimeZone::UTC, warn_at: BudgetShare(80), place: Place::here() })
    }
}

impl<'de> Deserialize<'de> for BudgetConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Long {
            limit: BudgetConfig,
            zone: Option<String>,
            warn_at: Option<BudgetShare>,
        }
        if Shape::here() != Shape::Map {
            return String::deserialize(deserializer)?.parse().map_err(Error::custom);
        }
        let Long { limit, zone, warn_at } = Long::deserialize(deserializer)?;
        let zone = zone.map_or(Ok(TimeZone::UTC), |name| {
            TimeZone::get(&name).map_err(|_| {
                Error::custom(format!(
                    "this system knows no time zone `{name}`. Write a name such as Asia/Shanghai, and install tzdata."
                ))
            })
        })?;
        Ok(Self { zone, warn_at: warn_at.unwrap_or(limit.warn_at), ..limit })
    }
}

impl Display for BudgetConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "${}/{}", self.limit, self.per.label())
    }
}

/// A part of a budget: `80%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BudgetShare(u8);

impl BudgetShare {
    pub fn of(self, limit: Usd) -> Usd {
        limit.scaled(self.0.into(), 100)
    }
}

impl Display for BudgetShare {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}%", self.0)
    }
}

impl TryFrom<String> for BudgetShare {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let share = percent.filter(|percent| (1..=100).contains(percent)).map(Self);
        share.ok_or_else(|| format!("`{text}` is not a share. Write a whole percentage from 1% to 100%."))
    }
}

/// The route that a tenant drops to once this much of a budget is gone.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Downgrade {
    pub at: BudgetShare,
    pub route: Located<String>,
}

/// A cap on one request's tokens: `4000`, or `{ limit: 4000, route: cheap }`.
#[derive(Clone, Debug)]
pub struct RequestCap {
    pub limit: NonZeroU64,
    /// Where a larger request goes. Without it, the request is refused.
    pub route: Option<Located<String>>,
}

impl<'de> Deserialize<'de> for RequestCap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Long {
            limit: NonZeroU64,
            route: Option<Located<String>>,
        }
        match Shape::here() {
            Shape::Map => Long::deserialize(deserializer).map(|Long { limit, route }| Self { limit, route }),
            _ => NonZeroU64::deserialize(deserializer).map(|limit| Self { limit, route: None }),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LedgerConfig {
    /// The request header that names the calling agent.
    pub agent_header: Header,
}

impl Default for LedgerConfig {
    fn default() -> Self {
        Self { agent_header: Header(HeaderName::from_static("x-tokenweir-agent")) }
    }
}

impl Config {
    /// Every budget, with its tenant's name and, if it is a key's, that key's name.
    pub fn budgets(&self) -> impl Iterator<Item = (&str, Option<&str>, &BudgetConfig)> {
        self.tenants.iter().flat_map(|(name, tenant)| {
            let of_keys =
                tenant.keys.iter().flat_map(|key| key.budget.iter().map(|budget| (key.name.as_deref(), budget)));
            let all = tenant.limits.budget.iter().map(|budget| (None, budget)).chain(of_keys);
            all.map(|(key, budget)| (name.as_str(), key, budget))
        })
    }

    /// `state_dir`, or else the service's state folder, or else the user's.
    pub fn state_folder(&self) -> Option<PathBuf> {
        self.state_dir.as_ref().map(|folder| folder.0.clone()).or_else(|| {
            let of_service = std::env::var_os("STATE_DIRECTORY").filter(|folders| !folders.is_empty());
            of_service
                .and_then(|folders| std::env::split_paths(&folders).next())
                .or_else(|| Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("tokenweir")))
        })
    }
}
