//! `tokenweir explain`. It calls no provider.

use std::error::Error;
use std::path::PathBuf;

use http::{HeaderMap, HeaderName, HeaderValue};
use wildmatch::WildMatch;

use super::{Outcome, print};
use crate::call::{Caller, TenantId};
use crate::config::{Config, RateLimits, Timeouts, read_text, suggest};
use crate::pipeline::{Rehearsal, Routed};
use crate::routing::Target;
use crate::snapshot::Snapshot;
use crate::wire::json::quote;
use crate::wire::{Endpoint, Request};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("request").required(true))]
pub struct Arguments {
    /// The configuration file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// The tenant that calls; needed when there are several
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// A request header, as 'name: value'
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The endpoint
    #[arg(long, default_value = "/v1/chat/completions")]
    path: String,
    /// The model that the client asks for
    #[arg(long, value_name = "NAME", group = "request")]
    model: Option<String>,
    /// A file with the request's JSON body
    #[arg(long, value_name = "FILE", group = "request")]
    body: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Outcome {
    let snapshot = Snapshot::compile(Config::load(&arguments.config)?, &Default::default())?;
    let (caller, request) = (caller(&snapshot.config, arguments.tenant.as_deref())?, request(&arguments)?);
    let headers = arguments.headers.iter().map(|line| header(line)).collect::<Result<HeaderMap, _>>()?;
    let rehearsal =
        crate::server::runtime(&snapshot.config)?.block_on(Rehearsal::of(&snapshot, &caller, &headers, request));
    let Rehearsal { lines, request } = rehearsal.map_err(|error| error.to_string())?;
    lines.iter().try_for_each(print)?;
    let Some(mut request) = request else { return Ok(()) };
    let Routed { route, candidates, need } = Routed::preview(&snapshot, &caller, &headers, &request)
        .and_then(|routed| routed.within_caps(&snapshot, &caller, &mut request))
        .map_err(|error| format!("the request would get {}: {error}", error.status()))?;
    let model = &request.facts().model;

    let mut lines = vec![format!("route: {} ({})", route.name, snapshot.config.routes[route.index].place)];
    for (heading, targets) in [("targets:", &route.targets), ("fallback:", &route.fallback)] {
        let usable =
            targets.iter().filter(|target| candidates.iter().any(|candidate| std::ptr::eq(candidate.target, *target)));
        let described: Vec<_> = usable.map(|target| describe(&snapshot, target, model)).collect();
        lines.extend((!described.is_empty()).then(|| heading.to_owned()).into_iter().chain(described));
    }
    lines.extend(super::explain_choice::lines(&snapshot, route, &candidates, &request));
    let Timeouts { connect, first_token, answer, idle, total } = route.timeouts;
    lines.push(format!(
        "timeouts: connect {connect}, first_token {first_token}, answer {answer}, idle {idle}, total {total}"
    ));
    lines.extend(route.hedge_after.map(|after| format!("hedge after: {after:?}")));
    if let Some((name, tenant)) =
        caller.tenant_name.as_deref().and_then(|name| snapshot.config.tenants.get_key_value(name))
    {
        let limits = &tenant.limits;
        let enforced = if limits.enforce { "" } else { ", not enforced" };
        lines.push(format!(
            "tenant: {name}\n  limits: {}; max_wait {}{enforced}",
            describe_limits(limits.overall()),
            limits.max_wait
        ));
        let on_model = limits.models.iter().filter(|(glob, _)| WildMatch::new(glob).matches(model));
        lines.extend(on_model.map(|(glob, limits)| format!("  limits on {glob}: {}", describe_limits(*limits))));
        lines.extend(super::explain_spending::rules(tenant));
    }
    let margin = match request.facts().prompt_margin {
        0 => String::new(),
        tokens => format!(" {tokens} of margin,"),
    };
    lines.push(format!(
        "reserves: {} tokens ({} of prompt, estimated,{margin} and {} of output)",
        need.with_margin(request.facts()).total(),
        need.prompt,
        need.output
    ));
    lines.extend(super::explain_spending::reservations(&snapshot, &caller, &candidates, &request));
    print(lines.join("\n"))
}

fn caller(config: &Config, name: Option<&str>) -> Result<Caller, String> {
    let names = || config.tenants.keys().map(String::as_str);
    let position = match name {
        None if config.tenants.len() <= 1 => 0,
        None => return Err(format!("say who calls with --tenant. {}", suggest("", names()))),
        Some(name) => names()
            .position(|known| known == name)
            .ok_or_else(|| format!("there is no tenant `{name}`. {}", suggest(name, names())))?,
    };
    Ok(Caller::of_tenant(TenantId(position), names().nth(position).map(Into::into)))
}

fn request(arguments: &Arguments) -> Result<Request, Box<dyn Error>> {
    let known = Endpoint::ALL.map(|endpoint| format!("/v1{}", endpoint.path()));
    let endpoint = Endpoint::from_path(&arguments.path)
        .ok_or_else(|| format!("`{}` is not a model endpoint. Choose from: {}.", arguments.path, known.join(", ")))?;
    let body = match &arguments.body {
        Some(file) => read_text(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?,
        None => format!(r#"{{"model":{}}}"#, quote(arguments.model.as_deref().unwrap_or_default())),
    };
    Ok(Request::parse(endpoint, body.into())?)
}

fn header(line: &str) -> Result<(HeaderName, HeaderValue), String> {
    let parsed =
        line.split_once(':').and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    parsed.ok_or_else(|| format!("`{line}` is not a header. Write it as 'name: value'."))
}

fn describe(snapshot: &Snapshot, target: &Target, model: &str) -> String {
    let provider = &snapshot.provider(target.provider).upstream;
    let urls: Vec<_> = provider
        .instances
        .iter()
        .filter(|instance| instance.seat().is_none())
        .map(|instance| &*instance.label)
        .collect();
    let mut line = format!(
        "  - {} as {}, weight {}, at {}",
        provider.name,
        target.model_for(model),
        target.weight,
        urls.join(", ")
    );
    line.extend(target.context_window.map(|window| format!("\n    context window: {window}")));
    for edit in target.edits.iter().filter(|edit| edit.field != "model") {
        line += &match &edit.value {
            Some(value) => format!("\n    sets {}: {}", edit.field, String::from_utf8_lossy(value)),
            None => format!("\n    drops {}", edit.field),
        };
    }
    let config =
        snapshot.config.providers.get(&*provider.name).filter(|_| snapshot.provider(target.provider).limiter.is_some());
    line.extend(config.map(|config| format!("\n    limits: {}", describe_limits(config.all_limits()))));
    line
}

fn describe_limits(RateLimits { requests, tokens, concurrency }: RateLimits) -> String {
    let parts = [
        requests.map(|rate| format!("requests {rate}")),
        tokens.map(|rate| format!("tokens {rate}")),
        concurrency.map(|limit| format!("concurrency {limit}")),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "none".into())
}
