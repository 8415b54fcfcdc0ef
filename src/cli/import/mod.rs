//! `tokenweir import`: writes our configuration from LiteLLM's, and reports what became of each setting.

mod allowance;
mod deployment;
mod export;
mod report;
mod routes;
mod settings;
mod source;
mod tenants;
mod vendors;
mod yaml;

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use self::deployment::Providers;
use self::source::Source;
use self::yaml::{Map, Yaml};
use super::Outcome;
use crate::config::Config;
use crate::snapshot::Snapshot;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Convert a LiteLLM proxy's configuration and keys
    Litellm(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// LiteLLM's config.yaml
    file: PathBuf,
    /// Write to this new file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keys: LiteLLM_VerificationToken as CSV, or the JSON of /key/list (repeatable)
    #[arg(long, value_name = "FILE")]
    keys: Vec<PathBuf>,
    /// The keys' teams, users, projects, organizations or budgets, as CSV or JSON (repeatable)
    #[arg(long, value_name = "FILE", visible_alias = "teams", requires = "keys")]
    owners: Vec<PathBuf>,
    /// Take an owner that is in no export to have no limits; otherwise its keys are left out
    #[arg(long, requires = "keys")]
    assume_unlimited_owners: bool,
    /// The JSON of LiteLLM's /v1/models, to give each name behind a wildcard such as openai/* a route
    #[arg(long, value_name = "FILE")]
    models: Option<PathBuf>,
    /// A genai-prices file, for budgets on models that config.yaml does not price
    #[arg(long, value_name = "FILE")]
    price_list: Option<PathBuf>,
}

pub fn run(Command::Litellm(arguments): Command) -> Outcome {
    let source = Source::load(&arguments.file)?;
    let text = convert(&source, &arguments)?;
    let variables = check(&text)?;
    match &arguments.output {
        Some(path) => write_new(path, &text)?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    let mut report = source.report();
    if !variables.is_empty() {
        report += &format!("Set these variables before you start: {}.\n", variables.join(", "));
    }
    Ok(std::io::stderr().write_all(report.as_bytes())?)
}

fn convert(source: &Source, arguments: &Arguments) -> Result<String, String> {
    let keys = export::read_all(&arguments.keys, source)?;
    let owners = export::read_all(&arguments.owners, source)?;
    let listed = export::read_all(arguments.models.as_slice(), source)?;
    let mut names: Vec<_> = listed.iter().filter_map(|row| row.text("id")).collect();
    names.extend(keys.iter().chain(&owners).flat_map(|row| row.list("models")));

    let root = source.root();
    let mut providers = Providers::new(&root);
    let deployments: Vec<_> = root.items_of("model_list").iter().filter_map(|entry| providers.add(entry)).collect();
    let (routes, catalogue) = routes::convert(&root, &deployments, names);
    if routes.is_empty() {
        return Err(format!(
            "{}{} has no model that can be imported. Give the proxy's file, with `model_list`; models that are kept \
             only in LiteLLM's database must be written there first.",
            source.report(),
            arguments.file.display()
        ));
    }

    let mut tenants = Map::new().with("master", settings::master_tenant(&root));
    let import = tenants::Import { source, catalogue: &catalogue, arguments };
    import.add_keys(&keys, &owners, &mut tenants)?;

    let price_list = arguments.price_list.as_ref().map(std::path::absolute).transpose();
    let price_list = price_list.map_err(|error| format!("cannot find the price list: {error}"))?;
    settings::explain_the_rest(&root);
    let config = Map::new()
        .with("listen", "127.0.0.1:4000")
        .with_some("redis", settings::redis(&root))
        .with("providers", providers.written)
        .with("routes", routes)
        .with("prices", providers.prices)
        .with_some("price_list", price_list.map(|path| path.display().to_string()))
        .with("tenants", tenants);
    Ok(Yaml::document(&config))
}

/// Checks the result with a stand-in for each variable, and returns the variables that have no default.
fn check(text: &str) -> Result<Vec<String>, String> {
    let mut stand_ins = BTreeMap::new();
    for section in text.split("\n\n") {
        for (at, _) in section.match_indices("${") {
            let (before, after) = section.split_at(at);
            let name = after.trim_start_matches("${").split('}').next().unwrap_or_default();
            let stand_in = match (before.ends_with("url: \""), section.starts_with("redis:")) {
                _ if name.contains(":-") => continue,
                (true, true) => "redis://localhost",
                (true, false) => "http://localhost",
                (false, _) => "1",
            };
            stand_ins.entry(name.to_owned()).or_insert(stand_in);
        }
    }
    let environment = |name: &str| stand_ins.get(name).copied().map(str::to_owned);
    let failed = |error: String| {
        let line = error.split(':').nth(1).and_then(|line| line.parse::<usize>().ok()).unwrap_or(0);
        let is_section = |line: &&str| line.starts_with(char::is_alphabetic);
        let section = text.lines().take(line).filter(is_section).last().and_then(|line| line.split(':').next());
        let section = section.unwrap_or("its settings");
        format!("nothing was written, since the result would not be valid in `{section}`. Mend the input. {error}")
    };
    let config = Config::parse(text, Path::new("result"), &environment).map_err(|error| failed(error.to_string()))?;
    Snapshot::compile(config, &Default::default()).map_err(|error| failed(error.to_string()))?;
    Ok(stand_ins.into_keys().collect())
}

/// Only its owner may read the file: it holds any provider key that the input had in plain text.
fn write_new(path: &Path, text: &str) -> Result<(), String> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| format!("cannot create {}: {error}. Name a new file in an existing folder.", path.display()))
}
