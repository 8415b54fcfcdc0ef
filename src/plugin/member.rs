//! The plugins that one request has met, and how their hooks are guarded.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt;
use http::StatusCode;
use smallvec::SmallVec;

use super::context::{Effects, State};
use super::{Completion, Context, Error, Event, Failure, Flow, Hooks, Instance, Output, Result, Verdict};
use crate::call::Call;
use crate::config::OnError;
use crate::telemetry::trace::HookSpan;
use crate::wire::ApiError;

pub(super) struct Member {
    pub instance: Arc<Instance>,
    /// None, once it has failed under `on_error: continue`.
    pub hooks: Hooks,
    pub state: State,
    /// In a trace, one span stands for all of a stream's events.
    events_span: Option<Box<HookSpan>>,
}

pub(super) enum Hook<'a> {
    Request,
    Miss,
    Event(&'a mut Event, &'a mut Output),
    Answer(&'a mut Output),
    Failure(&'a Failure),
    ErrorTexts(&'a mut [String]),
    Complete(&'a Completion),
}

impl Hook<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Request => "on_request",
            Self::Miss => "on_miss",
            Self::Event(..) => "on_event",
            Self::Answer(_) => "on_answer",
            Self::Failure(_) => "on_failure",
            Self::ErrorTexts(_) => "on_error_texts",
            Self::Complete(_) => "on_complete",
        }
    }
}

#[derive(Default)]
pub(super) struct Members {
    pub(super) list: SmallVec<[Member; 2]>,
    pub(super) effects: Effects,
}

impl Members {
    pub(super) fn add(&mut self, instance: &Arc<Instance>, state: State) {
        self.list.push(Member { instance: instance.clone(), hooks: instance.hooks, state, events_span: None });
    }

    pub(super) fn any(&self, hooks: Hooks) -> bool {
        self.list.iter().any(|member| member.hooks.has(hooks))
    }

    /// Runs a hook that gives a verdict, if the member has it.
    pub(super) async fn decide(&mut self, position: usize, call: &mut Call, needs: Hooks, hook: Hook<'_>) -> Verdict {
        if !self.list[position].hooks.has(needs) {
            return Verdict::Continue;
        }
        match self.run(position, call, hook).await {
            Flow::Instead(verdict) => verdict,
            _ => Verdict::Continue,
        }
    }

    pub(super) async fn run(&mut self, position: usize, call: &mut Call, hook: Hook<'_>) -> Flow {
        let Member { instance, state, events_span, .. } = &mut self.list[position];
        let span = if matches!(hook, Hook::Event(..)) { events_span } else { &mut None };
        HookSpan::enter(span, call, &instance.name, hook.name());
        let (plugin, context) = (&instance.plugin, &mut Context { call, effects: &mut self.effects, state, instance });
        let work = async {
            let verdict = match hook {
                Hook::Event(event, held) => return plugin.on_event(context, event, held).await,
                Hook::Complete(completion) => {
                    return plugin.on_complete(context, completion).await.map(|()| Flow::Pass);
                }
                Hook::ErrorTexts(texts) => return plugin.on_error_texts(context, texts).await.map(|()| Flow::Pass),
                Hook::Request => plugin.on_request(context),
                Hook::Miss => plugin.on_miss(context),
                Hook::Answer(answer) => plugin.on_answer(context, answer),
                Hook::Failure(failure) => plugin.on_failure(context, failure),
            };
            verdict.await.map(Flow::Instead)
        };
        let result = guarded(instance, work).await;
        if let Some(span) = span {
            span.leave(call, result.is_err());
        }
        let error = match result {
            Ok(Flow::Instead(Verdict::Continue)) => return Flow::Pass,
            Ok(flow) => return flow,
            Err(error) => error,
        };
        let (error, member) = (self.fail(position, call, &error), &mut self.list[position]);
        match member.instance.on_error {
            OnError::Fail => Flow::Instead(Verdict::Refuse(error)),
            OnError::Continue => {
                member.hooks = Hooks::NONE;
                Flow::Pass
            }
        }
    }

    /// Tells the operator why, and gives what the client may be told.
    pub(super) fn fail(&mut self, position: usize, call: &mut Call, error: &Error) -> ApiError {
        let Member { instance, state, .. } = &mut self.list[position];
        let (name, id) = (&instance.name, call.journal.id().to_str().unwrap_or_default());
        let reason = error.to_string().replace(char::is_control, " ");
        log::error!("the plugin `{name}` ({}) failed on request {id}: {reason}", instance.place);
        instance.errors.inc();
        self.effects.uncacheable = true;
        Context { call, effects: &mut self.effects, state, instance }.note("failed");
        let message = format!("The gateway's plugin `{name}` failed. The operator will find the cause in its log.");
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "plugin_failed", message)
    }
}

/// Most hooks finish at once, and then need no timer.
async fn guarded(instance: &Instance, work: impl Future<Output = Result<Flow>>) -> Result<Flow> {
    let mut work = pin!(AssertUnwindSafe(work).catch_unwind());
    let done = match std::future::poll_fn(|waker| Poll::Ready(work.as_mut().poll(waker))).await {
        Poll::Ready(done) => done,
        Poll::Pending => Box::pin(tokio::time::timeout(instance.timeout, work))
            .await
            .map_err(|_| format!("it took longer than its `timeout` of {:?}", instance.timeout))?,
    };
    done.map_err(|_| "it crashed")?
}
