//! The calls that wait for a provider. Each stands in the lane of every provider that could serve it, and leaves them
//! all when one does.
//!
//! The queue's lock is taken before a provider's, and no hold is dropped under it: that would come back here.

mod metrics;
mod pace;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use metrics::QueueMetrics;
use pace::{Exit, Joined, Paces};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::provider::WaiterId;
use super::refusal::Cause;
use super::{Hold, ProviderLimiter, Refusal, Ticket};
use crate::config::Priority;
use crate::telemetry::Metrics;

/// The provider that had room, and the call's hold on it.
type Turn = Result<(Arc<ProviderLimiter>, Hold), Refusal>;
type Providers = SmallVec<[Arc<ProviderLimiter>; 2]>;

pub struct Queue {
    waiting: Mutex<Waiting>,
    metrics: QueueMetrics,
}

/// What is given up under pressure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Restriction {
    /// Shortens the waits that begin from now on.
    pub max_wait: Option<Duration>,
    /// This priority and those below it do not wait at all.
    pub shed_from: Option<Priority>,
}

#[derive(Default)]
struct Waiting {
    size: usize,
    restriction: Restriction,
    last_id: WaiterId,
    waiters: HashMap<WaiterId, Waiter>,
    /// The same waiters by priority and tenant, to choose whom to shed.
    crowds: BTreeMap<(Priority, Option<Arc<str>>), BTreeSet<WaiterId>>,
    paces: Paces,
    /// Providers whose lane has changed, and turns to hand out once the lock is released.
    stirred: Providers,
    decided: Vec<(oneshot::Sender<Turn>, Turn)>,
}

struct Waiter {
    ticket: Ticket,
    providers: Providers,
    deadline: Instant,
    joined: Joined,
    turn: oneshot::Sender<Turn>,
}

/// Gives up the place however the wait ends, also when the client leaves and the future is dropped.
struct Place<'q> {
    queue: &'q Arc<Queue>,
    id: WaiterId,
    priority: Priority,
    since: Instant,
    outcome: &'static str,
}

impl Queue {
    pub fn new(size: usize, metrics: &Metrics) -> prometheus::Result<Arc<Self>> {
        let waiting = Mutex::new(Waiting { size, ..Waiting::default() });
        Ok(Arc::new(Self { waiting, metrics: QueueMetrics::new(metrics)? }))
    }

    pub fn depth(&self) -> usize {
        self.waiting.lock().waiters.len()
    }

    /// Sheds the waiting calls that the restriction covers. The default one lifts it.
    pub fn restrict(self: &Arc<Self>, restriction: Restriction) {
        self.update(|waiting| {
            waiting.restriction = restriction;
            waiting.shed();
        });
    }

    /// Waits for whichever of the providers has room first, the earlier if several do, for as long as `patience`
    /// lasts, and takes the time spent out of it. `None` if there is no provider to wait for.
    pub async fn wait(
        self: &Arc<Self>,
        ticket: &Ticket,
        providers: Providers,
        patience: &mut Duration,
    ) -> Option<Turn> {
        let (first, since, (sender, receiver)) = (providers.first()?.clone(), Instant::now(), oneshot::channel());
        let slots = providers.iter().filter_map(|provider| provider.state.lock().door.slots()).sum();
        let (id, allowed) = self.update(|waiting| {
            let allowed = waiting.restriction.max_wait.map_or(*patience, |most| most.min(*patience));
            let joined = waiting.paces.join(ticket, &providers, since);
            let is_hopeless = waiting.paces.is_hopeless(&joined, slots, allowed);
            let waiter = Waiter { ticket: ticket.clone(), providers, deadline: since + allowed, joined, turn: sender };
            let id = waiting.join(self, waiter);
            // A call that can be served at once must not push another out.
            waiting.dispatch(self);
            if is_hopeless && waiting.waiters.contains_key(&id) {
                waiting.decide(id, Err(first.refusal(Cause::TooFarBack)));
            }
            waiting.shed();
            (id, allowed)
        });
        let mut place = Place { queue: self, id, priority: ticket.priority, since, outcome: "cancelled" };
        let turn = match tokio::time::timeout(allowed, receiver).await {
            Ok(Ok(turn)) => turn,
            _ => Err(first.refusal(Cause::WaitedTooLong { waited: allowed })),
        };
        place.outcome = turn.as_ref().map_or_else(Refusal::code, |_| "admitted");
        *patience = patience.saturating_sub(since.elapsed());
        Some(turn)
    }

