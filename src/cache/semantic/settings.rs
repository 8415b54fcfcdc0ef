//! A route's semantic settings, compiled.

use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use super::judge::Judge;
use crate::cache::entry::Asked;
use crate::cache::key::Key;
use crate::config::{
    CacheAccept, CacheConfig, CacheEmbedder, CacheMatch, Config, ConfigError, Located, Mode, RouteConfig, suggest,
};
use crate::model::ModelSource;
use crate::wire::json::Json;

/// No local model's window holds more.
const LONGEST_QUESTION_BYTES: usize = 8192;
const DEFAULT_ROUTE_WINDOW: u64 = 256;
const DEFAULT_JUDGE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Semantic {
    pub(super) accept: CacheAccept,
    threshold: Option<f32>,
    pub(super) embedder: Embedder,
    pub(super) embed_timeout: Duration,
    pub(super) judge: Option<Judge>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Embedder {
    Local(Arc<ModelSource>),
    Route { model: Arc<str>, window: u64 },
}

impl Semantic {
    /// `None` for `match: exact`.
    pub fn compile(config: &Config, route: &RouteConfig, cache: &CacheConfig) -> Result<Option<Self>, ConfigError> {
        let accept =
            cache.accept.unwrap_or(if cache.judge.is_some() { CacheAccept::Judge } else { CacheAccept::Strict });
        let refuse = |problem| Err(cache.place.error(problem));
        if cache.matching == CacheMatch::Exact {
            return match (cache.accept, cache.threshold, &cache.embedder, &cache.judge) {
                (None, None, None, None) => Ok(None),
                _ => refuse("`accept`, `threshold`, `embedder` and `judge` do nothing here. Add `match: semantic`."),
            };
        }
        if cache.threshold.is_some_and(|cosine| !(cosine > 0.0 && cosine <= 1.0)) {
            return refuse("`threshold` is a cosine. Give a number above 0 and up to 1, such as 0.9.");
        }
        if accept == CacheAccept::Judge && cache.judge.is_none() {
            return refuse("`accept: judge` needs a model to ask. Add `judge: { route: MODEL }`.");
        }
        let embedder = match &cache.embedder {
            None => Embedder::Local(Arc::default()),
            Some(CacheEmbedder::Local(name)) => Embedder::Local(Arc::new(source(name)?)),
            Some(CacheEmbedder::Route(other)) => Embedder::Route {
                model: routed_model(config, route, &other.route)?,
                window: other.window.unwrap_or(DEFAULT_ROUTE_WINDOW),
            },
        };
        let judge = cache.judge.as_ref().map(|judge| {
            let timeout = judge.timeout.map_or(DEFAULT_JUDGE_TIMEOUT, |timeout| timeout.0);
            routed_model(config, route, &judge.route).map(|model| Judge { model, timeout })
        });
        let (threshold, embed_timeout) = (cache.threshold, cache.embed_timeout.0);
        Ok(Some(Self { accept, threshold, embedder, embed_timeout, judge: judge.transpose()? }))
    }

    /// What `match: semantic` gives, with this model.
    pub fn local(source: ModelSource) -> Self {
        let (embedder, embed_timeout) = (Embedder::Local(source.into()), CacheConfig::default().embed_timeout.0);
        Self { accept: CacheAccept::Strict, threshold: None, embedder, embed_timeout, judge: None }
    }

    /// The model that runs in the process, unless a route embeds.
    pub fn model(&self) -> Option<&ModelSource> {
        match &self.embedder {
            Embedder::Local(source) => Some(source),
            Embedder::Route { .. } => None,
        }
    }

    pub fn has_judge(&self) -> bool {
        self.judge.is_some()
    }

    /// The least cosine for a way of accepting. The route's own `threshold` holds for its own way only.
    pub fn threshold(&self, accept: CacheAccept) -> f32 {
        self.threshold.filter(|_| accept == self.accept).unwrap_or(match accept {
            CacheAccept::Strict => 0.85,
            CacheAccept::Judge => 0.80,
            CacheAccept::Similarity => 0.95,
        })
    }

    /// `strict` finds its candidates by their wording, and needs no vector until it has one.
    pub(super) fn searches_vectors(&self) -> bool {
        self.accept != CacheAccept::Strict
    }

    /// `None` for a question that only the exact cache may answer.
    pub(in crate::cache) fn asked(&self, context: Key, question: Json<'_>) -> Option<Asked> {
        // An escape is at most six times as long as what it stands for, so a large text need not be decoded.
        let question = Some(question).filter(|question| question.raw().len() <= 6 * LONGEST_QUESTION_BYTES + 2)?;
        let text = question.as_str().filter(|text| text.len() <= LONGEST_QUESTION_BYTES && !text.trim().is_empty())?;
        Some(Asked { context, text: text.into() })
    }
}

fn source(name: &Located<String>) -> Result<ModelSource, ConfigError> {
    Ok(match name.parse().map_err(|error| name.place.error(error))? {
        ModelSource::Folder(_) => ModelSource::Folder(name.place.resolve(name)),
        published => published,
    })
}

/// Checks that the gateway serves a model which the cache of the route `own` wants to call.
fn routed_model(config: &Config, own: &RouteConfig, model: &Located<String>) -> Result<Arc<str>, ConfigError> {
    let takes = |route: &&RouteConfig| route.model.as_ref().is_some_and(|glob| WildMatch::new(glob).matches(model));
    let routes: Vec<_> = config.routes.iter().filter(takes).collect();
    if routes.is_empty() {
        let known = suggest(model, config.routes.iter().filter_map(|route| route.model.as_deref()));
        return Err(model.place.error(format!("no route takes the model `{}`. {known}", model.value)));
    }
    let is_own = |provider: &str| own.all_targets().any(|target| *target.provider == *provider);
    let mut targets = routes.iter().flat_map(|route| route.all_targets());
    if config.mode() == Mode::Forwarding && !targets.all(|target| is_own(&target.provider)) {
        let problem = "the client's own credential would be forwarded to another provider. Use a route to the same \
                       provider, or give the providers a `key`.";
        return Err(model.place.error(problem));
    }
    Ok(model.as_str().into())
}
