//! The limits of one owner within a tenant: the tenant itself, some of its models, or one of its end users.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

use super::Hold;
use super::bucket::Bucket;
use super::line::{Line, Shortfall};
use super::refusal::{Cause, Refusal, SLOT_RETRY};
use crate::config::{Rate, RateLimits};

/// The tokens that a call may use.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub prompt: u64,
    pub output: u64,
}

impl Need {
    pub fn total(self) -> u64 {
        self.prompt.saturating_add(self.output)
    }
}

/// Which of an owner's limits to draw on.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// A concurrency slot, and one request.
    pub call: bool,
    pub tokens: Option<Need>,
}

pub struct Limiter {
    limits: RateLimits,
    owner: Arc<str>,
    slots: Option<Slots>,
    requests: Option<Requests>,
    tokens: Option<Tokens>,
}

struct Slots {
    limit: u32,
    taken: AtomicU32,
    line: Line,
}

struct Requests {
    rate: Rate,
    spacing: Duration,
    governor: DefaultDirectRateLimiter,
    line: Line,
}

struct Tokens {
    rate: Rate,
    bucket: Mutex<Bucket>,
    line: Line,
}

/// What one call has taken. On drop the slot is freed, and the reservation is replaced by what was spent.
pub(super) struct Taken {
    limiter: Arc<Limiter>,
    slot: bool,
    reserved: Option<u64>,
    pub spent: AtomicU64,
}

impl Limiter {
    /// `None` when there is nothing to limit. `owner` names it in refusals, as in "the tenant `shop`".
    pub fn new(owner: impl Into<Arc<str>>, limits: RateLimits) -> Option<Arc<Self>> {
        let slots = limits.concurrency.map(|limit| Slots {
            limit: limit.get(),
            taken: AtomicU32::new(0),
            line: Line::default(),
        });
        let requests = limits.requests.and_then(Requests::new);
        let tokens = limits.tokens.map(|rate| Tokens {
            rate,
            bucket: Mutex::new(Bucket::full(rate, Instant::now())),
            line: Line::default(),
        });
        (slots.is_some() || requests.is_some() || tokens.is_some())
            .then(|| Arc::new(Self { limits, owner: owner.into(), slots, requests, tokens }))
    }

    /// All or nothing. The request comes last, since it alone cannot be given back.
    pub async fn acquire(self: &Arc<Self>, claim: Claim, patience: &mut Duration) -> Result<Hold, Refusal> {
        let refuse = |cause| Refusal::new(&self.owner, cause);
        let tokens = self.tokens.as_ref().zip(claim.tokens);
        if let Some((Tokens { rate, .. }, need)) = tokens.filter(|(tokens, need)| need.prompt > tokens.rate.burst.get())
        {
            return Err(refuse(Cause::NeverFits { rate: *rate, prompt: need.prompt }));
        }
        let mut hold = Taken { limiter: self.clone(), slot: false, reserved: None, spent: AtomicU64::new(0) };
        if let Some(slots) = self.slots.as_ref().filter(|_| claim.call) {
            slots
                .line
                .take(patience, || slots.try_take())
                .await
                .map_err(|_| refuse(Cause::Concurrency { limit: slots.limit }))?;
            hold.slot = true;
        }
        if let Some((tokens, need)) = tokens {
            let (rate, needed) = (tokens.rate, need.total());
            let taken = tokens.line.take(patience, || tokens.try_take(needed)).await;
            taken.map_err(|short| refuse(Cause::Tokens { rate, needed, short }))?;
            hold.reserved = Some(needed);
        }
        if let Some(requests) = self.requests.as_ref().filter(|_| claim.call) {
            let taken = requests.line.take(patience, || requests.try_take()).await;
            taken.map_err(|short| refuse(Cause::Requests { rate: requests.rate, short }))?;
        }
        Ok(Hold::of_tenant(hold))
    }

    /// Takes over the slots and buckets of the configuration before this one, if its limits are the same.
    pub fn inherit(self: &mut Arc<Self>, previous: &Arc<Self>) {
        if (&self.owner, self.limits) == (&previous.owner, previous.limits) {
            *self = previous.clone();
        }
    }

    pub(super) fn has_all_tokens(&self, now: Instant) -> bool {
        self.tokens.as_ref().is_none_or(|tokens| tokens.bucket.lock().check(u64::MAX, now).is_ok())
    }
}

impl Slots {
    fn try_take(&self) -> Result<(), Shortfall> {
        let taken = self.taken.fetch_update(SeqCst, SeqCst, |taken| (taken < self.limit).then_some(taken + 1));
        taken.map(drop).map_err(|_| Shortfall {
            wait: SLOT_RETRY,
            least_wait: Duration::ZERO,
            remaining: 0,
            reset: SLOT_RETRY,
        })
    }
}

impl Requests {
    fn new(rate: Rate) -> Option<Self> {
        let spacing = rate.period.as_nanos().div_ceil(rate.amount.get().into());
        let spacing = Duration::from_nanos(u64::try_from(spacing).unwrap_or(u64::MAX));
        // governor keeps the whole burst as nanoseconds in a u64.
        let most = u64::try_from(u128::from(u64::MAX / 4) / spacing.as_nanos()).unwrap_or(u64::MAX);
        let burst = NonZeroU32::new(u32::try_from(rate.burst.get().min(most)).unwrap_or(u32::MAX))?;
        let governor = RateLimiter::direct(Quota::with_period(spacing)?.allow_burst(burst));
        Some(Self { rate, spacing, governor, line: Line::default() })
    }

    fn try_take(&self) -> Result<(), Shortfall> {
        self.governor.check().map_err(|not_until| {
            let wait = not_until.wait_time_from(self.governor.clock().now());
            let reset = wait + self.spacing * (not_until.quota().burst_size().get() - 1);
            Shortfall { wait, least_wait: wait, remaining: 0, reset }
        })
    }
}

impl Tokens {
    fn try_take(&self, tokens: u64) -> Result<(), Shortfall> {
        let (now, mut bucket) = (Instant::now(), self.bucket.lock());
        if bucket.reserve(tokens, now) { Ok(()) } else { bucket.check(tokens, now) }
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        if let Some((tokens, reserved)) = self.limiter.tokens.as_ref().zip(self.reserved) {
            tokens.bucket.lock().settle(reserved, *self.spent.get_mut(), Instant::now());
            tokens.line.wake();
        }
        if let Some(slots) = self.limiter.slots.as_ref().filter(|_| self.slot) {
            slots.taken.fetch_sub(1, SeqCst);
            slots.line.wake();
        }
    }
}
