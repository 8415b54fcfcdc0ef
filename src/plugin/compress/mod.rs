//! `compress`: fits a conversation to a budget of tokens.

mod fit;
mod layout;
mod rounds;
mod summary;
#[cfg(test)]
mod tests;

use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use prometheus::IntCounter;
use regex_automata::meta::Regex;
use serde::Deserialize;

use self::layout::Budget;
use self::summary::Summariser;
use super::talk::{Rules, is_dialogue, off_thread, report};
use super::{ConfigError, Context, Failure, Hooks, Plugin, Result, Setup, Verdict, async_trait, host};
use crate::config::{List, Located, Mode};
use crate::wire::fault::ErrorKind;

const HEADER: &str = "x-tokenweir-compress";
const SUMMARY_PATIENCE: Duration = Duration::from_secs(20);
const MAX_RETRIES: u8 = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    max_tokens: Option<NonZeroU64>,
    keep_turns: Option<NonZeroUsize>,
    #[serde(default)]
    when: When,
    #[serde(default)]
    drop: List<Located<String>>,
    #[serde(default)]
    keep: List<Located<String>>,
    summarise: Option<Located<String>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum When {
    #[default]
    Always,
    TooLong,
}

struct Compress {
    budget: Budget,
    when: When,
    rules: Arc<Rules>,
    summariser: Option<Summariser>,
    saved: IntCounter,
}

#[derive(Default)]
struct Progress {
    first_size: Option<u64>,
    retries: u8,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let Settings { max_tokens, keep_turns, when, drop, keep, summarise } = setup.settings()?;
    let usual = if when == When::Always { 4000 } else { u64::MAX };
    let saved = host().counter("compress_saved_tokens_total", "Estimated prompt tokens that were removed", &["plugin"]);
    let summarise = summarise.map(|model| setup.config.routed(&model)).transpose()?;
    Ok(Box::new(Compress {
        budget: Budget {
            max_tokens: max_tokens.map_or(usual, NonZeroU64::get),
            keep_turns: keep_turns.map_or(3, NonZeroUsize::get),
        },
        when,
        rules: Arc::new(Rules { drop: any_of(&drop)?, keep: any_of(&keep)? }),
        summariser: summarise.map(|model| Summariser::new(model, setup.config.mode() == Mode::Forwarding)),
        saved: saved.map_err(|error| setup.error(error))?.with_label_values(&[&setup.entry.name]),
    }))
}

fn any_of(patterns: &[Located<String>]) -> Result<Option<Regex>, ConfigError> {
    let Some(first) = patterns.first() else { return Ok(None) };
    let texts: Vec<_> = patterns.iter().map(|pattern| pattern.as_str()).collect();
    Regex::new_many(&texts).map(Some).map_err(|error| {
        let pattern = error.pattern().and_then(|id| patterns.get(id.as_usize())).unwrap_or(first);
        let cause = error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string);
        pattern.place.error(format!("this is not a regular expression. Put \\ before a literal ( or [.\n{cause}"))
    })
}

#[async_trait]
impl Plugin for Compress {
    fn hooks(&self) -> Hooks {
        Hooks::REQUEST | Hooks::FAILURE
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        let is_long = context.request().facts().prompt_tokens > self.budget.max_tokens;
        if self.when == When::Always && is_long && is_dialogue(context.request()) {
            self.shrink(context, self.budget).await?;
        } else {
            context.set_header(HEADER, "none")?;
        }
        Ok(Verdict::Continue)
    }

    /// The provider's window is not known, so each try takes a third off.
    async fn on_failure(&self, context: &mut Context<'_>, failure: &Failure) -> Result<Verdict> {
        let is_too_long = failure.error.kind == ErrorKind::ContextTooLong && is_dialogue(context.request());
        let retries = context.state::<Progress>().retries;
        if !is_too_long || retries == MAX_RETRIES {
            return Ok(Verdict::Continue);
        }
        context.state::<Progress>().retries += 1;
        let max_tokens = self.budget.max_tokens.min(context.request().facts().prompt_tokens / 3 * 2);
        let has_shrunk = self.shrink(context, Budget { max_tokens, ..self.budget }).await?;
        Ok(if has_shrunk { Verdict::Retry } else { Verdict::Continue })
    }
}

impl Compress {
    async fn shrink(&self, context: &mut Context<'_>, budget: Budget) -> Result<bool> {
        let (mut request, rules) = (context.request().clone(), self.rules.clone());
        let (before, summary) = (request.facts().prompt_tokens, self.summary(context, budget).await);
        let is_summarised = summary.is_some();
        let fitted = off_thread(before, move || {
            let edits = fit::fit(&request, budget, &rules, summary.as_deref());
            edits.into_iter().try_for_each(|edit| request.edit(edit)).map(|()| request)
        });
        let fitted = fitted.await??;
        let after = fitted.facts().prompt_tokens.min(before);
        if after < before {
            context.replace_request(fitted)?;
            self.saved.inc_by(before - after);
        }
        let outcome = match after > budget.max_tokens {
            true => "over",
            false if is_summarised => "summarised",
            false => "compressed",
        };
        let first_size = *context.state::<Progress>().first_size.get_or_insert(before);
        report(context, HEADER, &format!("{outcome}; before={first_size}; after={after}"))?;
        Ok(after < before)
    }

    /// The request does without a summary that fails.
    async fn summary(&self, context: &Context<'_>, budget: Budget) -> Option<Arc<str>> {
        let summariser = self.summariser.as_ref().filter(|_| !context.is_rehearsal())?;
        let summary = tokio::time::timeout(SUMMARY_PATIENCE, summariser.summary(context, budget, &self.rules)).await;
        let summary = summary.unwrap_or_else(|_| Err("it was late".into()));
        summary.unwrap_or_else(|cause| {
            log::warn!("compress went without a summary: {cause}");
            context.note("the summary failed");
            None
        })
    }
}
