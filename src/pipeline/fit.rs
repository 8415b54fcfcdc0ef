//! Which candidates can honour a request. One that cannot is passed over before any limit is spent on it, and with
//! no mark against its health.

use std::time::Duration;

use crate::call::{Answer, Call};
use crate::routing::{Candidate, Candidates};
use crate::snapshot::Snapshot;
use crate::upstream::Attempt;
use crate::wire::translate::{Translated, Unsupported, estimated_count};
use crate::wire::{ApiError, Endpoint};

/// Only translating a request shows whether it can be done. So a candidate is asked when its turn comes, and the
/// translation is kept for its attempt: a fallback that is never needed costs nothing.
pub struct Fit<'a> {
    snapshot: &'a Snapshot,
    call: &'a Call,
    ready: Option<(Candidate<'a>, Box<Translated>)>,
}

impl<'a> Fit<'a> {
    pub fn new(snapshot: &'a Snapshot, call: &'a Call) -> Self {
        Self { snapshot, call, ready: None }
    }

    /// Removes candidates from the front until one fits. If none does, returns the answer to give.
    pub fn lead(&mut self, candidates: &mut Candidates<'a>) -> Option<Result<Answer, ApiError>> {
        let mut refusal = None;
        while let Some(&first) = candidates.first() {
            refusal.get_or_insert(self.prepare(first).err()?);
            candidates.remove(0);
        }
        Some(match self.call.request.endpoint() {
            Endpoint::CountTokens => Ok(Answer::json(estimated_count(&self.call.request))),
            _ => Err(refusal?.into()),
        })
    }

    pub fn accepts(&mut self, candidate: Candidate<'a>) -> bool {
        self.prepare(candidate).is_ok()
    }

    /// The translation that was made for this candidate, if it is still at hand.
    pub fn take(&mut self, candidate: Candidate<'a>) -> Option<Box<Translated>> {
        self.ready.take_if(|(made_for, _)| is_same(*made_for, candidate)).map(|(_, translated)| translated)
    }

    fn prepare(&mut self, candidate: Candidate<'a>) -> Result<(), Unsupported> {
        let (call, target) = (self.call, candidate.target);
        let provider = &self.snapshot.provider(target.provider).upstream;
        let is_ready = self.ready.as_ref().is_some_and(|(made_for, _)| is_same(*made_for, candidate));
        if is_ready || !provider.vendor.translates(call.request.endpoint()) {
            return Ok(());
        }
        let attempt = Attempt {
            provider,
            instance: &provider.instances[candidate.instance],
            call,
            model: &target.model_for(&call.request.facts().model),
            edits: &target.edits,
            drop_tools: &target.drop_tools,
            connect_within: Duration::ZERO,
            span: None,
        };
        self.ready = attempt.translate()?.map(|translated| (candidate, translated));
        Ok(())
    }
}

fn is_same(one: Candidate<'_>, other: Candidate<'_>) -> bool {
    std::ptr::eq(one.target, other.target) && one.instance == other.instance
}
