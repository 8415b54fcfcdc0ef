//! The health of each instance, for each model.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::breaker::Breaker;
use super::retry_budget::RetryBudget;
use crate::config::Ejection;

/// Clients can invent model names, so only this many are tracked for each instance.
const MAX_MODELS: usize = 256;

pub struct ProviderHealth {
    pub instances: Vec<Health>,
    pub retry_budget: RetryBudget,
}

impl ProviderHealth {
    pub fn new(instances: usize, policy: Option<Ejection>) -> Self {
        let health = |_| Health { policy, troubled: AtomicBool::new(false), models: Mutex::default() };
        Self { instances: (0..instances).map(health).collect(), retry_budget: RetryBudget::default() }
    }
}

pub struct Health {
    policy: Option<Ejection>,
    /// False while every breaker is sound, which spares calls the lock.
    troubled: AtomicBool,
    /// Only models that have failed at some time.
    models: Mutex<HashMap<Box<str>, Breaker>>,
}

impl Health {
    pub fn is_out(&self, model: &str, now: Instant) -> bool {
        self.troubled.load(Relaxed) && self.models.lock().get(model).is_some_and(|breaker| breaker.is_out(now))
    }

    pub fn attempting(&self, model: &str, now: Instant) {
        if let Some(policy) = self.policy.filter(|_| self.troubled.load(Relaxed))
            && let Some(breaker) = self.models.lock().get_mut(model)
        {
            breaker.attempting(policy, now);
        }
    }

    pub fn succeeded(&self, model: &str) {
        if !self.troubled.load(Relaxed) {
            return;
        }
        let mut models = self.models.lock();
        if models.get_mut(model).is_some_and(|breaker| !std::mem::take(breaker).is_sound()) {
            self.troubled.store(!models.values().all(Breaker::is_sound), Relaxed);
        }
    }

    /// Returns true if this failure is the one that ejects the instance.
    pub fn failed(&self, model: &str, hint: Option<Duration>, now: Instant) -> bool {
        let Some(policy) = self.policy else { return false };
        let mut models = self.models.lock();
        if models.len() >= MAX_MODELS && !models.contains_key(model) {
            models.retain(|_, breaker| breaker.is_out(now));
            if models.len() >= MAX_MODELS {
                return false;
            }
        }
        let breaker = models.entry(model.into()).or_default();
        let was_ejected = breaker.is_ejected(policy);
        breaker.failed(policy, hint, now);
        self.troubled.store(true, Relaxed);
        breaker.is_ejected(policy) && !was_ejected
    }

    /// Each model that has ever failed here, and whether it is up now.
    pub fn report(&self, now: Instant) -> Vec<(Box<str>, bool)> {
        let up =
            |breaker: &Breaker| !breaker.is_out(now) && !self.policy.is_some_and(|policy| breaker.is_ejected(policy));
        self.models.lock().iter().map(|(model, breaker)| (model.clone(), up(breaker))).collect()
    }
}
