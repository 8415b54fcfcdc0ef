//! Model groups, wildcards, aliases and fallbacks, as routes.

use std::cmp::Reverse;

use wildmatch::WildMatch;

use super::deployment::Deployment;
use super::settings;
use super::source::Setting;
use super::vendors::FAMILIES;
use super::yaml::Map;
use crate::config::has_one_star;

/// Stands for the window of a context-window fallback that states none: it only has to be the larger.
const LARGE_WINDOW: u64 = 10_000_000;

/// What keys need to know about the routes.
#[derive(Default)]
pub struct Catalogue {
    /// A name in a key's `models`, and one that it grants: an access group's member, or a model's alias.
    pub grants: Vec<(String, String)>,
    /// The routes whose every target has a price.
    pub priced: Vec<String>,
}

/// A deployment, as it serves one name.
#[derive(Clone)]
struct Target<'d, 'a> {
    deployment: &'d Deployment<'a>,
    /// None keeps the client's.
    model: Option<String>,
    context_window: Option<u64>,
}

struct Router<'d, 'a> {
    root: &'d Setting<'a>,
    deployments: &'d [Deployment<'a>],
    aliases: Vec<(String, String)>,
    fallbacks: Vec<(String, Setting<'a>)>,
    window_fallbacks: Vec<(String, Setting<'a>)>,
}

/// `mentioned` are names from elsewhere. Behind a renaming wildcard each gets a route, so that it is listed and can be
/// granted under a budget.
pub fn convert<'a>(
    root: &Setting<'a>,
    deployments: &[Deployment<'a>],
    mentioned: Vec<String>,
) -> (Vec<Map>, Catalogue) {
    let rules = |name| root.router(name).iter().flat_map(Setting::items).flat_map(|rule| rule.entries()).collect();
    let mut router = Router {
        root,
        deployments,
        aliases: Vec::new(),
        fallbacks: rules("fallbacks"),
        window_fallbacks: rules("context_window_fallbacks"),
    };
    router.fallbacks.extend(root.router("default_fallbacks").map(|list| ("*".to_owned(), list)));
    for (alias, setting) in ["model_group_alias", "model_alias_map"]
        .iter()
        .filter_map(|name| root.router(name))
        .flat_map(|map| map.entries())
    {
        let model = setting.get("model").unwrap_or(setting);
        match model.take().filter(|group| !router.targets(group).is_empty()) {
            Some(group) => router.aliases.push((alias, group)),
            None => model.unsupported("it names no imported model"),
        }
    }

    let mut catalogue = Catalogue::default();
    for deployment in deployments {
        // As a tenant's glob, a wildcard would also open the models that have entries of their own.
        let mut names =
            deployments.iter().map(|other| &other.name).chain(router.aliases.iter().map(|(alias, _)| alias));
        if names.any(|name| *name != deployment.name && matches(&deployment.name, name)) {
            let groups = deployment.entry.get("model_info").and_then(|info| info.get("access_groups"));
            groups
                .inspect(|groups| groups.unsupported("this wildcard covers other models too; name models in tenants"));
            continue;
        }
        catalogue.grants.extend(deployment.access_groups.iter().map(|group| (group.clone(), deployment.name.clone())));
    }
    catalogue.grants.extend(router.aliases.iter().map(|(alias, group)| (group.clone(), alias.clone())));
    let mut routes = Vec::new();
    for name in router.names(mentioned) {
        let Some((route, is_priced)) = router.route(&name) else { continue };
        routes.push(route);
        if is_priced && !name.contains('*') {
            catalogue.priced.push(name);
        }
    }
    (routes, catalogue)
}

impl<'d, 'a> Router<'d, 'a> {
    /// In the order of matching: plain names, then wildcards from the longest.
    fn names(&self, mentioned: Vec<String>) -> Vec<String> {
        let mut names: Vec<_> = self.deployments.iter().map(|deployment| deployment.name.clone()).collect();
        names.extend(self.aliases.iter().map(|(alias, _)| alias.clone()));
        names.extend(
            self.fallbacks
                .iter()
                .chain(&self.window_fallbacks)
                .map(|(name, _)| name.clone())
                .filter(|name| name != "*"),
        );
        for deployment in self.deployments.iter().filter(|deployment| renames(deployment)) {
            if !has_one_star(&deployment.name) || !has_one_star(&deployment.model) {
                let note = "a route can rename by one `*` only; write an entry for each name";
                deployment.entry.get("model_name").inspect(|name| name.unsupported(note));
            }
            names.extend(
                mentioned.iter().filter(|name| !name.contains('*') && matches(&deployment.name, name)).cloned(),
            );
            names.extend(families(deployment).iter().map(|&glob| glob.to_owned()));
        }
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        names.sort_by_key(|name| name.contains('*').then_some(Reverse(name.len())));
        names
    }

    /// The group of that name, or else that of the longest wildcard that covers it.
    fn targets(&self, name: &str) -> Vec<Target<'d, 'a>> {
        let (route, name) = (name, self.group(name));
        let serves = |deployment: &&Deployment| {
            matches(&deployment.name, name) || families(deployment).iter().any(|glob| matches(glob, name))
        };
        let rank = |deployment: &&Deployment| (deployment.name == name, deployment.name.len());
        let Some(best) = self.deployments.iter().filter(serves).max_by_key(rank) else { return Vec::new() };
        let target = |deployment: &'d Deployment<'a>| {
            let (start, end) = deployment.name.split_once('*').unwrap_or_default();
            let starred = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).unwrap_or(name);
            let model =
                Some(deployment.model.replacen('*', starred, 1)).filter(|model| model != name || !name.contains('*'));
            let is_usable =
                model.as_ref().is_none_or(|model| !model.contains('*') || has_one_star(model) && has_one_star(route));
            // A name that cannot be rewritten must fail at its own vendor, and not fall through to a catch-all's.
            let has_catch_all = self.deployments.iter().any(|other| other.name == "*");
            let model = model.filter(|_| is_usable);
            (is_usable || has_catch_all).then_some(Target {
                deployment,
                model,
                context_window: deployment.context_window,
            })
        };
        self.deployments.iter().filter(|deployment| deployment.name == best.name).filter_map(target).collect()
    }

    fn group<'n>(&'n self, name: &'n str) -> &'n str {
        self.aliases.iter().find(|(alias, _)| alias == name).map_or(name, |(_, group)| group)
    }

    /// The targets of the rule for this name, or else of the rule for `*`.
    fn backups(&self, rules: &[(String, Setting<'a>)], name: &str, note: Option<&str>) -> Vec<Target<'d, 'a>> {
        let rule =
            [name, self.group(name), "*"].into_iter().find_map(|name| rules.iter().find(|(from, _)| from == name));
        let Some((_, list)) = rule else { return Vec::new() };
        let mut backups = Vec::new();
        for item in if list.node.text().is_some() { vec![list.clone()] } else { list.items() } {
            let mut targets = item.take().map(|group| self.targets(&group)).unwrap_or_default();
            // A wildcard names no one model to fall back to.
            targets.retain(|target| target.model.as_ref().is_none_or(|model| !model.contains('*')));
            targets.sort_by_key(order);
            match (targets.len(), note) {
                (0, _) => item.unsupported("it names no imported model"),
                (_, Some(note)) => item.approximate(note),
                (1, None) => {}
                (_, None) => item.approximate("its deployments are tried in order, not balanced"),
            }
            backups.extend(targets);
        }
        backups
    }

    /// With whether every target has a price.
    fn route(&self, name: &str) -> Option<(Map, bool)> {
        let mut all = self.targets(name);
        all.sort_by_key(order);
        let first = order(all.first()?);
        let leading = all.iter().filter(|target| order(target) == first).count();
        let weights = weights(&all[..leading]);
        let timeouts = self.timeouts(&all);
        let retries = self.largest(&all, "num_retries").or_else(|| self.root.router("num_retries"));
        let retries =
            retries.inspect(|retries| retries.approximate("every target is tried once; this bounds the repeats"));

        let mut backups = self.backups(&self.fallbacks, name, None);
        let note = "it also takes other failures, and a window that is not stated is taken to be the largest";
        for larger in self.backups(&self.window_fallbacks, name, Some(note)) {
            let context_window = larger.context_window.or(Some(LARGE_WINDOW));
            match backups.iter_mut().find(|other| other.is(&larger)) {
                Some(same) => same.context_window = context_window,
                None => backups.push(Target { context_window, ..larger }),
            }
        }
        for backup in backups {
            if !all.iter().any(|other| other.is(&backup)) {
                all.push(backup);
            }
        }
        let mut written = all.iter().map(Target::written);
        let weighted = weights.into_iter().zip(written.by_ref());
        let targets: Vec<_> = weighted.map(|(weight, target)| target.with_some("weight", weight)).collect();
        let route = Map::new()
            .with("model", name)
            .with("targets", targets)
            .with("fallback", written.collect::<Vec<_>>())
            .with_some("balance", settings::balance(self.root).filter(|_| leading > 1))
            .with("timeouts", timeouts)
            .with_some("retries", retries.and_then(|retries| retries.number()).map(|count| count.min(255.0) as u64))
            .with_some("cache", settings::cache(self.root));
        Some((route, all.iter().all(|target| target.deployment.is_priced)))
    }

    fn timeouts(&self, targets: &[Target<'d, 'a>]) -> Map {
        let general = self.root.router("timeout").or_else(|| self.root.router("request_timeout"));
        general.as_ref().inspect(|general| general.exact());
        let plain = self.largest(targets, "timeout").or(general);
        let stream = self.largest(targets, "stream_timeout").or_else(|| self.root.router("stream_timeout"));
        let stream = stream.or(plain.clone()).inspect(Setting::exact).and_then(|timeout| timeout.time());
        Map::new()
            .with_some("answer", plain.and_then(|timeout| timeout.time()))
            .with_some("first_token", stream.clone())
            .with_some("idle", stream)
    }

    /// Of a setting that deployments have in LiteLLM, and routes have here.
    fn largest(&self, targets: &[Target<'d, 'a>], name: &str) -> Option<Setting<'a>> {
        let stated: Vec<_> = targets.iter().filter_map(|target| target.deployment.param(name)).collect();
        for setting in &stated {
            if stated.len() == targets.len() && stated.iter().all(|other| other.text() == setting.text()) {
                setting.exact();
            } else {
                setting.approximate("a route has one for all its targets, so the group's largest is used");
            }
        }
        let size = |setting: &Setting| setting.text().and_then(|text| text.parse::<f64>().ok()).unwrap_or_default();
        stated.into_iter().max_by(|one, other| size(one).total_cmp(&size(other)))
    }
}

impl Target<'_, '_> {
    fn is(&self, other: &Self) -> bool {
        self.deployment.provider == other.deployment.provider && self.model == other.model
    }

    fn written(&self) -> Map {
        Map::new()
            .with("provider", self.deployment.provider.as_str())
            .with_some("model", self.model.clone())
            .with_some("context_window", self.context_window)
            .with("set", self.deployment.set.clone())
            .with("drop", self.deployment.drop.clone())
    }
}

fn matches(glob: &str, name: &str) -> bool {
    WildMatch::new(glob).matches(name)
}

/// Whether it is a wildcard such as `openai/*`, whose provider is asked for a part of the client's name.
fn renames(deployment: &Deployment) -> bool {
    deployment.model.contains('*') && deployment.model != deployment.name
}

/// LiteLLM also sends `claude-…` to `anthropic/*`.
fn families(deployment: &Deployment) -> &'static [&'static str] {
    let prefix = deployment.vendor.prefix;
    let is_whole_vendor = deployment.model == "*" && deployment.name.strip_suffix("/*") == Some(prefix);
    FAMILIES.iter().find(|(name, _)| is_whole_vendor && *name == prefix).map_or(&[], |(_, globs)| globs)
}

