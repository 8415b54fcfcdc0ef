//! Admits a call, and tries its candidates until one answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{HeaderValue, StatusCode};

use super::bill_fare::Fare;
use super::fit::Fit;
use super::flight::{Crash, Flight};
use super::shared::Tab;
use super::{PROVIDER_HEADER, Pipeline, Routed, verdict};
use crate::call::{Answer, Call};
use crate::limits::{Allowance, Hold, Need, Refusal};
use crate::routing::{Candidate, Next, Plan, Route};
use crate::telemetry::Outcome;
use crate::wire::ApiError;
use crate::wire::fault::ErrorKind;

struct Failover<'a> {
    pipeline: &'a Pipeline,
    call: &'a Call,
    route: &'a Route,
    need: Need,
    plan: Plan<'a>,
    fit: Fit<'a>,
    patience: Duration,
    allowance: Arc<Allowance>,
    /// In a fleet.
    tab: Option<Box<Tab<'a>>>,
    last_crash: Option<Box<Crash<'a>>>,
    last_refusal: Option<Refusal>,
    /// Why a candidate could not be paid for.
    unpaid: Option<ApiError>,
}

pub async fn run<'a>(pipeline: &'a Pipeline, call: &'a Call, routed: Routed<'a>) -> Result<Answer, ApiError> {
    let Routed { route, mut candidates, need } = routed;
    let mut fit = Fit::new(&pipeline.snapshot, call);
    if let Some(answer) = fit.lead(&mut candidates) {
        return answer;
    }
    let (limits, facts) = (&pipeline.snapshot.tenant(&call.caller).limits, call.request.facts());
    let mut patience = call.patience;
    let allowance = Arc::new(limits.reserve(call, need, &mut patience).await?);

    // An SDK that is already retrying gets failover, but no repeats on top of its own.
    let sdk_is_retrying = call.headers.get("x-stainless-retry-count").is_some_and(|count| count != "0");
    let plan = Plan::new(candidates, if sdk_is_retrying { 0 } else { route.retries });
    let mut failover = Failover {
        pipeline,
        call,
        route,
        need,
        plan,
        fit,
        patience,
        allowance,
        tab: Tab::open(pipeline, call, need),
        last_crash: None,
        last_refusal: None,
        unpaid: None,
    };

    while let Some(flight) = failover.next_flight().await {
        let answer = match route.hedge_after.filter(|_| facts.trickles()) {
            Some(after) => Box::pin(failover.race(flight, after)).await,
            None => flight.fly().await.map_err(|crash| failover.note(crash)).ok(),
        };
        if let Some(answer) = answer {
            return Ok(answer);
        }
    }
    failover.give_up()
}

