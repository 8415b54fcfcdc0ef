//! This host's accounts, and the reports on them that go to Redis. It is handed the time, and does no I/O.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::account::Account;
use super::limit::{Draw, Limit, Rule, Shortage, Standing};

/// Redis serves nobody else while a script runs, so one exchange reports on no more accounts than this, besides
/// those that its calls draw on.
const MAX_REPORTS: usize = 256;
/// Beyond this, accounts that hold nothing are forgotten without waiting for them to go idle.
const MAX_ACCOUNTS: usize = 100_000;
const IDLE: Duration = Duration::from_secs(60);

pub struct Books {
    accounts: HashMap<Arc<str>, Account>,
    /// Accounts that Redis is behind on.
    changed: VecDeque<Arc<str>>,
    /// What is left of the current pass over all accounts.
    round: Vec<Arc<str>>,
    /// This host's fraction of each limit.
    share: f64,
}

/// An account as it is told to Redis. All but `owed` are totals, so telling them twice does no harm.
pub struct Report {
    pub limit: Arc<Limit>,
    pub held: u64,
    pub owed: u64,
    pub spent_here: u64,
}

/// The reports of one exchange, each account once.
#[derive(Default)]
pub struct Reports {
    pub list: Vec<Report>,
    positions: HashMap<Arc<str>, usize>,
}

impl Books {
    pub fn new(hosts: u32) -> Self {
        let share = 1.0 / f64::from(hosts);
        Self { accounts: HashMap::default(), changed: VecDeque::new(), round: Vec::new(), share }
    }

    pub fn divide_among(&mut self, hosts: u32) {
        self.share = 1.0 / f64::from(hosts);
    }

    /// Opens the limit's account, or keeps it open.
    pub fn open(&mut self, limit: &Arc<Limit>, now: Instant) -> &mut Account {
        let account = self.accounts.entry(limit.name.clone()).or_insert_with(|| Account::new(limit.clone(), now));
        if !Arc::ptr_eq(&account.limit, limit) {
            account.limit = limit.clone();
        }
        account.used_at = now;
        account
    }

    pub fn watch(&mut self, limit: &Arc<Limit>, now: Instant) {
        let is_new = !self.accounts.contains_key(&limit.name);
        self.open(limit, now).catch_up_with_ledger();
        if is_new {
            self.queue(&limit.name);
        }
    }

    pub fn spent_by_fleet(&self, name: &str) -> Option<u64> {
        self.accounts.get(name).map(|account| account.spent_by_fleet.saturating_add(account.owed))
    }

    /// Why this host's share cannot cover the draw, if it cannot.
    pub fn shortage(&mut self, draw: &Draw, now: Instant) -> Option<Shortage> {
        let share = self.share;
        let standing = self.open(&draw.limit, now).standing(share, now);
        (!standing.covers(draw)).then(|| Shortage::new(draw, standing))
    }

    pub fn hold(&mut self, draw: &Draw, now: Instant) {
        let share = self.share;
        self.open(&draw.limit, now).hold(draw.amount, share, now);
    }

    pub fn settle(&mut self, draw: &Draw, used: u64, now: Instant) {
        if let Some(account) = self.accounts.get_mut(&draw.limit.name) {
            account.settle(draw.amount, used, self.share, now);
            self.queue(&draw.limit.name);
        }
    }

    /// Has the account reported in the next exchange.
    pub fn queue(&mut self, name: &Arc<str>) {
        if self.accounts.get_mut(name).is_some_and(|account| !std::mem::replace(&mut account.queued, true)) {
            self.changed.push_back(name.clone());
        }
    }

    pub fn is_behind(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Queues the next few accounts, changed or not, so that each learns in turn what the other hosts have used.
    pub fn continue_round(&mut self, now: Instant) {
        if self.round.is_empty() || self.accounts.len() > MAX_ACCOUNTS {
            self.forget_idle(now);
            self.round = self.accounts.keys().cloned().collect();
        }
        for name in self.round.split_off(self.round.len().saturating_sub(MAX_REPORTS)) {
            self.queue(&name);
        }
    }

    fn forget_idle(&mut self, now: Instant) {
        let crowded = self.accounts.len() > MAX_ACCOUNTS;
        self.accounts.retain(|_, account| {
            let is_budget = matches!(account.limit.rule, Rule::Budget { .. });
            let wanted = account.owed > 0 || now.saturating_duration_since(account.used_at) < IDLE;
            account.held > 0 || wanted && (is_budget || !crowded)
        });
        self.changed.retain(|name| self.accounts.contains_key(name));
    }

    /// Adds the limit's account to an exchange, and gives its position there.
    pub fn report(&mut self, limit: &Arc<Limit>, reports: &mut Reports, now: Instant) -> usize {
        match reports.positions.get(&limit.name) {
            Some(position) => *position,
            None => reports.add(self.open(limit, now)),
        }
    }

    pub fn report_changes(&mut self, reports: &mut Reports) {
        for name in self.changed.drain(..self.changed.len().min(MAX_REPORTS)) {
            let Some(account) = self.accounts.get_mut(&name) else { continue };
            account.queued = false;
            if !reports.positions.contains_key(&name) {
                reports.add(account);
            }
        }
    }

    /// Notes what Redis says of a limit. The share follows it only while all hosts draw on Redis.
    pub fn learn(&mut self, name: &str, fleet: Standing, sharing: bool, now: Instant) {
        let Some(account) = self.accounts.get_mut(name) else { return };
        account.spent_by_fleet = (account.limit.rule.capacity() - fleet.free - fleet.held) as u64;
        if sharing {
            account.follow(fleet, self.share, now);
        }
    }

    /// Queues every account for a Redis that has been away. `unheard` are reports that never reached it.
    /// Returns the number of exchanges that this will take.
    pub fn reconcile(&mut self, unheard: Vec<Report>, data_lost: bool, now: Instant) -> usize {
        for Report { limit, owed, .. } in unheard {
            let account = self.open(&limit, now);
            account.owed = account.owed.saturating_add(owed);
        }
        for account in self.accounts.values_mut() {
            account.reconcile(data_lost, self.share, now);
            account.queued = true;
        }
        self.changed = self.accounts.keys().cloned().collect();
        self.changed.len().div_ceil(MAX_REPORTS)
    }
}

impl Reports {
    fn add(&mut self, account: &mut Account) -> usize {
        let (limit, position) = (account.limit.clone(), self.list.len());
        self.positions.insert(limit.name.clone(), position);
        let owed = std::mem::take(&mut account.owed);
        self.list.push(Report { limit, held: account.held, owed, spent_here: account.spent_here });
        position
    }
}
