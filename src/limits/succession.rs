//! Carries limits over to a new configuration or a new process, so that no quota is granted twice.
//!
//! A limiter that is replaced tells its heir what has been used. Calls that still run on it may go on for minutes, so
//! from then on it also asks the heir before it grants anything, and reports what comes back.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::end_user::EndUsers;
use super::line::Shortfall;
use super::{Limiter, ProviderLimiter, TenantLimits};

/// Names a limiter in both the old and the new configuration.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QuotaId {
    pub owner: Arc<str>,
    pub end_user: Option<u64>,
}

/// A bucket's state, in terms that hold for a bucket of another size.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Level {
    /// Below the capacity, for whatever reason.
    pub used: u64,
    /// Below zero.
    pub debt: u64,
    pub reserved: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// What had been taken before the handover.
    Adopt {
        slots: u32,
        requests: Level,
        tokens: Level,
    },
    TakeSlot,
    TakeRequest,
    Reserve(u64),
    Release {
        slots: u32,
        reserved: u64,
        spent: u64,
    },
}

impl Operation {
    /// What gives back that which this one took. A request cannot be given back.
    pub(super) fn undone(self) -> Self {
        let reserved = if let Self::Reserve(tokens) = self { tokens } else { 0 };
        Self::Release { slots: matches!(self, Self::TakeSlot).into(), reserved, spent: 0 }
    }

    /// Whether the heir may say no.
    pub fn asks(self) -> bool {
        matches!(self, Self::TakeSlot | Self::TakeRequest | Self::Reserve(_))
    }
}

pub trait Heir: Send + Sync {
    fn apply(&self, id: &QuotaId, operation: Operation) -> Result<(), Shortfall>;
}

/// A limiter's tie to its heir.
#[derive(Clone)]
pub(super) struct Bequest {
    pub id: QuotaId,
    pub heir: Arc<dyn Heir>,
}

impl Bequest {
    pub fn ask(this: Option<&Self>, operation: Operation) -> Result<(), Shortfall> {
        this.map_or(Ok(()), |Self { id, heir }| heir.apply(id, operation))
    }

    pub fn tell(this: Option<&Self>, operation: Operation) {
        let _never_refused = Self::ask(this, operation);
    }
}

pub(super) enum Quota {
    Tenant(Arc<Limiter>),
    EndUsers(Arc<EndUsers>),
    Provider(Arc<ProviderLimiter>),
}

/// All the limiters of one configuration.
pub struct Quotas(HashMap<Arc<str>, Quota>);

impl Quotas {
    pub fn new<'a>(
        tenants: impl Iterator<Item = &'a TenantLimits>,
        providers: impl Iterator<Item = &'a Arc<ProviderLimiter>>,
    ) -> Self {
        let providers = providers.map(|limiter| (limiter.owner.clone(), Quota::Provider(limiter.clone())));
        Self(tenants.flat_map(TenantLimits::quotas).chain(providers).collect())
    }

    /// Hands every limiter over to `heir`, but for those that `kept` has taken over whole.
    pub fn retire(&self, heir: &Arc<dyn Heir>, kept: Option<&Self>) {
        for (owner, quota) in &self.0 {
            let bequest = Bequest { id: QuotaId { owner: owner.clone(), end_user: None }, heir: heir.clone() };
            match (quota, kept.and_then(|kept| kept.0.get(owner))) {
                (Quota::Tenant(old), Some(Quota::Tenant(new))) if Arc::ptr_eq(old, new) => {}
                (Quota::EndUsers(old), Some(Quota::EndUsers(new))) if Arc::ptr_eq(old, new) => {}
                (Quota::Provider(old), Some(Quota::Provider(new))) if Arc::ptr_eq(old, new) => {}
                (Quota::Tenant(limiter), _) => limiter.retire(bequest),
                (Quota::EndUsers(users), _) => users.retire(heir),
                (Quota::Provider(limiter), _) => limiter.retire(bequest),
            }
        }
    }
}

impl Heir for Quotas {
    /// A limit that the new configuration no longer has refuses nothing.
    fn apply(&self, id: &QuotaId, operation: Operation) -> Result<(), Shortfall> {
        match (self.0.get(&id.owner), id.end_user) {
            (Some(Quota::Tenant(limiter)), None) => limiter.apply(operation),
            (Some(Quota::Provider(limiter)), None) => limiter.apply(operation),
            (Some(Quota::EndUsers(users)), Some(user)) => {
                users.limiter_of(user, Instant::now()).map_or(Ok(()), |limiter| limiter.apply(operation))
            }
            _ => Ok(()),
        }
    }
}
