//! Finds a call room at a provider, in the queue if need be.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Pipeline;
use crate::call::Call;
use crate::limits::{Hold, Need, ProviderLimiter, Refusal, Signal, Ticket};
use crate::routing::{Candidate, Plan};
use crate::telemetry::AttemptResult;
use crate::telemetry::trace::Span;

fn ticket(call: &Call, need: Need) -> Ticket {
    Ticket { tenant: call.caller.tenant_name.clone(), priority: call.priority, need: Some(need) }
}

impl Pipeline {
    fn limiter(&self, candidate: &Candidate<'_>) -> Option<&Arc<ProviderLimiter>> {
        self.snapshot.provider(candidate.target.provider).limiter.as_ref()
    }

    /// The provider's slot, request and tokens, if it has limits.
    pub(super) fn room_now(&self, call: &Call, need: Need, candidate: Candidate<'_>) -> Result<Option<Hold>, Refusal> {
        self.limiter(&candidate).map(|limiter| limiter.try_acquire(&ticket(call, need))).transpose()
    }

    /// Waits for `first` and for the plan's other crowded candidates at once. Those that are not taken stay in the plan.
    /// A call that may not wait gets `first` back with no hold.
    pub(super) async fn wait_for_room<'a>(
        &self,
        (call, need): (&Call, Need),
        (first, plan): (Candidate<'a>, &mut Plan<'a>),
        patience: &mut Duration,
    ) -> Result<(Candidate<'a>, Option<Hold>), Refusal> {
        let since = Instant::now();
        if let Some(deadline) = call.deadline {
            *patience = deadline.into_std().saturating_duration_since(since).min(*patience);
        }
        if patience.is_zero() || self.limiter(&first).is_none() {
            return Ok((first, None));
        }
        let mut crowded = plan.take_crowded();
        crowded.insert(0, first);
        let mut providers: SmallVec<[Arc<ProviderLimiter>; 2]> = SmallVec::new();
        for limiter in crowded.iter().filter_map(|candidate| self.limiter(candidate)) {
            if !providers.iter().any(|listed| Arc::ptr_eq(listed, limiter)) {
                providers.push(limiter.clone());
            }
        }
        let span = Span::queue(call);
        let turn = self.services.queue.wait(&ticket(call, need), providers, patience).await;
        if let Some(span) = span {
            span.end_wait(turn.as_ref().and_then(|turn| turn.as_ref().err()).map(Refusal::code));
        }
        *call.journal.entry().queued.get_or_insert_default() += since.elapsed();
        let Some((provider, hold)) = turn.transpose()? else { return Ok((first, None)) };
        let is_there =
            |candidate: &Candidate<'_>| self.limiter(candidate).is_some_and(|own| Arc::ptr_eq(own, &provider));
        let taken = crowded.remove(crowded.iter().position(is_there).unwrap_or(0));
        crowded.into_iter().for_each(|candidate| plan.no_room(candidate));
        Ok((taken, Some(hold)))
    }
}

/// What a failed attempt says of the provider's load, if anything.
pub(super) fn strain(result: AttemptResult) -> Option<Signal> {
    match result {
        AttemptResult::Throttled => Some(Signal::Throttled),
        AttemptResult::Timeout | AttemptResult::Failed => Some(Signal::Failed),
        _ => None,
    }
}
