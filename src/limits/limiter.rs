//! The limits of one owner within a tenant: the tenant itself, some of its models, or one of its end users.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::{Mutex, RwLock};

use super::Hold;
use super::bucket::Bucket;
use super::line::{Line, Shortfall};
use super::refusal::{Cause, Refusal};
use super::succession::{Bequest, Level, Operation};
use crate::config::{Rate, RateLimits};
use crate::wire::request::Facts;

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

    /// With room for a prompt that is above its estimate. That goes with the output, since `prompt` alone decides
    /// whether a call can ever fit.
    pub fn with_margin(self, facts: &Facts) -> Self {
        Self { output: self.output.saturating_add(facts.prompt_margin), ..self }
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
    pub(super) owner: Arc<str>,
    /// Set once it has been replaced. Read-locked around each change, so that none falls between the two.
    bequest: RwLock<Option<Bequest>>,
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
    quota: Quota,
    governor: Mutex<DefaultDirectRateLimiter>,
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
        (slots.is_some() || requests.is_some() || tokens.is_some()).then(|| {
            Arc::new(Self { limits, owner: owner.into(), bequest: RwLock::default(), slots, requests, tokens })
        })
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
                .take(patience, || self.apply(Operation::TakeSlot))
                .await
                .map_err(|_| refuse(Cause::Concurrency { limit: slots.limit }))?;
            hold.slot = true;
        }
        if let Some((tokens, need)) = tokens {
            let (rate, needed) = (tokens.rate, need.total());
            let taken = tokens.line.take(patience, || self.apply(Operation::Reserve(needed))).await;
            taken.map_err(|short| refuse(Cause::Tokens { rate, needed, short }))?;
            hold.reserved = Some(needed);
        }
        if let Some(requests) = self.requests.as_ref().filter(|_| claim.call) {
            let taken = requests.line.take(patience, || self.apply(Operation::TakeRequest)).await;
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

    /// Every change to the limiter comes through here.
    pub(super) fn apply(&self, operation: Operation) -> Result<(), Shortfall> {
        let bequest = self.bequest.read();
        self.apply_here(operation)?;
        Bequest::ask(bequest.as_ref(), operation).inspect_err(|_| {
            let _never_refused = self.apply_here(operation.undone());
        })
    }

    fn apply_here(&self, operation: Operation) -> Result<(), Shortfall> {
        let (slots, requests, tokens) = (self.slots.as_ref(), self.requests.as_ref(), self.tokens.as_ref());
        match operation {
            Operation::TakeSlot => return slots.map_or(Ok(()), Slots::try_take),
            Operation::TakeRequest => return requests.map_or(Ok(()), Requests::try_take),
            Operation::Reserve(amount) => {
                return tokens.map_or(Ok(()), |own| own.bucket.lock().take(amount, Instant::now()));
            }
            Operation::Release { slots: freed, reserved, spent } => {
                if let Some(tokens) = tokens.filter(|_| reserved > 0 || spent > 0) {
                    tokens.bucket.lock().settle(reserved, spent, Instant::now());
                    tokens.line.wake();
                }
                if let Some(slots) = slots.filter(|_| freed > 0) {
                    let _always = slots.taken.fetch_update(SeqCst, SeqCst, |taken| Some(taken.saturating_sub(freed)));
                    slots.line.wake();
                }
            }
            Operation::Adopt { slots: held, requests: made, tokens: level } => {
                slots.inspect(|slots| _ = slots.taken.fetch_add(held, SeqCst));
                requests.inspect(|requests| _ = requests.take_up_to(made.used));
                tokens.inspect(|tokens| tokens.bucket.lock().adopt(level, Instant::now()));
            }
        }
        Ok(())
    }

    pub(super) fn retire(&self, to: Bequest) {
        let mut bequest = self.bequest.write();
        let slots = self.slots.as_ref().map_or(0, |slots| slots.taken.load(SeqCst));
        let requests = Level { used: self.requests.as_ref().map_or(0, Requests::used), ..Level::default() };
        let tokens = self.tokens.as_ref().map(|tokens| tokens.bucket.lock().level(Instant::now())).unwrap_or_default();
        Bequest::tell(Some(&to), Operation::Adopt { slots, requests, tokens });
        *bequest = Some(to);
    }

    pub(super) fn has_all_tokens(&self, now: Instant) -> bool {
        self.tokens.as_ref().is_none_or(|tokens| tokens.bucket.lock().check(u64::MAX, now).is_ok())
    }
}

impl Slots {
    fn try_take(&self) -> Result<(), Shortfall> {
        let taken = self.taken.fetch_update(SeqCst, SeqCst, |taken| (taken < self.limit).then_some(taken + 1));
        taken.map(drop).map_err(|_| Shortfall::NO_SLOT)
    }
}

impl Requests {
    fn new(rate: Rate) -> Option<Self> {
        let spacing = rate.period.as_nanos().div_ceil(rate.amount.get().into());
        let spacing = Duration::from_nanos(u64::try_from(spacing).unwrap_or(u64::MAX));
        // governor keeps the whole burst as nanoseconds in a u64.
        let most = u64::try_from(u128::from(u64::MAX / 4) / spacing.as_nanos()).unwrap_or(u64::MAX);
        let burst = NonZeroU32::new(u32::try_from(rate.burst.get().min(most)).unwrap_or(u32::MAX))?;
        let quota = Quota::with_period(spacing)?.allow_burst(burst);
        Some(Self { rate, spacing, quota, governor: Mutex::new(RateLimiter::direct(quota)), line: Line::default() })
    }

    fn try_take(&self) -> Result<(), Shortfall> {
        let governor = self.governor.lock();
        governor.check().map_err(|not_until| {
            let wait = not_until.wait_time_from(governor.clock().now());
            let reset = wait + self.spacing * (self.quota.burst_size().get() - 1);
            Shortfall { wait, least_wait: wait, remaining: 0, reset }
        })
    }

    /// Takes as many as there are, up to `most`, and says how many that was.
    fn take_up_to(&self, most: u64) -> u64 {
        let (governor, mut taken) = (self.governor.lock(), 0);
        for step in (0..u32::BITS).rev().filter_map(|bit| NonZeroU32::new(1 << bit)) {
            if taken + u64::from(step.get()) <= most && governor.check_n(step).is_ok_and(|fits| fits.is_ok()) {
                taken += u64::from(step.get());
            }
        }
        taken
    }

    /// governor does not show its level, so it is emptied to count, and then made again.
    fn used(&self) -> u64 {
        let burst = u64::from(self.quota.burst_size().get());
        let used = burst - self.take_up_to(burst);
        *self.governor.lock() = RateLimiter::direct(self.quota);
        self.take_up_to(used)
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        let (reserved, spent) = self.reserved.map_or((0, 0), |reserved| (reserved, *self.spent.get_mut()));
        let _never_refused = self.limiter.apply(Operation::Release { slots: self.slot.into(), reserved, spent });
    }
}
