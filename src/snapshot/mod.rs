//! Compiles a configuration into routes, tenants and providers. A request keeps the snapshot that it started with.

mod cors;
mod pool;

use std::sync::Arc;

pub use cors::BrowserPolicy;
pub use pool::Pool;

use crate::cache;
use crate::call::Caller;
use crate::config::{Config, ConfigError, Mode, Priority, TenantConfig};
use crate::fleet::Catalog;
use crate::limits::{PriceBook, ProviderLimiter, Quotas, SpendingRules, TenantLimits, check_prices};
use crate::plugin::Chains;
use crate::routing::{Memory, ProviderHealth, ProviderId, Route, RouteTable};
use crate::tenant::{Access, Keyring};
use crate::upstream;

pub struct Snapshot {
    pub config: Config,
    pub mode: Mode,
    pub browsers: BrowserPolicy,
    pub keyring: Keyring,
    pub routes: RouteTable,
    pub shared_limits: Option<Catalog>,
    pub plugins: Chains,
    pub prices: Arc<PriceBook>,
    /// In the order of the configuration's names, which is what their ids count.
    providers: Vec<Provider>,
    tenants: Vec<Tenant>,
    /// In the order of the routes.
    caches: Vec<Option<Arc<cache::Policy>>>,
}

/// What each stage holds for one provider.
pub struct Provider {
    pub upstream: Arc<upstream::Provider>,
    pub health: Arc<ProviderHealth>,
    pub limiter: Option<Arc<ProviderLimiter>>,
}

/// What each stage holds for one tenant.
pub struct Tenant {
    pub access: Access,
    pub priority: Priority,
    pub limits: TenantLimits,
    pub spending: Option<Box<SpendingRules>>,
}

impl Snapshot {
    /// What routing has learnt under the same names comes from `memory`.
    pub fn compile(config: Config, memory: &Memory) -> Result<Self, ConfigError> {
        let mode = config.mode();
        let providers = compile_providers(&config, memory, mode)?;
        let find = |name: &str| {
            let position = providers.binary_search_by(|provider| (*provider.upstream.name).cmp(name)).ok()?;
            Some((ProviderId(position), providers[position].health.clone()))
        };
        let routes = RouteTable::compile(&config, find, memory);
        let mut tenants: Vec<_> = config.tenants.iter().map(|(name, tenant)| Tenant::new(name, tenant)).collect();
        if tenants.is_empty() {
            tenants.push(Tenant::new("", &TenantConfig::default()));
        }
        for (tenant, (name, stated)) in tenants.iter_mut().zip(&config.tenants) {
            tenant.spending = SpendingRules::new(name, stated, &config)?;
        }
        let prices = Arc::new(PriceBook::new(&config)?);
        check_prices(&config, &prices)?;
        let caches = routes.routes().map(|route| cache::Policy::compile(&config, route)).collect::<Result<_, _>>()?;
        Ok(Self {
            caches,
            mode,
            browsers: BrowserPolicy::new(&config),
            keyring: Keyring::new(&config)?,
            routes,
            shared_limits: config.redis.as_ref().map(|_| Catalog::new(&config)),
            plugins: Chains::compile(&config)?,
            prices,
            providers,
            tenants,
            config,
        })
    }

    /// Takes over, whole, the key sets and limiters that have not changed.
    pub fn inherit(&mut self, previous: &Self) {
        self.keyring.inherit(&previous.keyring);
        let earlier: foldhash::HashMap<_, _> = previous.config.tenants.keys().zip(&previous.tenants).collect();
        for (name, tenant) in self.config.tenants.keys().zip(&mut self.tenants) {
            earlier.get(name).inspect(|earlier| tenant.limits.inherit(&earlier.limits));
        }
        for limiter in self.providers.iter_mut().filter_map(|provider| provider.limiter.as_mut()) {
            let mut earlier = previous.providers.iter().filter_map(|provider| provider.limiter.as_ref());
            earlier.find(|earlier| earlier.name == limiter.name).inspect(|earlier| limiter.inherit(earlier));
        }
    }

    pub fn quotas(&self) -> Quotas {
        let providers = self.providers.iter().filter_map(|provider| provider.limiter.as_ref());
        Quotas::new(self.tenants.iter().map(|tenant| &tenant.limits), providers)
    }

    pub fn provider(&self, id: ProviderId) -> &Provider {
        &self.providers[id.0]
    }

    pub fn cache_policy(&self, route: &Route) -> Option<&Arc<cache::Policy>> {
        self.caches.get(route.index)?.as_ref()
    }

    pub fn providers(&self) -> &[Provider] {
        &self.providers
    }

    /// The caller must have been identified by this snapshot's keyring.
    pub fn tenant(&self, caller: &Caller) -> &Tenant {
        &self.tenants[caller.tenant.0]
    }
}

impl Tenant {
    fn new(name: &str, config: &TenantConfig) -> Self {
        Self {
            access: Access::new(config),
            spending: None,
            priority: config.priority,
            limits: TenantLimits::new(name, &config.limits),
        }
    }
}

fn compile_providers(config: &Config, memory: &Memory, mode: Mode) -> Result<Vec<Provider>, ConfigError> {
    let mut providers = Vec::new();
    for (name, provider) in &config.providers {
        let mut upstream = upstream::Provider::new(name, provider, config, mode)?;
        providers.push(Provider {
            health: Arc::new(pool::compile(&mut upstream, provider, memory)?),
            upstream: Arc::new(upstream),
            limiter: ProviderLimiter::new(name, provider, config),
        });
    }
    Ok(providers)
}
