//! `watch`: counts turns, stops an agent that goes round in circles, and measures how questions drift.

mod drift;
mod loops;
mod survey;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use prometheus::{Histogram, HistogramOpts, IntCounterVec};
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use self::drift::{Sampling, Terms};
use self::loops::Repeat;
use self::survey::{Subject, Survey};
use super::talk::{
    Address, BlockKind, Bounds, DEFAULT_LIFETIME, Desk, Shelf, Store, blocks, ends, is_first_to_see, report,
    unavailable, words,
};
use super::{AdminRequest, Completion, ConfigError, Context, Hooks, Plugin, Result, Setup, Verdict, async_trait, host};
use crate::config::{Interval, List, Located, Mode};
use crate::telemetry::Outcome;
use crate::wire::ApiError;

const HEADER: &str = "x-tokenweir-watch";
const TURN_BUCKETS: [f64; 8] = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    max_repeats: Option<NonZeroU32>,
    #[serde(default)]
    ignore: List<String>,
    sample: Option<Located<usize>>,
    baseline: Option<Interval>,
    ttl: Option<Interval>,
}

struct Watch {
    max_repeats: u32,
    ignored: Vec<WildMatch>,
    sampling: Sampling,
    lifetime: Duration,
    survey: Arc<Survey>,
    store: Arc<Store>,
    desk: Desk,
    is_forwarding: bool,
    turns: Histogram,
    loops: IntCounterVec,
}

/// A request that opens a turn.
struct Opening {
    subject: Subject,
    question: String,
    address: Option<Address>,
    /// As the request itself shows them.
    turns: u64,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let Settings { max_repeats, ignore, sample, baseline, ttl } = setup.settings()?;
    if let Some(sample) = sample.as_ref().filter(|sample| !(10..=10_000).contains(&sample.value)) {
        return Err(sample.place.error("a sample is from 10 to 10000 questions. The default is 200."));
    }
    let turns = HistogramOpts::new("watch_turns", "Which turn of its conversation each question was");
    let loops = host().counter("watch_loops_total", "Requests that were refused as part of a loop", &["tenant"]);
    let metric = |error| setup.error(error);
    Ok(Box::new(Watch {
        max_repeats: max_repeats.map_or(4, NonZeroU32::get),
        ignored: ignore.iter().map(|glob| WildMatch::new(glob)).collect(),
        sampling: Sampling {
            questions: sample.map_or(200, |sample| sample.value),
            period: baseline.map_or(Duration::ZERO, |period| period.0),
        },
        lifetime: ttl.map_or(DEFAULT_LIFETIME, |ttl| ttl.0),
        survey: Survey::shared().map_err(metric)?,
        store: Store::shared(setup.config),
        desk: Desk::new(setup.config),
        is_forwarding: setup.config.mode() == Mode::Forwarding,
        turns: host().metric(Histogram::with_opts(turns.buckets(TURN_BUCKETS.into()))).map_err(metric)?,
        loops: loops.map_err(metric)?,
    }))
}

#[async_trait]
impl Plugin for Watch {
    fn hooks(&self) -> Hooks {
        Hooks::REQUEST | Hooks::COMPLETE
    }

    fn start(&self) {
        self.store.start();
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        if !is_first_to_see(context, HEADER) {
            return Ok(Verdict::Continue);
        }
        let messages = context.conversation().messages;
        let mut blocks = blocks(&messages);
        blocks.retain(|block| block.kind != BlockKind::Standing);
        let Repeat { tool, times } = loops::longest(&messages, &blocks, &self.ignored);
        let runs = blocks.chunk_by(|a, b| a.kind == b.kind);
        let turns = runs.filter(|run| run[0].kind == BlockKind::Opening).count() as u64;
        let last = blocks.last().filter(|last| last.kind == BlockKind::Opening);
        let question = last.map(|last| ends(&words(&messages[last.messages.start])));

        let address = Address::of(context, Shelf::Turns, self.is_forwarding);
        let counted = address.as_ref().and_then(|address| self.store.counts.get(address)).unwrap_or(0);
        let (turn, is_loop) = (turns.max(counted + u64::from(question.is_some())), times > self.max_repeats);
        report(context, HEADER, &format!("{}; turn={turn}; repeats={times}", if is_loop { "loop" } else { "ok" }))?;

        let tenant = context.caller().tenant_name.as_deref().unwrap_or_default().to_owned();
        if is_loop {
            self.loops.with_label_values(&[tenant]).inc();
            return Ok(Verdict::Refuse(stuck(&tool, times)));
        }
        let route = context.call_details().journal.entry().route.as_deref().unwrap_or_default().to_owned();
        *context.state() = question.map(|question| Opening { subject: [tenant, route], question, address, turns });
        Ok(Verdict::Continue)
    }

    async fn on_complete(&self, context: &mut Context<'_>, completion: &Completion) -> Result<()> {
        let opening = context.state::<Option<Opening>>().take().filter(|_| completion.outcome == Outcome::Ok);
        let Some(Opening { subject, question, address, turns }) = opening else { return Ok(()) };
        let counted = match address {
            Some(address) => self.count(address).await,
            None => Ok(0),
        };
        self.turns.observe(turns.max(*counted.as_ref().unwrap_or(&0)) as f64);
        if let Some(terms) = Terms::of(&question) {
            self.survey.add(&self.store, subject, terms, self.sampling).await?;
        }
        counted.map(drop)
    }

    async fn on_admin(&self, request: &AdminRequest) -> Option<Result<Value, ApiError>> {
        match (request.path.as_str(), &request.method) {
            ("/admin/drift", &Method::GET) => Some(Ok(self.survey.rows().await)),
            ("/admin/drift", &Method::DELETE) => Some(self.reset(request).await),
            _ => self.desk.serve(request).await,
        }
    }
}

impl Watch {
    async fn count(&self, address: Address) -> Result<u64> {
        let counts = &self.store.counts;
        // The next request may come before the store answers.
        let guess = counts.entry_by_ref(&address).and_upsert_with(|known| known.map_or(1, |known| known.value() + 1));
        let counted = self.store.add(&address, Vec::new(), Bounds::newest(self.lifetime)).await?;
        if counted != *guess.value() {
            counts.insert(address, counted);
        }
        Ok(counted)
    }

    async fn reset(&self, request: &AdminRequest) -> Result<Value, ApiError> {
        self.survey.reset(&self.store, &self.desk.tenant(request)?).await.map_err(unavailable)?;
        Ok(self.survey.rows().await)
    }
}

fn stuck(tool: &str, times: u32) -> ApiError {
    let message = format!(
        "The agent is in a loop: it has repeated the same call to `{}`, with the same result, {times} times. Change \
         its approach, or add a message from the user to go on.",
        &tool[..tool.floor_char_boundary(128)]
    );
    ApiError::bad_request("agent_loop", message).no_retry()
}
