//! What is spent and reserved of each account. A state machine with no I/O: the writer feeds it what the file holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use smallvec::SmallVec;

use super::{Account, BudgetClaim, Period, Series};
use crate::money::Usd;

/// Open reservations in picodollars, by the account's name.
pub(super) type Reservations = BTreeMap<String, u128>;

type Owner = (Arc<str>, Option<Arc<str>>);

#[derive(Default)]
pub(super) struct Balances {
    by_owner: HashMap<Owner, Vec<Balance>>,
    /// Whether another process is using the file.
    pub shared: bool,
}

struct Balance {
    period: Period,
    spent: Usd,
    reserved: Usd,
    /// By other processes.
    reserved_elsewhere: Usd,
    /// Whether `spent` includes all that the file holds.
    fresh: bool,
    /// Whether somebody is waiting for it to.
    wanted: bool,
}

/// One part for each claim.
pub struct Grant {
    parts: SmallVec<[Part; 2]>,
    pub(super) provisional: bool,
}

struct Part {
    reserved: Usd,
    spent: Usd,
}

/// Each names a claim by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The call would not fit even if no other were running.
    Spent { claim: usize, left: Usd },
    /// Only other calls' reservations are in the way.
    Crowded { claim: usize },
}

impl Grant {
    /// What each claim's account had spent when it was last looked at.
    pub fn spent(&self) -> impl Iterator<Item = Usd> {
        self.parts.iter().map(|part| part.spent)
    }
}

impl Balances {
    pub fn reserve(&mut self, claims: &[BudgetClaim]) -> Result<Grant, Denial> {
        let (mut grant, mut crowded) = (Grant { parts: SmallVec::new(), provisional: false }, None);
        for (position, claim) in claims.iter().enumerate() {
            let (balance, known) = self.consult(&claim.account);
            let (left, free) = balance.room(claim, position)?;
            let reserved = claim.worst.min(left);
            if reserved > free {
                crowded.get_or_insert(Denial::Crowded { claim: position });
            }
            grant.provisional |= !known;
            grant.parts.push(Part { reserved, spent: balance.spent });
        }
        crowded.map_or(Ok(()), Err)?;
        for (claim, part) in claims.iter().zip(&grant.parts) {
            self.balance(&claim.account).reserved += part.reserved;
        }
        Ok(grant)
    }

    pub fn check(&mut self, claims: &[BudgetClaim], grant: &mut Grant) -> Result<(), Denial> {
        for (position, (claim, part)) in claims.iter().zip(&mut grant.parts).enumerate() {
            let balance = self.balance(&claim.account);
            let (left, _) = balance.room(claim, position)?;
            if part.reserved > Usd::ZERO && balance.reserved + balance.reserved_elsewhere > left {
                return Err(Denial::Crowded { claim: position });
            }
            part.spent = balance.spent;
        }
        Ok(())
    }

    pub fn release(&mut self, claims: &[BudgetClaim], grant: &mut Grant) {
        for (claim, part) in claims.iter().zip(&mut grant.parts) {
            let balance = self.balance(&claim.account);
            balance.reserved = balance.reserved.less(part.reserved);
            *part = Part { reserved: Usd::ZERO, spent: balance.spent };
        }
    }

    /// The amounts, and whether all of them are up to date.
    pub fn spent(&mut self, accounts: &[Account]) -> (Vec<Usd>, bool) {
        let mut all_known = true;
        let spent = accounts.iter().map(|account| {
            let (balance, known) = self.consult(account);
            all_known &= known;
            balance.spent
        });
        (spent.collect(), all_known)
    }

    pub fn charge(&mut self, at: Timestamp, series: &Series, cost: Usd) {
        if self.by_owner.is_empty() {
            return;
        }
        for owner in owners(series) {
            let balances = self.by_owner.get_mut(&owner).into_iter().flatten();
            balances.filter(|balance| balance.period.contains(at)).for_each(|balance| balance.spent += cost);
        }
    }

    /// The accounts to read from the file, and the reservations to tell other processes of. Drops those that are over.
    pub fn begin_round(&mut self, now: Timestamp) -> (Vec<Account>, Reservations) {
        let (mut wanted, mut reservations, shared) = (Vec::new(), Reservations::new(), self.shared);
        self.by_owner.retain(|owner, balances| {
            balances.retain(|balance| balance.period.end > now || balance.reserved > Usd::ZERO || balance.wanted);
            for balance in &mut *balances {
                let is_open = shared && balance.reserved > Usd::ZERO;
                if is_open {
                    reservations.insert(balance.account(owner).name(), balance.reserved.picos());
                }
                if std::mem::take(&mut balance.wanted) || is_open {
                    wanted.push(balance.account(owner));
                }
            }
            !balances.is_empty()
        });
        (wanted, reservations)
    }

