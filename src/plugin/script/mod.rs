//! `script`: a plugin written in Luau. `plugins/tokenweir.d.luau` declares what a script can use.

mod job;
mod json;
mod library;
mod meter;
mod objects;
mod pool;
mod vm;

use std::sync::Arc;
use std::time::Duration;

use job::{Job, Memory, Subject};
use library::Library;
use pool::Pool;
use serde::Deserialize;
use serde_json::json;
use vm::{Program, Step};

use super::{
    Completion, ConfigError, Context, Event, Failure, Flow, Hooks, Output, Plugin, Result, Setup, Verdict, async_trait,
};
use crate::config::{FilePath, Interval, JsonText, Located, Size, read_text};

/// Calls to routes, from one run of one hook.
const MAX_CALLS: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    file: Located<FilePath>,
    settings: Option<JsonText>,
    cpu_limit: Option<Interval>,
    memory_limit: Option<Size>,
}

struct Script {
    pool: Arc<Pool>,
    hooks: Hooks,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let Settings { file, settings, cpu_limit, memory_limit } = setup.settings()?;
    let path = file.0.display().to_string();
    let source = read_text(&file.0).map_err(|error| file.place.error(format!("cannot read {path}: {error}")))?;
    let program = Program {
        library: Arc::new(Library::new(&setup.entry.name, &path).map_err(|error| setup.error(error))?),
        path,
        source,
        settings: settings.map_or_else(|| "{}".into(), |JsonText(text)| text),
        cpu_limit: cpu_limit.map_or(Duration::from_millis(100), |limit| limit.0),
        memory_limit: memory_limit.unwrap_or(Size::mebibytes(64)),
    };
    let (pool, hooks) = Pool::new(program).map_err(|error| file.place.error(error))?;
    Ok(Box::new(Script { pool: Arc::new(pool), hooks: hooks | Hooks::TRANSCRIPT.only_if(hooks.has(Hooks::COMPLETE)) }))
}

#[async_trait]
impl Plugin for Script {
    fn hooks(&self) -> Hooks {
        self.hooks
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        Ok(self.run(context, Hooks::REQUEST, Subject::Request).await?.verdict)
    }

    async fn on_miss(&self, context: &mut Context<'_>) -> Result<Verdict> {
        Ok(self.run(context, Hooks::MISS, Subject::Request).await?.verdict)
    }

    async fn on_event(&self, context: &mut Context<'_>, event: &mut Event, held: &mut Output) -> Result<Flow> {
        if held.events.is_empty() {
            context.state::<Memory>().held_text.clear();
        }
        let job = self.run(context, Hooks::EVENT, Subject::Event(Box::new(event.clone()))).await?;
        if let Subject::Event(edited) = job.subject {
            *event = *edited;
        }
        if job.clears_held {
            held.set_text("");
        }
        if matches!(job.flow, Flow::Hold) {
            context.state::<Memory>().held_text += &event.text();
        }
        Ok(if matches!(job.verdict, Verdict::Continue) { job.flow } else { Flow::Instead(job.verdict) })
    }

    async fn on_answer(&self, context: &mut Context<'_>, answer: &mut Output) -> Result<Verdict> {
        let job = self.run(context, Hooks::ANSWER, Subject::Answer(answer.clone())).await?;
        if let Subject::Answer(edited) = job.subject {
            *answer = edited;
        }
        Ok(job.verdict)
    }

    async fn on_failure(&self, context: &mut Context<'_>, failure: &Failure) -> Result<Verdict> {
        let Failure { status, outcome, error } = failure;
        let facts = json!({"status": status.as_u16(), "outcome": outcome.label(), "message": error.message});
        Ok(self.run(context, Hooks::FAILURE, Subject::Facts(facts.to_string())).await?.verdict)
    }

    async fn on_complete(&self, context: &mut Context<'_>, completion: &Completion) -> Result<()> {
        let Completion { outcome, usage, duration, answer } = completion;
        let facts = json!({
            "outcome": outcome.label(),
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "seconds": duration.as_secs_f64(),
            "text": answer.text(),
        });
        self.run(context, Hooks::COMPLETE, Subject::Facts(facts.to_string())).await.map(drop)
    }
}

impl Script {
    /// The script works on a copy, so one that fails has changed nothing.
    async fn run(&self, context: &mut Context<'_>, hook: Hooks, subject: Subject) -> Result<Box<Job>> {
        let (mut job, mut step) = self.pool.start(hook, Job::new(context, subject)).await?;
        for calls in 0.. {
            let Step::Asks(paused, question) = step else { break };
            if calls == MAX_CALLS {
                return Err(
                    format!("{}: it called routes more than {MAX_CALLS} times in one hook", self.pool.path()).into()
                );
            }
            let messages: Vec<_> = question.messages.iter().map(|(role, text)| (*role, text.as_str())).collect();
            let answer = Box::pin(context.ask(&question.model, &messages, question.max_tokens)).await;
            let answer = answer.map(|answer| answer.text()).map_err(|error| error.to_string());
            (job, step) = self.pool.resume(paused, job, answer).await?;
        }
        job.commit(context)?;
        Ok(job)
    }
}
