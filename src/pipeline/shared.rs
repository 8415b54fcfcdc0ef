//! A call's draws on the limits that the fleet shares. They come after the host's own limits, which cost no round trip.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::header::RETRY_AFTER;

use super::flight::Flight;
use super::{Pipeline, shared_budgets};
use crate::call::{Call, Caller};
use crate::config::Priority;
use crate::fleet::{Catalog, Denial, Draw, Draws, Fleet, Lease, LimitSet, Rule, Shortage};
use crate::limits::{Cause, Hold, Need, Refusal, Shortfall};
use crate::money::Usd;
use crate::routing::{Plan, ProviderId};
use crate::telemetry::Journal;
use crate::wire::ApiError;

/// In a line for a shared limit, each step of priority is worth this much waiting.
const PRIORITY_STEP: Duration = Duration::from_secs(1);
/// Open reservations are mostly given back within seconds, so a client is told to come back no later than this.
const RETRY: Duration = Duration::from_secs(1);

/// What one call has taken from the fleet, over all its attempts.
pub struct Tab<'a> {
    fleet: &'a Arc<Fleet>,
    catalog: &'a Catalog,
    call: &'a Call,
    need: Need,
    end_users: LimitSet,
    /// The tenant's limits. The attempts of a failover share them, as they do on the host.
    tenants: Option<Arc<Lease>>,
    /// Why no attempt has been admitted.
    pub refusal: Option<ApiError>,
    /// Whether that goes for every other target too.
    closed: bool,
}

/// What one attempt has taken from the fleet.
pub struct Stake {
    /// `None` for a hedge, which has reserved the tenant's tokens anew.
    tenants: Option<Arc<Lease>>,
    own: Lease,
}

impl Stake {
    pub fn settle(self, tokens: u64, cost: Option<Usd>) {
        let money = cost.map_or(0, shared_budgets::billionths);
        self.tenants.as_deref().into_iter().chain([&self.own]).for_each(|lease| lease.spend(tokens, money));
    }
}

impl<'a> Tab<'a> {
    /// `None` without Redis.
    pub fn open(pipeline: &'a Pipeline, call: &'a Call, need: Need) -> Option<Box<Self>> {
        let (fleet, catalog) = pipeline.fleet()?;
        let tenant = catalog.tenants.get(call.caller.tenant.0);
        let end_users = tenant.map(|tenant| tenant.of_end_user(call.caller.end_user.as_deref())).unwrap_or_default();
        Some(Box::new(Self { fleet, catalog, call, need, end_users, tenants: None, refusal: None, closed: false }))
    }

