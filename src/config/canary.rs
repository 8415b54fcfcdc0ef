//! `canary`: a target on trial.

use std::num::NonZeroU16;

use serde::Deserialize;

use super::{Balance, Config, ConfigError, Factor, Located, Percent, RouteConfig, TargetConfig};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CanaryConfig {
    pub target: TargetConfig,
    /// Of conversations.
    pub share: Located<Percent>,
    /// The canary gets copies, and no client sees its answers.
    #[serde(default)]
    pub mirror: bool,
    /// A call is slow when it takes this many times the stable targets' usual time.
    #[serde(default = "default_slow_factor")]
    pub slow_factor: Factor,
    /// Copies in flight at once.
    #[serde(default = "default_max_mirrored")]
    pub max_mirrored: NonZeroU16,
}

fn default_slow_factor() -> Factor {
    Factor(2.0)
}

fn default_max_mirrored() -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add(31)
}

impl Config {
    /// Checks a route's `balance`, `canary` and conditions on complexity.
    pub(super) fn check_choice(&self, route: &RouteConfig) -> Result<(), ConfigError> {
        if route.model.is_none() && (route.canary.is_some() || route.balance != Balance::Weighted) {
            return Err(route.place.error("a route with `paths` is passed through unread, so it can have neither `balance` nor `canary`. Remove them."));
        }
        if route.when.min_complexity.zip(route.when.max_complexity).is_some_and(|(least, most)| least > most) {
            return Err(route
                .place
                .error("`min_complexity` is above `max_complexity`, so nothing matches. Swap them."));
        }
        let Some(canary) = &route.canary else { return Ok(()) };
        let provider = &canary.target.provider;
        if canary.target.weight.is_some() {
            return Err(provider.place.error("a canary's traffic is set by `share`. Remove its `weight`."));
        }
        if !canary.mirror && canary.share.0 > 0.9 {
            return Err(canary.share.place.error(
                "a canary needs stable traffic to be compared with. Give it 90% at most, or move it to `targets`.",
            ));
        }
        let is_limited = self.providers.get(&provider.value).is_some_and(|provider| {
            let limits = provider.all_limits();
            limits.requests.is_some() || limits.tokens.is_some() || limits.concurrency.is_some()
        });
        let mut serving = self.routes.iter().flat_map(|route| {
            let tried = route.canary.iter().filter(|canary| !canary.mirror).map(|canary| &canary.target);
            route.targets.iter().chain(route.fallback.iter()).chain(tried)
        });
        if canary.mirror && is_limited && serving.any(|target| target.provider.value == provider.value) {
            return Err(provider.place.error(format!(
                "copies would use up the limits of `{}`, and make clients wait. Declare the provider again under \
                 another name, with limits of its own, and mirror to that.",
                provider.value
            )));
        }
        Ok(())
    }
}
