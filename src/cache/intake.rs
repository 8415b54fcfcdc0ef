//! Turns a provider's answer into entries, if it may be kept.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::entry::{Asked, Content, Entry, Labels};
use super::key::Key;
use super::store::{Epoch, Stored};
use super::{Cache, Policy, batch};
use crate::call::Origin;
use crate::wire::{Endpoint, TextWeight};

/// What a miss asks the provider for.
pub enum Wanted {
    Answer(Key, Option<Asked>),
    /// Each input's key, and its size, by which the usage is shared out.
    Embeddings(Vec<(Key, TextWeight)>),
}

/// What must be remembered of a request until its answer is whole.
pub struct Intake {
    pub cache: Arc<Cache>,
    pub policy: Arc<Policy>,
    pub wanted: Wanted,
    pub endpoint: Endpoint,
    /// The name that the client sent.
    pub model: Arc<str>,
    /// Those who share the call add their tags.
    pub labels: Mutex<Labels>,
    pub epoch: Epoch,
}

impl Intake {
    /// Adds tags to the answer to come. False if they do not fit, or a purge has covered it.
    pub fn tag(&self, tags: &[Box<str>]) -> bool {
        let mut labels = self.labels.lock();
        labels.add(tags) && !self.cache.store.was_purged(&labels, self.epoch)
    }

    /// Stores a provider's answer, if it is the route's own model's and has been asked for often enough.
    pub fn keep(&self, content: &Content, origin: &Origin) {
        let Self { cache, policy, .. } = self;
        if cache.is_easing_off() || !policy.is_own_model(origin, &self.model) {
            return;
        }
        let is_due = |key: &Key| {
            policy.admit_after == 1
                || cache.sightings.count(key) >= policy.admit_after
                || cache.store.get(key).is_some()
        };
        match &self.wanted {
            Wanted::Answer(key, asked) if is_due(key) => drop(self.put(*key, asked.clone(), content, origin)),
            Wanted::Answer(..) => {}
            Wanted::Embeddings(inputs) => {
                let singles = batch::split(content.bytes(), inputs).unwrap_or_default();
                for ((key, _), single) in inputs.iter().zip(singles).filter(|((key, _), _)| is_due(key)) {
                    self.put(*key, None, &Content::Plain(single), origin);
                }
            }
        }
    }

    pub fn put(&self, key: Key, asked: Option<Asked>, content: &Content, origin: &Origin) -> Option<Arc<Stored>> {
        let content = match content {
            _ if content.bytes().len() > self.cache.max_entry => return None,
            // A view would keep the whole buffer that it was read into.
            Content::Plain(body) => Content::Plain(Bytes::copy_from_slice(body)),
            Content::Stream(_) => content.clone(),
        };
        let now = Timestamp::now();
        let entry = Entry {
            key,
            labels: self.labels.lock().clone(),
            endpoint: self.endpoint,
            origin: origin.clone(),
            usage: content.verify(self.endpoint)?,
            stored: now,
            expires: now.checked_add(self.policy.ttl).ok()?,
            content,
            asked,
        };
        let stored = self.cache.matcher.shelve(entry, self.policy.semantic.as_ref());
        self.cache.store.put(&stored, self.epoch).then_some(stored)
    }
}
