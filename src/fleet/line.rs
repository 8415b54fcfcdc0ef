//! Waiting for a shared limit. Only the first in each line asks Redis, so a crowd costs no more than one call does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::limit::{Denial, Draws, Shortage};
use super::{Fleet, Lease};

const MAX_WAITING: usize = 4096;
/// How often the first in line asks whether another host has given something back.
const POLL: Duration = Duration::from_millis(25);

/// Lower goes first. The number parts equal times.
type Rank = (Instant, u64);

/// By the name of the limit. No line is empty.
#[derive(Default)]
pub struct Lines(HashMap<Arc<str>, Line>);

struct Line {
    waiting: BTreeMap<Rank, Arc<Notify>>,
    /// Why the last of them could not go on.
    shortage: Box<Shortage>,
}

impl Lines {
    pub fn wake(&self, name: &str) {
        if let Some((_, first)) = self.0.get(name).and_then(|line| line.waiting.first_key_value()) {
            first.notify_one();
        }
    }

    /// What others, who would go first, are waiting for.
    fn ahead(&self, draws: &Draws, rank: Rank) -> Option<Box<Shortage>> {
        draws.iter().filter(|draw| draw.enforced).find_map(|draw| {
            let line = self.0.get(&draw.limit.name).filter(|line| line.waiting.range(..rank).next().is_some())?;
            Some(Box::new(Shortage { draw: draw.clone(), least_wait: Duration::ZERO, ..*line.shortage }))
        })
    }
}

impl Fleet {
    /// Takes all of the draws or none. Waits for those that are `patient` for as long as `patience` lasts, and takes
    /// the time spent out of it. In a line, the call stands as if it had come later by `handicap`.
    pub async fn take(
        self: &Arc<Self>,
        draws: Draws,
        patience: &mut Duration,
        handicap: Duration,
    ) -> Result<Lease, Denial> {
        let start = Instant::now();
        let (deadline, rank) = (start + *patience, (start + handicap, fastrand::u64(..)));
        let ahead = self.state.lock().lines.ahead(&draws, rank);
        let mut outcome = match ahead {
            Some(shortage) => Err(Denial::Short(shortage)),
            None => self.ask(draws.clone()).await,
        };
        let mut place: Option<Place<'_>> = None;
        while let Err(Denial::Short(shortage)) = &outcome {
            let left = deadline.saturating_duration_since(Instant::now());
            if !shortage.draw.patient || left.is_zero() || shortage.least_wait > left {
                break;
            }
            place = place.filter(|place| place.name == shortage.draw.limit.name).or_else(|| self.enter(shortage, rank));
            let Some(place) = &place else { break };
            Box::pin(place.wait(shortage, deadline)).await;
            *patience = deadline.saturating_duration_since(Instant::now());
            outcome = self.ask(draws.clone()).await;
        }
        outcome
    }

    fn enter(&self, shortage: &Shortage, rank: Rank) -> Option<Place<'_>> {
        let (name, woken) = (shortage.draw.limit.name.clone(), Arc::new(Notify::new()));
        let new_line = || Line { waiting: BTreeMap::new(), shortage: Box::new(shortage.clone()) };
        let mut state = self.state.lock();
        let line = state.lines.0.entry(name.clone()).or_insert_with(new_line);
        if line.waiting.len() >= MAX_WAITING {
            return None;
        }
        line.waiting.insert(rank, woken.clone());
        Some(Place { fleet: self, name, rank, woken })
    }
}

struct Place<'a> {
    fleet: &'a Fleet,
    name: Arc<str>,
    rank: Rank,
    woken: Arc<Notify>,
}

impl Place<'_> {
    /// Until it is worth asking again, or the deadline.
    async fn wait(&self, shortage: &Shortage, deadline: Instant) {
        if self.is_first(Some(shortage)) {
            let pause = shortage.wait.min(POLL).max(shortage.least_wait);
            let _woken = timeout_at(deadline.min(Instant::now() + pause), self.woken.notified()).await;
        }
        while !self.is_first(None) && timeout_at(deadline, self.woken.notified()).await.is_ok() {}
    }

    fn is_first(&self, news: Option<&Shortage>) -> bool {
        let mut state = self.fleet.state.lock();
        let Some(line) = state.lines.0.get_mut(&self.name) else { return true };
        if let Some(shortage) = news {
            *line.shortage = shortage.clone();
        }
        line.waiting.range(..self.rank).next().is_none()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let lines = &mut self.fleet.state.lock().lines;
        let Some(line) = lines.0.get_mut(&self.name) else { return };
        line.waiting.remove(&self.rank);
        if line.waiting.is_empty() {
            lines.0.remove(&self.name);
        } else if line.waiting.range(..self.rank).next().is_none() {
            lines.wake(&self.name);
        }
    }
}
