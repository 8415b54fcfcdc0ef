//! Finds a stored answer to the same question in other words. Whatever fails or takes too long is a miss.

mod errand;
mod judge;
mod settings;
mod shelves;
mod vectors;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use settings::Semantic;
pub use shelves::Listing;
use tokio::time::timeout;

use super::entry::{Asked, Entry};
use super::key::Key;
use super::question::Question;
use super::store::Stored;
use crate::call::Call;
use crate::config::CacheAccept;
use crate::model::{EmbedderPool, Urgency};

/// Some of the nearest may be too old for this request.
const NEIGHBOURS: usize = 8;
/// Each costs a call, and the second gets its turn only when the nearest is a near twin.
const JUDGED: usize = 2;

#[derive(Default)]
pub struct Matcher {
    vectors: vectors::Vectors,
    shelves: Arc<shelves::Shelves>,
}

/// What each way of accepting makes of one pair.
#[derive(Default)]
pub struct Verdicts {
    /// `None` if either text has no embedding, and so uses the exact cache only.
    pub cosine: Option<f32>,
    pub strict: bool,
    pub judge: bool,
    pub judge_failed: bool,
}

impl Matcher {
    /// Starts to fetch and load the route's model, if it runs in the process.
    pub fn prepare(&self, semantic: &Semantic) -> Option<Arc<EmbedderPool>> {
        self.vectors.pool(semantic.model()?)
    }

    /// Whether a model that was on disk is not ready yet.
    pub fn is_loading(&self) -> bool {
        self.vectors.is_loading()
    }

    /// `fresh` gives a key's entry, if the request may have it.
    pub(super) async fn find(
        &self,
        semantic: &Semantic,
        asked: &Asked,
        call: &Call,
        fresh: impl Fn(&Key) -> Option<Arc<Stored>>,
    ) -> Option<Arc<Stored>> {
        let least = semantic.threshold(semantic.accept);
        if !semantic.searches_vectors() {
            let question = Question::new(&asked.text);
            let worded = self.shelves.worded(&(asked.context, question.fingerprint()));
            let same = worded.iter().filter_map(fresh).find(|stored| Question::new(text(stored)).same_as(&question))?;
            let cosine = self.cosine(semantic, &asked.text, text(&same), Some(call));
            return (timeout(semantic.embed_timeout, cosine).await.ok()?? >= least).then_some(same);
        }
        let vector = self.vectors.get(&semantic.embedder, &asked.text, Some(call), Urgency::Lookup);
        let vector = timeout(semantic.embed_timeout, vector).await.ok()??;
        let near = self.shelves.near(&(asked.context, semantic.embedder.clone()), &vector, least, NEIGHBOURS);
        let candidates: Vec<_> = near.iter().filter_map(fresh).take(JUDGED).collect();
        let Some(judge) = semantic.judge.as_ref().filter(|_| semantic.accept == CacheAccept::Judge) else {
            return candidates.into_iter().next();
        };
        let first_confirmed = async {
            for stored in candidates {
                if judge.confirms(call, text(&stored), &asked.text).await? {
                    return Some(stored);
                }
            }
            None
        };
        timeout(judge.timeout, first_confirmed).await.ok()?
    }

    async fn cosine(&self, semantic: &Semantic, a: &str, b: &str, call: Option<&Call>) -> Option<f32> {
        let vector = |text| self.vectors.get(&semantic.embedder, text, call, Urgency::Lookup);
        let (a, b) = tokio::join!(vector(a), vector(b));
        Some(a?.cosine(&*b?))
    }

    /// Embeds a question whose answer is about to be stored without a look-up.
    pub(super) async fn study(&self, semantic: &Semantic, text: &str, call: Option<&Call>) {
        if semantic.searches_vectors() {
            let vector = self.vectors.get(&semantic.embedder, text, call, Urgency::Background);
            let _late = timeout(semantic.embed_timeout, vector).await;
        }
    }

    /// Makes an entry ready for the store, and findable by other wordings for as long as it is there.
    pub(super) fn shelve(&self, entry: Entry, semantic: Option<&Semantic>) -> Arc<Stored> {
        let (Some(asked), Some(semantic)) = (&entry.asked, semantic) else { return Stored::new(entry, None) };
        let wording = (asked.context, Question::new(&asked.text).fingerprint());
        let listing =
            self.shelves.list(entry.key, wording, semantic.searches_vectors().then(|| self.vectors.dimensions()));
        let stored = Stored::new(entry, Some(Arc::new(listing)));
        self.catch_up(semantic, &stored, None);
        stored
    }

    /// Gives an entry the vector that it lacks: at once if that is known, else in the background.
    pub(super) fn catch_up(&self, semantic: &Semantic, stored: &Stored, call: Option<&Call>) {
        let Some(listing) = stored.listing.as_ref().filter(|_| semantic.searches_vectors()) else { return };
        if listing.claimed.swap(true, Relaxed) {
            return;
        }
        if let Some(vector) = self.vectors.known(&semantic.embedder, text(stored)) {
            return listing.add_vector(&semantic.embedder, &vector);
        }
        let Some(work) = self.vectors.order(&semantic.embedder, text(stored), call, Urgency::Background) else {
            return listing.claimed.store(false, Relaxed);
        };
        let (listing, embedder) = (listing.clone(), semantic.embedder.clone());
        tokio::spawn(async move {
            match work.await {
                Some(vector) => listing.add_vector(&embedder, &vector),
                None => listing.claimed.store(false, Relaxed),
            }
        });
    }

    /// For `tokenweir cache eval`. Routes are asked on behalf of `call`.
    pub async fn compare(&self, semantic: &Semantic, a: &str, b: &str, call: Option<&Call>) -> Verdicts {
        let Some(cosine) = self.cosine(semantic, a, b, call).await else { return Verdicts::default() };
        let passes = |accept| cosine >= semantic.threshold(accept);
        let judged = match semantic.judge.as_ref().zip(call).filter(|_| passes(CacheAccept::Judge)) {
            Some((judge, call)) => timeout(judge.timeout, judge.confirms(call, a, b)).await.ok().flatten(),
            None => Some(false),
        };
        Verdicts {
            cosine: Some(cosine),
            strict: passes(CacheAccept::Strict) && Question::new(a).same_as(&Question::new(b)),
            judge: judged == Some(true),
            judge_failed: judged.is_none(),
        }
    }
}

fn text(stored: &Stored) -> &str {
    stored.entry.asked.as_ref().map_or("", |asked| &asked.text)
}
