//! All that a tenant's configuration says about spending, and the checks on it.

use wildmatch::WildMatch;

use super::{Need, Price, PriceBook, TenantBudgets};
use crate::config::{
    BudgetConfig, BudgetShare, Config, ConfigError, Located, RequestCap, RouteConfig, TargetConfig, TenantConfig,
    suggest,
};
use crate::money::Usd;
use crate::telemetry::Journal;
use crate::wire::{ApiError, Request};

pub struct SpendingRules {
    pub budgets: TenantBudgets,
    pub downgrade: Option<(BudgetShare, Detour)>,
    pub max_output: Option<Cap>,
    pub max_prompt: Option<Cap>,
    pub enforce: bool,
    /// The output that money is reserved for when a call sends no cap.
    uncapped_output: u64,
}

pub struct Cap {
    pub tokens: u64,
    pub detour: Option<Detour>,
}

/// A cheaper route.
pub struct Detour {
    /// Its position in the configuration.
    pub route: usize,
    /// The one model that the route takes, which a request that moves there is made to ask for.
    pub model: Option<String>,
}

/// Money that is overspent does not come back as a bucket's tokens do, so more is assumed than for those.
const UNCAPPED_OUTPUT: u32 = 4096;

impl SpendingRules {
    /// `None` for a tenant that has none.
    pub fn new(name: &str, tenant: &TenantConfig, config: &Config) -> Result<Option<Box<Self>>, ConfigError> {
        check_budgets(tenant, config)?;
        let limits = &tenant.limits;
        let cap = |cap: &RequestCap| {
            let detour = cap.route.as_ref().map(|route| Detour::new(route, config)).transpose()?;
            Ok::<_, ConfigError>(Cap { tokens: cap.limit.get(), detour })
        };
        let downgrade = limits.downgrade.as_ref();
        let rules = Self {
            budgets: TenantBudgets::new(name, tenant),
            downgrade: downgrade.map(|rule| Detour::new(&rule.route, config).map(|to| (rule.at, to))).transpose()?,
            max_output: limits.max_output_tokens.as_ref().map(cap).transpose()?,
            max_prompt: limits.max_prompt_tokens.as_ref().map(cap).transpose()?,
            enforce: limits.enforce,
            uncapped_output: limits.assumed_output.max(UNCAPPED_OUTPUT).into(),
        };
        if let Some(rule) = downgrade.filter(|_| rules.budgets.is_empty()) {
            return Err(rule
                .route
                .place
                .error("`downgrade` goes by a share of a budget, and there is none. Add `budget`."));
        }
        let applies = !rules.budgets.is_empty() || rules.max_output.is_some() || rules.max_prompt.is_some();
        Ok(applies.then(|| Box::new(rules)))
    }

    /// What must be left for an attempt with this output cap to begin, and what it reserves if that much is there.
    pub fn cost_range(&self, price: &Price, request: &Request, cap: Option<u64>) -> (Usd, Usd) {
        let facts = request.facts();
        let cap = if request.endpoint().generates() { cap } else { Some(0) };
        let cost =
            |prompt, each: u64| price.worst_case(Need { prompt, output: each.saturating_mul(facts.generations) });
        let least = cost(facts.prompt_tokens, cap.unwrap_or(1));
        let worst = cost(facts.prompt_tokens + facts.prompt_margin, cap.unwrap_or(self.uncapped_output));
        (least, worst.max(least))
    }

    /// The error, unless limits are not enforced: then `reason` is only logged.
    pub fn refuse(&self, reason: &'static str, error: ApiError, journal: &Journal) -> Result<(), ApiError> {
        if self.enforce {
            return Err(error);
        }
        journal.entry().would_refuse = Some(reason);
        Ok(())
    }
}

