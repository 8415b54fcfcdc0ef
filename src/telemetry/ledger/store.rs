//! The SQLite file. Writes only add to what is there, so several processes can share it.

use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params, params_from_iter};

use super::calendar::{DAY, Grain, horizon, shifted};
use super::peers::Notice;
use super::{Account, LedgerError, OwnedId, Period, Row, Series, Totals};
use crate::money::Usd;

/// The file's `user_version` is the number of these that it has had. A step may only add, since the process that is
/// being replaced goes on writing.
const MIGRATIONS: &[&str] = &[include_str!("schema_1.sql")];
/// Providers keep a response for a month or two.
const IDS_KEPT_DAYS: i64 = 90;

static ADD_USAGE: LazyLock<String> = LazyLock::new(|| {
    let sums = Totals::COLUMNS.map(|column| format!("{column} = {column} + excluded.{column}")).join(", ");
    let (columns, values) = (Totals::COLUMNS.join(", "), ", ?".repeat(Totals::COLUMNS.len()));
    format!(
        "INSERT INTO usage (grain, start, series, {columns}) VALUES (?, ?, ?{values}) ON CONFLICT DO UPDATE SET {sums}"
    )
});

type Stored<T> = Result<T, LedgerError>;

pub struct Store(Connection);

impl Store {
    pub fn open(path: &Path) -> Stored<Self> {
        let mut store = Self::checked(Connection::open(path)?)?;
        store.0.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304",
        )?;
        let transaction = store.0.transaction_with_behavior(Immediate)?;
        for (done, migration) in MIGRATIONS.iter().enumerate().skip(version(&transaction)? as usize) {
            transaction.execute_batch(&format!("{migration}; PRAGMA user_version = {}", done + 1))?;
        }
        transaction.commit()?;
        Ok(store)
    }

    pub fn open_to_read(path: &Path) -> Stored<Self> {
        Self::checked(Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?)
    }

    fn checked(connection: Connection) -> Stored<Self> {
        connection.busy_timeout(Duration::from_secs(5))?;
        match version(&connection)? {
            newer if newer as usize > MIGRATIONS.len() => Err(LedgerError::TooNew(newer)),
            _ => Ok(Self(connection)),
        }
    }

    /// Adds rows, as a gateway would have.
    pub fn add(&mut self, rows: &[Row]) -> Stored<()> {
        self.write(rows, &[], None, Timestamp::now())
    }

    /// All or nothing.
    pub(super) fn write(
        &mut self,
        rows: &[Row],
        ids: &[OwnedId],
        news: Option<(&str, &Notice)>,
        now: Timestamp,
    ) -> Stored<()> {
        let transaction = self.0.transaction_with_behavior(Immediate)?;
        rows.iter().try_for_each(|row| add_row(&transaction, row))?;
        add_ids(&transaction, ids, now)?;
        if let Some((process, notice)) = news {
            let notice = serde_json::to_string(notice).map_err(std::io::Error::from)?;
            transaction.prepare_cached("REPLACE INTO notices VALUES (?, ?)")?.execute([process, &notice])?;
        }
        Ok(transaction.commit()?)
    }

    /// Removes what no query needs. Ids have no index by age, so each hour looks through a sixteenth of them.
    pub(super) fn prune(&self, now: Timestamp) -> Stored<()> {
        let old = shifted(horizon(now), -DAY).as_second();
        self.0.execute("DELETE FROM usage WHERE grain = ? AND start < ?", [Grain::Quarter as i64, old])?;
        let first = (now.as_second() / 3600).rem_euclid(16) as u8 * 16;
        let mut last = [u8::MAX; 16];
        last[0] = first + 15;
        self.0.execute(
            "DELETE FROM owned_ids WHERE digest BETWEEN ? AND ? AND NOT lasting AND used < ?",
            params![[first], last, now.as_second() / DAY - IDS_KEPT_DAYS],
        )?;
        Ok(())
    }

    /// Removes the notices of processes that have ended.
    pub(super) fn keep_notices_of(&self, running: impl FnOnce() -> Vec<String>) -> Stored<()> {
        let mut statement = self.0.prepare("SELECT process FROM notices")?;
        let processes: Vec<String> = statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let running = running();
        for process in processes.iter().filter(|process| !running.contains(process)) {
            self.0.execute("DELETE FROM notices WHERE process = ?", [process])?;
        }
        Ok(())
    }

    /// Runs several reads that no write comes between.
    pub fn at_one_moment<T>(&self, read: impl FnOnce(&Self) -> Stored<T>) -> Stored<T> {
        let _snapshot = self.0.unchecked_transaction()?;
        read(self)
    }

    pub(super) fn notice_of(&self, process: &str) -> Stored<Notice> {
        let mut statement = self.0.prepare_cached("SELECT notice FROM notices WHERE process = ?")?;
        let text: Option<String> = statement.query_row([process], |row| row.get(0)).optional()?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub fn spent(&self, account: &Account) -> Stored<Usd> {
        let mut spent = Usd::ZERO;
        self.scan(account.period, Some(&account.tenant), &mut HashMap::default(), |series, totals| {
            if account.key.is_none() || account.key == series.key {
                spent += totals.cost_usd;
            }
        })?;
        Ok(spent)
    }

    /// From the earliest record, as exactly as that is still known, to the end of the last day with one.
    pub fn extent(&self) -> Stored<Option<Period>> {
        let edge = |function: &str, grain: Grain| -> Stored<Option<Timestamp>> {
            let query = format!("SELECT {function}(start) FROM usage WHERE grain = ?");
            let second: Option<i64> = self.0.query_row(&query, [grain as i64], |row| row.get(0))?;
            Ok(second.map(|second| shifted(Timestamp::UNIX_EPOCH, second)))
        };
        let Some((first_day, last_day)) = edge("min", Grain::Day)?.zip(edge("max", Grain::Day)?) else {
            return Ok(None);
        };
        let first_quarter = edge("min", Grain::Quarter)?.filter(|start| Grain::Day.bucket(first_day).contains(*start));
        Ok(Some(Period { start: first_quarter.unwrap_or(first_day), end: shifted(last_day, DAY) }))
    }

    /// Visits sums that together are all of a period's usage. `known` saves reading a series twice.
    pub fn scan(
        &self,
        period: Period,
        tenant: Option<&str>,
        known: &mut HashMap<i64, Series>,
        mut visit: impl FnMut(&Series, Totals),
    ) -> Stored<()> {
        let source = match tenant {
            Some(_) => "series CROSS JOIN usage ON tenant = ?3 AND series = id",
            None => "usage",
        };
        let query =
            format!("SELECT {}, series FROM {source} WHERE grain = ?1 AND start = ?2", Totals::COLUMNS.join(", "));
        let mut statement = self.0.prepare_cached(&query)?;
        for (grain, start) in period.buckets() {
            let mut rows = match tenant {
                Some(tenant) => statement.query(params![grain as i64, start.as_second(), tenant])?,
                None => statement.query([grain as i64, start.as_second()])?,
            };
            while let Some(row) = rows.next()? {
                let mut columns = [0; Totals::COLUMNS.len()];
                for (position, column) in columns.iter_mut().enumerate() {
                    // A sum that has overflowed has become a float.
                    *column = row.get_ref(position)?.as_i64().unwrap_or(i64::MAX).unsigned_abs();
                }
                let id = row.get(columns.len())?;
                let series = match known.entry(id) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => entry.insert(self.series(id)?),
                };
                visit(series, Totals::from_columns(columns));
            }
        }
        Ok(())
    }

    fn series(&self, id: i64) -> Stored<Series> {
        let mut statement =
            self.0.prepare_cached("SELECT tenant, key, agent, route, provider, model FROM series WHERE id = ?")?;
        Ok(statement.query_row([id], |row| {
            let name =
                |position: usize| row.get(position).map(|name: Arc<str>| Some(name).filter(|name| !name.is_empty()));
            Ok(Series {
                tenant: name(0)?,
                key: name(1)?,
                agent: name(2)?,
                route: name(3)?,
                provider: name(4)?,
                model: name(5)?,
            })
        })?)
    }

    /// A page of the ids that have been used since a day (counted from 1970), in the order of their digests.
    pub fn ids_used_since(&self, day: i64, after: Option<[u8; 16]>, count: u32) -> Stored<Vec<OwnedId>> {
        let mut statement = self.0.prepare_cached(
            "SELECT digest, nullif(tenant, ''), provider, instance, lasting FROM owned_ids CROSS JOIN homes ON id = home
             WHERE digest > ? AND used >= ? ORDER BY digest LIMIT ?",
        )?;
        let page = statement.query_map(params![after.unwrap_or_default(), day, count], |row| {
            Ok(OwnedId {
                id: row.get(0)?,
                tenant: row.get(1)?,
                provider: row.get(2)?,
                instance: row.get(3)?,
                lasting: row.get(4)?,
            })
        })?;
        Ok(page.collect::<Result<_, _>>()?)
    }

    pub(super) fn find_ids(&self, tenant: Option<Arc<str>>, ids: &[[u8; 16]]) -> Stored<Vec<OwnedId>> {
        let mut statement = self.0.prepare_cached(
            "SELECT provider, instance, lasting FROM owned_ids CROSS JOIN homes ON id = home
             WHERE digest = ? AND tenant = ? ORDER BY used DESC",
        )?;
        let mut found = Vec::new();
        for &id in ids {
            let owned = statement.query_row(params![id, text(&tenant)], |row| {
                Ok(OwnedId {
                    id,
                    tenant: tenant.clone(),
                    provider: row.get(0)?,
                    instance: row.get(1)?,
                    lasting: row.get(2)?,
                })
            });
            found.extend(owned.optional()?);
        }
        Ok(found)
    }
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.query_row("PRAGMA user_version", [], |row| row.get(0))
}

