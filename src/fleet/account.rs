//! What this host holds of one limit, what it has yet to tell Redis, and its share for an outage. It is handed the time.

use std::sync::Arc;
use std::time::Instant;

use super::limit::{Limit, Rule, Standing};

pub struct Account {
    pub limit: Arc<Limit>,
    /// Taken by this host's open leases.
    pub held: u64,
    /// Used, and not yet sent to Redis.
    pub owed: u64,
    /// All that this host's ledger has spent of a budget, which restores a Redis that has forgotten it.
    pub spent_here: u64,
    /// What the whole fleet had spent of a budget when Redis last said.
    pub spent_by_fleet: u64,
    /// Whether it waits to be sent.
    pub queued: bool,
    pub used_at: Instant,
    /// How far this host's share is from full.
    deficit: f64,
    refilled_at: Instant,
}

impl Account {
    pub fn new(limit: Arc<Limit>, now: Instant) -> Self {
        let spent = if let Rule::Budget { spent_before, .. } = limit.rule { spent_before } else { 0 };
        Self {
            limit,
            held: 0,
            owed: 0,
            spent_here: spent,
            spent_by_fleet: spent,
            queued: false,
            used_at: now,
            deficit: spent as f64,
            refilled_at: now,
        }
    }

    /// Takes in spending that no lease has covered. With a lease open, the ledger may have a cost that is yet to be
    /// settled here, and it would count twice.
    pub fn catch_up_with_ledger(&mut self) {
        if let (Rule::Budget { spent_before, .. }, 0) = (self.limit.rule, self.held) {
            self.spent_here = self.spent_here.max(spent_before);
        }
    }

    pub fn hold(&mut self, amount: u64, share: f64, now: Instant) {
        self.refill(share, now);
        self.held = self.held.saturating_add(amount);
        self.deficit += amount as f64;
    }

    /// Replaces a reservation by what was really used.
    pub fn settle(&mut self, reserved: u64, used: u64, share: f64, now: Instant) {
        self.refill(share, now);
        self.held = self.held.saturating_sub(reserved);
        self.owed = self.owed.saturating_add(used);
        self.spent_here = self.spent_here.saturating_add(used);
        self.deficit = (self.deficit + used as f64 - reserved as f64).max(0.0);
    }

    /// This host's share of the limit.
    pub fn standing(&mut self, share: f64, now: Instant) -> Standing {
        self.refill(share, now);
        let (capacity, held) = (self.limit.rule.capacity() * share, self.held as f64);
        let free = match self.limit.rule {
            // No host is left without a slot, even if there are more hosts than slots.
            Rule::Slots(_) => (capacity + 1e-6).floor().max(1.0) - held,
            _ => capacity - self.deficit,
        };
        Standing { free, held, share }
    }

    /// Makes the share a part of what the fleet has left, so that an outage does not hand out a full limit again.
    pub fn follow(&mut self, fleet: Standing, share: f64, now: Instant) {
        let gone = (self.limit.rule.capacity() - fleet.free).max(0.0);
        (self.deficit, self.refilled_at) = match self.limit.rule {
            // A reservation comes back to the host that made it, and to no other.
            Rule::Budget { .. } => ((gone - fleet.held).max(0.0) * share + self.held as f64, now),
            _ => (gone * share, now),
        };
    }

    /// Works out what a bucket is owed after an outage. What has been refilled since it was used is not; and a Redis
    /// that has lost its data is owed this host's part of all that is missing.
    pub fn reconcile(&mut self, data_lost: bool, share: f64, now: Instant) {
        self.refill(share, now);
        if matches!(self.limit.rule, Rule::Requests(_) | Rule::Tokens(_)) {
            let missing = (self.deficit.round() as u64).saturating_sub(self.held);
            self.owed = if data_lost { missing } else { self.owed.min(missing) };
        }
    }

    fn refill(&mut self, share: f64, now: Instant) {
        let elapsed = now.saturating_duration_since(self.refilled_at).as_secs_f64();
        self.deficit = (self.deficit - elapsed * self.limit.rule.refill() * share).max(0.0);
        self.refilled_at = self.refilled_at.max(now);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const HALF: f64 = 0.5;

    fn tokens(rate: &str) -> (Account, Instant) {
        let limit = Limit { name: "".into(), owner: "".into(), rule: Rule::Tokens(rate.parse().unwrap()) };
        let now = Instant::now();
        (Account::new(Arc::new(limit), now), now)
    }

    #[test]
    fn a_share_starts_from_what_the_fleet_had_left_and_refills_at_its_part_of_the_rate() {
        let (mut account, start) = tokens("100/s");
        account.follow(Standing { free: 20.0, held: 0.0, share: 1.0 }, HALF, start);
        assert_eq!(account.standing(HALF, start).free, 10.0);
        assert_eq!(account.standing(HALF, start + Duration::from_millis(500)).free, 35.0);
        assert_eq!(account.standing(HALF, start + Duration::from_secs(9)).free, 50.0);
    }

    #[test]
    fn a_long_outage_owes_only_what_has_not_been_refilled() {
        let (mut account, mut now) = tokens("100/s");
        for _ in 0..3600 {
            now += Duration::from_secs(1);
            account.hold(50, HALF, now);
            account.settle(50, 40, HALF, now);
        }
        account.reconcile(false, HALF, now);
        assert_eq!(account.owed, 40);
    }

    #[test]
    fn only_a_redis_that_lost_its_data_is_told_again_what_it_knew() {
        for (data_lost, owed) in [(false, 0), (true, 40)] {
            let (mut account, now) = tokens("100/s");
            account.follow(Standing { free: 20.0, held: 0.0, share: 1.0 }, HALF, now);
            account.reconcile(data_lost, HALF, now);
            assert_eq!(account.owed, owed);
        }
    }
}