impl<'a> Failover<'a> {
    async fn next_flight(&mut self) -> Option<Flight<'a>> {
        loop {
            let flight = match self.plan.next_step()? {
                Next::Fresh(candidate) => self.board_now(candidate, self.allowance.clone()).await,
                Next::Crowded(candidate) => Box::pin(self.board_in_turn(candidate)).await,
                Next::Repeat(_, due) if self.call.deadline.is_some_and(|deadline| deadline.into_std() <= due) => None,
                Next::Repeat(candidate, due) => {
                    Box::pin(tokio::time::sleep_until(due.into())).await;
                    let Some(fare) = self.pay(candidate).await else { continue };
                    self.board(candidate, self.allowance.clone(), fare, None).await
                }
            };
            if flight.is_some() {
                return flight;
            }
        }
    }

    /// A first try at a candidate, if it has room now. If not, the plan comes back to it last.
    async fn board_now(&mut self, candidate: Candidate<'a>, allowance: Arc<Allowance>) -> Option<Flight<'a>> {
        if !self.fit.accepts(candidate) {
            return None;
        }
        let fare = self.pay(candidate).await?;
        let flight = self.board(candidate, allowance, fare, None).await;
        match flight {
            Some(_) => candidate.target.health.retry_budget.earn(),
            None => self.plan.no_room(candidate),
        }
        flight
    }

    /// Waits in the queue, and boards whichever crowded candidate has room first.
    async fn board_in_turn(&mut self, first: Candidate<'a>) -> Option<Flight<'a>> {
        let turn =
            self.pipeline.wait_for_room((self.call, self.need), (first, &mut self.plan), &mut self.patience).await;
        let (candidate, room) = turn.map_err(|refusal| self.last_refusal = Some(refusal)).ok()?;
        let fare = self.pay(candidate).await?;
        self.board(candidate, self.allowance.clone(), fare, room).await
    }

    /// Takes the tenant's money. A candidate that it does not cover is passed over, since the next may be cheaper.
    async fn pay(&mut self, candidate: Candidate<'a>) -> Option<Fare> {
        let fare = Fare::new(self.pipeline, self.call, self.route, candidate.target, &mut self.patience).await;
        // The client is told to give up only if no candidate is worth another try.
        let passes = |earlier: &ApiError| earlier.headers().contains_key(http::header::RETRY_AFTER);
        fare.map_err(|error| self.unpaid = self.unpaid.take().filter(passes).or(Some(error))).ok()
    }

    /// Takes the provider's slot, request and tokens, unless the queue has `granted` them, and then the fleet's part.
    async fn board(
        &mut self,
        candidate: Candidate<'a>,
        allowance: Arc<Allowance>,
        fare: Fare,
        granted: Option<Hold>,
    ) -> Option<Flight<'a>> {
        let has_queued = granted.is_some();
        let room =
            granted.map_or_else(|| self.pipeline.room_now(self.call, self.need, candidate), |room| Ok(Some(room)));
        let room = room.map_err(|refusal| self.last_refusal = Some(refusal)).ok()?;
        let translated = self.fit.take(candidate);
        let flight = Flight {
            pipeline: self.pipeline,
            call: self.call,
            route: self.route,
            candidate,
            allowance,
            fare,
            room,
            translated,
            stake: None,
        };
        match &mut self.tab {
            Some(tab) => Box::pin(tab.admit(flight, has_queued, &mut self.patience)).await,
            None => Some(flight),
        }
    }

    /// Whenever one attempt has run alone for `after`, starts a second. The first content wins, and the loser is dropped.
    async fn race(&mut self, first: Flight<'a>, after: Duration) -> Option<Answer> {
        let mut running = FuturesUnordered::new();
        running.push(first.fly());
        let (mut may_hedge, mut crashes) = (true, Vec::new());
        while !running.is_empty() {
            tokio::select! {
                Some(landed) = running.next() => match landed {
                    Ok(answer) => return Some(answer),
                    Err(crash) => crashes.push(crash),
                },
                () = tokio::time::sleep(after), if may_hedge && running.len() == 1 => match self.hedge().await {
                    Some(flight) => running.push(flight.fly()),
                    None => may_hedge = false,
                },
            }
        }
        crashes.into_iter().for_each(|crash| self.note(crash));
        None
    }

    async fn hedge(&mut self) -> Option<Flight<'a>> {
        let limits = &self.pipeline.snapshot.tenant(&self.call.caller).limits;
        let allowance = Arc::new(limits.reserve_again(self.call, self.need).await.ok()?);
        // A hedge waits for nothing.
        let (patience, mut flight) = (std::mem::take(&mut self.patience), None);
        while flight.is_none()
            && let Some(candidate) = self.plan.next_fresh()
        {
            flight = self.board_now(candidate, allowance.clone()).await;
        }
        self.patience = patience;
        flight
    }

    fn note(&mut self, crash: Box<Crash<'a>>) {
        // A backup that lacks the model says nothing about the client's spelling, nor about the next backup.
        let lacks_model = crash.failure.provider_error().is_some_and(|error| error.kind == ErrorKind::UnknownModel);
        let follows_fault = self.last_crash.as_ref().is_some_and(|earlier| earlier.verdict.unhealthy);
        if lacks_model && follows_fault {
            return;
        }
        self.plan.failed(crash.candidate, crash.verdict.setback, Instant::now());
        self.last_crash = Some(crash);
    }

    fn give_up(self) -> Result<Answer, ApiError> {
        // After a canary's failure, the client is told why the stable targets had no room.
        let is_clients =
            |crash: &Crash<'_>| !crash.candidate.is_canary() || self.last_refusal.is_none() && self.unpaid.is_none();
        let Some(crash) = self.last_crash.filter(|crash| is_clients(crash)) else {
            let nothing_tried = || {
                ApiError::new(StatusCode::BAD_GATEWAY, "no_target", "No target could be tried. Send the request again.")
            };
            let refusal = self.tab.and_then(|tab| tab.refusal).or(self.last_refusal.map(Into::into));
            return Err(refusal.or(self.unpaid).unwrap_or_else(nothing_tried));
        };
        let Crash { provider, failure, verdict, .. } = *crash;
        let has_hint = failure.wait_hint().is_some();
        let mut answer = verdict::answer(failure, verdict, &provider.name, self.call.request.endpoint().dialect());
        answer.headers.insert(PROVIDER_HEADER, provider.name_header.clone());
        // We have retried already, and an SDK would triple that. A provider's own hint is still worth following.
        if answer.outcome == Outcome::Failed && !has_hint && self.call.journal.entry().attempts > 1 {
            answer.headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        Ok(answer)
    }
}
