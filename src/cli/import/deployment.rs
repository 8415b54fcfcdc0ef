//! One entry of `model_list`, as a provider, a target and a price.

use super::report::Verdict;
use super::source::Setting;
use super::vendors::Vendor;
use super::yaml::{Map, Yaml};
use crate::config::ProviderKind;

const AZURE_VERSION: &str = "2025-02-01-preview";

const BODY_FIELDS: &[&str] = &[
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "max_completion_tokens",
    "seed",
    "stop",
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "thinking",
    "response_format",
    "parallel_tool_calls",
    "service_tier",
    "dimensions",
    "encoding_format",
    "user",
];

const PRICES: &[(&str, &str)] = &[
    ("input_cost_per_token", "input"),
    ("output_cost_per_token", "output"),
    ("cache_read_input_token_cost", "cached_input"),
    ("cache_creation_input_token_cost", "cache_write"),
    ("cache_creation_input_token_cost_above_1hr", "cache_write_1h"),
    ("output_cost_per_reasoning_token", "reasoning"),
];

pub const DROP_PARAMS: &str =
    "tuning settings that a target lacks are always left out; for others, such as `logprobs`, give the target `drop`";

pub struct Deployment<'a> {
    /// What clients ask for. It may hold a `*`.
    pub name: String,
    pub vendor: Vendor,
    pub provider: String,
    /// What the provider is asked for. It may hold a `*`.
    pub model: String,
    /// The target's `set` and `drop`.
    pub set: Map,
    pub drop: Vec<String>,
    pub context_window: Option<u64>,
    pub is_priced: bool,
    pub access_groups: Vec<String>,
    pub entry: Setting<'a>,
    pub params: Setting<'a>,
}

impl<'a> Deployment<'a> {
    pub fn param(&self, name: &str) -> Option<Setting<'a>> {
        self.params.get(name).or_else(|| self.entry.get(name))
    }
}

pub struct Providers<'a> {
    root: Setting<'a>,
    /// Each provider that deployments may share, with their price and its name.
    shared: Vec<(Map, Map, String)>,
    pub written: Map,
    pub prices: Map,
}

impl<'a> Providers<'a> {
    pub fn new(root: &Setting<'a>) -> Self {
        Self { root: root.clone(), shared: Vec::new(), written: Map::new(), prices: Map::new() }
    }

