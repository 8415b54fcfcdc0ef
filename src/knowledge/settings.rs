//! One base's configuration, checked and with its defaults filled in.

use std::path::PathBuf;
use std::time::Duration;

use crate::config::{Config, ConfigError, KnowledgeModel, KnowledgeReranker, Located, suggest};
use crate::model::{DEFAULT_EMBEDDER, DEFAULT_RERANKER, ModelSource};

const MAX_RERANK_CANDIDATES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub name: String,
    pub paths: Vec<PathBuf>,
    pub exclude: Vec<String>,
    pub index: PathBuf,
    /// Where bases keep their indexes by default.
    pub stores: Option<PathBuf>,
    pub tenants: Option<Vec<String>>,
    pub enabled: bool,
    pub embedder: Option<ModelSource>,
    pub rerank: Rerank,
    pub rerank_candidates: usize,
    pub rerank_deadline: Duration,
    pub check_every: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rerank {
    Off,
    Local(ModelSource),
    /// The model whose route answers `/rerank`.
    Route(String),
}

impl Settings {
    pub fn of(config: &Config, name: &Located<String>) -> Result<Self, ConfigError> {
        let Some(base) = config.knowledge.get(&name.value) else {
            let advice = suggest(name, config.knowledge.keys().map(String::as_str));
            return Err(name.place.error(format!("there is no base `{}` under `knowledge`. {advice}", name.value)));
        };
        let (name, place) = (&name.value, &base.place);
        if name.is_empty() || !name.chars().all(|character| character.is_alphanumeric() || "-_".contains(character)) {
            return Err(place.error(format!("`{name}` cannot name a base. Use letters, digits, - and _.")));
        }
        if !(1..=MAX_RERANK_CANDIDATES).contains(&base.rerank_candidates) {
            return Err(place.error(format!("`rerank_candidates` must be from 1 to {MAX_RERANK_CANDIDATES}.")));
        }
        let mut tenants = base.tenants.iter().flat_map(|tenants| tenants.iter());
        if let Some(unknown) = tenants.find(|tenant| !config.tenants.contains_key(&tenant.value)) {
            let advice = suggest(unknown, config.tenants.keys().map(String::as_str));
            return Err(unknown.place.error(format!("there is no tenant `{}`. {advice}", unknown.value)));
        }
        let in_state = || Some(config.state_folder()?.join("knowledge").join(name));
        let index = base.index.as_ref().map(|index| index.0.clone()).or_else(in_state);
        let local = |named| Ok(model(named, DEFAULT_RERANKER)?.map_or(Rerank::Off, Rerank::Local));
        Ok(Self {
            name: name.clone(),
            paths: base.paths.iter().map(|path| path.0.clone()).collect(),
            exclude: base.exclude.to_vec(),
            index: index.ok_or_else(|| place.error("there is no folder for the index. Set `state_dir` or `index`."))?,
            tenants: base.tenants.as_ref().map(|tenants| tenants.iter().map(|tenant| tenant.value.clone()).collect()),
            enabled: base.enabled,
            stores: config.state_folder().map(|state| state.join("knowledge")),
            embedder: model(base.embedder.as_ref(), DEFAULT_EMBEDDER)?,
            rerank: match &base.rerank {
                Some(KnowledgeReranker::Route(by)) => Rerank::Route(Self::routed(config, &by.route)?),
                Some(KnowledgeReranker::Local(named)) => local(Some(named))?,
                None => local(None)?,
            },
            rerank_candidates: base.rerank_candidates,
            rerank_deadline: base.rerank_deadline.0,
            check_every: base.check_every.0,
        })
    }

    pub fn all(config: &Config) -> Result<Vec<Self>, ConfigError> {
        let mut all = Vec::<Self>::new();
        for (name, base) in config.knowledge.iter() {
            let settings = Self::of(config, &Located::new(name.clone()))?;
            if let Some(other) = all.iter().find(|other| other.index == settings.index) {
                return Err(base
                    .place
                    .error(format!("the base `{}` has the same `index`. Give each its own.", other.name)));
            }
            all.push(settings);
        }
        Ok(all)
    }

    /// The local models of all of a configuration's bases.
    pub fn models_of(config: &Config) -> Vec<ModelSource> {
        Self::all(config).unwrap_or_default().iter().flat_map(Self::models).cloned().collect()
    }

    /// The model's name, if some route matches it.
    pub fn routed(config: &Config, model: &Located<String>) -> Result<String, ConfigError> {
        config.routed(model)
    }

    pub fn admits(&self, tenant: Option<&str>) -> bool {
        self.tenants.as_ref().is_none_or(|names| names.iter().any(|name| Some(name.as_str()) == tenant))
    }

    /// Those that run in the process.
    pub fn models(&self) -> impl Iterator<Item = &ModelSource> {
        let reranker = if let Rerank::Local(source) = &self.rerank { Some(source) } else { None };
        self.embedder.iter().chain(reranker)
    }
}

fn model(named: Option<&KnowledgeModel>, default: &str) -> Result<Option<ModelSource>, ConfigError> {
    let default = Located::new(default.to_owned());
    let Located { value, place } = named.unwrap_or(&default);
    match value.parse() {
        _ if matches!(value.as_str(), "off" | "false") => Ok(None),
        Ok(ModelSource::Folder(_)) => Ok(Some(ModelSource::Folder(place.resolve(value)))),
        parsed => parsed.map(Some).map_err(|error| place.error(error)),
    }
}