impl Detour {
    fn new(name: &Located<String>, config: &Config) -> Result<Self, ConfigError> {
        let routes = || config.routes.iter().enumerate().filter(|(_, route)| route.model.is_some());
        let (position, route) = routes().find(|(_, route)| route.name() == name.value).ok_or_else(|| {
            let hint = suggest(name, routes().map(|(_, route)| route.name()));
            name.place.error(format!("there is no route `{}`. {hint}", name.value))
        })?;
        Ok(Self { route: position, model: only_model(route).map(Into::into) })
    }
}

fn only_model(route: &RouteConfig) -> Option<&str> {
    route.model.as_deref().filter(|model| !model.contains(['*', '?']))
}

fn check_budgets(tenant: &TenantConfig, config: &Config) -> Result<(), ConfigError> {
    for budgets in tenant.keys.iter().map(|key| &key.budget).chain([&tenant.limits.budget]) {
        for (position, budget) in budgets.iter().enumerate() {
            if config.ledger.0.is_none() {
                return Err(budget.place.error("a budget is kept in the ledger. Remove `ledger: off`."));
            }
            if budgets.iter().take(position).any(|earlier| earlier.per == budget.per) {
                return Err(budget.place.error(format!("there are two budgets per {}. Keep one.", budget.per.label())));
            }
        }
    }
    let terms = |budgets: &[BudgetConfig]| budgets.iter().map(ToString::to_string).collect::<Vec<_>>();
    let mut stated = foldhash::HashMap::default();
    for key in tenant.keys.iter().filter(|key| !key.budget.is_empty()) {
        let name =
            key.name.as_ref().ok_or_else(|| key.place.error("a key's spending is kept under its name. Add `name`."))?;
        if stated.insert(name, terms(&key.budget)).is_some_and(|earlier| earlier != terms(&key.budget)) {
            return Err(key
                .place
                .error(format!("keys named `{name}` share one budget. Give them the same one, or different names.")));
        }
    }
    Ok(())
}

/// Refuses a target that a tenant with a budget can reach, and that is already known to have no price.
pub fn check_prices(config: &Config, prices: &PriceBook) -> Result<(), ConfigError> {
    if config.budgets().next().is_none() {
        return Ok(());
    }
    for route in config.routes.iter().filter(|route| route.model.is_some()) {
        for target in route.all_targets().filter(|target| target.weight != Some(0)) {
            let fixed = target.model.as_deref().filter(|model| !model.contains('*'));
            let (provider, model) = (&target.provider.value, fixed.or(only_model(route)));
            if model.map_or_else(|| prices.covers(provider), |model| prices.find(provider, model).is_some()) {
                continue;
            }
            let mut bound = config.budgets().filter_map(|(name, ..)| config.tenants.get_key_value(name));
            if let Some((tenant, _)) = bound.find(|(name, tenant)| reaches(name, tenant, route, target)) {
                let what = model.map_or("no model has a price".into(), |model| format!("`{model}` has no price"));
                return Err(target.provider.place.error(format!(
                    "{what} at `{provider}`, and the tenant `{tenant}` has a budget. Add it under `prices` (0 if it is free), or set `price_list`."
                )));
            }
        }
    }
    Ok(())
}

fn reaches(name: &str, tenant: &TenantConfig, route: &RouteConfig, target: &TargetConfig) -> bool {
    let lists = |names: &[Located<String>], name: &str| names.iter().any(|listed| listed.value == name);
    let may_ask =
        |model| tenant.models.as_ref().is_none_or(|globs| globs.iter().any(|glob| WildMatch::new(glob).matches(model)));
    let limits = &tenant.limits;
    let caps = [&limits.max_output_tokens, &limits.max_prompt_tokens].into_iter().flatten();
    let mut detours = caps.flat_map(|cap| &cap.route).chain(limits.downgrade.as_ref().map(|rule| &rule.route));
    let asks =
        route.when.tenant.as_ref().is_none_or(|names| lists(names, name)) && only_model(route).is_none_or(may_ask);
    (asks || detours.any(|detour| detour.value == route.name()))
        && tenant.providers.as_ref().is_none_or(|names| lists(names, &target.provider))
}
