//! What a call has taken from a limit. Dropping it gives back what was not spent.

use std::sync::atomic::Ordering::Relaxed;

use super::limiter::Taken;
use super::provider::{Seat, Signal};

pub struct Hold(Kind);

enum Kind {
    Tenant(Taken),
    Provider(Box<Seat>),
    Both(Box<[Hold; 2]>),
}

impl Hold {
    pub(super) fn of_tenant(taken: Taken) -> Self {
        Self(Kind::Tenant(taken))
    }

    pub(super) fn of_provider(seat: Seat) -> Self {
        Self(Kind::Provider(Box::new(seat)))
    }

    /// One hold that stands for both.
    pub fn join(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (first, second) {
            (Some(first), Some(second)) => Some(Self(Kind::Both(Box::new([first, second])))),
            (first, second) => first.or(second),
        }
    }

    pub fn spend(&self, tokens: u64) {
        match &self.0 {
            Kind::Tenant(taken) => drop(taken.spent.fetch_add(tokens, Relaxed)),
            Kind::Provider(seat) => drop(seat.spent.fetch_add(tokens, Relaxed)),
            Kind::Both(holds) => holds.iter().for_each(|hold| hold.spend(tokens)),
        }
    }

    /// Tells a provider's adaptive window how the attempt went.
    pub fn report(&mut self, signal: Signal) {
        if let Kind::Provider(seat) = &mut self.0 {
            seat.report(signal);
        }
    }
}
