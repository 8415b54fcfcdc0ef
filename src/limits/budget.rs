//! Budgets: an attempt reserves its worst case first, and is charged what it really cost.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::line::{Line, Shortfall};
use crate::config::{BudgetConfig, TenantConfig};
use crate::money::Usd;
use crate::telemetry::ledger::{Account, BudgetClaim, Denial, Grant, Ledger, Period};
use crate::wire::ApiError;

/// Another process cannot say when it gives money back, so the first in line looks again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Budget {
    pub config: BudgetConfig,
    tenant: Arc<str>,
    key: Option<Arc<str>>,
    /// The period that was last asked for, and whether its warning has been logged.
    current: Mutex<(Period, bool)>,
}

/// The budgets that bind one caller: its tenant's, and its key's.
pub struct Budgets {
    all: Vec<Arc<Budget>>,
    line: Line,
}

pub struct TenantBudgets {
    of_tenant: Option<Arc<Budgets>>,
    by_key: HashMap<String, Arc<Budgets>>,
}

pub type BudgetClaims = SmallVec<[BudgetClaim; 2]>;

/// What one attempt has reserved. It is given back on drop, by when the attempt's cost must be in the ledger.
pub struct Purse {
    ledger: Arc<Ledger>,
    budgets: Arc<Budgets>,
    claims: BudgetClaims,
    grant: Grant,
    /// For each claim, in a fleet.
    pub spent_by_fleet: SmallVec<[Usd; 2]>,
}

impl TenantBudgets {
    pub fn new(name: &str, tenant: &TenantConfig) -> Self {
        let budget = |key: Option<&str>, config: &BudgetConfig| {
            let current = Mutex::new((Period { start: Timestamp::MIN, end: Timestamp::MIN }, false));
            Arc::new(Budget { config: config.clone(), tenant: name.into(), key: key.map(Into::into), current })
        };
        let own: Vec<_> = tenant.limits.budget.iter().map(|config| budget(None, config)).collect();
        // Keys of one name share their budgets, so a key can be replaced without starting afresh.
        let mut by_key = HashMap::<_, Vec<_>>::default();
        for (key, name) in tenant.keys.iter().filter_map(|key| Some((key, key.name.as_ref()?))) {
            if !key.budget.is_empty() {
                by_key.insert(name.clone(), key.budget.iter().map(|config| budget(Some(name), config)).collect());
            }
        }
        let bind = |all| Arc::new(Budgets { all, line: Line::default() });
        Self {
            by_key: by_key.into_iter().map(|(name, of_key)| (name, bind([own.clone(), of_key].concat()))).collect(),
            of_tenant: (!own.is_empty()).then(|| bind(own)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.of_tenant.is_none() && self.by_key.is_empty()
    }

    pub fn for_key(&self, key: Option<&str>) -> Option<&Arc<Budgets>> {
        key.and_then(|key| self.by_key.get(key)).or(self.of_tenant.as_ref())
    }
}

impl Budget {
    pub fn account(&self, at: Timestamp) -> Account {
        let mut current = self.current.lock();
        if !current.0.contains(at) {
            *current = (Period::around(at, self.config.per, &self.config.zone), false);
        }
        Account { tenant: self.tenant.clone(), key: self.key.clone(), period: current.0 }
    }

    fn is_running_out(&self, spent: Usd) -> bool {
        spent > Usd::ZERO && spent >= self.config.warn_at.of(self.config.limit)
    }

    fn percent(&self, spent: Usd) -> u128 {
        spent.times(100).picos() / self.config.limit.picos().max(1)
    }

    fn warn_once(&self, period: Period, spent: Usd) {
        let mut current = self.current.lock();
        if *current == (period, false) {
            current.1 = true;
            log::warn!("{self} is {}% spent. It starts again at {}", self.percent(spent), period.end);
        }
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "the budget of {} for ", self.config)?;
        self.key.iter().try_for_each(|key| write!(out, "the key `{key}` of "))?;
        write!(out, "the tenant `{}`", self.tenant)
    }
}

impl Budgets {
    pub fn iter(&self) -> impl Iterator<Item = &Budget> {
        self.all.iter().map(|budget| &**budget)
    }

