//! A target on trial: it takes a share of conversations, or copies of them, until evidence rolls it back.

mod comparison;
mod trial;

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
pub(super) use trial::Trial;
pub use trial::{Evidence, Signal};

use super::prompt::chance;
use super::{Ask, Candidate, Candidates, Memory, Reason, Target};
use crate::config::{CanaryConfig, Percent};

/// A copy holds its body in memory, so it takes one more place for each this many bytes.
const BYTES_PER_PLACE: usize = 1 << 20;

/// The side of the comparison that an attempt counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cohort {
    Stable,
    Canary,
}

pub struct Canary {
    pub target: Target,
    pub share: Percent,
    /// Places for copies in flight, if it only mirrors.
    mirror: Option<Arc<Semaphore>>,
    pub(super) trial: Arc<Trial>,
}

impl Canary {
    pub(super) fn new(route: &str, config: &CanaryConfig, target: Target, memory: &Memory) -> Self {
        let (share, slow_factor) = (*config.share, config.slow_factor.0);
        let instances: Vec<_> = target.health.instances.iter().map(|health| &health.name).collect();
        // The verdict is on these settings. With any of them changed, it is a new canary.
        let (name, window) = (&target.name, target.context_window);
        let settings = format!("{:?}", (&target.identity, instances, window, share, config.mirror, slow_factor));
        // With a mirror, the stable targets get every call as well.
        let compared = if config.mirror { share.0 / (1.0 + share.0) } else { share.0 };
        let trial = || Trial::new(format!("the canary {name} of the route `{route}`"), compared, slow_factor);
        let places = config.max_mirrored.get();
        let mirror = || memory.recall_or(&[route, name, &places.to_string()], || Semaphore::new(places.into()));
        Self { share, mirror: config.mirror.then(mirror), trial: memory.recall_or(&[route, &settings], trial), target }
    }

    pub fn is_mirror(&self) -> bool {
        self.mirror.is_some()
    }

    pub fn is_rolled_back(&self) -> bool {
        self.trial.is_out()
    }

    pub fn evidence(&self) -> Evidence {
        self.trial.evidence()
    }

    /// Forgets the verdict and the evidence.
    pub fn reset(&self) {
        self.trial.reset();
    }

    /// Whether this conversation is one of its share. Raising the share keeps those that already are.
    pub fn takes(&self, ask: &Ask<'_>) -> bool {
        self.is_open_to(ask) && chance(ask.opening().conversation, self.target.seed) < self.share.0
    }

    fn is_open_to(&self, ask: &Ask<'_>) -> bool {
        !self.is_rolled_back() && ask.fits(&self.target)
    }

    /// A place for the copy of a body of this size, if one is free now.
    pub fn mirror_place(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.mirror.clone()?.try_acquire_many_owned(u32::try_from(1 + bytes / BYTES_PER_PLACE).ok()?).ok()
    }

    /// Puts the call's first attempt on one side of the comparison, and the canary in front if it is the canary's.
    pub(super) fn enrol<'r>(
        &self,
        candidates: &mut Candidates<'r>,
        ask: &Ask<'_>,
        instance: impl FnOnce() -> Option<Candidate<'r>>,
    ) {
        if candidates.is_empty() || !self.is_open_to(ask) {
            return;
        }
        match (!self.is_mirror() && self.takes(ask)).then(instance).flatten() {
            Some(candidate) => {
                candidates[0].reason = Reason::Next;
                candidates.insert(0, candidate.on_trial(Reason::Canary));
            }
            None => candidates[0].cohort = Some(Cohort::Stable),
        }
    }
}
