//! The last few minutes, for the dashboard: sums for its charts, and the newest requests with their attempts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

use super::{AttemptResult, Entry, Outcome};
use crate::money::Usd;

const STEP_SECONDS: u64 = 2;
const STEPS: u64 = 150;
/// Of all requests, and again of those that had trouble, which a busy gateway would otherwise push out at once.
const KEPT_REQUESTS: usize = 50;
const KEPT_ATTEMPTS: usize = 16;
/// Clients choose the names of models.
const LONGEST_TEXT: usize = 200;

pub struct Recent {
    since: Instant,
    kept: Mutex<Kept>,
}

#[derive(Clone, Default)]
struct Kept {
    /// Oldest first. A step in which no request ended is left out.
    steps: VecDeque<Step>,
    requests: VecDeque<Arc<Request>>,
    troubled: VecDeque<Arc<Request>>,
}

#[derive(Serialize)]
pub struct Overview {
    step_seconds: u64,
    /// The number of the step that is being filled. The first was 0.
    step: u64,
    steps: VecDeque<Step>,
    /// What requests' `ended_ms` count up to.
    now_ms: f64,
    requests: VecDeque<Arc<Request>>,
    troubled: VecDeque<Arc<Request>>,
}

/// The requests that ended within one step.
#[derive(Clone, Default, Serialize)]
struct Step {
    number: u64,
    answered: u64,
    cached: u64,
    refused: u64,
    failed: u64,
    /// Those that the client left, or got wrong.
    other: u64,
    tokens: u64,
    first_token: Spread,
    queued: Spread,
    providers: Vec<Tally>,
}

#[derive(Clone, Serialize)]
struct Tally {
    name: Arc<str>,
    ok: u64,
    failed: u64,
}

/// Counts of times, in bins an eighth of an octave wide. It is written as pairs of milliseconds and a count.
#[derive(Clone)]
struct Spread([u32; Spread::BINS]);

#[derive(Serialize)]
struct Request {
    #[serde(serialize_with = "as_text")]
    id: HeaderValue,
    ended_ms: f64,
    tenant: Option<Arc<str>>,
    agent: Option<Arc<str>>,
    route: Option<Arc<str>>,
    model: Option<Arc<str>>,
    status: Option<u16>,
    outcome: &'static str,
    reason: Option<Arc<str>>,
    cache: Option<&'static str>,
    tokens: u64,
    cost_usd: Option<Usd>,
    queue_ms: Option<f64>,
    first_token_ms: Option<f64>,
    duration_ms: f64,
    attempts: Vec<Attempt>,
}

/// One request's attempts, in the order in which they began.
#[derive(Debug, Default)]
pub struct Trail(Vec<Attempt>);

/// An attempt's place in its trail.
#[derive(Clone, Copy)]
pub struct Mark(usize);

/// Times count from the request's start.
#[derive(Debug, Serialize)]
struct Attempt {
    provider: Arc<str>,
    model: Arc<str>,
    began_ms: f64,
    ended_ms: f64,
    result: &'static str,
    /// Whether the provider was at fault.
    failed: bool,
    reason: Option<Arc<str>>,
}

impl Trail {
    pub fn begin(&mut self, provider: &Arc<str>, model: &Arc<str>, at: Duration) -> Option<Mark> {
        let mark = (self.0.len() < KEPT_ATTEMPTS).then_some(Mark(self.0.len()))?;
        self.0.reserve_exact(1);
        self.0.push(Attempt {
            provider: provider.clone(),
            model: bounded(model),
            began_ms: millis(at),
            ended_ms: millis(at),
            result: AttemptResult::Cancelled.label(),
            failed: false,
            reason: None,
        });
        Some(mark)
    }
}

impl Entry {
    /// A failure is told in the words that are the entry's `reason` now.
    pub fn end_attempt(&mut self, Mark(index): Mark, result: AttemptResult, at: Duration) {
        let Some(attempt) = self.trail.0.get_mut(index) else { return };
        let has_reason = !matches!(result, AttemptResult::Ok | AttemptResult::Cancelled);
        (attempt.result, attempt.ended_ms) = (result.label(), millis(at));
        attempt.failed = has_reason && result != AttemptResult::ClientError;
        attempt.reason = self.reason.as_deref().filter(|_| has_reason).map(cut);
    }
}

impl Default for Recent {
    fn default() -> Self {
        Self { since: Instant::now(), kept: Mutex::default() }
    }
}

