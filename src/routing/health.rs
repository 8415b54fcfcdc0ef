//! The health of each instance: what calls, checks and rate-limit headers have shown.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Memory;
use super::breaker::Breaker;
use super::retry_budget::RetryBudget;
use crate::config::{Ejection, ProviderConfig};

/// Clients can invent model names, so only this many are tracked for each instance.
const MAX_MODELS: usize = 256;
/// The part of its full share that an instance gets at the start of `slow_start`.
const FIRST_SHARE: f64 = 0.1;

/// Bits of [`State::flags`]. While none is set, calls take no lock.
const TROUBLED: u8 = 1;
const FAILING_CHECKS: u8 = 2;
const WARMING: u8 = 4;
const ABSENT: u8 = 8;

pub struct ProviderHealth {
    pub instances: Vec<Health>,
    pub retry_budget: Arc<RetryBudget>,
    /// The share of its own rate limit below which an instance is avoided.
    pub headroom: Option<f64>,
}

impl ProviderHealth {
    /// `instances` are names that stay the same across a reload.
    pub fn new(name: &str, config: &ProviderConfig, instances: &[Arc<str>], memory: &Memory) -> Self {
        let mut is_reload = true;
        let retry_budget = memory.recall_or(&[name], || {
            is_reload = false;
            RetryBudget::default()
        });
        let unused = |bit, used: bool| if used { 0 } else { bit };
        let ignored = unused(FAILING_CHECKS, config.health_check.is_some())
            | unused(WARMING, config.slow_start.is_some())
            | unused(ABSENT, config.discover.is_some());
        let health = |instance: &Arc<str>| Health {
            name: instance.clone(),
            policy: config.ejection.0,
            slow_start: config.slow_start.map_or(Duration::ZERO, |span| span.0),
            heeded: !ignored,
            state: memory.recall_or(&[name, instance], || State::new(instance, is_reload.then(Instant::now))),
        };
        Self {
            instances: instances.iter().map(health).collect(),
            retry_budget,
            headroom: Some(config.headroom.0.0).filter(|share| *share > 0.0),
        }
    }
}

/// Whether an instance should get a call now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Sound,
    /// It takes this part of its full share.
    Warming(f64),
    NearlyEmpty,
    Out,
    /// Discovery has no address for it.
    Absent,
}

pub struct Health {
    pub(super) name: Arc<str>,
    policy: Option<Ejection>,
    slow_start: Duration,
    /// The flags that this configuration has a use for. An earlier one may have left others set.
    heeded: u8,
    state: Arc<State>,
}

struct State {
    flags: AtomicU8,
    /// Calls in flight, of the routes that have a strategy.
    busy: Arc<AtomicU32>,
    /// A hash of its address that every host agrees on.
    seed: AtomicU32,
    failed_checks: AtomicU32,
    joined: Mutex<Option<Instant>>,
    /// Only models that have been in trouble at some time.
    models: Mutex<HashMap<Box<str>, Trouble>>,
}

#[derive(Default)]
struct Trouble {
    breaker: Breaker,
    nearly_empty_until: Option<Instant>,
}

impl Trouble {
    fn is_over(&self) -> bool {
        self.breaker.is_sound() && self.nearly_empty_until.is_none()
    }
}

impl State {
    fn new(name: &str, joined: Option<Instant>) -> Self {
        Self {
            flags: AtomicU8::new(if joined.is_some() { WARMING } else { 0 }),
            busy: Arc::default(),
            seed: crc32fast::hash(name.as_bytes()).into(),
            failed_checks: AtomicU32::new(0),
            joined: Mutex::new(joined),
            models: Mutex::default(),
        }
    }

    fn set(&self, flag: u8, on: bool) {
        match on {
            true => self.flags.fetch_or(flag, Relaxed),
            false => self.flags.fetch_and(!flag, Relaxed),
        };
    }
}

impl Health {
    fn has(&self, flags: u8) -> bool {
        self.state.flags.load(Relaxed) & self.heeded & flags != 0
    }

    #[inline]
    pub(super) fn standing(&self, model: &str, now: Instant) -> Standing {
        if self.has(u8::MAX) { self.doubtful_standing(model, now) } else { Standing::Sound }
    }

    fn doubtful_standing(&self, model: &str, now: Instant) -> Standing {
        if self.has(ABSENT | FAILING_CHECKS) {
            return if self.has(ABSENT) { Standing::Absent } else { Standing::Out };
        }
        if let Some(standing) = self.has(TROUBLED).then(|| self.trouble_with(model, now)).flatten() {
            return standing;
        }
        if self.has(WARMING) {
            let joined = self.state.joined.lock();
            match joined.map(|joined| now.saturating_duration_since(joined)).filter(|age| *age < self.slow_start) {
                Some(age) => return Standing::Warming(age.div_duration_f64(self.slow_start).max(FIRST_SHARE)),
                None => self.state.set(WARMING, false),
            }
        }
        Standing::Sound
    }