    /// What an attempt that starts `at` asks of each budget.
    pub fn claims(&self, at: Timestamp, least: Usd, worst: Usd) -> BudgetClaims {
        self.iter()
            .map(|budget| BudgetClaim { account: budget.account(at), limit: budget.config.limit, worst, least })
            .collect()
    }

    /// Waits, for as long as `patience` lasts, while only other calls' reservations are in the way.
    pub async fn reserve(
        self: &Arc<Self>,
        ledger: &Arc<Ledger>,
        claims: &BudgetClaims,
        patience: &mut Duration,
    ) -> Result<Purse, Denial> {
        let mut second_chance = true;
        loop {
            let outcome = Mutex::new(Err(Denial::Crowded { claim: 0 }));
            let try_take = || {
                let mut outcome = outcome.lock();
                *outcome = ledger.reserve(claims);
                match *outcome {
                    Err(Denial::Crowded { .. }) => {
                        Err(Shortfall { wait: LOOK_AGAIN, least_wait: Duration::ZERO, remaining: 0, reset: LOOK_AGAIN })
                    }
                    _ => Ok(()),
                }
            };
            let _told_by_outcome = self.line.take(patience, try_take).await;
            let grant = outcome.into_inner()?;
            let mut purse = Purse {
                ledger: ledger.clone(),
                budgets: self.clone(),
                claims: claims.clone(),
                grant,
                spent_by_fleet: SmallVec::new(),
            };
            match ledger.confirm(claims, &mut purse.grant).await {
                Ok(()) => return Ok(purse),
                // The next try knows what the file holds, and may fit by asking for less.
                Err(Denial::Crowded { .. }) if std::mem::take(&mut second_chance) || !patience.is_zero() => {
                    *patience = patience.saturating_sub(LOOK_AGAIN);
                }
                Err(denial) => return Err(denial),
            }
        }
    }

    /// A denial of `claims`, in words for the client.
    pub fn refusal(&self, claims: &[BudgetClaim], denial: Denial) -> ApiError {
        let (Denial::Spent { claim: position, .. } | Denial::Crowded { claim: position }) = denial;
        let (budget, claim) = (&self.all[position], &claims[position]);
        let Denial::Spent { left, .. } = denial else {
            let message =
                format!("Calls that are still running have reserved what is left of {budget}. Try again in 1s.");
            return ApiError::new(StatusCode::TOO_MANY_REQUESTS, "budget_reserved", message).retry_after(RETRY_AFTER);
        };
        let message = format!(
            "This call may cost ${}, and {budget} has ${left} left. It starts again at {}. Until then, lower the output cap or ask the operator for more.",
            claim.worst, claim.account.period.end
        );
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", message).no_retry()
    }
}

impl Purse {
    pub fn claims(&self) -> &[BudgetClaim] {
        &self.claims
    }

    fn spent(&self) -> impl Iterator<Item = Usd> {
        let by_fleet = self.spent_by_fleet.iter().copied().chain(std::iter::repeat(Usd::ZERO));
        self.grant.spent().zip(by_fleet).map(|(here, by_fleet)| here.max(by_fleet))
    }

    /// As in `83% of $50/day`, if a budget was running out when the attempt began.
    pub fn warning(&self) -> Option<String> {
        let (budget, spent) =
            self.budgets.iter().zip(self.spent()).find(|(budget, spent)| budget.is_running_out(*spent))?;
        Some(format!("{}% of {}", budget.percent(spent), budget.config))
    }
}

impl Drop for Purse {
    fn drop(&mut self) {
        self.ledger.release(&self.claims, &mut self.grant);
        self.budgets.line.wake();
        for ((budget, claim), spent) in self.budgets.iter().zip(&self.claims).zip(self.spent()) {
            if budget.is_running_out(spent) {
                budget.warn_once(claim.account.period, spent);
            }
        }
    }
}
