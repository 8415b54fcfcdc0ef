//! Counts a hook's CPU time, library calls included, and not the time in which other threads had the core.

use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

/// The thread's clock costs a system call, so this much time passes by the wall clock before it is read again.
const RESOLUTION: Duration = Duration::from_micros(500);

/// For one stretch of running, which stays on one thread.
pub struct Meter {
    limit: Duration,
    used: Duration,
    /// Both clocks, when `used` was last brought up to date.
    read_at: (Instant, Duration),
}

impl Meter {
    pub fn start(used: Duration, limit: Duration) -> Self {
        Self { limit, used, read_at: clocks() }
    }

    pub fn is_over(&mut self) -> bool {
        if self.read_at.0.elapsed() >= RESOLUTION {
            let (_, before) = std::mem::replace(&mut self.read_at, clocks());
            self.used += self.read_at.1.saturating_sub(before);
        }
        self.used > self.limit
    }

    /// Counts what has run since the last check, such as a slow last call, and returns the total.
    pub fn stop(&mut self) -> Duration {
        self.is_over();
        self.used
    }

    pub fn used(&self) -> Duration {
        self.used
    }
}

fn clocks() -> (Instant, Duration) {
    (Instant::now(), ThreadTime::now().as_duration())
}