fn text(name: &Option<Arc<str>>) -> &str {
    name.as_deref().unwrap_or_default()
}

fn add_row(connection: &Connection, row: &Row) -> rusqlite::Result<()> {
    let Series { tenant, key, agent, route, provider, model } = &row.series;
    let series = id_of(
        connection,
        "SELECT id FROM series WHERE (tenant, key, agent, route, provider, model) = (?, ?, ?, ?, ?, ?)",
        "INSERT INTO series (tenant, key, agent, route, provider, model) VALUES (?, ?, ?, ?, ?, ?)",
        &[tenant, key, agent, route, provider, model].map(text),
    )?;
    let sums = row.totals.to_columns().map(|sum| i64::try_from(sum).unwrap_or(i64::MAX));
    let mut statement = connection.prepare_cached(&ADD_USAGE)?;
    for grain in Grain::LARGEST_FIRST {
        let place = [grain as i64, grain.bucket(row.start).start.as_second(), series];
        statement.execute(params_from_iter(place.into_iter().chain(sums)))?;
    }
    Ok(())
}

fn add_ids(connection: &Connection, ids: &[OwnedId], now: Timestamp) -> rusqlite::Result<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO owned_ids (digest, home, used, lasting) VALUES (?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET used = max(used, excluded.used), lasting = max(lasting, excluded.lasting)",
    )?;
    for owned in ids {
        let home = id_of(
            connection,
            "SELECT id FROM homes WHERE (tenant, provider, instance) = (?, ?, ?)",
            "INSERT INTO homes (tenant, provider, instance) VALUES (?, ?, ?)",
            &[text(&owned.tenant), &owned.provider, &owned.instance],
        )?;
        statement.execute(params![owned.id, home, now.as_second() / DAY, owned.lasting])?;
    }
    Ok(())
}

