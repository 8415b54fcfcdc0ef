//! One request's way through its plugins.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::sync::Semaphore;

use super::member::{Hook, Members};
use super::miss::Loan;
use super::relay::Relay;
use super::{Completion, Failure, Hooks, Instance, Verdict};
use crate::call::{Answer, Body, CacheHints, Call, Event, Review, Source};
use crate::telemetry::Outcome;
use crate::wire::compose::{Composed, text_answer};
use crate::wire::fault::ProviderError;
use crate::wire::json::quote;
use crate::wire::request::Edit;
use crate::wire::{ApiError, Class, Request};

/// Bounds the `on_complete` hooks that are running in the background.
static COMPLETING: Semaphore = Semaphore::const_new(4096);

pub struct Run {
    pub call: Call,
    pub(super) members: Members,
    loan: Option<Arc<Loan>>,
    pub(super) outcome: Outcome,
    /// The most that may be kept of an answer.
    pub(super) max_answer: usize,
    /// The member whose own answer is under review. It does not see it.
    pub(super) author: Option<usize>,
    /// How much key material the cache was given. What comes later is not in the key.
    keyed: usize,
}

/// What the pipeline is to do.
pub enum Next {
    /// Find the route for the request as it now stands.
    Route,
    /// Ask the route for an answer, and have it reviewed.
    Ask,
    Review(Answer),
    Send(Answer),
}

impl Run {
    pub fn new(call: Call, max_answer: usize) -> Box<Self> {
        let (members, outcome) = Default::default();
        Box::new(Self { call, members, outcome, max_answer, author: None, keyed: 0, loan: None })
    }

    /// Tells plugins that this is `tokenweir explain`.
    pub fn rehearse(&mut self) {
        self.members.effects.rehearsal = true;
    }

    pub fn has_met(&self, instance: &Instance) -> bool {
        self.members.list.iter().any(|member| member.instance.id == instance.id)
    }

    /// Takes on the plugins of a route that the request has not met yet, and shows it to them. A change of route waits
    /// until all have seen it, so that none can be dodged.
    pub async fn enter(&mut self, chain: &[Arc<Instance>]) -> Next {
        let model = self.call.request.facts().model.clone();
        for instance in chain {
            let is_skipped = instance.is_skipped() && !instance.plugin.handles_skip();
            if self.has_met(instance) || is_skipped || self.call.calling_plugins.contains(&instance.id) {
                continue;
            }
            let position = self.members.list.len();
            self.members.add(instance, None);
            match self.members.decide(position, &mut self.call, Hooks::REQUEST, Hook::Request).await {
                Verdict::Continue => {}
                verdict => match self.follow(position, verdict) {
                    Next::Route => {}
                    next => return next,
                },
            }
        }
        if self.call.request.facts().model == model { Next::Ask } else { Next::Route }
    }

    /// The call for the cache and the providers. The run keeps its own, from which a retry starts.
    pub fn onward(&mut self) -> Result<Call, ApiError> {
        let may_object = self.members.any(Hooks::MISS | Hooks::EVENT | Hooks::ANSWER);
        (self.call.cache.review, self.author) = (may_object.then(Review::default), None);
        self.loan = self.members.any(Hooks::MISS).then(|| Arc::new(Loan::from(&mut self.members)));
        let hints = &mut self.call.cache;
        self.keyed = hints.key_material.len();
        let cache = CacheHints {
            tags: hints.tags.clone(),
            key_material: hints.key_material.clone(),
            bypass: hints.bypass || self.members.effects.uncacheable,
            review: hints.review.clone(),
            seed: hints.seed.take(),
            after_miss: self.loan.clone().map(|loan| loan as _),
            ..CacheHints::default()
        };
        let is_done = !may_object && !self.members.any(Hooks::FAILURE | Hooks::COMPLETE);
        let headers = if is_done { std::mem::take(&mut self.call.headers) } else { self.call.headers.clone() };
        Ok(Call { cache, headers, ..self.twin(self.call.request.clone())? })
    }

    /// The same call, at the same depth, for another request and with no headers.
    fn twin(&mut self, request: Request) -> Result<Call, ApiError> {
        let (depth, headers) = (std::mem::take(&mut self.call.depth), std::mem::take(&mut self.call.headers));
        let twin = self.call.nested(request);
        (self.call.depth, self.call.headers) = (depth, headers);
        Ok(Call { depth, ..twin? })
    }

    fn recall_loan(&mut self) {
        self.loan.take().inspect(|loan| loan.repay(&mut self.members));
    }

    /// Shows the plugins an answer. The run comes back unless the answer is a stream that has taken it along.
    pub async fn review(mut self: Box<Self>, answer: Answer) -> Result<Answer, (Box<Self>, Next)> {
        self.recall_loan();
        if !answer.status.is_success() {
            let next = Box::pin(self.failed(answer)).await;
            return Err((self, next));
        }
        let reads = self.members.any(Hooks::EVENT | Hooks::ANSWER | Hooks::TRANSCRIPT);
        if reads && self.call.request.endpoint().generates() {
            return Box::pin(Relay::review(self, answer)).await;
        }
        let mut answer = self.finish(answer);
        answer.body = match answer.body {
            Body::Stream(source) if self.members.any(Hooks::COMPLETE | Hooks::MISS) => {
                self.commit();
                Body::Stream(Box::new(Watched { source, run: self }))
            }
            body => {
                self.approve();
                body
            }
        };
        Ok(answer)
    }

