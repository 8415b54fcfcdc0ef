//! A tenant's limits: its own, and those on its use of certain models.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use wildmatch::WildMatch;

use super::{Claim, Hold, Limiter, Need, Refusal};
use crate::config::TenantLimitsConfig;
use crate::telemetry::Journal;

pub struct TenantLimits {
    own: Option<Arc<Limiter>>,
    by_model: Vec<(WildMatch, Arc<Limiter>)>,
    max_wait: Duration,
    enforce: bool,
    /// The output that is reserved for a call that sends no cap.
    pub assumed_output: u64,
}

/// A client request that is past the door.
pub struct Admitted {
    /// The tenant's concurrency slot.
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
            max_wait: config.max_wait.0,
            enforce: config.enforce,
            assumed_output: config.assumed_output.into(),
        }
    }

    /// Takes the tenant's slot, then one of its requests. This comes before the body is read.
    pub async fn enter(&self, journal: &Journal) -> Result<Admitted, Refusal> {
        let mut patience = self.max_wait;
        let slot = match &self.own {
            Some(own) => self.acquire(own, Claim { call: true, tokens: None }, &mut patience, journal).await?,
            None => None,
        };
        Ok(Admitted { slot, patience })
    }

    /// Reserves a call's tokens, and takes its share of the limits on its model.
    pub async fn reserve(
        &self,
        model: &str,
        need: Need,
        patience: &mut Duration,
        journal: &Journal,
    ) -> Result<Allowance, Refusal> {
        self.reserve_as(model, Claim { call: true, tokens: Some(need) }, patience, journal).await
    }

    /// Reserves the tokens once more, for a hedge, if they are there now.
    pub async fn reserve_again(&self, model: &str, need: Need, journal: &Journal) -> Result<Allowance, Refusal> {
        self.reserve_as(model, Claim { call: false, tokens: Some(need) }, &mut Duration::default(), journal).await
    }

    async fn reserve_as(
        &self,
        model: &str,
        claim: Claim,
        patience: &mut Duration,
        journal: &Journal,
    ) -> Result<Allowance, Refusal> {
        let mut holds = SmallVec::new();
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
