//! A base as a running process holds it: the current version, the models, and recent results.

mod models;
mod rerank_route;
mod watch;

use std::sync::{Arc, Once, Weak};
use std::time::Instant;

use moka::sync::Cache;
use parking_lot::{Mutex, RwLock};

use self::models::Models;
use super::answers::AnswerFile;
use super::{
    Answer, Error, Passage, Question, Rerank, Result, Retrieval, Search, Settings, Stage, View, digest, workers,
};
use crate::call::Call;
use crate::config::Priority;

const RESULT_CACHE_BYTES: u64 = 16 << 20;

pub struct Base {
    pub settings: Settings,
    view: RwLock<Result<Arc<View>>>,
    follower: Mutex<watch::Follower>,
    watching: Once,
    models: Models,
    /// By the view's stamp and the question.
    results: Cache<String, Arc<[Passage]>>,
}

/// The relevant passages, best first.
pub struct Found {
    pub passages: Arc<[Passage]>,
    /// False if a stage was left out or cut short, because a model was not ready, late or failing.
    pub is_complete: bool,
}

impl Base {
    /// The process's one base with these settings, so that plugins share it and a reload keeps it. Opens nothing.
    pub fn shared(settings: Settings) -> Arc<Self> {
        static BASES: Mutex<Vec<Weak<Base>>> = Mutex::new(Vec::new());
        let mut bases = BASES.lock();
        bases.retain(|base| base.strong_count() > 0);
        if let Some(base) = bases.iter().filter_map(Weak::upgrade).find(|base| base.settings == settings) {
            return base;
        }
        let weigh = |_: &_, passages: &Arc<[Passage]>| {
            passages
                .iter()
                .map(|passage| passage.text.len() + 512)
                .sum::<usize>()
                .try_into()
                .unwrap_or(u32::MAX)
                .max(128)
        };
        let base = Arc::new(Self {
            view: RwLock::new(Err(Error::new("the base has not been opened"))),
            follower: Mutex::default(),
            watching: Once::new(),
            models: Models::new(&settings),
            results: Cache::builder().max_capacity(RESULT_CACHE_BYTES).weigher(weigh).build(),
            settings,
        });
        bases.push(Arc::downgrade(&base));
        base
    }

    /// Opens the current version, starts to load the models, and follows the store for as long as the base lives.
    pub fn start(self: &Arc<Self>) {
        self.watching.call_once(|| {
            self.refresh();
            self.models.start();
            watch::start(self);
        });
    }

    /// Keeps a person's answer, in place of any earlier one to the same question. This process serves it from now on,
    /// and others that share the folder within a second. It blocks briefly.
    pub fn add_answer(&self, answer: Answer) -> Result<()> {
        AnswerFile::of(&self.settings.index).append(answer)?;
        self.refresh();
        Ok(())
    }

    /// As of the last [`Self::refresh`].
    pub fn view(&self) -> Result<Arc<View>> {
        self.view.read().clone()
    }

    /// Looks at the store again if the view is older than `version`. What it returns may still be.
    pub async fn view_at_least(self: &Arc<Self>, version: u64, priority: Priority) -> Result<Arc<View>> {
        let base = self.clone();
        let refreshed = move || {
            base.refresh();
            base.view()
        };
        match self.view() {
            Ok(view) if view.number() >= version => Ok(view),
            _ => workers::run(priority, refreshed).await,
        }
    }

    /// Searches on behalf of `call`, at its priority. The caller checks [`Settings::admits`] and `enabled`.
    pub async fn search(self: &Arc<Self>, view: &Arc<View>, question: Question, call: &Call) -> Result<Found> {
        let key = digest([view.stamp.as_str(), &question.text, &question.earlier]);
        if let Some(passages) = self.results.get(&key) {
            return Ok(Found { passages, is_complete: true });
        }
        let retrieval = self.retrieve(view, question, Some(call)).await?;
        let passages: Arc<[Passage]> = retrieval.passages(view).into();
        if retrieval.shortfall.is_none() {
            self.results.insert(key, passages.clone());
        }
        Ok(Found { passages, is_complete: retrieval.shortfall.is_none() })
    }

    /// Every stage's scores, and never from memory. A rerank route needs `call`.
    pub async fn retrieve(
        self: &Arc<Self>,
        view: &Arc<View>,
        question: Question,
        call: Option<&Call>,
    ) -> Result<Retrieval> {
        self.models.start();
        self.models.loaded().await;
        let (base, view, priority) = (self.clone(), view.clone(), call.map_or(Priority::FIRST, |call| call.priority));
        // It includes the wait for a worker, so that under load the rerank is what gives way.
        let deadline = Instant::now() + self.settings.rerank_deadline;
        let mut retrieval = workers::run(priority, move || base.work(&view, question, deadline)).await?;
        if let Rerank::Route(model) = &self.settings.rerank {
            let began = Instant::now();
            let rerank = rerank_route::rerank(&mut retrieval, model, self.settings.rerank_candidates, call);
            let late = |_| Err(Error::new("the rerank route was late. Raise `rerank_deadline`."));
            if let Err(cause) = tokio::time::timeout_at(deadline.into(), rerank).await.unwrap_or_else(late) {
                retrieval.shortfall = Some(cause);
            }
            retrieval.times.push((Stage::Rerank, began.elapsed()));
        }
        Ok(retrieval)
    }

    fn work(&self, view: &View, question: Question, deadline: Instant) -> Result<Retrieval> {
        let (embedder, reranker) = (self.models.embedder(), self.models.reranker());
        let mut retrieval = Search { view, embedder: embedder.clone().ok().flatten() }.run(question)?;
        if let Ok(Some(reranker)) = reranker {
            retrieval.rerank(reranker, self.settings.rerank_candidates, deadline)?;
        }
        retrieval.shortfall = embedder.err().or(reranker.err()).or(retrieval.shortfall);
        Ok(retrieval)
    }
}
