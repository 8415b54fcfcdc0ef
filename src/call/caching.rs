//! What the stages above the cache can tell it about a call.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;

use super::{Answer, Call};
use crate::pipeline::Recorder;

/// Set before the call reaches the cache. The default allocates nothing.
#[derive(Default)]
pub struct CacheHints {
    /// Names by which the answer can be purged, besides those in the request's header.
    pub tags: Vec<Box<str>>,
    /// Whatever else decides the answer, such as the version of the context that is added after a miss. It must be the
    /// same on every host.
    pub key_material: Vec<Box<str>>,
    /// Neither look up, share nor store.
    pub bypass: bool,
    /// Set by whoever may still object to the answer.
    pub review: Option<Review>,
    /// To be run before a provider is asked.
    pub after_miss: Option<Arc<dyn AfterMiss>>,
    /// A plain answer to store for this request, in place of asking a provider.
    pub seed: Option<Bytes>,
    /// Set by the cache: a stream's usage chunk must reach it, even if this client did not ask for one.
    pub needs_usage: bool,
    /// In a trace, when the look-up began.
    pub looking_since: Option<Instant>,
    /// On a route with `capture`, to be told of what `after_miss` adds.
    pub recorder: Option<Arc<Recorder>>,
}

/// The plugins' work on a request that the cache could not answer.
#[async_trait]
pub trait AfterMiss: Send + Sync {
    /// Gives headers for the provider's answer, or else an answer to use in its place.
    async fn run(&self, call: &mut Call) -> Result<HeaderMap, Box<Answer>>;

    /// What the run means for the answer's place in the cache.
    fn sharing(&self) -> Sharing;
}

#[derive(Clone)]
pub enum Sharing {
    /// Others may have the answer, and a purge of any of these tags must reach it.
    Tagged(Vec<Box<str>>),
    /// It was made for this request alone.
    Private,
}

/// Holds an answer back from the cache until those who read it on its way to the client have accepted it.
///
/// Put a clone in [`CacheHints::review`], and call [`Review::accept`] once every hook has seen the whole answer and
/// none has blocked or masked any of it: for a stream, before its terminator is passed on. To veto, just drop it.
#[derive(Clone, Default)]
pub struct Review(Arc<Mutex<Option<OnAccept>>>);

type OnAccept = Box<dyn FnOnce(&[Box<str>]) + Send>;

impl Review {
    /// Does nothing unless a whole answer is waiting to be stored. It gets these tags too.
    pub fn accept(&self, tags: &[Box<str>]) {
        let waiting = self.0.lock().take();
        if let Some(store) = waiting {
            store(tags);
        }
    }

    /// For the cache, before it hands over a plain answer or a stream's terminator.
    pub fn on_accept(&self, store: impl FnOnce(&[Box<str>]) + Send + 'static) {
        *self.0.lock() = Some(Box::new(store));
    }
}
