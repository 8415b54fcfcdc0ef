//! A base's models, fetched and loaded in the background, one copy of each for the process.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::knowledge::{Error, Rerank, Result, Settings};
use crate::model::{Embedder, EmbedderPool, Hub, ModelSource, ModelState, Reranker, spawn_low_priority};

const RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct Models {
    embedder: Option<(ModelSource, OnceLock<Result<Arc<EmbedderPool>>>)>,
    reranker: Option<(ModelSource, OnceLock<Arc<RerankerSlot>>)>,
}

impl Models {
    pub fn new(settings: &Settings) -> Self {
        let reranker = if let Rerank::Local(source) = &settings.rerank { Some(source) } else { None };
        Self {
            embedder: settings.embedder.clone().map(|source| (source, OnceLock::new())),
            reranker: reranker.map(|source| (source.clone(), OnceLock::new())),
        }
    }

    pub fn start(&self) {
        let _ = (self.pool(), self.slot());
    }

    fn pool(&self) -> Option<&Result<Arc<EmbedderPool>>> {
        let (source, pool) = self.embedder.as_ref()?;
        Some(pool.get_or_init(|| EmbedderPool::shared(source).map_err(Error::new)))
    }

    fn slot(&self) -> Option<&RerankerSlot> {
        let (source, slot) = self.reranker.as_ref()?;
        Some(slot.get_or_init(|| RerankerSlot::shared(source)))
    }

    /// Waits for models that are on disk, but for no download.
    pub async fn loaded(&self) {
        if let Some(Ok(pool)) = self.pool() {
            pool.wait_for(|state| *state != ModelState::Loading).await;
        }
        if let Some(slot) = self.slot() {
            let _ = slot.state.subscribe().wait_for(|state| *state != ModelState::Loading).await;
        }
    }

    /// `None` if it is off, and an error if it is not ready.
    pub fn embedder(&self) -> Result<Option<&Embedder>> {
        let Some(pool) = self.pool() else { return Ok(None) };
        let pool = pool.as_ref().map_err(Error::clone)?;
        pool.embedder().map(Some).ok_or_else(|| not_ready("embedder", &pool.state()))
    }

    pub fn reranker(&self) -> Result<Option<&Reranker>> {
        let Some(slot) = self.slot() else { return Ok(None) };
        slot.model.get().map(Some).ok_or_else(|| not_ready("reranker", &slot.state.borrow()))
    }
}

fn not_ready(model: &str, state: &ModelState) -> Error {
    match state {
        ModelState::Failed(cause) => Error(format!("the {model} is unavailable: {cause}")),
        _ => Error(format!("the {model} is still being downloaded")),
    }
}

struct RerankerSlot {
    source: ModelSource,
    model: OnceLock<Reranker>,
    state: watch::Sender<ModelState>,
}

impl RerankerSlot {
    fn shared(source: &ModelSource) -> Arc<Self> {
        static SLOTS: Mutex<Vec<Weak<RerankerSlot>>> = Mutex::new(Vec::new());
        let mut slots = SLOTS.lock();
        slots.retain(|slot| slot.strong_count() > 0);
        if let Some(slot) = slots.iter().filter_map(Weak::upgrade).find(|slot| slot.source == *source) {
            return slot;
        }
        let hub = Hub::from_env();
        let state = if hub.is_on_disk(source) { ModelState::Loading } else { ModelState::Downloading };
        let slot = Arc::new(Self { source: source.clone(), model: OnceLock::new(), state: watch::Sender::new(state) });
        let weak = Arc::downgrade(&slot);
        slots.push(weak.clone());
        let load_until_ready = move || {
            while weak.upgrade().is_some_and(|slot| !slot.try_loading(&hub)) {
                std::thread::sleep(RETRY_DELAY);
            }
        };
        if let Err(error) = spawn_low_priority("reranker-loader", load_until_ready) {
            slot.state.send_replace(ModelState::Failed(error.to_string()));
        }
        slot
    }

    fn try_loading(&self, hub: &Hub) -> bool {
        let load = || -> std::result::Result<Reranker, Box<dyn std::error::Error>> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            Ok(Reranker::load(&runtime.block_on(hub.pull(&self.source))?)?)
        };
        self.state.send_replace(match load() {
            Ok(model) => {
                self.model.get_or_init(|| model);
                ModelState::Ready
            }
            Err(error) => {
                log::warn!("the reranker is unavailable, next attempt in {RETRY_DELAY:?}: {error}");
                ModelState::Failed(error.to_string())
            }
        });
        self.model.get().is_some()
    }
}
