//! The `knowledge` plugin: puts passages from a base before the user's question, and tells the client their sources.

mod follow_up;
pub(super) mod render;
pub(super) mod turn;

use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec};
use serde::Deserialize;

use crate::config::{Interval, Located};
use crate::knowledge::{self, Base, Limits, Settings, View, select};
use crate::plugin::{ConfigError, Context, Hooks, Plugin, Result, Setup, Verdict, async_trait, host};
use crate::wire::{ApiError, Endpoint};

const STATUS: &str = "x-tokenweir-knowledge";
const VERSION: &str = "x-tokenweir-knowledge-version";
const MIN_VERSION: &str = "x-tokenweir-knowledge-min-version";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    base: Located<String>,
    max_chunks: Option<NonZeroUsize>,
    max_tokens: Option<NonZeroU64>,
    #[serde(default)]
    required: bool,
    /// The model that rewrites follow-up questions.
    rewrite: Option<Located<String>>,
    deadline: Option<Interval>,
    instruction: Option<String>,
    /// For chat templates that refuse two messages in a row from the user.
    #[serde(default)]
    inline: bool,
}

struct Knowledge {
    base: Arc<Base>,
    limits: Limits,
    required: bool,
    rewrite: Option<String>,
    deadline: Duration,
    instruction: String,
    inline: bool,
    /// Whatever else in the configuration decides what the model is given.
    recipe: String,
    requests: IntCounterVec,
    seconds: HistogramVec,
}

/// The view that `on_request` named in the cache key, until `on_miss` has searched it.
#[derive(Default)]
struct Pinned(Option<Arc<View>>);

/// Why a request goes without the base.
#[derive(Clone, Copy)]
enum Absence {
    Off,
    Denied,
    Failed,
}

pub fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let options: Options = setup.settings()?;
    let (settings, default) = (Settings::of(setup.config, &options.base)?, Limits::default());
    let limits = Limits {
        max_chunks: options.max_chunks.map_or(default.max_chunks, NonZeroUsize::get),
        max_tokens: options.max_tokens.map_or(default.max_tokens, NonZeroU64::get),
    };
    let rewrite = options.rewrite.map(|model| Settings::routed(setup.config, &model)).transpose()?;
    let instruction = options.instruction.unwrap_or_else(|| render::INSTRUCTION.to_owned());
    let requests = host().counter("knowledge_requests_total", "Searches, by how they ended", &["base", "outcome"]);
    let seconds = HistogramVec::new(HistogramOpts::new("knowledge_seconds", "The time that a search took"), &["base"]);
    Ok(Box::new(Knowledge {
        recipe: format!(
            "{limits:?} {rewrite:?} {:?} {instruction}",
            (&settings.rerank, settings.rerank_candidates, options.inline)
        ),
        inline: options.inline,
        base: Base::shared(settings),
        required: options.required,
        deadline: options.deadline.map_or(Duration::from_secs(10), |deadline| deadline.0),
        requests: requests.map_err(|error| setup.error(error))?,
        seconds: host().metric(seconds).map_err(|error| setup.error(error))?,
        limits,
        rewrite,
        instruction,
    }))
}

#[async_trait]
impl Plugin for Knowledge {
    fn hooks(&self) -> Hooks {
        Hooks::REQUEST | Hooks::MISS
    }

    /// Past the plugin's own deadline, which lets the request go on.
    fn timeout(&self) -> Duration {
        self.deadline.saturating_add(Duration::from_secs(30))
    }

    fn handles_skip(&self) -> bool {
        true
    }

