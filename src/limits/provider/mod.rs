//! A provider's limits, shared between the calls that draw on them.

mod door;
mod lane;
#[cfg(test)]
mod simulation;
mod window;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::Instant;

use door::{Door, Pass, Settings};
pub use lane::Ticket;
pub(super) use lane::WaiterId;
use parking_lot::Mutex;
pub use window::Signal;

use super::refusal::Cause;
use super::succession::{Bequest, Operation};
use super::{Hold, Queue, Refusal, Shortfall};
use crate::config::{Concurrency, Config, ProviderConfig, Reserve};
use crate::tenant::Access;

pub struct ProviderLimiter {
    pub name: Arc<str>,
    /// As refusals name it.
    pub(super) owner: Arc<str>,
    settings: Settings,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub door: Door,
    /// Where the calls in the lane are waiting.
    pub queue: Weak<Queue>,
    /// When the queue will next look at the lane unasked.
    pub alarm: Option<Instant>,
}

/// One attempt's slot, request and tokens.
pub(super) struct Seat {
    limiter: Arc<ProviderLimiter>,
    pass: Pass,
    first_token: Option<Instant>,
    pub spent: AtomicU64,
}

impl ProviderLimiter {
    /// `None` when there is nothing to limit.
    pub fn new(name: &str, provider: &ProviderConfig, config: &Config) -> Option<Arc<Self>> {
        let limits = provider.limits;
        let concurrency =
            provider.concurrency.or(limits.concurrency.map(|max| Concurrency { max, adapts_down_to: None }));
        let mut urgent = config.tenants.values().filter(|tenant| tenant.priority.is_urgent());
        let has_urgent_callers = urgent.any(|tenant| Access::new(tenant).allows_provider(name));
        let settings = Settings {
            concurrency,
            requests: limits.requests,
            tokens: limits.tokens,
            reserve: if has_urgent_callers { config.queue.reserve } else { Reserve::default() },
            aging: config.queue.aging.0,
        };
        (concurrency.is_some() || limits.requests.is_some() || limits.tokens.is_some()).then(|| {
            let state = State { door: Door::new(settings, Instant::now()), queue: Weak::new(), alarm: None };
            let owner = format!("the provider `{name}`").into();
            Arc::new(Self { name: name.into(), owner, settings, state: Mutex::new(state) })
        })
    }

    /// Takes over the slots, buckets, window and lane of the configuration before this one, if its limits are the same.
    pub fn inherit(self: &mut Arc<Self>, previous: &Arc<Self>) {
        if self.settings == previous.settings {
            *self = previous.clone();
        }
    }

    /// All or nothing, with no wait, and never ahead of a waiting call whose turn it is.
    pub fn try_acquire(self: &Arc<Self>, ticket: &Ticket) -> Result<Hold, Refusal> {
        let entered = self.state.lock().door.enter(ticket, Instant::now());
        entered.map(|pass| self.hold(pass)).map_err(|cause| self.refusal(cause))
    }

    /// What a limiter that this one replaced asks of it.
    pub(super) fn apply(self: &Arc<Self>, operation: Operation) -> Result<(), Shortfall> {
        let mut outcome = Ok(());
        self.change(|door| outcome = door.apply(operation, Instant::now()));
        outcome
    }

    pub(super) fn retire(&self, to: Bequest) {
        self.state.lock().door.retire(to, Instant::now());
    }

    pub(super) fn hold(self: &Arc<Self>, pass: Pass) -> Hold {
        Hold::of_provider(Seat { limiter: self.clone(), pass, first_token: None, spent: AtomicU64::new(0) })
    }

    pub(super) fn refusal(&self, cause: Cause) -> Refusal {
        Refusal::new(&self.owner, cause)
    }

    /// Makes a change that may leave room, and then offers the room to the lane.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut Door)) {
        let queue = {
            let mut state = self.state.lock();
            change(&mut state.door);
            if state.door.lane.is_empty() { None } else { state.queue.upgrade() }
        };
        if let Some(queue) = queue {
            queue.offer(self);
        }
    }
}

impl Seat {
    pub fn report(&mut self, signal: Signal) {
        if self.limiter.settings.concurrency.is_some_and(|limit| limit.adapts_down_to.is_some()) {
            let (now, Pass { epoch, since, .. }) = (Instant::now(), &self.pass);
            self.first_token = matches!(signal, Signal::FirstToken).then_some(now);
            self.limiter
                .change(|door| door.window.iter_mut().for_each(|window| window.observe(*epoch, signal, now - *since)));
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (now, spent) = (Instant::now(), *self.spent.get_mut());
        self.limiter.change(|door| {
            door.release(&self.pass, spent, now);
            if let Some((window, first_token)) = door.window.as_mut().zip(self.first_token) {
                window.stream_ended(now - first_token);
            }
        });
    }
}