    pub fn add(&mut self, entry: &Setting<'a>) -> Option<Deployment<'a>> {
        self.read(entry).inspect_err(|why| entry.unsupported(&format!("this model was left out: {why}"))).ok()
    }

    fn read(&mut self, entry: &Setting<'a>) -> Result<Deployment<'a>, &'static str> {
        let name = entry.get("model_name").and_then(|name| name.take()).ok_or("it has no `model_name`")?;
        let params = entry.get("litellm_params").ok_or("it has no `litellm_params`")?;
        let info = |name: &str| entry.get("model_info")?.get(name);
        if info("team_id").is_some() || info("blocked").is_some_and(|blocked| blocked.is_on()) {
            return Err("it is blocked, or belongs to one team");
        }
        let mode = info("mode").and_then(|mode| mode.take());
        if !matches!(mode.as_deref(), None | Some("chat" | "completion" | "embedding" | "responses")) {
            return Err("audio, images and the like need a route with `paths`");
        }
        let credentials = self.credentials(&params)?;
        let param = |name: &str| params.get(name).or_else(|| credentials.as_ref()?.get(name));
        let written = param("model").and_then(|model| model.take()).ok_or("it has no `model`")?;
        let stated = param("custom_llm_provider").and_then(|name| name.take());
        let (vendor, model) = Vendor::of(&written, stated.as_deref())
            .ok_or("its provider is not one that can be reached, or `model` lacks a `provider/` prefix")?;
        let mut provider = connection(vendor, entry, &param)?;
        if model.starts_with("responses/") {
            provider.set("api", "responses");
        }
        let model = param("model_id").and_then(|id| id.take()).unwrap_or_else(|| vendor.model(model));
        provider.set("headers", headers(&param));
        let provider = provider.with_some("ejection", self.ejection(&params));

        let price = price(&|name| params.get(name).or_else(|| info(name)));
        let limits = limits(&|name| params.get(name).or_else(|| entry.get(name)));
        let provider = self.name_for(vendor, provider, limits, &price);
        self.prices.set(&format!("{provider}/{model}"), price.clone());

        let (set, drop) = body_edits(&params);
        let window = info("max_input_tokens").inspect(Setting::exact);
        let groups = info("access_groups").inspect(Setting::exact);
        Ok(Deployment {
            name,
            vendor,
            provider,
            model,
            set,
            drop,
            context_window: window.and_then(|window| window.count()),
            is_priced: price.has("input"),
            access_groups: groups.map(|groups| groups.names()).unwrap_or_default(),
            entry: entry.clone(),
            params,
        })
    }

    fn credentials(&self, params: &Setting<'a>) -> Result<Option<Setting<'a>>, &'static str> {
        let Some(wanted) = params.get("litellm_credential_name").and_then(|name| name.take()) else { return Ok(None) };
        let list = self.root.items_of("credential_list");
        let is_wanted =
            |item: &&Setting| item.get("credential_name").and_then(|name| name.take()) == Some(wanted.clone());
        Ok(list.iter().find(is_wanted).ok_or("its credential is not in `credential_list`")?.get("credential_values"))
    }

    fn ejection(&self, params: &Setting<'a>) -> Option<Yaml> {
        let setting = |name: &str| params.get(name).or_else(|| self.root.router(name));
        let disabled = setting("disable_cooldowns").inspect(Setting::exact).is_some_and(|off| off.is_on());
        let fails =
            setting("allowed_fails").inspect(|fails| fails.approximate("failures count in a row, not by the minute"));
        let pause = setting("cooldown_time")
            .inspect(|time| time.approximate("an ejected instance is still tried when nothing else answers"));
        if disabled || pause.as_ref().is_some_and(|pause| pause.node.text() == Some("0")) {
            return Some("off".into());
        }
        let after = fails.and_then(|fails| fails.number()).map(|fails| fails.min(1e9) as u64 + 1);
        Some(Map::new().with_some("after", after).with_some("for", pause.and_then(|pause| pause.time())).into())
    }

    /// Limits belong to providers here, so a deployment that has any gets a provider of its own.
    fn name_for(&mut self, vendor: Vendor, provider: Map, limits: Map, price: &Map) -> String {
        let same = self.shared.iter().find(|(other, its_price, _)| *other == provider && its_price == price);
        if let Some((.., name)) = same.filter(|_| limits.is_empty()) {
            return name.clone();
        }
        let name = self.written.free_key(vendor.prefix);
        if limits.is_empty() {
            self.shared.push((provider.clone(), price.clone(), name.clone()));
        }
        self.written.set(&name, provider.with("limits", limits));
        name
    }
}

type Lookup<'f, 'a> = &'f dyn Fn(&str) -> Option<Setting<'a>>;

fn connection(vendor: Vendor, entry: &Setting, param: Lookup) -> Result<Map, &'static str> {
    let source = entry.source;
    let take = |name: &str| param(name)?.take();
    let base_variable = format!("{}_API_BASE", vendor.prefix.to_uppercase());
    let base = param("api_base").or_else(|| param("base_url"));
    let url = match (base.as_ref().and_then(Setting::take), vendor.url, vendor.kind) {
        (Some(url), ..) => Some(url),
        (None, Some(default), _) => Some(source.variable_or(&base_variable, default)),
        (None, None, ProviderKind::OpenAi | ProviderKind::Azure) => Some(source.variable(&base_variable)),
        (None, None, _) => take("aws_bedrock_runtime_endpoint"),
    };
    if let Some(url) = &url {
        if !url.starts_with("${") && !url.starts_with("http://") && !url.starts_with("https://") {
            return Err("its `api_base` does not start with http:// or https://");
        }
        if let Some(base) = base.as_ref().filter(|_| url.starts_with("${")) {
            let end =
                if vendor.prefix == "ollama" { "without /v1" } else { "with no endpoint such as /chat/completions" };
            base.approximate(&format!("the variable must hold a base URL, {end}"));
        }
    }
    // A server of one's own often has no key, and then the vendor's variable is not set either.
    let default_key = vendor.key_variable.filter(|_| vendor.prefix != "openai" || base.is_none());
    let token = || param("azure_ad_token").inspect(|token| token.approximate("the token is not renewed"))?.text();
    let key = take("api_key").or_else(token).or_else(|| default_key.map(|name| source.variable(name)));
    if key.is_none() && vendor.prefix == "openai" {
        let note = "it has no `api_key`, so none is sent; add `key` if this server needs OPENAI_API_KEY";
        source.remark(Verdict::Approximate, &entry.path, note);
    }
    if key.iter().any(|key| key.starts_with("oidc/")) {
        return Err("its key comes from OIDC");
    }
    let mut provider = Map::new()
        .with("kind", vendor.kind.name())
        .with_some("url", url.as_ref().map(|url| vendor.base_url(url)))
        .with_some("key", key)
        .with_some("quirks", vendor.quirks());
    match vendor.kind {
        ProviderKind::OpenAi if vendor.prefix != "openai" => provider.set("api", "chat"),
        ProviderKind::Azure => {
            let version = take("api_version").unwrap_or_else(|| source.variable_or("AZURE_API_VERSION", AZURE_VERSION));
            let is_current = matches!(version.as_str(), "v1" | "latest" | "preview")
                || url.is_some_and(|url| url.contains("/openai/v1"));
            provider = provider.with_some("api_version", Some(version).filter(|_| !is_current));
        }
        ProviderKind::Bedrock => {
            if param("aws_role_name").or_else(|| param("aws_profile_name")).is_some() {
                return Err("AWS roles and profiles are not used; give it an access key or a Bedrock key");
            }
            provider.set("region", take("aws_region_name").unwrap_or_else(|| source.variable("AWS_REGION_NAME")));
            if !provider.has("key") {
                let credential = |name: &str| take(name).unwrap_or_else(|| source.variable(&name.to_uppercase()));
                let aws = Map::new()
                    .with("access_key_id", credential("aws_access_key_id"))
                    .with("secret_access_key", credential("aws_secret_access_key"))
                    .with_some("session_token", take("aws_session_token"));
                provider.set("aws", aws);
                if param("aws_access_key_id").is_none() {
                    let note = "it needs AWS keys in the environment; instance roles are not used";
                    source.remark(Verdict::Approximate, &entry.path, note);
                }
            }
        }
        _ => {}
    }
    Ok(provider)
}

