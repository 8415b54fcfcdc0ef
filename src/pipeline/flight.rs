//! One admitted attempt, from its start to the answer that it brings or the failure that it ends in.

use std::borrow::Cow;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::bill::{Bill, Stream};
use super::bill_fare::Fare;
use super::live::Live;
use super::shared::Stake;
use super::verdict::{self, Verdict};
use super::{PROVIDER_HEADER, Pipeline, admit, route};
use crate::call::{Answer, Body, Call, Origin};
use crate::config::Mode;
use crate::limits::{Allowance, Hold, Signal};
use crate::routing::{Candidate, Reason, Route, Setback};
use crate::telemetry::AttemptResult;
use crate::telemetry::trace::{Destination, Span};
use crate::upstream::{Attempt, Failure, Progress, Provider, Reply, ReplyBody};
use crate::wire::json::Json;
use crate::wire::translate::Translated;
use crate::wire::{Endpoint, Usage};

pub struct Flight<'a> {
    pub pipeline: &'a Pipeline,
    pub call: &'a Call,
    pub route: &'a Route,
    pub candidate: Candidate<'a>,
    pub allowance: Arc<Allowance>,
    pub fare: Fare,
    pub room: Option<Hold>,
    /// The request in the provider's dialect, if that has been made already.
    pub translated: Option<Box<Translated>>,
    pub stake: Option<Box<Stake>>,
}

pub struct Crash<'a> {
    pub candidate: Candidate<'a>,
    pub provider: &'a Provider,
    pub failure: Failure,
    pub verdict: Verdict,
}

impl<'a> Flight<'a> {
    pub async fn fly(mut self) -> Result<Answer, Box<Crash<'a>>> {
        let Self { pipeline, call, route, candidate, .. } = self;
        let provider = &pipeline.snapshot.provider(candidate.target.provider).upstream;
        let (timeouts, model, now) = (route.timeouts, &*self.model(), Instant::now());
        let mut bill = self.open_bill();
        bill.span = Span::attempt(call, Destination { provider, candidate }, model);
        candidate.health().attempting(model, now.into_std());
        bill.watch = route.watch(candidate, call.request.facts().stream, now.into_std());
        // A forwarded credential's quota is the client's own.
        if route.has_choice && pipeline.snapshot.mode != Mode::Forwarding {
            bill.progress.quota.headroom = candidate.target.health.headroom;
        }