    /// Has the next round read once more what the last one did.
    pub fn want_again(&mut self) {
        self.by_owner.values_mut().flatten().for_each(|balance| balance.wanted |= balance.fresh);
    }

    /// Takes in the others' reservations. They may also have spent, so no balance is fresh until it is loaded again.
    pub fn note_others(&mut self, reservations: &Reservations) {
        for (owner, balances) in &mut self.by_owner {
            for balance in balances {
                let elsewhere = (!reservations.is_empty()).then(|| reservations.get(&balance.account(owner).name()));
                balance.reserved_elsewhere = elsewhere.flatten().copied().map_or(Usd::ZERO, Usd::from_picos);
                balance.fresh = false;
            }
        }
    }

    /// `unwritten` is the spending that has been recorded but is not in the file.
    pub fn load<'a>(
        &mut self,
        stored: Vec<(Account, Usd)>,
        unwritten: impl Iterator<Item = (Timestamp, &'a Series, Usd)>,
    ) {
        if stored.is_empty() {
            return;
        }
        let mut sums = Self::default();
        stored.iter().for_each(|(account, spent)| sums.balance(account).spent = *spent);
        unwritten.for_each(|(at, series, cost)| sums.charge(at, series, cost));
        for (account, _) in &stored {
            let balance = self.balance(account);
            (balance.spent, balance.fresh) = (balance.spent.max(sums.balance(account).spent), true);
        }
    }

    /// A balance, and whether it is up to date. If not, the next round reads it.
    fn consult(&mut self, account: &Account) -> (&Balance, bool) {
        let alone = !self.shared;
        let balance = self.balance(account);
        let known = alone && balance.fresh;
        balance.wanted |= !known;
        (balance, known)
    }

    fn balance(&mut self, account: &Account) -> &mut Balance {
        let balances = self.by_owner.entry((account.tenant.clone(), account.key.clone())).or_default();
        let position = balances.iter().position(|balance| balance.period == account.period).unwrap_or_else(|| {
            let (period, zero) = (account.period, Usd::ZERO);
            balances.push(Balance {
                period,
                spent: zero,
                reserved: zero,
                reserved_elsewhere: zero,
                fresh: false,
                wanted: false,
            });
            balances.len() - 1
        });
        &mut balances[position]
    }
}

impl Balance {
    /// What is unspent, and what of that is not reserved.
    fn room(&self, claim: &BudgetClaim, position: usize) -> Result<(Usd, Usd), Denial> {
        match claim.limit.less(self.spent) {
            left if left < claim.least => Err(Denial::Spent { claim: position, left }),
            left => Ok((left, left.less(self.reserved + self.reserved_elsewhere))),
        }
    }

    fn account(&self, (tenant, key): &Owner) -> Account {
        Account { tenant: tenant.clone(), key: key.clone(), period: self.period }
    }
}

fn owners(series: &Series) -> impl Iterator<Item = Owner> {
    let keys = [None].into_iter().chain(series.key.clone().map(Some));
    keys.filter_map(|key| Some((series.tenant.clone()?, key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn claim(start: i64, worst: u128) -> [BudgetClaim; 1] {
        let period = Period { start: second(start), end: second(start + 3600) };
        let (account, worst) = (Account { tenant: "shop".into(), key: None, period }, Usd::from_picos(worst));
        [BudgetClaim { account, limit: Usd::from_picos(100), worst, least: worst }]
    }

    #[test]
    fn a_call_that_outlives_its_period_is_charged_to_that_period() {
        let (mut balances, series) = (Balances::default(), Series { tenant: Some("shop".into()), ..Series::default() });
        let mut late = balances.reserve(&claim(0, 100)).unwrap();
        assert_eq!(balances.reserve(&claim(0, 1)).err(), Some(Denial::Crowded { claim: 0 }));
        balances.begin_round(second(3601));
        let mut next = balances.reserve(&claim(3600, 100)).unwrap();
        balances.charge(second(3599), &series, Usd::from_picos(100));
        balances.release(&claim(0, 100), &mut late);
        balances.release(&claim(3600, 100), &mut next);
        assert_eq!(balances.reserve(&claim(0, 1)).err(), Some(Denial::Spent { claim: 0, left: Usd::ZERO }));
        assert!(balances.reserve(&claim(3600, 100)).is_ok());
    }
}