    /// Takes all that the attempt needs, in one round trip if it is there. The call waits for its tenant's limits,
    /// and for the provider's only if it has no other target left to try.
    pub async fn admit(
        &mut self,
        mut flight: Flight<'a>,
        is_last: bool,
        patience: &mut Duration,
    ) -> Option<Flight<'a>> {
        if !self.closed {
            // The client is told to give up only if no target is worth another try.
            let passes = |error: &ApiError| error.headers().contains_key(RETRY_AFTER);
            let earlier = self.refusal.take().filter(passes);
            let refusal = self.stake(&mut flight, is_last, patience).await.err();
            self.refusal = refusal.map(|error| earlier.filter(|_| !passes(&error)).unwrap_or(error));
        }
        self.refusal.is_none().then_some(flight)
    }

    async fn stake(&mut self, flight: &mut Flight<'a>, is_last: bool, patience: &mut Duration) -> Result<(), ApiError> {
        let is_hedge = self.tenants.as_ref().is_some_and(|lease| Arc::strong_count(lease) > 1);
        let providers = self.catalog.providers[flight.candidate.target.provider.0].at(self.call.priority);
        let on_provider: Draws =
            draws_on_provider(providers, self.need).map(|draw| Draw { patient: is_last, ..draw }).collect();
        let mut on_tenant = self.tenants_draws(is_hedge);
        on_tenant.extend(shared_budgets::draws(self.fleet, flight).await);

        let mut own = match self.take(on_tenant.iter().chain(&on_provider).cloned().collect(), patience).await {
            Err(Denial::Short(shortage))
                if !is_hedge
                    && shortage.least_wait < *patience
                    && !providers.has(&shortage.draw.limit)
                    && !self.end_users.has(&shortage.draw.limit) =>
            {
                // One tenant's wait must not keep the provider from the others.
                flight.room = None;
                on_tenant.iter_mut().for_each(|draw| draw.patient = !self.end_users.has(&draw.limit));
                let taken = self.take(on_tenant, patience).await;
                let mut lease = taken.map_err(|denial| self.refuse(denial, flight, providers))?;
                self.keep_tenants_part(&mut lease, providers);
                flight.room = self.find_room(flight, is_last, patience).await?;
                let taken = self.take(on_provider, patience).await;
                lease.absorb(taken.map_err(|denial| self.refuse(denial, flight, providers))?);
                lease
            }
            taken => taken.map_err(|denial| self.refuse(denial, flight, providers))?,
        };
        self.keep_tenants_part(&mut own, providers);
        shared_budgets::note_spent(self.fleet, flight);
        flight.stake = Some(Box::new(Stake { tenants: self.tenants.clone().filter(|_| !is_hedge), own }));
        Ok(())
    }

    async fn find_room(
        &self,
        flight: &Flight<'a>,
        is_last: bool,
        patience: &mut Duration,
    ) -> Result<Option<Hold>, Refusal> {
        let (pipeline, candidate) = (flight.pipeline, flight.candidate);
        if !is_last {
            return pipeline.room_now(self.call, self.need, candidate);
        }
        let no_others = &mut Plan::new(Default::default(), 0);
        Ok(pipeline.wait_for_room((self.call, self.need), (candidate, no_others), patience).await?.1)
    }

    fn keep_tenants_part(&mut self, lease: &mut Lease, providers: &LimitSet) {
        self.tenants.get_or_insert_with(|| Arc::new(lease.split_off(|draw| is_for_whole_call(draw, providers))));
    }

    /// The draws on the tenant's limits that the call has yet to make.
    fn tenants_draws(&self, is_hedge: bool) -> Draws {
        let Some(tenant) = self.catalog.tenants.get(self.call.caller.tenant.0) else { return Draws::new() };
        let is_tokens = |draw: &Draw| matches!(draw.limit.rule, Rule::Tokens(_));
        let model = &self.call.request.facts().model;
        let by_model = tenant.by_model.iter().filter(|(glob, _)| glob.matches(model));
        // A nested call shares its parent's slots and requests.
        draws_on(&self.end_users, Some(self.need))
            .chain(draws_on(&tenant.own, Some(self.need)))
            .filter(|draw| self.call.depth == 0 || is_tokens(draw))
            .chain(by_model.flat_map(|(_, limits)| draws_on(limits, Some(self.need))))
            .filter(|draw| self.tenants.is_none() || is_hedge && is_tokens(draw))
            .map(|draw| Draw { enforced: tenant.enforced, ..draw })
            .collect()
    }

    async fn take(&self, draws: Draws, patience: &mut Duration) -> Result<Lease, Denial> {
        let lease = self.fleet.take(draws, patience, handicap(self.call.priority)).await?;
        note_overlooked(&lease, &self.call.journal);
        Ok(lease)
    }

    fn refuse(&mut self, denial: Denial, flight: &Flight<'a>, providers: &LimitSet) -> ApiError {
        let Denial::Short(shortage) = &denial else { return error(denial) };
        self.closed = self.tenants.is_none() && is_for_whole_call(&shortage.draw, providers);
        shared_budgets::refusal(flight, shortage).unwrap_or_else(|| error(denial))
    }
}

impl Pipeline {
    pub(super) fn fleet(&self) -> Option<(&Arc<Fleet>, &Catalog)> {
        self.services.fleet.as_ref().zip(self.snapshot.shared_limits.as_ref())
    }