    fn trouble_with(&self, model: &str, now: Instant) -> Option<Standing> {
        let mut models = self.state.models.lock();
        let trouble = models.get_mut(model)?;
        if self.policy.is_some() && trouble.breaker.is_out(now) {
            return Some(Standing::Out);
        }
        if now < trouble.nearly_empty_until? {
            return Some(Standing::NearlyEmpty);
        }
        trouble.nearly_empty_until = None;
        self.state.set(TROUBLED, !models.values().all(Trouble::is_over));
        None
    }

    pub fn is_out(&self, model: &str, now: Instant) -> bool {
        matches!(self.standing(model, now), Standing::Out | Standing::Absent)
    }

    pub fn is_present(&self) -> bool {
        !self.has(ABSENT)
    }

    pub fn passes_checks(&self) -> bool {
        !self.has(FAILING_CHECKS)
    }

    pub(super) fn busy(&self) -> &Arc<AtomicU32> {
        &self.state.busy
    }

    pub(super) fn seed(&self) -> u32 {
        self.state.seed.load(Relaxed)
    }

    pub fn attempting(&self, model: &str, now: Instant) {
        if let Some(policy) = self.policy.filter(|_| self.has(TROUBLED))
            && let Some(trouble) = self.state.models.lock().get_mut(model)
        {
            trouble.breaker.attempting(policy, now);
        }
    }

    pub fn succeeded(&self, model: &str) {
        if !self.has(TROUBLED) {
            return;
        }
        let mut models = self.state.models.lock();
        if models.get_mut(model).is_some_and(|trouble| !std::mem::take(&mut trouble.breaker).is_sound()) {
            self.state.set(TROUBLED, !models.values().all(Trouble::is_over));
        }
    }

    /// Returns true if this failure is the one that ejects the instance.
    pub fn failed(&self, model: &str, hint: Option<Duration>, now: Instant) -> bool {
        let Some(policy) = self.policy else { return false };
        let ejects = |Trouble { breaker, .. }: &mut Trouble| {
            let was_ejected = breaker.is_ejected(policy);
            breaker.failed(policy, hint, now);
            breaker.is_ejected(policy) && !was_ejected
        };
        self.note(model, now, ejects).unwrap_or(false)
    }

    /// Avoids the instance for this model until `pause` has passed.
    pub fn nearly_empty(&self, model: &str, pause: Duration, now: Instant) {
        self.note(model, now, |trouble| trouble.nearly_empty_until = Some(now + pause));
    }

    fn note<T>(&self, model: &str, now: Instant, change: impl FnOnce(&mut Trouble) -> T) -> Option<T> {
        let mut models = self.state.models.lock();
        if models.len() >= MAX_MODELS && !models.contains_key(model) {
            models.retain(|_, trouble| trouble.breaker.is_out(now));
            if models.len() >= MAX_MODELS {
                return None;
            }
        }
        self.state.set(TROUBLED, true);
        Some(change(models.entry(model.into()).or_default()))
    }

    /// Takes in an active check. Returns true if it has changed whether the instance takes calls.
    pub fn checked(&self, passed: bool, failures_to_leave: u32, now: Instant) -> bool {
        let failures = if passed { 0 } else { self.state.failed_checks.load(Relaxed).saturating_add(1) };
        self.state.failed_checks.store(failures, Relaxed);
        let changes =
            if passed { self.has(FAILING_CHECKS) } else { failures >= failures_to_leave && self.passes_checks() };
        if changes {
            self.warm_from(Some(now));
            self.state.set(FAILING_CHECKS, !passed);
        }
        changes
    }

    /// A new address has come to stand here. It starts with a clean record, and slowly if it joins a running pool.
    pub fn arrived(&self, label: &str, joined: Option<Instant>) {
        self.state.seed.store(crc32fast::hash(label.as_bytes()), Relaxed);
        self.state.failed_checks.store(0, Relaxed);
        self.state.models.lock().clear();
        self.warm_from(joined);
        // A server that is still loading its model gets no call before it has passed a check.
        self.state.set(FAILING_CHECKS, joined.is_some() && self.heeded & FAILING_CHECKS != 0);
        self.state.set(TROUBLED | ABSENT, false);
    }

    pub fn set_present(&self, present: bool) {
        self.state.set(ABSENT, !present);
    }

    fn warm_from(&self, start: Option<Instant>) {
        let mut joined = self.state.joined.lock();
        *joined = start;
        self.state.set(WARMING, start.is_some());
    }

    /// Each model that has ever been in trouble here, and whether it is up now.
    pub fn report(&self, now: Instant) -> Vec<(Box<str>, bool)> {
        let is_down =
            |breaker: &Breaker| self.policy.is_some_and(|policy| breaker.is_out(now) || breaker.is_ejected(policy));
        let models = self.state.models.lock();
        models
            .iter()
            .map(|(model, trouble)| (model.clone(), self.passes_checks() && !is_down(&trouble.breaker)))
            .collect()
    }
}
