//! Counts and means in which old observations weigh less.

use std::time::{Duration, Instant};

/// A count that halves with every half-life.
#[derive(Clone, Copy, Default)]
pub struct Count {
    value: f64,
    at: Option<Instant>,
}

impl Count {
    pub fn get(&self, half_life: Duration, now: Instant) -> f64 {
        let age = self.at.map_or(0.0, |at| now.saturating_duration_since(at).as_secs_f64());
        self.value * (-age / half_life.as_secs_f64()).exp2()
    }

    /// Returns the new count, which goes no higher than `most`.
    pub fn add_one(&mut self, most: f64, half_life: Duration, now: Instant) -> f64 {
        *self = Self { value: (self.get(half_life, now) + 1.0).min(most), at: self.at.max(Some(now)) };
        self.value
    }
}

/// A mean of the latest few hundred observations, or of the last few minutes' if those are fewer.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    value: f64,
    count: Count,
}

impl Mean {
    const SPAN: f64 = 200.0;
    const HALF_LIFE: Duration = Duration::from_secs(600);

    pub fn add(&mut self, observation: f64, now: Instant) {
        self.value += (observation - self.value) / self.count.add_one(Self::SPAN, Self::HALF_LIFE, now);
    }

    pub fn get(&self) -> Option<f64> {
        self.count.at.map(|_| self.value)
    }

    /// How many observations it is worth now.
    pub fn worth(&self, now: Instant) -> f64 {
        self.count.get(Self::HALF_LIFE, now)
    }
}
