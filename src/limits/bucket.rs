//! A token bucket that can be refunded and can go into debt. It is handed the time.

use std::time::{Duration, Instant};

use super::line::Shortfall;
use super::refusal::SLOT_RETRY;
use super::succession::Level;
use crate::config::Rate;

/// Amounts are in tokens times the period's nanoseconds, so refilling is exact.
#[derive(Debug)]
pub struct Bucket {
    per_token: i128,
    per_nanosecond: i128,
    capacity: i128,
    level: i128,
    /// Taken by reservations that have not been settled.
    reserved: i128,
    refilled_at: Instant,
}

impl Bucket {
    pub fn full(rate: Rate, now: Instant) -> Self {
        let per_token = i128::try_from(rate.period.as_nanos()).unwrap_or(i128::MAX).max(1);
        let capacity = per_token.saturating_mul(rate.burst.get().into());
        Self {
            per_token,
            per_nanosecond: rate.amount.get().into(),
            capacity,
            level: capacity,
            reserved: 0,
            refilled_at: now,
        }
    }

    /// A reservation that is larger than the bucket takes a full bucket, and leaves a debt.
    #[must_use]
    pub fn reserve(&mut self, tokens: u64, now: Instant) -> bool {
        self.refill(now);
        let amount = self.scaled(tokens);
        let fits = self.level >= amount.min(self.capacity);
        if fits {
            self.level -= amount;
            self.reserved += amount;
        }
        fits
    }

    /// Whether `tokens` could be reserved now, and if not, when.
    pub fn check(&mut self, tokens: u64, now: Instant) -> Result<(), Shortfall> {
        self.refill(now);
        if self.level >= self.scaled(tokens).min(self.capacity) {
            return Ok(());
        }
        // Open reservations are mostly refunded within seconds, so the full wait would turn clients away for too long.
        let least_wait = self.least_wait_for(tokens);
        let wait = self.wait_for(tokens).min(least_wait.max(SLOT_RETRY));
        Err(Shortfall { wait, least_wait, remaining: self.remaining(), reset: self.wait_for(u64::MAX) })
    }

    /// Replaces a reservation by what was really used.
    pub fn settle(&mut self, reserved: u64, used: u64, now: Instant) {
        self.refill(now);
        self.reserved -= self.scaled(reserved);
        self.level = self.level.saturating_add(self.scaled(reserved) - self.scaled(used)).min(self.capacity);
    }

    /// Reserves `tokens`, or says when it could.
    pub fn take(&mut self, tokens: u64, now: Instant) -> Result<(), Shortfall> {
        if self.reserve(tokens, now) { Ok(()) } else { self.check(tokens, now) }
    }

    pub(super) fn level(&mut self, now: Instant) -> Level {
        self.refill(now);
        let tokens =
            |amount: i128| u64::try_from((amount.max(0) + self.per_token - 1) / self.per_token).unwrap_or(u64::MAX);
        Level { used: tokens(self.capacity - self.level), debt: tokens(-self.level), reserved: tokens(self.reserved) }
    }

    /// Takes on what was used of another bucket. A smaller bucket is emptied by that, but gets no new debt.
    pub(super) fn adopt(&mut self, other: Level, now: Instant) {
        self.refill(now);
        self.level = (self.level - self.scaled(other.used)).max(self.level.min(0) - self.scaled(other.debt));
        self.reserved += self.scaled(other.reserved);
    }

    pub fn remaining(&self) -> u64 {
        u64::try_from(self.level / self.per_token).unwrap_or(0)
    }

    /// How long until `tokens` could be reserved, if nothing is refunded.
    pub fn wait_for(&self, tokens: u64) -> Duration {
        self.time_to_gain(self.scaled(tokens).min(self.capacity) - self.level)
    }

    /// The same, if every open reservation were refunded in full.
    pub fn least_wait_for(&self, tokens: u64) -> Duration {
        self.time_to_gain(self.scaled(tokens).min(self.capacity) - self.level - self.reserved)
    }

    fn time_to_gain(&self, amount: i128) -> Duration {
        let nanoseconds = (amount.max(0) + self.per_nanosecond - 1) / self.per_nanosecond;
        Duration::from_nanos(u64::try_from(nanoseconds).unwrap_or(u64::MAX))
    }

    fn scaled(&self, tokens: u64) -> i128 {
        // Far above any real call, and low enough that sums of reservations cannot overflow.
        const MAX_TOKENS: u64 = 1 << 40;
        self.per_token * i128::from(tokens.min(MAX_TOKENS))
    }

    fn refill(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.refilled_at).as_nanos() as i128;
        self.level = self.level.saturating_add(elapsed.saturating_mul(self.per_nanosecond)).min(self.capacity);
        self.refilled_at = self.refilled_at.max(now);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn bucket(rate: &str) -> (Bucket, Instant) {
        let now = Instant::now();
        (Bucket::full(rate.parse().unwrap(), now), now)
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        /// Calls overlap, and each uses some share of what it reserved.
        #[test]
        fn use_never_passes_the_capacity_plus_the_refill(
            steps in prop::collection::vec((0u64..300, 1u64..=100, 0u64..=100, any::<bool>()), 1..80),
        ) {
            let (mut bucket, start) = bucket("100/s");
            let (mut millis, mut used, mut open) = (0, 0, Vec::new());
            for (pause, tokens, percent, settle_one) in steps {
                millis += pause;
                let now = start + Duration::from_millis(millis);
                if bucket.reserve(tokens, now) {
                    open.push((tokens, tokens * percent / 100));
                    used += tokens * percent / 100;
                }
                if settle_one && !open.is_empty() {
                    let (reserved, spent) = open.remove(0);
                    bucket.settle(reserved, spent, now);
                }
                prop_assert!(used <= 100 + millis / 10);
                prop_assert!(bucket.remaining() <= 100);
            }
        }

        #[test]
        fn the_stated_wait_is_exactly_enough(first in 1u64..500, second in 1u64..500) {
            let (mut bucket, start) = bucket("70/min");
            prop_assert!(bucket.reserve(first, start));
            let wait = bucket.wait_for(second);
            prop_assert!(wait.is_zero() || !bucket.reserve(second, start + wait - Duration::from_nanos(1)));
            prop_assert!(bucket.reserve(second, start + wait));
        }
    }

    #[test]
    fn a_large_reservation_leaves_a_debt_until_it_is_settled() {
        let (mut bucket, now) = bucket("100/s");
        assert!(bucket.reserve(1000, now));
        assert_eq!((bucket.wait_for(100), bucket.least_wait_for(100)), (Duration::from_secs(10), Duration::ZERO));
        bucket.settle(1000, 30, now);
        assert_eq!(bucket.remaining(), 70);
    }
}
