//! Copies of clients' calls, for a canary that only mirrors. A copy runs in a task of its own, takes nothing from
//! the tenant's limits, and has its own line in the log.

use std::time::{Duration, Instant};

use super::bill_fare::Fare;
use super::flight::Flight;
use super::{Pipeline, route};
use crate::call::{Body, Call};
use crate::routing::{Ask, Canary, Reason, Route};
use crate::telemetry::{Journal, Outcome};
use crate::wire::{Class, Endpoint};

impl Pipeline {
    /// Starts a copy, if this call is one of the mirror's share and there is room for it.
    pub(super) fn start_mirror(&self, call: &Call, route: &Route, canary: &Canary) {
        let request = &call.request;
        // Stored state belongs to the provider that holds it, and a copy must not add to it.
        let can_be_copied = request.facts().state_refs.is_empty() && request.endpoint() != Endpoint::CountTokens;
        if !can_be_copied
            || self.is_drained(&canary.target)
            || !route::allows(&self.snapshot, &call.caller, (route, &request.facts().model), &canary.target)
            || !canary.takes(&Ask::new(request, &|_, _| None))
        {
            return;
        }
        let Some(place) = canary.mirror_place(request.render(&[]).size()) else { return self.skip_mirror(route) };
        let Ok(copy) = call.nested(request.clone()) else { return };
        let (mirror_of, index) = (call.journal.id().clone(), route.index);
        let journal = Journal::begin(self.services.telemetry.clone());
        {
            let mut entry = journal.entry();
            (entry.tenant, entry.key) = (call.caller.tenant_name.clone(), call.caller.key_name.clone());
            (entry.route, entry.stream) = (Some(format!("{} (mirror)", route.name).into()), request.facts().stream);
            entry.mirror_of = Some(mirror_of);
        }
        let copy = Call { journal, depth: 0, patience: Duration::ZERO, ..copy };
        tokio::spawn(async move {
            copy.gateway.clone().mirror(copy, index).await;
            drop(place);
        });
    }

    fn skip_mirror(&self, route: &Route) {
        self.services.telemetry.metrics.mirrors_skipped.with_label_values(&[&*route.name]).inc();
    }

    pub(super) async fn run_mirror(&self, call: Call, route: usize) {
        let Some(route) = self.snapshot.routes.routes().nth(route) else { return };
        let (status, outcome) = self.fly_copy(&call, route).await.unwrap_or_else(|| {
            self.skip_mirror(route);
            call.journal.entry().reason = Some("mirror_skipped".into());
            (429, Outcome::Cancelled)
        });
        let mut entry = call.journal.entry();
        (entry.status, entry.outcome) = (Some(status), outcome);
    }

    /// One attempt, read to its end. `None` if the provider has no room now.
    async fn fly_copy(&self, call: &Call, route: &Route) -> Option<(u16, Outcome)> {
        let candidate =
            route.canary_instance(&Ask::new(&call.request, &|_, _| None), Instant::now())?.on_trial(Reason::Mirror);
        let need =
            route::need(&self.snapshot, &call.caller, &call.request, &[candidate]).with_margin(call.request.facts());
        let room = self.room_now(call, need, candidate).ok()?;
        let stake = self.admit_mirror(call, need, candidate.target.provider).await.ok()?;
        let fare = Fare::of_mirror(self, call, candidate.target);
        let flight = Flight {
            pipeline: self,
            call,
            route,
            candidate,
            fare,
            allowance: Default::default(),
            room,
            translated: None,
            stake,
        };
        let Ok(answer) = flight.fly().await else { return Some((502, Outcome::Failed)) };
        call.journal.entry().first_token = Some(call.journal.elapsed());
        let mut outcome = Outcome::Ok;
        if let Body::Stream(mut source) = answer.body {
            while let Some(event) = source.next().await {
                if event.class == Class::Error {
                    outcome = Outcome::Failed;
                }
            }
        }
        Some((answer.status.as_u16(), outcome))
    }
}