    /// A mirror's copy draws on the provider's limits alone, and does not wait for them.
    pub(super) async fn admit_mirror(
        &self,
        call: &Call,
        need: Need,
        provider: ProviderId,
    ) -> Result<Option<Box<Stake>>, Denial> {
        let Some((fleet, catalog)) = self.fleet() else { return Ok(None) };
        let draws = draws_on_provider(catalog.providers[provider.0].at(call.priority), need).collect();
        let own = fleet.take(draws, &mut Duration::default(), handicap(Priority::LAST)).await?;
        Ok(Some(Box::new(Stake { tenants: None, own })))
    }

    /// Takes the slots and requests of a request that is passed through unread. It does not wait for them.
    pub(super) async fn admit_passage(
        &self,
        caller: &Caller,
        provider: ProviderId,
        journal: &Journal,
    ) -> Result<Option<Lease>, ApiError> {
        let Some((fleet, catalog)) = self.fleet() else { return Ok(None) };
        let priority = self.snapshot.tenant(caller).priority;
        let mut draws: Draws = draws_on(catalog.providers[provider.0].at(priority), None).collect();
        if let Some(tenant) = catalog.tenants.get(caller.tenant.0) {
            let end_users = tenant.of_end_user(caller.end_user.as_deref());
            let own = draws_on(&end_users, None).chain(draws_on(&tenant.own, None));
            draws.extend(own.map(|draw| Draw { enforced: tenant.enforced, ..draw }));
        }
        let lease = fleet.take(draws, &mut Duration::default(), handicap(priority)).await.map_err(error)?;
        note_overlooked(&lease, journal);
        lease.spend(0, 0);
        Ok(Some(lease))
    }
}

/// Money is reserved for each attempt, at its target's price.
fn is_for_whole_call(draw: &Draw, providers: &LimitSet) -> bool {
    !providers.has(&draw.limit) && !matches!(draw.limit.rule, Rule::Budget { .. })
}

fn handicap(priority: Priority) -> Duration {
    PRIORITY_STEP * u32::from(priority.get())
}

/// One slot, one request, and the tokens if they are known.
fn draws_on(limits: &LimitSet, need: Option<Need>) -> impl Iterator<Item = Draw> {
    limits.0.iter().filter_map(move |limit| match limit.rule {
        Rule::Tokens(_) => Some(Draw::new(limit, need?.total())),
        _ => Some(Draw::new(limit, 1)),
    })
}

/// As on the host, one call reserves no more than the whole of a bucket that all tenants share.
fn draws_on_provider(limits: &LimitSet, need: Need) -> impl Iterator<Item = Draw> {
    draws_on(limits, Some(need)).map(|draw| match draw.limit.rule {
        Rule::Tokens(rate) => Draw::new(&draw.limit, draw.amount.min(rate.burst.get())),
        _ => draw,
    })
}

fn note_overlooked(lease: &Lease, journal: &Journal) {
    if let Some(shortage) = &lease.overlooked {
        journal.entry().would_refuse = Some(refusal(shortage).map_or("budget_exceeded", |refusal| refusal.code()));
    }
}

fn error(denial: Denial) -> ApiError {
    if let Denial::Short(shortage) = denial
        && let Some(refusal) = refusal(&shortage)
    {
        return refusal.into();
    }
    let message = "The gateway cannot check its shared limits just now. Try again in a moment.";
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "limits_unavailable", message).retry_after(RETRY)
}

/// `None` for a budget, which has words of its own.
fn refusal(shortage: &Shortage) -> Option<Refusal> {
    let Shortage { ref draw, remaining, wait, least_wait, reset, .. } = *shortage;
    let short = Shortfall { wait: wait.min(least_wait.max(RETRY)), least_wait, remaining, reset };
    let cause = match draw.limit.rule {
        Rule::Slots(limit) => Cause::Concurrency { limit },
        Rule::Requests(rate) => Cause::Requests { rate, short },
        Rule::Tokens(rate) => Cause::Tokens { rate, needed: draw.amount, short },
        Rule::Budget { .. } => return None,
    };
    Some(Refusal::new(&draw.limit.owner, cause))
}
