//! Waiting for a limit, first come first served, so that small calls cannot starve a large one.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};

const MAX_WAITING: usize = 4096;

/// Why a limit cannot be had now.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Shortfall {
    /// When to expect room.
    pub wait: Duration,
    /// There can be no room before this, whatever is given back.
    pub least_wait: Duration,
    pub remaining: u64,
    /// When the limit will be whole again.
    pub reset: Duration,
}

#[derive(Default)]
pub struct Line {
    turn: Mutex<()>,
    waiting: AtomicUsize,
    freed: Notify,
}

impl Line {
    /// Calls `try_take` until it succeeds, for as long as `patience` lasts, and takes the time spent out of it.
    /// A wait that cannot succeed in time is not begun.
    pub async fn take(
        &self,
        patience: &mut Duration,
        try_take: impl Fn() -> Result<(), Shortfall>,
    ) -> Result<(), Shortfall> {
        let waiting = self.waiting.load(SeqCst);
        if waiting == 0 || waiting >= MAX_WAITING || patience.is_zero() {
            match try_take() {
                Err(short) if waiting == 0 && !patience.is_zero() && short.least_wait <= *patience => {}
                done => return done,
            }
        }
        let deadline = Instant::now() + *patience;
        let result = Box::pin(self.wait(deadline, try_take)).await;
        *patience = deadline.saturating_duration_since(Instant::now());
        result
    }

    /// Tells the first in line that something has been given back.
    pub fn wake(&self) {
        if self.waiting.load(SeqCst) > 0 {
            self.freed.notify_one();
        }
    }

    async fn wait(&self, deadline: Instant, try_take: impl Fn() -> Result<(), Shortfall>) -> Result<(), Shortfall> {
        let _counted = Waiting::join(&self.waiting);
        let _turn = timeout_at(deadline, self.turn.lock()).await;
        loop {
            let Err(short) = try_take() else { return Ok(()) };
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || short.least_wait > left {
                return Err(short);
            }
            let _woken = tokio::time::timeout(short.wait.min(left), self.freed.notified()).await;
        }
    }
}

struct Waiting<'a>(&'a AtomicUsize);

impl<'a> Waiting<'a> {
    fn join(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
