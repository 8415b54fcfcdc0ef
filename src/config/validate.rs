//! Checks across the file: names that must exist, and set-ups that would leak.

use std::collections::{BTreeMap, HashMap};

use super::{
    Config, ConfigError, List, Located, Mode, Place, ProviderConfig, RouteConfig, TargetConfig, Timeouts, has_one_star,
    suggest,
};

type Checked = Result<(), ConfigError>;

/// The gateway reads these to route and meter, so a target cannot change them unseen.
const RESERVED_FIELDS: &[&str] = &["model", "stream", "n", "best_of"];

impl Config {
    /// Also gives a file with one provider and no routes its obvious route.
    pub fn validate(&mut self, start: &Place) -> Checked {
        if self.routes.is_empty() {
            let [name] = self.providers.keys().collect::<Vec<_>>()[..] else {
                return Err(start.error(
                    "there is nowhere to send calls. Add one provider under `providers`, or several and `routes`.",
                ));
            };
            let target = TargetConfig { provider: Located::new(name.clone()), ..TargetConfig::default() };
            self.routes.push(RouteConfig {
                model: Some("*".into()),
                targets: List(vec![target]),
                ..RouteConfig::default()
            });
        }
        self.providers.values().try_for_each(check_provider)?;
        self.routes.iter().try_for_each(|route| self.check_route(route))?;
        self.check_tenants()?;
        self.check_jwt()?;
        self.check_exposure()?;
        if self.heartbeat.0.is_zero() {
            return Err(self.heartbeat.place.error("`heartbeat` cannot be zero. Give a time such as 15s."));
        }
        Ok(())
    }

    fn check_route(&self, route: &RouteConfig) -> Checked {
        if route.model.is_some() != route.paths.is_empty() {
            return Err(route.place.error("a route needs either `model` or `paths`. Give one of them."));
        }
        if let Some(path) = route.paths.iter().find(|path| !path.starts_with('/')) {
            return Err(route
                .place
                .error(format!("the path `{path}` matches nothing. Start it with a slash, as in /v1/files*")));
        }
        if route.targets.iter().all(|target| target.weight == Some(0)) {
            return Err(route
                .place
                .error("this route has no target. List one with a weight above zero under `targets`."));
        }
        let Timeouts { connect, first_token, answer, idle, total } = route.timeouts;
        if [connect, first_token, answer, idle, total].iter().any(|timeout| timeout.0.is_zero()) {
            return Err(route.place.error(
                "a timeout of zero would fail every call on this route. For no limit, give a long time such as 24h.",
            ));
        }
        for tenant in route.when.tenant.iter().flat_map(|names| names.iter()) {
            check_name("tenant", tenant, &self.tenants)?;
        }
        self.check_choice(route)?;
        for target in route.all_targets() {
            check_name("provider", &target.provider, &self.providers)?;
            if let Some(model) = target.model.as_deref().filter(|model| model.contains('*'))
                && !(has_one_star(model) && route.model.as_deref().is_some_and(has_one_star))
            {
                return Err(target.provider.place.error(format!(
                    "the `*` in `{model}` stands for what the route's `*` matched. Give this `model` and the route's \
                     one `*` each and no `?`, or name the model in full."
                )));
            }
            if let Some(field) =
                target.set.keys().chain(target.drop.iter()).find(|field| RESERVED_FIELDS.contains(&field.as_str()))
            {
                let message = format!(
                    "`{field}` cannot be set or dropped, since routing and limits depend on it. Remove it; a target's own `model` renames the model."
                );
                return Err(target.provider.place.error(message));
            }
        }
        let mut providers = route.all_targets().map(|target| &target.provider);
        if let Some(first) = providers.next()
            && let Some(second) = providers.find(|provider| provider.value != first.value)
            && self.mode() == Mode::Forwarding
        {
            return Err(second.place.error(format!(
                "with no tenants and no provider key, the client's own credential is forwarded, and it must not reach \
                 both `{}` and `{}`. Give the providers a `key`, add `tenants`, or list the URLs under one provider.",
                first.value, second.value
            )));
        }
        Ok(())
    }

    fn check_tenants(&self) -> Checked {
        let mut owners = HashMap::new();
        for (name, tenant) in &self.tenants {
            for provider in tenant.providers.iter().flat_map(|names| names.iter()) {
                check_name("provider", provider, &self.providers)?;
            }
            for key in tenant.keys.iter() {
                if let Some(owner) = owners.insert(key.hash, name) {
                    return Err(key.place.error(format!(
                        "this key already belongs to the tenant `{owner}`. Make another with `tokenweir key new`."
                    )));
                }
            }
            let limits = &tenant.limits;
            if limits.burst.is_some() && limits.requests.is_some() == limits.tokens.is_some() {
                return Err(tenant.place.error("it is unclear which bucket `burst` is for. Put it in that limit, as in `requests: { rate: 600/min, burst: 50 }`."));
            }
        }
        Ok(())
    }

    /// A provider key with no tenants can be spent by anyone who can connect.
    fn check_exposure(&self) -> Checked {
        if self.mode() != Mode::Anonymous || self.anonymous {
            return Ok(());
        }
        const REMEDY: &str = "Add `tenants` with keys, or set `anonymous: true` to allow it.";
        if !self.listen.0.ip().is_loopback() {
            return Err(self
                .listen
                .place
                .error(format!("anyone who can reach {} could spend the provider key. {REMEDY}", self.listen.0)));
        }
        match self.cors.as_ref().filter(|cors| cors.origins.iter().any(|origin| origin == "*")) {
            Some(cors) => Err(cors.origins.place.error(format!("any web page could spend the provider key. {REMEDY}"))),
            None => Ok(()),
        }
    }
}

fn check_provider(provider: &ProviderConfig) -> Checked {
    provider.check_discovery()?;
    if provider.concurrency.is_some() && provider.limits.concurrency.is_some() {
        return Err(provider.place.error("`concurrency` is set both here and under `limits`. Keep one of them."));
    }
    Ok(())
}

fn check_name<T>(what: &str, name: &Located<String>, defined: &BTreeMap<String, T>) -> Checked {
    if defined.contains_key(&name.value) {
        return Ok(());
    }
    Err(name.place.error(format!(
        "there is no {what} `{}`. {}",
        name.value,
        suggest(name, defined.keys().map(String::as_str))
    )))
}
