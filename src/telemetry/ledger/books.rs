//! What has been recorded but not yet written.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::balances::Balances;
use super::calendar::{DAY, QUARTER, floor};
use super::{Account, OwnedId, Round, Row, Series, Totals};
use crate::money::Usd;

/// Of rows, and of ids. Only a file that cannot be written lets this many pile up.
const MAX_PENDING: usize = 200_000;
/// Clients choose the names of agents and models. A tenant gets this many of each in a day.
const MAX_NAMES: usize = 200;
const OTHER: &str = "(other)";

#[derive(Default)]
pub(super) struct Books {
    pub balances: Balances,
    rows: HashMap<(Timestamp, Series), Totals>,
    ids: Vec<OwnedId>,
    names: HashMap<Option<Arc<str>>, Names>,
    names_since: Timestamp,
    begun: Round,
    lost: u64,
}

#[derive(Default)]
struct Names {
    agents: HashSet<Arc<str>>,
    models: HashSet<Arc<str>>,
}

pub(super) struct Batch {
    pub round: Round,
    pub rows: Vec<Row>,
    pub ids: Vec<OwnedId>,
    /// How many rows and ids have found no room since the last batch.
    pub lost: u64,
}

impl Books {
    pub fn record(&mut self, at: Timestamp, series: Series, totals: Totals) {
        if totals.cost_usd > Usd::ZERO {
            self.balances.charge(at, &series, totals.cost_usd);
        }
        let mut place = (floor(at, QUARTER), series);
        if let Some(sum) = self.rows.get_mut(&place) {
            *sum += totals;
            return;
        }
        let names = self.names.entry(place.1.tenant.clone()).or_default();
        admit(&mut names.agents, &mut place.1.agent);
        admit(&mut names.models, &mut place.1.model);
        self.add(place, totals);
    }

    pub fn record_ids(&mut self, ids: impl IntoIterator<Item = OwnedId>) {
        self.ids.extend(ids);
        self.lost += self.ids.len().saturating_sub(MAX_PENDING) as u64;
        self.ids.truncate(MAX_PENDING);
    }

    pub fn next_round(&self) -> Round {
        Round(self.begun.0 + 1)
    }

    pub fn take(&mut self, now: Timestamp) -> Batch {
        if floor(now, DAY) != self.names_since {
            (self.names, self.names_since) = (HashMap::default(), floor(now, DAY));
        }
        self.begun = self.next_round();
        let rows =
            std::mem::take(&mut self.rows).into_iter().map(|((start, series), totals)| Row { start, series, totals });
        let (ids, lost) = (std::mem::take(&mut self.ids), std::mem::take(&mut self.lost));
        Batch { round: self.begun, rows: rows.collect(), ids, lost }
    }

    /// Keeps a batch that could not be written for the next round.
    pub fn put_back(&mut self, batch: Batch) {
        batch.rows.into_iter().for_each(|row| self.add((row.start, row.series), row.totals));
        let newer = std::mem::replace(&mut self.ids, batch.ids);
        self.record_ids(newer);
    }

    pub fn load(&mut self, stored: Vec<(Account, Usd)>) {
        self.balances.load(stored, self.rows.iter().map(|((at, series), totals)| (*at, series, totals.cost_usd)));
    }

    fn add(&mut self, place: (Timestamp, Series), totals: Totals) {
        if self.rows.len() < MAX_PENDING || self.rows.contains_key(&place) {
            *self.rows.entry(place).or_default() += totals;
        } else {
            self.lost += 1;
        }
    }
}

fn admit(known: &mut HashSet<Arc<str>>, name: &mut Option<Arc<str>>) {
    match name {
        Some(name) if known.len() < MAX_NAMES => _ = known.insert(name.clone()),
        Some(name) if !known.contains(name) => *name = OTHER.into(),
        _ => {}
    }
}
