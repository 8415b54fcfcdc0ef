//! How a provider's instances are found and checked.

use std::num::{NonZeroU8, NonZeroU32};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{ConfigError, Interval, Percent, ProviderConfig, Switch};

/// Each address of the host in `url` is an instance.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Discover {
    pub every: Interval,
    /// For each URL.
    pub max_instances: NonZeroU8,
}

impl Default for Discover {
    fn default() -> Self {
        Self { every: Interval::seconds(5), max_instances: NonZeroU8::MIN.saturating_add(63) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HealthCheck {
    /// As a client would send it: `/v1` stands for the base URL.
    pub path: String,
    pub every: Interval,
    pub timeout: Interval,
    /// In a row.
    pub failures: NonZeroU32,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self {
            path: "/v1/models".into(),
            every: Interval::seconds(5),
            timeout: Interval::seconds(2),
            failures: NonZeroU32::MIN.saturating_add(1),
        }
    }
}

/// The share of a provider's own rate limit below which it is avoided.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Headroom(pub Percent);

impl Default for Headroom {
    fn default() -> Self {
        Self(Percent(0.05))
    }
}

/// Reads settings that are off until they are named: `on`, `off`, or a map.
pub(super) fn opt_in<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<Option<T>, D::Error> {
    Switch::deserialize(from).map(|switch| switch.0)
}

impl ProviderConfig {
    pub(super) fn check_discovery(&self) -> Result<(), ConfigError> {
        let check = self.health_check.as_ref();
        let mut periods =
            self.discover.map(|discover| discover.every).into_iter().chain(check.map(|check| check.every));
        if periods.any(|every| every.0 < Duration::from_millis(10)) {
            return Err(self.place.error("`every` is too short. Give 10ms or more, such as 5s."));
        }
        if check.is_some_and(|check| check.timeout.0.is_zero()) {
            return Err(self.place.error("a health check's `timeout` cannot be zero. Give a time such as 2s."));
        }
        let is_path = |path: &str| path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic());
        match check.filter(|check| !is_path(&check.path)) {
            Some(check) => Err(self.place.error(format!("`{}` is not a path. Write one such as /health.", check.path))),
            None => Ok(()),
        }
    }
}
