//! The guard of one attempt. It travels with the provider's connection, and settles when dropped, on every way out.

use std::sync::Arc;

use super::Services;
use super::bill_fare::Fare;
use super::shared::Stake;
use crate::call::Caller;
use crate::limits::{Allowance, Hold};
use crate::routing::ProviderHealth;
use crate::routing::{Ending, Watch};
use crate::telemetry::trace::Span;
use crate::telemetry::{AttemptResult, Journal, Mark};
use crate::tenant::Issuer;
use crate::upstream::Progress;
use crate::wire::Usage;

pub struct Bill {
    pub services: Arc<Services>,
    pub journal: Arc<Journal>,
    pub caller: Arc<Caller>,
    pub issuer: Issuer,
    /// The tenant's reservation.
    pub allowance: Arc<Allowance>,
    /// The provider's slot and reservation.
    pub room: Option<Hold>,
    /// What it has taken of the limits that a fleet shares.
    pub stake: Option<Box<Stake>>,
    pub estimated_prompt: u64,
    /// The output to charge if no report comes because the provider works on after it has answered.
    pub deferred_output: u64,
    pub fare: Fare,
    pub progress: Progress,
    /// Set where the route learns from its attempts.
    pub watch: Option<Box<Watch>>,
    /// Set where the attempt is kept for the dashboard.
    pub mark: Option<Mark>,
    /// `Cancelled` until something else is known.
    pub result: AttemptResult,
    /// Whether the provider got as far as content.
    pub produced: bool,
    pub span: Option<Span>,
    /// A stream's verdict on its instance waits for its end.
    pub streaming_from: Option<Stream>,
}

pub struct Stream {
    pub health: Arc<ProviderHealth>,
    pub instance: usize,
    pub model: Arc<str>,
}

impl Stream {
    /// A timeout is not held against it, since a client can ask for an answer that is too long.
    fn judge(&self, result: AttemptResult) {
        let health = &self.health.instances[self.instance];
        match result {
            AttemptResult::Failed => drop(health.failed(&self.model, None, std::time::Instant::now())),
            _ => health.succeeded(&self.model),
        }
    }
}

impl Bill {
    /// Makes the ids that the answer has named the caller's. This must come before the caller sees them.
    pub fn record_ids(&mut self) {
        let issued = &mut self.progress.reading.issued;
        if !issued.is_empty() {
            self.services.ownership.record(&self.caller, issued.drain(..), &self.issuer);
        }
    }

    /// What to charge, and whether any of it is an estimate.
    fn charge(&self) -> (Usage, bool) {
        let reading = &self.progress.reading;
        let output = reading.output.tokens().min(Usage::MAX_TOKENS);
        // A provider that failed before it produced anything does not bill. One that we walked away from may.
        let abandoned = matches!(self.result, AttemptResult::Cancelled | AttemptResult::Timeout);
        match reading.usage {
            // A running total from a stream that was cut can be behind.
            Some(usage)
                if self.result != AttemptResult::Ok && reading.finished_choices == 0 && usage.output < output =>
            {
                (Usage { output, ..usage }, true)
            }
            Some(usage) => (usage, false),
            None if self.produced || abandoned && self.progress.sent => (
                Usage { input: self.estimated_prompt, output: output.max(self.deferred_output), ..Usage::default() },
                true,
            ),
            None => (Usage::default(), false),
        }
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        let (usage, estimated) = self.charge();
        self.allowance.spend(usage.total());
        if let Some(room) = &self.room {
            room.spend(usage.total());
        }
        if let Some(stream) = &self.streaming_from {
            stream.judge(self.result);
        }
        if let Some(watch) = &self.watch {
            let ending = match self.result {
                AttemptResult::Ok => Ending::Whole { output_tokens: usage.output },
                AttemptResult::Cancelled => Ending::Cancelled,
                AttemptResult::ClientError => Ending::Refused,
                _ => Ending::Failed,
            };
            watch.end(ending, std::time::Instant::now());
        }
        self.services.telemetry.metrics.count_attempt(&self.issuer.provider, self.result);
        let ledger = self.services.telemetry.ledger.as_deref();
        let cost = self.fare.settle(ledger, usage, self.progress.reading.cache_write_1h, estimated);
        if let Some(stake) = self.stake.take() {
            stake.settle(usage.total(), cost);
        }
        if let Some(span) = self.span.take() {
            span.end_attempt(self.result, (usage, estimated), cost);
        }
        let mut entry = self.journal.entry();
        if let Some(mark) = self.mark {
            entry.end_attempt(mark, self.result, self.journal.elapsed());
        }
        entry.usage += usage;
        entry.usage_estimated |= estimated;
        if let Some(cost) = cost {
            *entry.cost.get_or_insert_default() += cost;
        }
    }
}
