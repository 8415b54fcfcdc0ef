//! Budgets, as limits that the fleet shares.

use std::sync::Arc;
use std::time::Duration;

use super::Pipeline;
use super::flight::Flight;
use crate::fleet::{Draw, Draws, Fleet, Limit, Rule, Shortage, name};
use crate::money::Usd;
use crate::telemetry::ledger::{Account, BudgetClaim, Denial, Ledger, Period};
use crate::wire::ApiError;

const PICOS: u128 = 1000;

/// Rounded up. Redis counts in floating point, which is exact in this unit up to nine million dollars.
pub fn billionths(amount: Usd) -> u64 {
    amount.picos().div_ceil(PICOS).try_into().unwrap_or(u64::MAX)
}

fn dollars(billionths: u64) -> Usd {
    Usd::from_picos(u128::from(billionths) * PICOS)
}

fn name_of(Account { tenant, key, period }: &Account) -> String {
    let period = format!("{}-{}", period.start.as_second(), period.end.as_second());
    match key {
        Some(key) => name(&["budget", &period, tenant, key]),
        None => name(&["budget", &period, tenant]),
    }
}

fn limit(name: String, account: &Account, amount: Usd, spent_here: Usd) -> Arc<Limit> {
    let Period { start, end } = account.period;
    let lifetime = Duration::try_from(end.duration_since(start)).unwrap_or_default();
    let rule = Rule::Budget { amount: billionths(amount), spent_before: billionths(spent_here), lifetime };
    Arc::new(Limit { name: name.into(), owner: account.tenant.clone(), rule })
}

/// The same reservations that the attempt has made on this host.
pub async fn draws(fleet: &Fleet, flight: &Flight<'_>) -> Draws {
    let mut draws = Draws::new();
    let Some((purse, ledger)) = flight.fare.purse.as_ref().zip(flight.pipeline.ledger().ok()) else { return draws };
    let enforced = flight.pipeline.budgets_of(&flight.call.caller).is_none_or(|(rules, _)| rules.enforce);
    for claim in purse.claims() {
        let name = name_of(&claim.account);
        let spent_here = match fleet.spent(&name) {
            Some(_) => Usd::ZERO,
            None => ledger.spent(std::slice::from_ref(&claim.account)).await.into_iter().sum(),
        };
        let draw = Draw::new(&limit(name, &claim.account, claim.limit, spent_here), billionths(claim.worst));
        draws.push(Draw { least: billionths(claim.least), enforced, ..draw });
    }
    draws
}

/// Makes the attempt's warnings go by what the whole fleet has spent.
pub fn note_spent(fleet: &Fleet, flight: &mut Flight<'_>) {
    if let Some(purse) = &mut flight.fare.purse {
        purse.spent_by_fleet = purse.claims().iter().map(|claim| spent(fleet, &claim.account)).collect();
    }
}

fn spent(fleet: &Fleet, account: &Account) -> Usd {
    fleet.spent(&name_of(account)).map_or(Usd::ZERO, dollars)
}

/// `None` if it is not a budget that is short.
pub fn refusal(flight: &Flight<'_>, shortage: &Shortage) -> Option<ApiError> {
    let claims = flight.fare.purse.as_ref()?.claims();
    let claim = claims.iter().position(|claim| name_of(&claim.account) == *shortage.draw.limit.name)?;
    let denial = match shortage.is_final() {
        true => Denial::Spent { claim, left: dollars(shortage.unspent) },
        false => Denial::Crowded { claim },
    };
    Some(flight.pipeline.budgets_of(&flight.call.caller)?.1.refusal(claims, denial))
}

impl Pipeline {
    /// A budget that the fleet is already known to have spent, so that the call does not queue only to be refused.
    pub(super) fn spent_by_fleet(&self, claims: &[BudgetClaim]) -> Option<Denial> {
        let fleet = self.services.fleet.as_ref()?;
        claims.iter().enumerate().find_map(|(position, claim)| {
            let left = claim.limit.less(spent(fleet, &claim.account));
            (claim.least > left).then_some(Denial::Spent { claim: position, left })
        })
    }

    /// What has been spent of each account: by the whole fleet, if there is one.
    pub(super) async fn spent(&self, ledger: &Ledger, accounts: &[Account]) -> Vec<Usd> {
        let mut amounts = ledger.spent(accounts).await;
        if let Some(fleet) = &self.services.fleet {
            amounts.iter_mut().zip(accounts).for_each(|(here, account)| *here = spent(fleet, account).max(*here));
        }
        amounts
    }

    /// Every budget in its current period, with what this host's ledger holds of it.
    pub(super) async fn shared_budgets(&self) -> Vec<Arc<Limit>> {
        let (Ok(ledger), now) = (self.ledger(), jiff::Timestamp::now()) else { return Vec::new() };
        let budgets = self.snapshot.config.budgets().map(|(tenant, key, budget)| {
            let period = Period::around(now, budget.per, &budget.zone);
            (Account { tenant: tenant.into(), key: key.map(Into::into), period }, budget.limit)
        });
        let (accounts, amounts): (Vec<_>, Vec<_>) = budgets.unzip();
        let all = accounts.iter().zip(amounts).zip(ledger.spent(&accounts).await);
        all.map(|((account, amount), spent)| limit(name_of(account), account, amount, spent)).collect()
    }
}