        let (setting, limit) = match call.request.facts().trickles() {
            true => ("first_token", timeouts.first_token),
            false => ("answer", timeouts.answer),
        };
        let deadline = call.deadline.unwrap_or(now + timeouts.total.0);
        let instance = &provider.instances[candidate.instance];
        let attempt = Attempt {
            provider,
            instance,
            call,
            model,
            edits: &candidate.target.edits,
            drop_tools: &candidate.target.drop_tools,
            connect_within: timeouts.connect.0,
            span: bill.span.as_ref(),
        };
        match timeout_at(deadline.min(now + limit.0), attempt.run(self.translated.take(), &mut bill.progress)).await {
            Ok(Ok(reply)) => Ok(self.land(reply, bill, provider, deadline)),
            Ok(Err(failure)) => Err(self.crash(failure, bill, provider)),
            Err(_) if now + limit.0 < deadline => Err(self.crash(Failure::Timeout(setting, limit), bill, provider)),
            Err(_) => {
                let mut crash = self.crash(Failure::Timeout("total", timeouts.total), bill, provider);
                crash.verdict.setback = Setback::Final;
                Err(crash)
            }
        }
    }

    fn model(&self) -> Cow<'a, Arc<str>> {
        self.candidate.target.model.shared(&self.call.request.facts().model)
    }

    fn open_bill(&mut self) -> Bill {
        let issuer = route::issuer(&self.pipeline.snapshot, self.candidate);
        let mark = self.call.journal.begin_attempt(&issuer.provider, &self.model());
        self.note_provider(&issuer.provider);
        Bill {
            services: self.pipeline.services.clone(),
            journal: self.call.journal.clone(),
            caller: self.call.caller.clone(),
            fare: std::mem::take(&mut self.fare),
            issuer,
            allowance: self.allowance.clone(),
            room: self.room.take(),
            stake: self.stake.take(),
            estimated_prompt: self.call.request.facts().prompt_tokens,
            progress: Progress::default(),
            watch: None,
            mark,
            result: AttemptResult::Cancelled,
            produced: false,
            span: None,
            deferred_output: self.deferred_output(),
            streaming_from: None,
        }
    }

    /// A background response reports no usage, so it is charged all that it may use.
    fn deferred_output(&self) -> u64 {
        let Call { request, caller, .. } = self.call;
        if request.endpoint() != Endpoint::Responses || request.get("background").is_none_or(Json::is_blank) {
            return 0;
        }
        route::need(&self.pipeline.snapshot, caller, request, &[self.candidate]).output.min(Usage::MAX_TOKENS)
    }

    fn note_provider(&self, name: &Arc<str>) {
        if self.call.depth == 0 {
            let mut entry = self.call.journal.entry();
            (entry.provider, entry.model) = (Some(name.clone()), Some(self.model().into_owned()));
            entry.choice = self.candidate.reason.label();
        }
    }

    fn land(&self, reply: Reply, mut bill: Bill, provider: &Provider, deadline: Instant) -> Answer {
        let Reply { status, mut headers, body } = reply;
        bill.produced = true;
        if let Some(span) = &mut bill.span {
            span.answered(status, matches!(body, ReplyBody::Stream(..)));
        }
        if let Some(room) = &mut bill.room {
            room.report(match body {
                ReplyBody::Whole(_) => Signal::Whole(bill.progress.reading.usage.map_or(0, |usage| usage.output)),
                ReplyBody::Stream(..) => Signal::FirstToken,
            });
        }
        bill.record_ids();
        self.learn(&mut bill);
        bill.fare.add_warning(&mut headers);
        // A hedge that began later may have lost.
        self.note_provider(&provider.name);
        headers.insert(PROVIDER_HEADER, provider.name_header.clone());
        let body = match body {
            ReplyBody::Whole(bytes) => {
                bill.result = AttemptResult::Ok;
                self.candidate.health().succeeded(&self.model());
                Body::Whole(bytes)
            }
            ReplyBody::Stream(held, events) => {
                let (Candidate { target, instance, .. }, dialect) =
                    (self.candidate, self.call.request.endpoint().dialect());
                bill.streaming_from =
                    Some(Stream { health: target.health.clone(), instance, model: self.model().into_owned() });
                Body::Stream(Box::new(Live::new(held, events, bill, dialect, self.route.timeouts, deadline)))
            }
        };
        let origin = (!self.candidate.is_canary()).then(|| Origin {
            provider: provider.name.clone(),
            model: self.model().into_owned(),
            headers: Vec::new(),
        });
        Answer { status, origin, ..Answer::ok(headers, body) }
    }

    /// Tells routing of an answer.
    fn learn(&self, bill: &mut Bill) {
        if let Some(pause) = bill.progress.quota.pause {
            self.candidate.health().nearly_empty(&self.model(), pause, std::time::Instant::now());
        }
        let Some(watch) = &mut bill.watch else { return };
        watch.answered(std::time::Instant::now());
        if self.call.depth == 0 && self.candidate.reason != Reason::Mirror {
            watch.invite_feedback(
                &bill.services.ballots,
                self.call.journal.id().as_bytes(),
                &self.call.caller.tenant_name,
            );
        }
    }

    fn crash(&self, failure: Failure, mut bill: Bill, provider: &'a Provider) -> Box<Crash<'a>> {
        let mut verdict = verdict::judge(&failure, self.pipeline.snapshot.mode, self.candidate.target.model.is_fixed());
        if self.candidate.is_canary() && verdict.result == AttemptResult::ClientError {
            verdict.setback = Setback::Disputed;
        }
        bill.result = verdict.result;
        if let (Some(span), Failure::Rejected(rejection)) = (&mut bill.span, &failure) {
            span.answered(rejection.status, false);
        }
        if let Some((room, signal)) = bill.room.as_mut().zip(admit::strain(verdict.result)) {
            room.report(signal);
        }
        self.call.journal.entry().reason = Some(failure.to_string().into());
        let (health, model, now) = (self.candidate.health(), &*self.model(), std::time::Instant::now());
        if verdict.unhealthy && health.failed(model, failure.wait_hint(), now) {
            log::warn!("{} is out for {model:?}: it {failure}", bill.issuer.instance);
        }
        Box::new(Crash { candidate: self.candidate, provider, failure, verdict })
    }
}
