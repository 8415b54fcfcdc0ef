//! Keeps repeats to a provider to a share of its traffic, so that they cannot deepen an outage.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Five first attempts earn one repeat.
const REPEAT_COST: u32 = 5;
const MAX_BALANCE: u32 = 20 * REPEAT_COST;

pub struct RetryBudget(AtomicU32);

impl Default for RetryBudget {
    fn default() -> Self {
        Self(AtomicU32::new(MAX_BALANCE))
    }
}

impl RetryBudget {
    pub fn earn(&self) {
        let _full = self.0.fetch_update(Relaxed, Relaxed, |balance| (balance < MAX_BALANCE).then_some(balance + 1));
    }

    #[must_use]
    pub fn spend(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |balance| balance.checked_sub(REPEAT_COST)).is_ok()
    }
}
