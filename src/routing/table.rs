//! Finds the first route that matches a request.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use http::{HeaderMap, HeaderName};
use wildmatch::WildMatch;

use super::{Memory, ProviderHealth, ProviderId, Route, complexity};
use crate::config::{Config, RouteConfig, When};
use crate::wire::Request;
use crate::wire::request::Facts;

const TAGS_HEADER: HeaderName = HeaderName::from_static("x-tokenweir-tags");

/// What a route's conditions can see, besides the body.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub tenant: Option<&'a str>,
    pub headers: &'a HeaderMap,
}

#[derive(Default)]
pub struct RouteTable {
    rules: Vec<Rule>,
    /// Positions in `rules`, so that a thousand plain names cost no more than one.
    by_name: HashMap<String, Vec<usize>>,
    by_glob: Vec<(usize, WildMatch)>,
    by_path: Vec<(usize, WildMatch)>,
}

struct Rule {
    route: Route,
    tenants: Option<HashSet<String>>,
    headers: Vec<(HeaderName, WildMatch)>,
    /// Those that have one of its tags on every call.
    tagged_tenants: HashSet<String>,
    when: When,
}

impl RouteTable {
    /// `provider` finds a provider by its name.
    pub fn compile(
        config: &Config,
        provider: impl Fn(&str) -> Option<(ProviderId, Arc<ProviderHealth>)>,
        memory: &Memory,
    ) -> Self {
        let (mut table, mut namesakes) = (Self::default(), HashMap::default());
        for (index, route) in config.routes.iter().enumerate() {
            let earlier = *namesakes.entry(route.name()).and_modify(|count| *count += 1).or_insert(0);
            let key = format!("{} {earlier}", route.name());
            table.push(config, route, Route::new(index, route, &provider, (memory, &key)));
        }
        table
    }

    fn push(&mut self, whole: &Config, config: &RouteConfig, route: Route) {
        let position = self.rules.len();
        match &config.model {
            Some(glob) if glob.contains(['*', '?']) => self.by_glob.push((position, WildMatch::new(glob))),
            Some(name) => self.by_name.entry(name.clone()).or_default().push(position),
            None => self.by_path.extend(config.paths.iter().map(|glob| (position, WildMatch::new(glob)))),
        }
        let when = config.when.clone();
        let tenants = when.tenant.as_ref().map(|names| names.iter().map(|name| name.value.clone()).collect());
        let headers = when.header.iter().map(|(name, glob)| (name.0.clone(), WildMatch::new(glob))).collect();
        let tagged =
            when.tags.iter().flat_map(|tag| whole.tenants.iter().filter(|(_, tenant)| tenant.tags.contains(tag)));
        let tagged_tenants = tagged.map(|(name, _)| name.clone()).collect();
        self.rules.push(Rule { route, tenants, headers, tagged_tenants, when });
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.rules.iter().map(|rule| &rule.route)
    }

    pub fn for_request(&self, asker: Asker<'_>, request: &Request) -> Option<&Route> {
        let (facts, score) = (request.facts(), LazyCell::new(|| complexity(request)));
        self.for_model(&facts.model, |rule| rule.admits(asker) && rule.fits(facts, || *score))
    }

    /// The route that some request for this model could take.
    pub fn for_listing(&self, tenant: Option<&str>, model: &str) -> Option<&Route> {
        self.for_model(model, |rule| rule.admits_tenant(tenant))
    }

    pub fn for_path(&self, asker: Asker<'_>, path: &str) -> Option<&Route> {
        let matching = self.by_path.iter().filter(|(_, glob)| glob.matches(path));
        matching.map(|(position, _)| &self.rules[*position]).find(|rule| rule.admits(asker)).map(|rule| &rule.route)
    }

    /// The route that takes every model, if there is one.
    pub fn catch_all(&self, asker: Asker<'_>) -> Option<&Route> {
        self.glob_routes(asker.tenant)
            .find(|(glob, route)| glob.matches("") && self.rules[route.index].admits(asker))
            .map(|(_, route)| route)
    }

    /// The models that routes name in full.
    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// The routes that match models by a glob, and are open to this tenant.
    pub fn glob_routes(&self, tenant: Option<&str>) -> impl Iterator<Item = (&WildMatch, &Route)> {
        let rules = self.by_glob.iter().map(|(position, glob)| (glob, &self.rules[*position]));
        rules.filter(move |(_, rule)| rule.admits_tenant(tenant)).map(|(glob, rule)| (glob, &rule.route))
    }

    fn for_model(&self, model: &str, holds: impl Fn(&Rule) -> bool) -> Option<&Route> {
        let holds = |position: &usize| holds(&self.rules[*position]);
        let named = self.by_name.get(model).and_then(|positions| positions.iter().copied().find(holds));
        let earlier = self.by_glob.iter().take_while(|(position, _)| named.is_none_or(|named| *position < named));
        let globbed = earlier.filter(|(_, glob)| glob.matches(model)).map(|(position, _)| *position).find(holds);
        globbed.or(named).map(|position| &self.rules[position].route)
    }
}

impl Rule {
    fn admits_tenant(&self, tenant: Option<&str>) -> bool {
        self.tenants.as_ref().is_none_or(|names| tenant.is_some_and(|tenant| names.contains(tenant)))
    }

    fn admits(&self, asker: Asker<'_>) -> bool {
        let has = |(name, glob): &(HeaderName, WildMatch)| {
            asker.headers.get_all(name).iter().any(|value| glob.matches(&String::from_utf8_lossy(value.as_bytes())))
        };
        self.admits_tenant(asker.tenant)
            && self.headers.iter().all(has)
            && (self.when.tags.is_empty() || self.has_tag(asker))
    }

    fn has_tag(&self, asker: Asker<'_>) -> bool {
        let mut sent =
            asker.headers.get_all(TAGS_HEADER).iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        asker.tenant.is_some_and(|tenant| self.tagged_tenants.contains(tenant))
            || sent
                .any(|sent| self.when.tags.iter().any(|tag| tag.0.as_bytes().eq_ignore_ascii_case(sent.trim_ascii())))
    }

    fn fits(&self, facts: &Facts, complexity: impl Fn() -> f64) -> bool {
        let When { min_prompt_tokens, max_prompt_tokens, tools, images, min_complexity, max_complexity, .. } =
            self.when;
        (min_prompt_tokens.unwrap_or(0)..=max_prompt_tokens.unwrap_or(u64::MAX)).contains(&facts.prompt_tokens)
            && tools.is_none_or(|wanted| wanted == facts.has_tools)
            && images.is_none_or(|wanted| wanted == facts.has_images)
            && min_complexity.is_none_or(|least| complexity() >= least.0)
            && max_complexity.is_none_or(|most| complexity() <= most.0)
    }
}
