//! What a call has taken from the fleet's limits.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Fleet;
use super::limit::{Draw, Draws, Rule, Shortage};

/// Lasts while this host reports to Redis. On drop each reservation is replaced by what was spent.
pub struct Lease {
    fleet: Arc<Fleet>,
    draws: Draws,
    /// A limit that is not enforced, and would have refused.
    pub overlooked: Option<Box<Shortage>>,
    requests: AtomicU64,
    tokens: AtomicU64,
    money: AtomicU64,
}

impl Lease {
    pub(super) fn new(fleet: Arc<Fleet>, draws: Draws, overlooked: Option<Box<Shortage>>) -> Self {
        Self { fleet, draws, overlooked, requests: 0.into(), tokens: 0.into(), money: 0.into() }
    }

    /// Records an attempt. `money` is in billionths of a dollar. A lease that records none is given back whole.
    pub fn spend(&self, tokens: u64, money: u64) {
        self.requests.store(1, Relaxed);
        self.tokens.fetch_add(tokens, Relaxed);
        self.money.fetch_add(money, Relaxed);
    }

    /// Moves some of the draws to a lease of their own, which can end at another time.
    pub fn split_off(&mut self, mut moves: impl FnMut(&Draw) -> bool) -> Self {
        let (moved, kept) = std::mem::take(&mut self.draws).into_iter().partition(|draw| moves(draw));
        self.draws = kept;
        Self::new(self.fleet.clone(), moved, None)
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.draws.append(&mut other.draws);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.draws.is_empty() {
            return;
        }
        let (mut state, now) = (self.fleet.state.lock(), Instant::now());
        for draw in &self.draws {
            let used = match draw.limit.rule {
                Rule::Slots(_) => 0,
                Rule::Requests(_) => *self.requests.get_mut(),
                Rule::Tokens(_) => *self.tokens.get_mut(),
                Rule::Budget { .. } => *self.money.get_mut(),
            };
            state.books.settle(draw, used, now);
            state.lines.wake(&draw.limit.name);
        }
        drop(state);
        self.fleet.work.notify_one();
    }
}