fn id_of(connection: &Connection, find: &str, insert: &str, names: &[&str]) -> rusqlite::Result<i64> {
    match connection.prepare_cached(find)?.query_row(params_from_iter(names), |row| row.get(0)).optional()? {
        Some(id) => Ok(id),
        None => connection.prepare_cached(insert)?.insert(params_from_iter(names)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_keeps_totals_and_lasting_ids() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(&folder.path().join("ledger")).unwrap();
        let then: Timestamp = "2027-01-05T10:15Z".parse().unwrap();
        let series = Series { tenant: Some("shop".into()), ..Series::default() };
        let row = Row { start: then, series, totals: Totals { cost_usd: Usd::from_picos(7), ..Totals::default() } };
        let owned = |byte: u8| OwnedId {
            id: [byte; 16],
            tenant: None,
            provider: "p".into(),
            instance: "i".into(),
            lasting: byte == 9,
        };
        store.write(&[row], &(0..=255).map(owned).collect::<Vec<_>>(), None, then).unwrap();
        let digests: Vec<_> = (0..=255).map(|byte| [byte; 16]).collect();
        let spent =
            |grain: Grain| store.spent(&Account { tenant: "shop".into(), key: None, period: grain.bucket(then) });

        for (days, ids, in_quarter) in [(69, 256, 7), (92, 1, 0)] {
            (0..16).for_each(|hour| store.prune(shifted(then, days * DAY + hour * 3600)).unwrap());
            assert_eq!(store.find_ids(None, &digests).unwrap().len(), ids);
            assert_eq!(Grain::LARGEST_FIRST.map(|grain| spent(grain).unwrap().picos()), [7, 7, in_quarter]);
        }
    }
}
