//! `redis`: where the hosts of a fleet meet.

use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::{Position, Url};

use super::{FilePath, Interval, List, Place, Secret, Shape};

#[derive(Debug)]
pub struct RedisConfig {
    pub topology: Topology,
    /// These two take the place of any in a URL. A sentinel's own stay in its URL.
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// Trusted in place of the system's roots.
    pub ca: Option<FilePath>,
    /// A client certificate, and its key.
    pub identity: Option<(FilePath, FilePath)>,
    /// Starts every key. Hosts with the same prefix are one fleet.
    pub prefix: String,
    pub timeout: Duration,
    /// How long a silent host keeps what it has reserved.
    pub lease: Duration,
    /// The fewest hosts that limits are divided among in an outage.
    pub hosts: NonZeroU32,
    pub on_outage: OnOutage,
    pub place: Place,
}

#[derive(Debug)]
pub enum Topology {
    Single(RedisUrl),
    Sentinel(SentinelConfig),
    Cluster(List<RedisUrl>),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SentinelConfig {
    pub urls: List<RedisUrl>,
    pub master: String,
    #[serde(default)]
    pub database: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnOutage {
    /// Each host carries on with its share of each limit.
    #[default]
    Share,
    Refuse,
}

impl Topology {
    pub fn urls(&self) -> &[RedisUrl] {
        match self {
            Self::Single(url) => std::slice::from_ref(url),
            Self::Sentinel(SentinelConfig { urls, .. }) | Self::Cluster(urls) => urls,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Written {
    url: Option<RedisUrl>,
    sentinel: Option<SentinelConfig>,
    cluster: Option<List<RedisUrl>>,
    username: Option<String>,
    password: Option<Secret>,
    ca: Option<FilePath>,
    cert: Option<FilePath>,
    key: Option<FilePath>,
    prefix: Option<String>,
    timeout: Option<Interval>,
    lease: Option<Interval>,
    hosts: Option<NonZeroU32>,
    on_outage: OnOutage,
}

impl<'de> Deserialize<'de> for RedisConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = match Shape::here() {
            Shape::Map => Written::deserialize(deserializer)?,
            _ => Written { url: Some(RedisUrl::deserialize(deserializer)?), ..Written::default() },
        };
        written.check().map_err(Error::custom)
    }
}

impl Written {
    fn check(self) -> Result<RedisConfig, &'static str> {
        let topology = match (self.url, self.sentinel, self.cluster) {
            (Some(url), None, None) => Topology::Single(url),
            (None, Some(sentinel), None) => Topology::Sentinel(sentinel),
            (None, None, Some(urls)) => Topology::Cluster(urls),
            _ => return Err("`redis` needs exactly one of `url`, `sentinel` and `cluster`. Give one of them."),
        };
        let tls = topology.urls().first().ok_or("the list of Redis URLs is empty. Add one.")?.is_tls();
        if topology.urls().iter().any(|url| url.is_tls() != tls) {
            return Err("some of these URLs use TLS and some do not. Start them all with rediss:// or with redis://");
        }
        if self.cert.is_some() != self.key.is_some() {
            return Err("a client certificate needs both `cert` and `key`. Give both.");
        }
        if !tls && (self.ca.is_some() || self.cert.is_some()) {
            return Err("certificates are set, but redis:// does not use TLS. Start the URL with rediss://");
        }
        let prefix = self.prefix.unwrap_or_else(|| "tokenweir".into());
        if prefix.is_empty() || !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return Err("`prefix` must be a name. Use letters, digits, dashes, dots and underscores.");
        }
        let timeout = self.timeout.map_or(Duration::from_millis(500), |timeout| timeout.0);
        let lease = self.lease.map_or(Duration::from_secs(15), |lease| lease.0);
        if timeout.is_zero() || lease < Duration::from_secs(1) {
            return Err("`timeout` must be above zero, and `lease` at least 1s. Try 500ms and 15s.");
        }
        Ok(RedisConfig {
            topology,
            username: self.username,
            password: self.password,
            ca: self.ca,
            identity: self.cert.zip(self.key),
            prefix,
            timeout,
            lease,
            hosts: self.hosts.unwrap_or(NonZeroU32::MIN),
            on_outage: self.on_outage,
            place: Place::here(),
        })
    }
}

/// It may hold a password, so it shows only its host and port.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Secret")]
pub struct RedisUrl(Url);

impl RedisUrl {
    pub fn expose(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme() == "rediss"
    }
}

impl TryFrom<Secret> for RedisUrl {
    type Error = &'static str;

    fn try_from(text: Secret) -> Result<Self, Self::Error> {
        let is_sound = |url: &Url| {
            let database = url[Position::BeforePath..].trim_start_matches('/');
            matches!(url.scheme(), "redis" | "rediss")
                && url.has_host()
                && (database.is_empty() || database.parse::<u16>().is_ok())
        };
        Url::parse(text.expose()).ok().filter(is_sound).map(Self).ok_or(
            "this is not a Redis URL. Write one such as redis://127.0.0.1:6379, or rediss:// for TLS. A password \
             with punctuation can go under `password`.",
        )
    }
}

impl fmt::Debug for RedisUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0[Position::BeforeHost..Position::AfterPort])
    }
}