fn order(target: &Target) -> u64 {
    let stated = target.deployment.param("order").inspect(Setting::exact);
    stated.and_then(|order| order.number()).map_or(u64::MAX, |order| order as u64)
}

/// As in LiteLLM, shares go by `weight`, or else by `rpm`, or else by `tpm`.
fn weights(targets: &[Target]) -> Vec<Option<u64>> {
    for name in ["weight", "rpm", "tpm"] {
        let stated: Vec<_> = targets.iter().map(|target| target.deployment.param(name)).collect();
        let shares: Vec<_> = stated.iter().map(|share| share.as_ref()?.text()?.parse::<f64>().ok()).collect();
        let largest = shares.iter().flatten().copied().fold(0.0, f64::max);
        if largest == 0.0 || !largest.is_finite() || name != "weight" && shares.contains(&None) {
            continue;
        }
        for setting in stated.iter().flatten() {
            if shares.contains(&None) {
                setting.approximate("deployments without a weight count as 1");
            }
            setting.exact();
        }
        let is_whole = largest <= 1000.0 && shares.iter().flatten().all(|share| share.fract() == 0.0);
        let scale = if is_whole { 1.0 } else { 1000.0 / largest };
        let weight = |share: f64| if share > 0.0 { (share * scale).round().max(1.0) as u64 } else { 0 };
        return shares.iter().map(|share| (targets.len() > 1).then(|| weight(share.unwrap_or(1.0)))).collect();
    }
    vec![None; targets.len()]
}