    /// The provider may have room.
    pub(super) fn offer(self: &Arc<Self>, provider: &Arc<ProviderLimiter>) {
        self.update(|waiting| waiting.stirred.push(provider.clone()));
    }

    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Waiting) -> T) -> T {
        let (result, decided) = {
            let mut waiting = self.waiting.lock();
            let result = change(&mut waiting);
            waiting.dispatch(self);
            (result, std::mem::take(&mut waiting.decided))
        };
        for (waiter, turn) in decided {
            let _has_just_left = waiter.send(turn);
        }
        result
    }

    /// A rate makes room as time passes, with no call ending to tell of it.
    fn set_alarm(self: &Arc<Self>, provider: &Arc<ProviderLimiter>, due: Instant) {
        let mut state = provider.state.lock();
        // There is no runtime while holds are dropped at exit.
        let (Ok(runtime), true) = (tokio::runtime::Handle::try_current(), state.alarm.is_none_or(|set| due < set))
        else {
            return;
        };
        state.alarm = Some(due);
        drop(state);
        let (queue, provider) = (self.clone(), provider.clone());
        runtime.spawn(async move {
            tokio::time::sleep_until(due.into()).await;
            provider.state.lock().alarm.take_if(|set| *set == due);
            queue.offer(&provider);
        });
    }
}

impl Waiting {
    fn join(&mut self, queue: &Arc<Queue>, waiter: Waiter) -> WaiterId {
        self.last_id += 1;
        for provider in waiter.providers.iter().rev() {
            let mut state = provider.state.lock();
            state.door.lane.join(self.last_id, &waiter.ticket);
            state.queue = Arc::downgrade(queue);
            self.stirred.push(provider.clone());
        }
        self.crowds.entry((waiter.ticket.priority, waiter.ticket.tenant.clone())).or_default().insert(self.last_id);
        self.waiters.insert(self.last_id, waiter);
        self.last_id
    }

    fn remove(&mut self, id: WaiterId, served: bool) -> Option<Waiter> {
        let (waiter, now) = (self.waiters.remove(&id)?, Instant::now());
        let exit = match served {
            true => Exit::Served,
            false if now >= waiter.deadline => Exit::TimedOut,
            false => Exit::Left,
        };
        self.paces.leave(&waiter.joined, exit, now);
        let crowd = (waiter.ticket.priority, waiter.ticket.tenant.clone());
        if self.crowds.get_mut(&crowd).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.crowds.remove(&crowd);
        }
        for provider in &waiter.providers {
            provider.state.lock().door.lane.leave(id, &waiter.ticket);
            self.stirred.push(provider.clone());
        }
        Some(waiter)
    }

    fn decide(&mut self, id: WaiterId, turn: Turn) {
        // Lanes change only under the queue's lock, so whoever stands in one is a waiter.
        let sender = self.remove(id, turn.is_ok()).map_or_else(|| oneshot::channel().0, |waiter| waiter.turn);
        self.decided.push((sender, turn));
    }

    /// The lowest priority goes first. Within it goes the newest call of the tenant that has the most waiting.
    fn shed(&mut self) {
        while let Some(&(lowest, _)) = self.crowds.keys().next_back()
            && (self.waiters.len() > self.size || self.restriction.shed_from.is_some_and(|from| lowest >= from))
        {
            let crowds = self.crowds.range((lowest, None)..).filter_map(|(_, ids)| Some((ids.len(), *ids.last()?)));
            let Some((_, id)) = crowds.max() else { return };
            let Some(provider) = self.waiters.get(&id).and_then(|waiter| waiter.providers.first()) else { return };
            let refusal = provider.refusal(Cause::Shed);
            self.decide(id, Err(refusal));
        }
    }

    fn dispatch(&mut self, queue: &Arc<Queue>) {
        while let Some(provider) = self.stirred.pop() {
            let now = Instant::now();
            let next = provider.state.lock().door.admit_next(now);
            match next {
                None => {}
                Some((id, Ok(pass))) => self.decide(id, Ok((provider.clone(), provider.hold(pass)))),
                Some((id, Err(cause))) => {
                    let Some(waiter) = self.waiters.get_mut(&id) else { continue };
                    if cause.least_wait() <= waiter.deadline.saturating_duration_since(now) {
                        cause.refill().into_iter().for_each(|wait| queue.set_alarm(&provider, now + wait));
                    } else if waiter.providers.iter().all(|other| Arc::ptr_eq(other, &provider)) {
                        self.decide(id, Err(provider.refusal(cause)));
                    } else {
                        // It cannot be served here in time, so it must not hold up those that can.
                        waiter.providers.retain(|other| !Arc::ptr_eq(other, &provider));
                        provider.state.lock().door.lane.leave(id, &waiter.ticket);
                        self.stirred.push(provider);
                    }
                }
            }
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.queue.update(|waiting| waiting.remove(self.id, false));
        self.queue.metrics.count_wait(self.priority, self.outcome, self.since.elapsed());
    }
}
