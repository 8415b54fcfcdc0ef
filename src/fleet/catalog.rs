//! The shared limits that a configuration sets.

use std::num::NonZeroU32;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use wildmatch::WildMatch;

use super::limit::{Limit, Rule};
use super::link::name;
use crate::config::{Config, Priority, ProviderConfig, RateLimits, TenantConfig, TenantLimitsConfig};

/// In the order of the configuration's names, which is what the ids of tenants and providers count.
pub struct Catalog {
    pub tenants: Vec<TenantLimits>,
    pub providers: Vec<ProviderLimits>,
}

pub struct ProviderLimits {
    urgent: LimitSet,
    /// The same, and the part of the provider's window that the other priorities may fill.
    ordinary: LimitSet,
}

pub struct TenantLimits {
    name: String,
    each_end_user: Option<RateLimits>,
    pub own: LimitSet,
    pub by_model: Vec<(WildMatch, LimitSet)>,
    pub enforced: bool,
}

/// The limits of one owner.
#[derive(Default)]
pub struct LimitSet(pub Vec<Arc<Limit>>);

impl Catalog {
    pub fn new(config: &Config) -> Self {
        let providers = config.providers.iter().map(|(name, provider)| ProviderLimits::new(name, provider, config));
        Self {
            tenants: config.tenants.iter().map(|(name, tenant)| TenantLimits::new(name, &tenant.limits)).collect(),
            providers: providers.collect(),
        }
    }

    pub fn limits(&self) -> impl Iterator<Item = &Arc<Limit>> {
        let by_model = self.tenants.iter().flat_map(|tenant| &tenant.by_model).map(|(_, set)| set);
        let providers = self.providers.iter().map(|provider| &provider.ordinary);
        let sets = self.tenants.iter().map(|tenant| &tenant.own).chain(by_model).chain(providers);
        sets.flat_map(|set| &set.0)
    }
}

impl ProviderLimits {
    fn new(name: &str, provider: &ProviderConfig, config: &Config) -> Self {
        let concurrency = provider.concurrency.map(|window| window.max).or(provider.limits.concurrency);
        let owner = format!("the provider `{name}`");
        let urgent = LimitSet::new(&["provider", name], owner.clone(), RateLimits { concurrency, ..provider.limits });

        let reaches = |tenant: &TenantConfig| {
            tenant.providers.as_ref().is_none_or(|names| names.iter().any(|listed| listed.value == name))
        };
        let keeps_reserve = config.tenants.values().any(|tenant| tenant.priority.is_urgent() && reaches(tenant));
        let window = concurrency.filter(|_| keeps_reserve);
        let concurrency = window.and_then(|window| NonZeroU32::new(config.queue.reserve.leaves(window.get())));
        let part = LimitSet::new(&["ordinary", name], owner, RateLimits { concurrency, ..RateLimits::default() });
        Self { ordinary: LimitSet([part.0, urgent.0.clone()].concat()), urgent }
    }

    pub fn at(&self, priority: Priority) -> &LimitSet {
        if priority.is_urgent() { &self.urgent } else { &self.ordinary }
    }
}

impl TenantLimits {
    fn new(name: &str, config: &TenantLimitsConfig) -> Self {
        let by_model = config.models.iter().map(|(glob, limits)| {
            let owner = format!("the tenant `{name}` on `{glob}`");
            (WildMatch::new(glob), LimitSet::new(&["model", name, glob], owner, *limits))
        });
        Self {
            own: LimitSet::new(&["tenant", name], format!("the tenant `{name}`"), config.overall()),
            by_model: by_model.collect(),
            enforced: config.enforce,
            name: name.into(),
            each_end_user: config.end_users.map(|limits| limits.each()),
        }
    }

    /// Redis gets a digest of the user's name, which may be an address, and which the client chooses.
    pub fn of_end_user(&self, user: Option<&str>) -> LimitSet {
        let Some((user, limits)) = user.zip(self.each_end_user) else { return LimitSet::default() };
        let digest = hex::encode(&digest(&SHA256, user.as_bytes()).as_ref()[..16]);
        LimitSet::new(&["user", &self.name, &digest], format!("each end user of the tenant `{}`", self.name), limits)
    }
}

impl LimitSet {
    fn new(path: &[&str], owner: String, limits: RateLimits) -> Self {
        let (path, owner) = (name(path), Arc::<str>::from(owner));
        let rules = [
            limits.concurrency.map(|slots| ("concurrency", Rule::Slots(slots.get()))),
            limits.tokens.map(|rate| ("tokens", Rule::Tokens(rate))),
            limits.requests.map(|rate| ("requests", Rule::Requests(rate))),
        ];
        let limit =
            |(kind, rule)| Arc::new(Limit { name: format!("{kind}:{path}").into(), owner: owner.clone(), rule });
        Self(rules.into_iter().flatten().map(limit).collect())
    }

    pub fn has(&self, limit: &Arc<Limit>) -> bool {
        self.0.iter().any(|own| Arc::ptr_eq(own, limit))
    }
}
