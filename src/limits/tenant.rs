//! A tenant's limits: its own, those on its use of certain models, and those of its end users.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use smallvec::SmallVec;
use wildmatch::WildMatch;

use super::end_user::{self, EndUsers};
use super::succession::Quota;
use super::{Claim, Hold, Limiter, Need, Refusal};
use crate::call::{Call, Caller};
use crate::config::TenantLimitsConfig;
use crate::telemetry::Journal;
use crate::wire::{ApiError, Request};

pub struct TenantLimits {
    own: Option<Arc<Limiter>>,
    by_model: Vec<(WildMatch, Arc<Limiter>)>,
    end_users: Option<Arc<EndUsers>>,
    max_wait: Duration,
    enforce: bool,
    /// The output that is reserved for a call that sends no cap.
    pub assumed_output: u64,
}

/// A client request that is past the door.
pub struct Admitted {
    /// The tenant's concurrency slot, and its end user's.
    pub slot: Option<Hold>,
    /// What is left of `max_wait`.
    pub patience: Duration,
}

/// The tenant's tokens that one call has reserved. The attempts of a failover share it, so a provider's fault
/// never sends the call to the back of the line.
#[derive(Default)]
pub struct Allowance(SmallVec<[Hold; 1]>);

impl Allowance {
    pub fn spend(&self, tokens: u64) {
        self.0.iter().for_each(|hold| hold.spend(tokens));
    }
}

impl TenantLimits {
    pub fn new(name: &str, config: &TenantLimitsConfig) -> Self {
        let by_model = config.models.iter().filter_map(|(glob, limits)| {
            Some((WildMatch::new(glob), Limiter::new(format!("the tenant `{name}` on `{glob}`"), *limits)?))
        });
        Self {
            own: Limiter::new(format!("the tenant `{name}`"), config.overall()),
            by_model: by_model.collect(),
            end_users: config.end_users.map(|limits| Arc::new(EndUsers::new(name, limits, Instant::now()))),
            max_wait: config.max_wait.0,
            enforce: config.enforce,
            assumed_output: config.assumed_output.into(),
        }
    }

    /// Takes over the slots and buckets of the same tenant in the configuration before this one, where the limits are the same.
    pub fn inherit(&mut self, previous: &Self) {
        for limiter in self.own.iter_mut().chain(self.by_model.iter_mut().map(|(_, limiter)| limiter)) {
            let earlier = previous.own.iter().chain(previous.by_model.iter().map(|(_, limiter)| limiter));
            earlier.for_each(|earlier| limiter.inherit(earlier));
        }
        if self.end_users.as_ref().map(|users| users.limits) == previous.end_users.as_ref().map(|users| users.limits) {
            self.end_users.clone_from(&previous.end_users);
        }
    }

    pub(super) fn quotas(&self) -> impl Iterator<Item = (Arc<str>, Quota)> {
        let limiters = self.own.iter().chain(self.by_model.iter().map(|(_, limiter)| limiter));
        let users = self.end_users.iter().map(|users| (users.owner.clone(), Quota::EndUsers(users.clone())));
        limiters.map(|limiter| (limiter.owner.clone(), Quota::Tenant(limiter.clone()))).chain(users)
    }

    /// Takes the tenant's slot, then one of its requests. This comes before the body is read. An end user who is
    /// known by then comes first, so that what is refused them costs the tenant nothing.
    pub async fn enter(
        &self,
        caller: &mut Arc<Caller>,
        headers: &HeaderMap,
        journal: &Journal,
    ) -> Result<Admitted, ApiError> {
        let (mut patience, mut slot) = (self.max_wait, None);
        if self.end_users.is_some() {
            // A token's word is not the client's to change.
            let user =
                caller.end_user.clone().map_or_else(|| end_user::named_in_header(headers), |user| Ok(Some(user)))?;
            slot = Box::pin(self.enter_as(user, caller, journal)).await?;
        }
        if let Some(own) = &self.own {
            slot =
                Hold::join(self.acquire(own, Claim { call: true, tokens: None }, &mut patience, journal).await?, slot);
        }
        Ok(Admitted { slot, patience })
    }

    /// Whether the end user is still to be found, in the body.
    pub fn lacks_end_user(&self, caller: &Caller) -> bool {
        self.end_users.is_some() && caller.end_user.is_none()
    }

    /// Takes the slot and the request of the end user that the body names.
    pub async fn enter_by_body(
        &self,
        caller: &mut Arc<Caller>,
        request: &Request,
        journal: &Journal,
    ) -> Result<Option<Hold>, ApiError> {
        match end_user::named_in_body(request)? {
            None if self.enforce && self.end_users.as_ref().is_some_and(|users| users.limits.required) => {
                Err(end_user::missing())
            }
            user => Ok(self.enter_as(user, caller, journal).await?),
        }
    }

    async fn enter_as(
        &self,
        user: Option<Arc<str>>,
        caller: &mut Arc<Caller>,
        journal: &Journal,
    ) -> Result<Option<Hold>, Refusal> {
        if caller.end_user != user {
            Arc::make_mut(caller).end_user.clone_from(&user);
        }
        journal.entry().end_user = user;
        self.acquire_for_end_user(caller, Claim { call: true, tokens: None }, journal).await
    }

    /// With no wait, during which one end user could fill the tenant's slots.
    async fn acquire_for_end_user(
        &self,
        caller: &Caller,
        claim: Claim,
        journal: &Journal,
    ) -> Result<Option<Hold>, Refusal> {
        let named = self.end_users.as_ref().zip(caller.end_user.as_ref());
        match named.and_then(|(users, user)| users.limiter(user, Instant::now())) {
            Some(limiter) => self.acquire(&limiter, claim, &mut Duration::default(), journal).await,
            None => Ok(None),
        }
    }

    /// Reserves a call's tokens, and takes its share of the limits on its model.
    pub async fn reserve(&self, call: &Call, need: Need, patience: &mut Duration) -> Result<Allowance, Refusal> {
        self.reserve_as(call, Claim { call: true, tokens: Some(need) }, patience).await
    }

    /// Reserves the tokens once more, for a hedge, if they are there now.
    pub async fn reserve_again(&self, call: &Call, need: Need) -> Result<Allowance, Refusal> {
        self.reserve_as(call, Claim { call: false, tokens: Some(need) }, &mut Duration::default()).await
    }

    async fn reserve_as(&self, call: &Call, claim: Claim, patience: &mut Duration) -> Result<Allowance, Refusal> {
        let (model, journal, mut holds) = (&call.request.facts().model, &*call.journal, SmallVec::new());
        if self.end_users.is_some() {
            holds.extend(
                Box::pin(self.acquire_for_end_user(&call.caller, Claim { call: false, ..claim }, journal)).await?,
            );
        }
        if let Some(own) = &self.own {
            holds.extend(self.acquire(own, Claim { call: false, ..claim }, patience, journal).await?);
        }
        for (glob, limiter) in &self.by_model {
            if glob.matches(model) {
                holds.extend(self.acquire(limiter, claim, patience, journal).await?);
            }
        }
        Ok(Allowance(holds))
    }

    async fn acquire(
        &self,
        limiter: &Arc<Limiter>,
        claim: Claim,
        patience: &mut Duration,
        journal: &Journal,
    ) -> Result<Option<Hold>, Refusal> {
        let mut no_wait = Duration::ZERO;
        match limiter.acquire(claim, if self.enforce { patience } else { &mut no_wait }).await {
            Err(refusal) if !self.enforce => {
                journal.entry().would_refuse = Some(refusal.code());
                Ok(None)
            }
            taken => taken.map(Some),
        }
    }
}
