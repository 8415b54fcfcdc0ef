//! The handle through which request threads use an [`Embedder`] without ever blocking on it.

use std::error::Error;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use tokio::sync::{oneshot, watch};

use super::embedder::{EmbedError, Embedder, Tokens};
use super::embedding::Embedding;
use super::hub::Hub;
use super::queue::{Queue, Urgency};
use super::source::ModelSource;

/// On a busy core, this leaves the embedder about a tenth of the time.
const NICENESS: i32 = 10;
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct PoolOptions {
    /// The most cores that embedding may use. They share one copy of the model.
    pub threads: NonZeroUsize,
    /// Short by default: a request does better to miss the cache than to wait in a long line for it.
    pub queued_lookups: usize,
    pub queued_background: usize,
    /// The wait after the first failure to download or load. It doubles with each further one, up to ten minutes.
    pub first_retry_delay: Duration,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self {
            threads: NonZeroUsize::MIN,
            queued_lookups: 8,
            queued_background: 256,
            first_retry_delay: Duration::from_secs(2),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModelState {
    /// It was not on disk, and is being downloaded and then loaded.
    Downloading,
    /// It was on disk at the start. This is the only state that readiness should wait out, and it never returns.
    Loading,
    Ready,
    /// Why the last attempt failed. The state stays so while further attempts are made.
    Failed(String),
}

/// Dropping the pool ends its threads and any download, and frees the model.
pub struct EmbedderPool {
    shared: Arc<Shared>,
    /// The only lasting receiver, so the loader sees the pool go.
    state: watch::Receiver<ModelState>,
}

struct Shared {
    embedder: OnceLock<Embedder>,
    queue: Queue<Job>,
}

struct Job {
    tokens: Tokens,
    reply: oneshot::Sender<Result<Embedding, EmbedError>>,
}

impl EmbedderPool {
    /// Returns at once, and needs no async runtime. Fails only if the system refuses a thread.
    pub fn start(hub: Hub, source: ModelSource, options: &PoolOptions) -> io::Result<Self> {
        let is_local = matches!(source, ModelSource::Folder(_)) || hub.is_on_disk(&source);
        let first_state = if is_local { ModelState::Loading } else { ModelState::Downloading };
        let (state_sender, state) = watch::channel(first_state);
        let queue = Queue::new(options.queued_lookups, options.queued_background);
        let pool = Self { shared: Arc::new(Shared { embedder: OnceLock::new(), queue }), state };

        for _ in 0..options.threads.get() {
            let shared = Arc::clone(&pool.shared);
            spawn_low_priority("embedder", move || shared.serve())?;
        }
        let loader = Loader { hub, source, shared: Arc::clone(&pool.shared), state: state_sender };
        let first_delay = options.first_retry_delay;
        spawn_low_priority("model-loader", move || loader.run(first_delay))?;
        Ok(pool)
    }

    pub fn state(&self) -> ModelState {
        self.state.borrow().clone()
    }

    /// Waits for a state that `wanted` accepts, or for the last state that there will be.
    pub async fn wait_for(&self, wanted: impl FnMut(&ModelState) -> bool) -> ModelState {
        let mut states = self.state.clone();
        states.wait_for(wanted).await.map_or_else(|_| self.state(), |state| state.clone())
    }

    /// The model once it is ready, for its identity, dimensions and tokenizer.
    pub fn embedder(&self) -> Option<&Embedder> {
        self.shared.embedder.get()
    }

    /// `Unavailable`, `TooLong` and `Busy` come back without waiting. Dropping the future withdraws queued work.
    pub async fn embed(&self, text: &str, urgency: Urgency) -> Result<Embedding, EmbedError> {
        let tokens = self.embedder().ok_or(EmbedError::Unavailable)?.tokenize(text)?;
        let (reply, result) = oneshot::channel();
        let _ticket = self.shared.queue.push(Job { tokens, reply }, urgency).ok_or(EmbedError::Busy)?;
        result.await.unwrap_or_else(|_| Err(EmbedError::Failed("it panicked; please report this".to_owned())))
    }
}

impl Drop for EmbedderPool {
    fn drop(&mut self) {
        self.shared.queue.close();
    }
}

impl Shared {
    fn serve(&self) {
        while let Some(Job { tokens, reply }) = self.queue.pop() {
            // Were a panic to end the thread, every later caller would wait for ever.
            if let Some(embedder) = self.embedder.get()
                && let Ok(result) = catch_unwind(AssertUnwindSafe(|| embedder.embed_tokens(&tokens)))
            {
                let _ = reply.send(result);
            }
        }
    }
}

struct Loader {
    hub: Hub,
    source: ModelSource,
    shared: Arc<Shared>,
    state: watch::Sender<ModelState>,
}

impl Loader {
    fn run(&self, first_delay: Duration) {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(async {
                tokio::select! {
                    () = self.state.closed() => {}
                    () = self.load_until_ready(first_delay) => {}
                }
            }),
            Err(error) => drop(self.state.send_replace(ModelState::Failed(format!("cannot start loading: {error}")))),
        }
    }

    async fn load_until_ready(&self, mut delay: Duration) {
        while let Err(error) = self.load().await {
            log::warn!("the embedding model is unavailable, next attempt in {delay:?}: {error}");
            self.state.send_replace(ModelState::Failed(error.to_string()));
            tokio::time::sleep(delay).await;
            delay = delay.saturating_mul(2).min(LONGEST_RETRY_DELAY);
        }
        log::info!("the embedding model {} is ready", self.source);
        self.state.send_replace(ModelState::Ready);
    }

    async fn load(&self) -> Result<(), Box<dyn Error>> {
        let folder = self.hub.pull(&self.source).await?;
        let embedder = tokio::task::spawn_blocking(move || Embedder::load(&folder)).await??;
        self.shared.embedder.get_or_init(|| embedder);
        Ok(())
    }
}

pub fn spawn_low_priority(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
        // Only on Linux does niceness belong to a thread; elsewhere this would slow the whole gateway.
        if cfg!(target_os = "linux")
            && let Err(error) = rustix::process::nice(NICENESS)
        {
            log::warn!("cannot lower the embedder's priority, so it may slow requests down: {error}");
        }
        work();
    });
    thread.map(drop)
}