fn headers(param: Lookup) -> Map {
    let organization = param("organization").and_then(|name| name.take());
    let given = ["headers", "extra_headers"].into_iter().filter_map(param).flat_map(|headers| headers.entries());
    given.fold(Map::new().with_some("openai-organization", organization), |headers, (name, value)| {
        headers.with_some(&name.to_lowercase(), value.take())
    })
}

fn limits(param: Lookup) -> Map {
    let rate = |name: &str| {
        let rate = param(name)?;
        let amount = rate.text().filter(|text| text.starts_with("${")).or_else(|| Some(rate.count()?.to_string()))?;
        rate.approximate("it is always enforced, as a bucket that refills evenly");
        Some(format!("{amount}/min"))
    };
    let concurrency = param("max_parallel_requests").and_then(|most| most.count().inspect(|_| most.exact()));
    Map::new().with_some("requests", rate("rpm")).with_some("tokens", rate("tpm")).with_some("concurrency", concurrency)
}

fn price(param: Lookup) -> Map {
    if param("input_cost_per_token").is_none() {
        return Map::new();
    }
    PRICES.iter().fold(Map::new(), |price, (theirs, ours)| {
        let per_token = param(theirs).inspect(Setting::exact).and_then(|cost| cost.number());
        price.with_some(ours, per_token.map(|cost| Yaml::Bare(((cost * 1e12).round() / 1e6).to_string())))
    })
}

fn body_edits(params: &Setting) -> (Map, Vec<String>) {
    let is_free = |name: &str| !matches!(name, "model" | "stream" | "n" | "best_of");
    let mut fields = params.entries();
    fields.retain(|(name, _)| BODY_FIELDS.contains(&name.as_str()));
    fields.extend(params.get("extra_body").iter().flat_map(Setting::entries));
    let mut set = Map::new();
    for (name, value) in fields.iter().filter(|(name, value)| is_free(name) && !value.node.is_empty()) {
        if value.node.text().is_some_and(|text| text.starts_with("os.environ/")) {
            continue;
        }
        value.approximate("it replaces the client's value, where LiteLLM let the client's win");
        let is_numeric = BODY_FIELDS.contains(&name.as_str()) && !matches!(name.as_str(), "user" | "stop");
        let number = value.text().filter(|text| is_numeric && text.parse::<serde_json::Number>().is_ok());
        set.set(name, number.map_or_else(|| Yaml::copy_of(value.node), Yaml::Bare));
    }
    params.get("drop_params").inspect(|drop| drop.approximate(DROP_PARAMS));
    let is_field = |field: &&Setting| field.text().is_some_and(|name| is_free(&name) && !name.contains(['.', '[']));
    (set, params.items_of("additional_drop_params").iter().filter(is_field).filter_map(Setting::take).collect())
}
