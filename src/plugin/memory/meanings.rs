//! Vectors of stored sentences. They are made in the background and kept in this process only, so that the stored
//! form is tied to no model. One conversation has so few that comparing them all beats an approximate index.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moka::sync::Cache;

use crate::cache::{Key, KeyWriter};
use crate::model::{EmbedderPool, Embedding, ModelSource, ModelState, Urgency};
use crate::plugin::host;
use crate::plugin::talk::{Address, Archive, Spoken};

const KEPT: u64 = 100_000;
const KEPT_WHILE_IDLE: Duration = Duration::from_secs(3600);
const LEARNING_PATIENCE: Duration = Duration::from_secs(20);

pub struct Meanings {
    source: ModelSource,
    /// How long a request waits for its question's vector.
    deadline: Duration,
    pool: OnceLock<Option<Arc<EmbedderPool>>>,
    vectors: Arc<Cache<(Key, Key), Arc<Embedding>>>,
}

impl Meanings {
    pub fn new(source: ModelSource, deadline: Duration) -> Self {
        let make = || Cache::builder().max_capacity(KEPT).time_to_idle(KEPT_WHILE_IDLE).build();
        Self { vectors: host().shared(&source.to_string(), make), source, deadline, pool: OnceLock::new() }
    }

    pub fn pool(&self) -> Option<&EmbedderPool> {
        let warn = |cause: &_| log::warn!("memory cannot start its embedder, and goes by words alone: {cause}");
        self.pool.get_or_init(|| EmbedderPool::shared(&self.source).inspect_err(warn).ok()).as_deref()
    }

    async fn embed(&self, text: &str, urgency: Urgency) -> Option<Embedding> {
        let pool = self.pool()?;
        pool.wait_for(|state| *state != ModelState::Loading).await;
        pool.embed(text.trim(), urgency).await.ok()
    }

    /// Compares a sentence with the question. `None` while the model is away or busy.
    pub async fn cosine(&self, address: &Address, question: &str) -> Option<impl Fn(&str) -> Option<f32> + use<>> {
        let question = tokio::time::timeout(self.deadline, self.embed(question, Urgency::Lookup));
        let (question, vectors, scope) = (question.await.ok()??, self.vectors.clone(), scope(address));
        Some(move |sentence: &str| Some(vectors.get(&key(scope, sentence))?.cosine(&question)))
    }

    /// Embeds what has no vector yet, newest first. What there is no time for waits for the next turn.
    pub async fn learn(&self, address: &Address, texts: &[Spoken<'_>]) {
        let (scope, sentences) = (scope(address), texts.iter().flat_map(|spoken| Archive::split(&spoken.text)));
        let sentences: Vec<_> = sentences.collect();
        let learning = async {
            for sentence in sentences.into_iter().rev() {
                let key = key(scope, sentence);
                if !self.vectors.contains_key(&key)
                    && let Some(vector) = self.embed(sentence, Urgency::Background).await
                {
                    self.vectors.insert(key, vector.into());
                }
            }
        };
        let _in_time = tokio::time::timeout(LEARNING_PATIENCE, learning).await;
    }
}

fn scope(address: &Address) -> Key {
    let mut writer = KeyWriter::default();
    writer.text(&format!("{address:?}"));
    writer.finish()
}

fn key(scope: Key, sentence: &str) -> (Key, Key) {
    (scope, Key::of(sentence.trim().as_bytes()))
}