impl Recent {
    /// Takes the entry's trail.
    pub(super) fn record(&self, id: &HeaderValue, entry: &mut Entry, started: Instant, duration: Duration) {
        let ended = (started + duration).saturating_duration_since(self.since);
        let request = Arc::new(Request {
            id: id.clone(),
            ended_ms: millis(ended),
            tenant: entry.tenant.clone(),
            agent: entry.agent.clone(),
            route: entry.route.clone(),
            model: entry.model.as_ref().map(bounded),
            status: entry.status,
            outcome: entry.outcome.label(),
            reason: entry.reason.as_deref().filter(|_| entry.outcome != Outcome::Ok).map(cut),
            cache: entry.cache,
            tokens: entry.usage.total(),
            cost_usd: entry.cost,
            queue_ms: entry.queued.map(millis),
            first_token_ms: entry.first_token.map(millis),
            duration_ms: millis(duration),
            attempts: std::mem::take(&mut entry.trail.0),
        });
        let had_trouble = entry.outcome != Outcome::Ok || request.attempts.iter().any(|attempt| attempt.failed);

        let mut kept = self.kept.lock();
        kept.count(ended.as_secs() / STEP_SECONDS, entry, &request.attempts);
        let pushed_out =
            (had_trouble.then(|| keep(&mut kept.troubled, request.clone())), keep(&mut kept.requests, request));
        drop(kept);
        drop(pushed_out);
    }

    pub fn overview(&self) -> Overview {
        let (Kept { mut steps, requests, troubled }, now) = (self.kept.lock().clone(), self.since.elapsed());
        let step = now.as_secs() / STEP_SECONDS;
        steps.retain(|kept| kept.number + STEPS >= step);
        Overview { step_seconds: STEP_SECONDS, step, steps, now_ms: millis(now), requests, troubled }
    }
}

impl Kept {
    /// A request that is recorded late counts in the newest step.
    fn count(&mut self, number: u64, entry: &Entry, attempts: &[Attempt]) {
        if self.steps.back().is_none_or(|newest| newest.number < number) {
            self.steps.retain(|step| step.number + STEPS >= number);
            self.steps.push_back(Step { number, ..Step::default() });
        }
        let Some(step) = self.steps.back_mut() else { return };
        *match entry.outcome {
            Outcome::Ok if entry.saved.is_empty() => &mut step.answered,
            Outcome::Ok => &mut step.cached,
            Outcome::Refused => &mut step.refused,
            Outcome::Failed => &mut step.failed,
            Outcome::ClientError | Outcome::Cancelled => &mut step.other,
        } += 1;
        step.tokens = step.tokens.saturating_add(entry.usage.total());
        step.first_token.add(entry.first_token.filter(|_| entry.stream));
        step.queued.add(entry.queued);
        for attempt in attempts {
            let (ok, failed) = (u64::from(attempt.result == AttemptResult::Ok.label()), u64::from(attempt.failed));
            match step.providers.iter_mut().find(|tally| tally.name == attempt.provider) {
                Some(tally) => (tally.ok, tally.failed) = (tally.ok + ok, tally.failed + failed),
                None => step.providers.push(Tally { name: attempt.provider.clone(), ok, failed }),
            }
        }
    }
}

impl Spread {
    const PER_OCTAVE: f64 = 8.0;
    /// From a millisecond to seventeen minutes.
    const BINS: usize = 160;

    fn add(&mut self, time: Option<Duration>) {
        let Some(time) = time else { return };
        let bin = (millis(time).log2() * Self::PER_OCTAVE).round() as usize;
        let count = &mut self.0[bin.min(Self::BINS - 1)];
        *count = count.saturating_add(1);
    }
}

impl Default for Spread {
    fn default() -> Self {
        Self([0; Self::BINS])
    }
}

impl Serialize for Spread {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let filled = self.0.iter().enumerate().filter(|(_, count)| **count > 0);
        serializer.collect_seq(filled.map(|(bin, count)| ((bin as f64 / Self::PER_OCTAVE).exp2() as f32, count)))
    }
}

/// Newest first. Returns the one that had to go, to be freed outside the lock.
fn keep(requests: &mut VecDeque<Arc<Request>>, request: Arc<Request>) -> Option<Arc<Request>> {
    requests.push_front(request);
    (requests.len() > KEPT_REQUESTS).then(|| requests.pop_back())?
}

fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

fn bounded(text: &Arc<str>) -> Arc<str> {
    if text.len() <= LONGEST_TEXT { text.clone() } else { cut(text) }
}

fn cut(text: &str) -> Arc<str> {
    text[..text.floor_char_boundary(LONGEST_TEXT)].into()
}

fn as_text<S: Serializer>(id: &HeaderValue, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(id.to_str().unwrap_or_default())
}
