//! The configuration file: its types, and the checks that need nothing but the file. Data only.

mod balance;
mod budget;
mod cache;
mod canary;
mod discovery;
mod error;
mod jwt;
mod knowledge;
mod load;
mod plugin;
mod price;
mod priority;
mod provider;
mod queue;
mod redis;
mod route;
mod secret;
mod service;
mod tenant;
mod tracing;
mod units;
mod validate;
mod vendor;
mod yaml;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

pub use balance::{AdaptiveConfig, Affinity, Balance, Factor, LatencyConfig, Percent, PrefixConfig, Score, Tag};
pub use budget::{BudgetConfig, BudgetShare, CalendarUnit, Downgrade, LedgerConfig, RequestCap};
pub use cache::*;
pub use canary::CanaryConfig;
pub use discovery::{Discover, Headroom, HealthCheck};
pub use error::{ConfigError, Located, Place, suggest};
pub use jwt::{JwksSource, JwtConfig};
pub use knowledge::{KnowledgeConfig, KnowledgeModel, KnowledgeReranker};
pub use load::read_text;
pub use plugin::{OnError, PluginConfig};
pub use price::{PriceConfig, PriceListConfig};
pub use priority::Priority;
pub use provider::{Ejection, HttpVersion, ProviderConfig, ProviderUrl};
pub use queue::{Concurrency, EndUserLimits, QueueConfig, Reserve};
pub use redis::{OnOutage, RedisConfig, RedisUrl, SentinelConfig, Topology};
pub use route::{RouteConfig, TargetConfig, Timeouts, When, has_one_star};
pub use secret::Secret;
use serde::{Deserialize, Deserializer};
pub use service::Degrade;
pub use tenant::{Expiry, KeyConfig, KeyHash, RateLimits, TenantConfig, TenantLimitsConfig};
pub use tracing::{CaptureConfig, Tracing, TracingConfig};
pub use units::{Address, FilePath, Header, Interval, List, Rate, Size, Switch};
pub use vendor::{Api, AwsCredentials, ProviderKind};
pub use yaml::{JsonText, Shape, json_schema};
pub(crate) use yaml::{Node, Value};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub listen: Located<Address>,
    pub tls: Option<TlsConfig>,
    pub admin: Option<AdminConfig>,
    pub threads: Option<NonZeroUsize>,
    pub state_dir: Option<FilePath>,
    pub access_log: AccessLogTarget,
    pub tracing: Tracing,
    /// Shared by all that routes capture.
    pub capture_memory: Size,
    /// Shares limits and more between hosts.
    pub redis: Option<RedisConfig>,
    /// Lets callers with no key spend a provider key from beyond loopback.
    pub anonymous: bool,
    pub cors: Option<CorsConfig>,
    pub max_body: Size,
    /// Shared by all request bodies that are in memory at once.
    pub body_memory: Option<Size>,
    /// The time that a body gets, before what it earns by arriving.
    pub body_timeout: Interval,
    /// The most that one event, or one plain answer, may hold.
    pub max_answer: Size,
    pub heartbeat: Located<Interval>,
    /// How long a stream's header waits for the first content.
    pub hold_header: Interval,
    pub cache: CacheLimits,
    /// How long open requests get to finish when the process is stopped or replaced.
    pub drain_timeout: Interval,
    pub degrade: Switch<Degrade>,
    #[serde(skip)]
    pub fixed: Vec<service::Fixed>,
    pub providers: BTreeMap<String, ProviderConfig>,
    /// For every route, ahead of its own.
    pub plugins: Vec<PluginConfig>,
    pub knowledge: BTreeMap<String, KnowledgeConfig>,
    pub routes: Vec<RouteConfig>,
    pub tenants: BTreeMap<String, TenantConfig>,
    /// By model, or by `provider/model`. The model may be a glob.
    pub prices: BTreeMap<String, Located<PriceConfig>>,
    pub price_list: Option<PriceListConfig>,
    pub ledger: Switch<LedgerConfig>,
    pub queue: QueueConfig,
    pub jwt: List<JwtConfig>,
    /// Other files that hold parts of this one. They are merged in before anything else is read.
    pub include: List<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: Located::new(Address(SocketAddr::from(([127, 0, 0, 1], 8080)))),
            tls: None,
            admin: None,
            threads: None,
            state_dir: None,
            access_log: AccessLogTarget::Stdout,
            tracing: Tracing::default(),
            capture_memory: Size::mebibytes(64),
            redis: None,
            anonymous: false,
            cors: None,
            max_body: Size::mebibytes(64),
            body_memory: None,
            body_timeout: Interval::seconds(10),
            max_answer: Size::mebibytes(256),
            heartbeat: Located::new(Interval::seconds(15)),
            hold_header: Interval::seconds(50),
            cache: CacheLimits::default(),
            drain_timeout: Interval::seconds(600),
            degrade: Switch::default(),
            fixed: Vec::new(),
            providers: BTreeMap::new(),
            plugins: Vec::new(),
            knowledge: BTreeMap::new(),
            routes: Vec::new(),
            tenants: BTreeMap::new(),
            prices: BTreeMap::new(),
            price_list: None,
            ledger: Switch::default(),
            queue: QueueConfig::default(),
            jwt: List::default(),
            include: List::default(),
        }
    }
}

/// Whose credential reaches the provider, and so who may do what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// No tenants and no provider key: the client's own credential is forwarded, and every path passes through.
    Forwarding,
    /// A provider key, but no tenants: whoever can connect may spend it.
    Anonymous,
    Tenants,
}

impl Config {
    pub fn mode(&self) -> Mode {
        if !self.tenants.is_empty() {
            Mode::Tenants
        } else if self.providers.values().any(ProviderConfig::has_credential) {
            Mode::Anonymous
        } else {
            Mode::Forwarding
        }
    }

    /// The largest body that can be held: one that is over the shared budget could never be.
    pub fn max_body(&self) -> Size {
        Size(self.max_body.0.min(self.body_memory()))
    }

    pub fn body_memory(&self) -> usize {
        self.body_memory.map_or(Size::mebibytes(512).0.max(self.max_body.0), |size| size.0)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    pub cert: Located<FilePath>,
    pub key: Located<FilePath>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdminConfig {
    #[serde(default = "default_admin_address")]
    pub listen: Located<Address>,
    pub key: Option<Secret>,
}

fn default_admin_address() -> Located<Address> {
    Located::new(Address(SocketAddr::from(([127, 0, 0, 1], 9090))))
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CorsConfig {
    pub origins: Located<List<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessLogTarget {
    Stdout,
    Off,
    File(PathBuf),
}

impl<'de> Deserialize<'de> for AccessLogTarget {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(match text.to_ascii_lowercase().as_str() {
            "stdout" | "on" | "true" => Self::Stdout,
            "off" | "false" => Self::Off,
            _ => Self::File(Place::here().resolve(&text)),
        })
    }
}

#[cfg(test)]
mod tests;
