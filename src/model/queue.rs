//! A bounded queue between async callers and blocking workers, with two levels of urgency.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A request is waiting for the result.
    Lookup,
    /// Runs only when no look-up is queued.
    Background,
}

/// Sorts in the order of service.
type Place = (Urgency, u64);

pub struct Queue<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    jobs: BTreeMap<Place, T>,
    /// For each urgency, so that background work cannot crowd out look-ups.
    room: [usize; 2],
    arrivals: u64,
    closed: bool,
}

/// Dropping this withdraws the job, unless a worker already has it.
pub struct Ticket<'a, T> {
    queue: &'a Queue<T>,
    place: Place,
}

impl<T> Queue<T> {
    pub fn new(lookups: usize, background: usize) -> Self {
        let state = State { jobs: BTreeMap::new(), room: [lookups, background], arrivals: 0, closed: false };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// `None` if there is no room at this urgency.
    pub fn push(&self, job: T, urgency: Urgency) -> Option<Ticket<'_, T>> {
        let mut state = self.state.lock();
        state.room[urgency as usize] = state.room[urgency as usize].checked_sub(1)?;
        state.arrivals += 1;
        let place = (urgency, state.arrivals);
        state.jobs.insert(place, job);
        drop(state);
        self.changed.notify_one();
        Some(Ticket { queue: self, place })
    }

    /// Blocks until there is a job. `None` once the queue is closed.
    pub fn pop(&self) -> Option<T> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.jobs.is_empty() && !state.closed);
        let place = *state.jobs.keys().next().filter(|_| !state.closed)?;
        state.take(place)
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }
}

impl<T> State<T> {
    fn take(&mut self, place: Place) -> Option<T> {
        let job = self.jobs.remove(&place)?;
        self.room[place.0 as usize] += 1;
        Some(job)
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        self.queue.state.lock().take(self.place);
    }
}
