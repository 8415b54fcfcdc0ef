//! The settings that hold for the whole proxy.

use super::deployment::DROP_PARAMS;
use super::report::Verdict;
use super::source::Setting;
use super::yaml::Map;
use crate::config::KeyHash;

/// What to do about settings that are not carried over.
const ADVICE: &[(&[&str], &str)] = &[
    (&["database_url", "store_model_in_db"], "no database is used; bring its keys with --keys"),
    (&["callbacks", "success_callback", "failure_callback", "alerting"], "see the access log, metrics and plugins"),
    (&["guardrails", "policies"], "NOT ENFORCED: write it as a plugin before you let clients in"),
    (&["custom_auth", "enable_jwt_auth", "litellm_jwtauth"], "only keys are accepted until you set up `jwt`"),
    (&["allowed_ips", "allowed_routes", "blocked_user_list"], "NOT ENFORCED: restrict this before you change `listen`"),
    (
        &["max_budget", "max_end_user_budget", "provider_budget_config", "global_max_parallel_requests"],
        "NOT ENFORCED: give the tenants or providers limits instead",
    ),
    (&["content_policy_fallbacks"], "a refusal goes to the client, and does not fail over"),
];

pub fn explain_the_rest(root: &Setting) {
    let sections = ["general_settings", "litellm_settings", "router_settings"].map(|name| root.get(name));
    for (name, setting) in sections.iter().flatten().chain([root]).flat_map(Setting::entries) {
        if let Some((_, advice)) = ADVICE.iter().find(|(names, _)| names.contains(&name.as_str())) {
            setting.unsupported(advice);
        }
    }
    root.router("drop_params").inspect(|drop| drop.approximate(DROP_PARAMS));
}

/// There is always one, since LiteLLM also takes the key from its environment, and no tenants would mean no checks.
pub fn master_tenant(root: &Setting) -> Map {
    let stated = root.get("general_settings").and_then(|general| general.get("master_key"));
    stated.as_ref().inspect(|key| key.approximate("it calls models as the tenant `master`, and opens no admin API"));
    let key = stated.and_then(|key| key.text()).unwrap_or_else(|| {
        let note =
            "it is not in the file, so LITELLM_MASTER_KEY is used; if there was none, remove the tenant `master`";
        root.source.remark(Verdict::Approximate, "general_settings.master_key", note);
        root.source.variable("LITELLM_MASTER_KEY")
    });
    let key = if key.contains("${") { key } else { KeyHash::of(key.as_bytes()).to_string() };
    Map::new().with("keys", vec![key])
}

pub fn balance(root: &Setting) -> Option<&'static str> {
    let strategy = root.router("routing_strategy")?;
    let (balance, note) = match strategy.take()?.as_str() {
        "simple-shuffle" => return None,
        "least-busy" => return Some("least_busy"),
        "latency-based-routing" => ("latency", "`latency` goes by the time to first content"),
        "cost-based-routing" => ("cost", "`cost` needs a price for each target"),
        "usage-based-routing" | "usage-based-routing-v2" => ("least_busy", "`least_busy` counts calls, not tokens"),
        _ => {
            strategy.unsupported("targets share the calls by weight");
            return None;
        }
    };
    strategy.approximate(note);
    Some(balance)
}

/// `cache_params`, or the switch itself where there are none, if the cache is on.
fn cache_params<'a>(root: &Setting<'a>) -> Option<Setting<'a>> {
    let switch = root.router("cache").or_else(|| root.router("cache_responses"))?;
    let params = root.router("cache_params").unwrap_or(switch.clone());
    if !switch.is_on() {
        switch.exact();
        params.judge(Verdict::Exact, "the cache is off");
        return None;
    }
    switch.approximate("each tenant has its own entries");
    Some(params)
}

pub fn cache(root: &Setting) -> Option<Map> {
    let params = cache_params(root)?;
    let is_opt_in = params.get("mode").and_then(|mode| mode.text()).is_some_and(|mode| mode == "default_off");
    let call_types = params.get("supported_call_types").map(|types| types.names());
    if is_opt_in || call_types.is_some_and(|types| !types.iter().any(|name| name.contains("completion"))) {
        root.router("cache").inspect(|cache| cache.unsupported("it is on for some calls only; add `cache` to routes"));
        return None;
    }
    let kind = params.get("type");
    let name = kind.as_ref().and_then(Setting::take).unwrap_or_default();
    if let Some(kind) = kind.filter(|_| !matches!(name.as_str(), "redis" | "local")) {
        kind.approximate("the exact cache is used, in memory; `match: semantic` is yours to turn on");
    }
    let ttl = params.get("ttl").or_else(|| params.get("default_in_redis_ttl")).inspect(Setting::exact);
    Some(Map::new().with("match", "exact").with("ttl", ttl.and_then(|ttl| ttl.time()).unwrap_or("60s".into())))
}

/// The router's Redis, or else the cache's.
pub fn redis(root: &Setting) -> Option<Map> {
    let is_redis =
        |params: &Setting| params.get("type").and_then(|kind| kind.text()).is_none_or(|kind| kind.starts_with("redis"));
    let router =
        root.get("router_settings").filter(|router| router.get("redis_host").or(router.get("redis_url")).is_some());
    let section = router.or_else(|| cache_params(root).filter(is_redis))?;
    let get = |name: &str| section.get(&format!("redis_{name}")).or_else(|| section.get(name));
    let take = |name: &str| get(name)?.take();
    let is_tls = get("ssl").inspect(Setting::exact).is_some_and(|ssl| ssl.is_on());
    let address = |host: String, port: String| format!("{}://{host}:{port}", if is_tls { "rediss" } else { "redis" });
    let nodes = |name: &str| -> Vec<String> {
        let node = |node: &Setting| match &node.items()[..] {
            [host, port] if node.get("host").is_none() => Some(address(host.take()?, port.take()?)),
            _ => Some(address(node.get("host")?.take()?, node.get("port")?.take()?)),
        };
        get(name).map(|list| list.items()).unwrap_or_default().iter().filter_map(node).collect()
    };
    let (cluster, sentinels) = (nodes("startup_nodes"), nodes("sentinel_nodes"));
    let redis = if !cluster.is_empty() {
        Map::new().with("cluster", cluster)
    } else if !sentinels.is_empty() {
        Map::new().with("sentinel", Map::new().with("urls", sentinels).with_some("master", take("service_name")))
    } else {
        let url = take("url").unwrap_or_else(|| {
            let host = take("host").unwrap_or_else(|| {
                let note = "its address is taken from REDIS_HOST; add `password` if it has one, or remove `redis`";
                root.source.remark(Verdict::Approximate, "Redis", note);
                root.source.variable("REDIS_HOST")
            });
            let port = take("port").unwrap_or_else(|| root.source.variable_or("REDIS_PORT", "6379"));
            address(host, port) + &take("db").map(|database| format!("/{database}")).unwrap_or_default()
        });
        Map::new().with("url", url)
    };
    Some(redis.with_some("username", take("username")).with_some("password", take("password")))
}
