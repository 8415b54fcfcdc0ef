//! `tenants`: who may call, and how much.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use ring::digest::{SHA256, digest};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    BudgetConfig, Downgrade, EndUserLimits, FilePath, Interval, List, Located, Place, Priority, Rate, RequestCap,
    Secret, Shape, Tag,
};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TenantConfig {
    pub keys: List<KeyConfig>,
    /// Globs over the models that the tenant may ask for. All, when absent.
    pub models: Option<List<String>>,
    /// The providers that its calls may reach. All, when absent.
    pub providers: Option<List<Located<String>>>,
    pub priority: Priority,
    /// When false, its cache entries stay out of Redis.
    pub share_cache: Option<bool>,
    pub limits: TenantLimitsConfig,
    /// Business tags that all its calls carry, for routes' conditions.
    pub tags: List<Tag>,
    #[serde(skip)]
    pub place: Place,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RateLimits {
    pub requests: Option<Rate>,
    pub tokens: Option<Rate>,
    pub concurrency: Option<NonZeroU32>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TenantLimitsConfig {
    pub requests: Option<Rate>,
    pub tokens: Option<Rate>,
    /// The capacity of the one bucket above. With both, each states its own.
    pub burst: Option<NonZeroU64>,
    pub concurrency: Option<NonZeroU32>,
    /// Further limits, each shared by the models that its glob matches.
    pub models: BTreeMap<String, RateLimits>,
    pub end_users: Option<EndUserLimits>,
    pub max_wait: Interval,
    /// When false, what would be refused is only logged.
    pub enforce: bool,
    /// The output that is reserved for a call that sends no cap.
    pub assumed_output: u32,
    pub budget: List<BudgetConfig>,
    pub downgrade: Option<Downgrade>,
    pub max_output_tokens: Option<RequestCap>,
    pub max_prompt_tokens: Option<RequestCap>,
}

impl Default for TenantLimitsConfig {
    fn default() -> Self {
        Self {
            requests: None,
            tokens: None,
            burst: None,
            concurrency: None,
            models: BTreeMap::new(),
            end_users: None,
            max_wait: Interval::seconds(3),
            enforce: true,
            assumed_output: 1024,
            budget: List::default(),
            downgrade: None,
            max_output_tokens: None,
            max_prompt_tokens: None,
        }
    }
}

impl TenantLimitsConfig {
    /// The limits on all of the tenant's calls together.
    pub fn overall(&self) -> RateLimits {
        let with_burst = |rate: Option<Rate>| rate.map(|rate| Rate { burst: self.burst.unwrap_or(rate.burst), ..rate });
        RateLimits {
            requests: with_burst(self.requests),
            tokens: with_burst(self.tokens),
            concurrency: self.concurrency,
        }
    }
}

/// The SHA-256 of a key. Keys are held in no other form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyHash(pub [u8; 32]);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        Self(digest(&SHA256, key).as_ref().try_into().unwrap_or_default())
    }

    /// From a key, or from its hash written as `sha256:HEX`.
    pub fn from_secret(secret: &Secret) -> Result<Self, &'static str> {
        match secret.expose() {
            hash if hash.starts_with("sha256:") => hash.parse(),
            key => Ok(Self::of(key.as_bytes())),
        }
    }

    /// What names the key in lists and in the audit line.
    pub fn id(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl FromStr for KeyHash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut hash = [0; 32];
        let decoded = text.strip_prefix("sha256:").and_then(|digits| hex::decode_to_slice(digits, &mut hash).ok());
        decoded.map(|()| Self(hash)).ok_or(
            "`sha256:` must be followed by 64 hexadecimal digits. `tokenweir key new` prints a key and its hash.",
        )
    }
}

impl Serialize for KeyHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for KeyHash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(Error::custom)
    }
}

impl fmt::Display for KeyHash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "sha256:{}", hex::encode(self.0))
    }
}

/// A key alone, or `{ name, key, expires, budget }`.
#[derive(Debug)]
pub struct KeyConfig {
    pub name: Option<String>,
    pub hash: KeyHash,
    pub expires: Option<Timestamp>,
    pub budget: List<BudgetConfig>,
    pub place: Place,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct LongKey {
    name: Option<String>,
    key: Option<Secret>,
    file: Option<FilePath>,
    expires: Option<Expiry>,
    budget: List<BudgetConfig>,
}

impl<'de> Deserialize<'de> for KeyConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let long = match Shape::here() {
            Shape::Map => LongKey::deserialize(deserializer)?,
            _ => LongKey { key: Some(Secret::deserialize(deserializer)?), ..LongKey::default() },
        };
        let secret = match (long.key, long.file) {
            (Some(secret), None) => secret,
            (None, Some(file)) => Secret::from_file(&file)?,
            _ => return Err(Error::custom("a key needs either `key` or `file`. Give one of them.")),
        };
        let hash = KeyHash::from_secret(&secret).map_err(Error::custom)?;
        Ok(Self {
            name: long.name,
            hash,
            budget: long.budget,
            expires: long.expires.map(|Expiry(at)| at),
            place: Place::here(),
        })
    }
}

/// A moment. A date alone, or a time with no offset, is in UTC.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Expiry(pub Timestamp);

impl TryFrom<String> for Expiry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let moment = text.parse().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?));
        moment
            .map(Self)
            .map_err(|_| format!("`{text}` is not a date. Write one such as 2027-06-01 or 2027-06-01T18:00:00+08:00."))
    }
}
