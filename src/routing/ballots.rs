//! The answers that can still be rated, and by whom.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Cohort;
use super::canary::Trial;
use super::strategy::{Lesson, Spot, Strategy};

/// Only this many of the latest answers are kept.
const CAPACITY: usize = 100_000;

type RequestId = [u8; 16];

pub(super) struct Ballot {
    pub tenant: Option<Arc<str>>,
    /// A strategy shares its state with its successor, so a rating still counts after a reload.
    pub strategy: Option<(Arc<dyn Strategy>, Spot)>,
    /// Weak, since a canary that has left the configuration must be forgotten.
    pub trial: Option<(Weak<Trial>, Cohort)>,
}

#[derive(Default)]
pub struct Ballots(Mutex<Open>);

#[derive(Default)]
struct Open {
    by_id: HashMap<RequestId, Ballot>,
    oldest_first: VecDeque<RequestId>,
}

impl Ballots {
    pub(super) fn issue(&self, request_id: &[u8], ballot: Ballot) {
        let Some(id) = parse(request_id) else { return };
        let mut open = self.0.lock();
        if open.oldest_first.len() >= CAPACITY
            && let Some(oldest) = open.oldest_first.pop_front()
        {
            open.by_id.remove(&oldest);
        }
        open.oldest_first.push_back(id);
        open.by_id.insert(id, ballot);
    }

    /// Counts a score from 0 to 1, once. Returns false if this tenant has no such answer to rate.
    #[must_use]
    pub fn cast(&self, request_id: &[u8], tenant: Option<&str>, score: f64, now: Instant) -> bool {
        let Some(id) = parse(request_id) else { return false };
        let ballot = match self.0.lock().by_id.entry(id) {
            Entry::Occupied(entry) if entry.get().tenant.as_deref() == tenant => entry.remove(),
            _ => return false,
        };
        if let Some((strategy, spot)) = ballot.strategy {
            strategy.learn(spot, Lesson::Rated(score), now);
        }
        if let Some((trial, cohort)) = ballot.trial.and_then(|(trial, cohort)| Some((trial.upgrade()?, cohort))) {
            trial.learn(cohort, Lesson::Rated(score));
        }
        true
    }
}

fn parse(request_id: &[u8]) -> Option<RequestId> {
    hex::FromHex::from_hex(request_id).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_answers_make_way() {
        let (ballots, id) = (Ballots::default(), |number: usize| format!("{number:032x}").into_bytes());
        (0..=CAPACITY)
            .for_each(|number| ballots.issue(&id(number), Ballot { tenant: None, strategy: None, trial: None }));
        assert_eq!(ballots.0.lock().by_id.len(), CAPACITY);
        assert!(!ballots.cast(&id(0), None, 1.0, Instant::now()) && ballots.cast(&id(1), None, 1.0, Instant::now()));
    }
}