    fn start(&self) {
        if self.base.settings.enabled {
            self.base.start();
        }
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        let settings = &self.base.settings;
        if !context.request().endpoint().generates() {
            return Ok(Verdict::Continue);
        }
        if turn::asking(&context.conversation()).is_none() {
            self.report(context, "none")?;
            return Ok(Verdict::Continue);
        }
        if !settings.admits(context.caller().tenant_name.as_deref()) {
            return self.go_without(context, Absence::Denied);
        }
        // One reference cannot serve a batch of prompts, and has no place in text that is being filled in.
        let has_no_place = context.request().endpoint() == Endpoint::Completions
            && (context.conversation().messages.len() > 1
                || context.request().get("suffix").is_some_and(|suffix| suffix.raw() != b"null"));
        if !settings.enabled || context.is_skipped() || has_no_place {
            return self.go_without(context, Absence::Off);
        }
        let Ok(least) = context.header(MIN_VERSION).map(|least| least.trim().parse::<u64>()).transpose() else {
            let message =
                format!("`{MIN_VERSION}` is not a version. Send the number that `tokenweir kb index` printed.");
            return Ok(Verdict::Refuse(ApiError::bad_request("invalid_knowledge_version", message)));
        };
        let view = match self.base.view() {
            Ok(view) if least.is_none() => Ok(view),
            _ => self.base.view_at_least(least.unwrap_or(0), context.call_details().priority).await,
        };
        if let Some(least) = least.filter(|least| view.as_ref().map_or(0, |view| view.number()) < *least) {
            let message = format!("This gateway does not have version {least} of the knowledge base yet. Try again.");
            let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "knowledge_behind", message);
            return Ok(Verdict::Refuse(error.retry_after(Duration::from_secs(1))));
        }
        let Ok(view) = view else {
            context.keep_out_of_cache();
            return self.go_without(context, Absence::Failed);
        };
        context.vary_cache(&format!("{} {}", view.stamp, self.recipe));
        context.set_header(VERSION, &view.number().to_string())?;
        context.state::<Pinned>().0 = Some(view);
        Ok(Verdict::Continue)
    }

    async fn on_miss(&self, context: &mut Context<'_>) -> Result<Verdict> {
        let Some(view) = context.state::<Pinned>().0.clone() else { return Ok(Verdict::Continue) };
        let _timer = self.seconds.with_label_values(&[&self.base.settings.name]).start_timer();
        let search = async {
            let question = follow_up::question(context, self.rewrite.as_deref(), self.deadline / 2).await;
            self.base.search(&view, question, context.call_details()).await
        };
        let late = |_| Err(knowledge::Error::new("the search passed its `deadline`"));
        let found = match tokio::time::timeout(self.deadline, search).await.unwrap_or_else(late) {
            Ok(found) => found,
            Err(cause) => {
                log::warn!("knowledge base {}: {cause}", self.base.settings.name);
                context.keep_out_of_cache();
                return self.go_without(context, Absence::Failed);
            }
        };
        let passages = select(&found.passages, self.limits);
        if !passages.is_empty() {
            let (reference, sources) =
                render::cited(&self.instruction, &passages, context.response_header(render::SOURCES));
            let edits = turn::preceded_by(&context.conversation(), reference, self.inline);
            context.apply(edits)?;
            context.set_header(render::SOURCES, &sources)?;
        }
        if !found.is_complete {
            context.keep_out_of_cache();
        }
        self.report(
            context,
            if !found.is_complete {
                "partial"
            } else if passages.is_empty() {
                "none"
            } else {
                "used"
            },
        )?;
        Ok(Verdict::Continue)
    }
}

impl Knowledge {
    fn report(&self, context: &mut Context<'_>, outcome: &str) -> Result<()> {
        self.requests.with_label_values(&[self.base.settings.name.as_str(), outcome]).inc();
        context.note(outcome);
        context.set_header(STATUS, outcome)
    }

    fn go_without(&self, context: &mut Context<'_>, absence: Absence) -> Result<Verdict> {
        let unavailable = |message| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "knowledge_unavailable", message);
        let (outcome, error) = match absence {
            Absence::Off => {
                ("off", unavailable("This route needs its knowledge base, which is off. Ask the operator."))
            }
            Absence::Failed => ("failed", unavailable("This route's knowledge base cannot be searched. Try again.")),
            Absence::Denied => {
                let message = "This route needs a knowledge base that your key may not use. Ask the operator.";
                ("denied", ApiError::new(StatusCode::FORBIDDEN, "knowledge_denied", message))
            }
        };
        self.report(context, outcome)?;
        Ok(if self.required { Verdict::Refuse(error) } else { Verdict::Continue })
    }
}
