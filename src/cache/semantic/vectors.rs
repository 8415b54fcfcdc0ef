//! Gets a text's embedding: from memory, a model in the process, or another route.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::errand::Errand;
use super::settings::Embedder;
use crate::cache::key::Key;
use crate::call::Call;
use crate::model::{EmbedderPool, Embedding, ModelSource, ModelState, Urgency};
use crate::wire::Endpoint;
use crate::wire::json::{Json, quote};

/// About five thousand of the default model's.
const RECENT_BYTES: u64 = 8 << 20;
const DEFAULT_DIMENSIONS: usize = 384;

pub type Vector = Arc<Embedding>;

pub struct Vectors {
    /// One for each model, however many routes use it.
    pools: Mutex<HashMap<ModelSource, Arc<EmbedderPool>>>,
    recent: moka::sync::Cache<(Embedder, Key), Vector>,
    /// The most that any embedder has given.
    dimensions: Arc<AtomicUsize>,
}

impl Default for Vectors {
    fn default() -> Self {
        let weigh = |_: &_, vector: &Vector| (size_of_val(vector.values()) + 256).try_into().unwrap_or(u32::MAX);
        let recent = moka::sync::Cache::builder().max_capacity(RECENT_BYTES).weigher(weigh);
        let recent = recent.eviction_policy(moka::policy::EvictionPolicy::lru()).build();
        Self { pools: Mutex::default(), recent, dimensions: Arc::new(DEFAULT_DIMENSIONS.into()) }
    }
}

impl Vectors {
    /// The first use starts to fetch and load the model.
    pub fn pool(&self, source: &ModelSource) -> Option<Arc<EmbedderPool>> {
        let mut pools = self.pools.lock();
        if !pools.contains_key(source) {
            let started = EmbedderPool::shared(source);
            let pool =
                started.inspect_err(|error| log::error!("cannot start the embedder for {source}: {error}")).ok()?;
            pools.insert(source.clone(), pool);
        }
        pools.get(source).cloned()
    }

    pub fn is_loading(&self) -> bool {
        self.pools.lock().values().any(|pool| pool.state() == ModelState::Loading)
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions.load(Relaxed)
    }

    pub fn known(&self, embedder: &Embedder, text: &str) -> Option<Vector> {
        self.recent.get(&(embedder.clone(), Key::of(text.as_bytes())))
    }

    pub async fn get(&self, embedder: &Embedder, text: &str, call: Option<&Call>, urgency: Urgency) -> Option<Vector> {
        match self.known(embedder, text) {
            Some(vector) => Some(vector),
            None => self.order(embedder, text, call, urgency)?.await,
        }
    }

    /// The work of embedding a text, or `None` if it cannot be done now or would hide a difference: past the window,
    /// or with something that the vocabulary lacks. A route is asked on behalf of `call`.
    pub fn order(
        &self,
        embedder: &Embedder,
        text: &str,
        call: Option<&Call>,
        urgency: Urgency,
    ) -> Option<BoxFuture<'static, Option<Vector>>> {
        let work: BoxFuture<'static, _> = match embedder {
            Embedder::Local(source) => {
                let (pool, text) = (self.pool(source)?, text.to_owned());
                pool.embedder()?.tokenize(&text).ok().filter(|tokens| !tokens.has_unknown())?;
                Box::pin(async move { pool.embed(&text, urgency).await.ok() })
            }
            Embedder::Route { model, window } => {
                (Json::trusted(quote(text).as_bytes()).weight().tokens() <= *window).then_some(())?;
                let errand = Errand::new(call?, Endpoint::Embeddings, &json!({"model": model, "input": text}))?;
                Box::pin(async {
                    Embedding::new(Vec::deserialize(errand.run().await?.pointer("/data/0/embedding")?).ok()?)
                })
            }
        };
        let (name, recent, dimensions) =
            ((embedder.clone(), Key::of(text.as_bytes())), self.recent.clone(), self.dimensions.clone());
        Some(Box::pin(async move {
            let vector = Arc::new(work.await?);
            dimensions.fetch_max(vector.values().len(), Relaxed);
            recent.insert(name, vector.clone());
            Some(vector)
        }))
    }
}
