//! `knowledge`: the bases, by name.

use serde::{Deserialize, Deserializer};

use super::{FilePath, Interval, List, Located, Place, Shape};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct KnowledgeConfig {
    /// Files and folders. A host that only serves has none.
    pub paths: List<FilePath>,
    /// Globs over documents' names.
    pub exclude: List<String>,
    /// The folder of its versions. By default it is under `state_dir`.
    pub index: Option<FilePath>,
    /// Who may search it. By default, everyone whose route names it.
    pub tenants: Option<List<Located<String>>>,
    pub enabled: bool,
    pub embedder: Option<KnowledgeModel>,
    pub rerank: Option<KnowledgeReranker>,
    pub rerank_candidates: usize,
    pub rerank_deadline: Interval,
    pub check_every: Interval,
    #[serde(skip)]
    pub place: Place,
}

impl Default for KnowledgeConfig {
    fn default() -> Self {
        Self {
            paths: List::default(),
            exclude: List::default(),
            index: None,
            tenants: None,
            enabled: true,
            embedder: None,
            rerank: None,
            rerank_candidates: 20,
            rerank_deadline: Interval::seconds(3),
            check_every: Interval::seconds(300),
            place: Place::here(),
        }
    }
}

/// A Hugging Face name, a folder, or `off`.
pub type KnowledgeModel = Located<String>;

#[derive(Debug)]
pub enum KnowledgeReranker {
    Local(KnowledgeModel),
    Route(RerankRoute),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RerankRoute {
    /// The model whose route answers `/rerank`.
    pub route: Located<String>,
}

impl<'de> Deserialize<'de> for KnowledgeReranker {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Shape::here() {
            Shape::Map => RerankRoute::deserialize(deserializer).map(Self::Route),
            _ => Located::deserialize(deserializer).map(Self::Local),
        }
    }
}