    pub(super) async fn failed(&mut self, mut answer: Answer) -> Next {
        // A plugin's own refusal is final.
        let refused = matches!(answer.reason.as_deref(), Some("plugin_failed" | "rejected")) || self.author.is_some();
        let (Body::Whole(body), false) = (&mut answer.body, refused) else { return Next::Send(answer) };
        if let Err((position, verdict)) = self.edit_error(body).await {
            return self.follow(position, verdict);
        }
        let error = ProviderError::from_status(answer.status, body);
        let failure = Failure { status: answer.status, outcome: answer.outcome, error };
        for position in 0..self.members.list.len() {
            match self.members.decide(position, &mut self.call, Hooks::FAILURE, Hook::Failure(&failure)).await {
                Verdict::Continue => {}
                verdict => return self.follow(position, verdict),
            }
        }
        Next::Send(answer)
    }

    pub(super) fn follow(&mut self, position: usize, verdict: Verdict) -> Next {
        self.call.cache.review = None;
        let verdict = match verdict {
            Verdict::Route(model) => match self.call.request.edit(Edit::set("model", quote(&model))) {
                Ok(()) => return Next::Route,
                Err(error) => Verdict::Refuse(self.members.fail(position, &mut self.call, &error.into())),
            },
            verdict => verdict,
        };
        self.author = Some(position);
        match own_answer(verdict, &self.call.request) {
            Some(answer) if answer.status.is_success() => Next::Review(answer),
            Some(answer) => Next::Send(answer),
            None => Next::Route,
        }
    }

    /// Adds the plugins' headers to the answer that the client gets.
    pub fn finish(&mut self, mut answer: Answer) -> Answer {
        if !self.members.effects.headers.is_empty() {
            answer.headers.extend(std::mem::take(&mut self.members.effects.headers));
        }
        if let Body::Whole(_) = answer.body {
            self.outcome = answer.outcome;
        }
        answer
    }

    pub(super) fn approve(&mut self) {
        let may_keep = !self.members.effects.uncacheable && self.call.cache.key_material.len() == self.keyed;
        if let Some(review) = self.call.cache.review.take().filter(|_| may_keep) {
            review.accept(&self.call.cache.tags);
        }
    }

    /// Frees the body, which a long stream must not keep.
    pub(super) fn commit(&mut self) {
        self.members.effects.sent = true;
        if let Some(stub) = self.stub() {
            (self.call.request, self.call.memory) = (stub, None);
        }
    }

    fn stub(&self) -> Option<Request> {
        let (endpoint, facts) = (self.call.request.endpoint(), self.call.request.facts());
        Request::parse(endpoint, format!(r#"{{"model":{},"stream":{}}}"#, quote(&facts.model), facts.stream).into())
            .ok()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.members.any(Hooks::COMPLETE) || self.members.effects.rehearsal {
            return;
        }
        let (Ok(permit), Ok(runtime)) = (COMPLETING.try_acquire(), tokio::runtime::Handle::try_current()) else {
            let waiting = self.members.list.iter().filter(|member| member.hooks.has(Hooks::COMPLETE));
            return waiting.for_each(|member| member.instance.errors.inc());
        };
        let Some(mut call) = self.stub().and_then(|stub| self.twin(stub).ok()) else { return };
        call.headers = std::mem::take(&mut self.call.headers);
        self.recall_loan();
        let mut members = std::mem::take(&mut self.members);
        let answer = std::mem::take(&mut members.effects.transcript);
        let (outcome, duration) = (self.outcome, call.journal.elapsed());
        members.effects.sent = true;
        runtime.spawn(async move {
            let usage = call.journal.entry().usage;
            let completion = Completion { outcome, usage, duration, answer };
            for position in 0..members.list.len() {
                members.decide(position, &mut call, Hooks::COMPLETE, Hook::Complete(&completion)).await;
            }
            drop(permit);
        });
    }
}

/// The answer that a verdict stands for, if it stands for one.
pub(super) fn own_answer(verdict: Verdict, request: &Request) -> Option<Answer> {
    let refuse = |error| Answer::error(&error, request.endpoint().dialect());
    Some(match verdict {
        Verdict::Continue | Verdict::Route(_) | Verdict::Retry => return None,
        Verdict::Answer(answer) => *answer,
        Verdict::Refuse(error) => refuse(error),
        Verdict::Reply(text) => match text_answer(request, &text, jiff::Timestamp::now().as_second().unsigned_abs()) {
            Some(Composed::Whole(body)) => Answer::json(body),
            Some(Composed::Stream(frames)) => {
                let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"))]);
                Answer::ok(headers, Body::Stream(Box::new(Written(frames))))
            }
            // An embedding cannot say anything, but an error can.
            None => refuse(ApiError::new(StatusCode::FORBIDDEN, "rejected", text)),
        },
    })
}

struct Written(VecDeque<(Class, bytes::Bytes)>);

#[async_trait]
impl Source for Written {
    async fn next(&mut self) -> Option<Event> {
        self.0.pop_front().map(|(class, bytes)| Event { bytes, class })
    }
}

/// A stream that no plugin reads, but whose end one of them, or the cache, waits for.
struct Watched {
    /// Dropped first, which settles the usage.
    source: Box<dyn Source>,
    run: Box<Run>,
}

#[async_trait]
impl Source for Watched {
    async fn next(&mut self) -> Option<Event> {
        let event = self.source.next().await?;
        match event.class {
            Class::End => {
                self.run.outcome = Outcome::Ok;
                self.run.approve();
            }
            Class::Error => self.run.outcome = Outcome::Failed,
            _ => {}
        }
        Some(event)
    }
}
