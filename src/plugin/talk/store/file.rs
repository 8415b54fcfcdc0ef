//! Lists in an SQLite file, which two processes may share during an upgrade.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, params};
use tokio::sync::Mutex;

use super::{Address, Bounds, List};
use crate::plugin::Result;

const VERSION: u32 = 1;
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// Few enough that no request waits long behind them.
const SWEPT_AT_ONCE: usize = 64;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS lists (
        number INTEGER PRIMARY KEY, shelf TEXT, tenant TEXT, id TEXT, added INTEGER, expires INTEGER,
        UNIQUE (shelf, tenant, id));
    CREATE INDEX IF NOT EXISTS by_expiry ON lists (expires);
    CREATE TABLE IF NOT EXISTS records (
        list INTEGER REFERENCES lists ON DELETE CASCADE, number INTEGER, record BLOB, PRIMARY KEY (list, number));";
const AT: &str = "shelf = ?1 AND tenant = ?2 AND id = ?3";

pub struct File {
    path: Option<PathBuf>,
    connection: Arc<Mutex<Option<Connection>>>,
    max_lists: usize,
    sweeping: Once,
}

impl File {
    pub fn at(path: Option<PathBuf>, max_lists: usize) -> Self {
        Self { path, connection: Arc::default(), max_lists, sweeping: Once::new() }
    }

    /// Callers queue for the one connection here, and not on threads.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone().ok_or("there is no folder to keep conversations in. Set `state_dir`.")?;
        let mut connection = self.connection.clone().lock_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let attempt = || -> Result<T> {
                let opened = connection.take().map_or_else(|| open(&path), Ok)?;
                Ok(work(connection.insert(opened))?)
            };
            attempt().map_err(|cause| format!("{}: {cause}", path.display()))
        });
        Ok(done.await??)
    }

    pub async fn read(&self, at: Address) -> Result<List> {
        self.with(move |connection| {
            let query = format!(
                "SELECT added, record FROM lists JOIN records ON list = lists.number
                 WHERE {AT} AND expires > ?4 ORDER BY records.number"
            );
            let (mut query, mut list) = (connection.prepare_cached(&query)?, List::default());
            let mut rows = query.query(params![at.shelf.name(), at.tenant, at.id, now()])?;
            while let Some(row) = rows.next()? {
                list.added = row.get::<_, i64>(0)?.unsigned_abs();
                list.records.push(row.get(1)?);
            }
            Ok(list)
        })
        .await
    }

    pub async fn add(&self, at: Address, record: Vec<u8>, bounds: Bounds) -> Result<u64> {
        let max_lists = self.max_lists;
        self.with(move |connection| {
            let (change, shelf, now) = (connection.transaction_with_behavior(Immediate)?, at.shelf.name(), now());
            let expires = now.saturating_add(integer(bounds.lifetime.as_millis()));
            let expired = format!("DELETE FROM lists WHERE {AT} AND expires <= ?4");
            change.prepare_cached(&expired)?.execute(params![shelf, at.tenant, at.id, now])?;
            let touch = "INSERT INTO lists VALUES (NULL, ?1, ?2, ?3, 1, ?4)
                ON CONFLICT DO UPDATE SET added = added + 1, expires = ?4 RETURNING number, added";
            let (list, added): (i64, i64) =
                change.prepare_cached(touch)?.query_row(params![shelf, at.tenant, at.id, expires], |row| row.try_into())?;
            change.prepare_cached("INSERT INTO records VALUES (?1, ?2, ?3)")?.execute(params![list, added, record])?;
            let trim = "DELETE FROM records WHERE list = ?1 AND number < ?2 AND number <= (
                SELECT max(number) FROM (
                    SELECT number, sum(length(record)) OVER (ORDER BY number DESC) AS bytes FROM records WHERE list = ?1)
                WHERE bytes > ?3 OR number <= ?2 - ?4)";
            change.prepare_cached(trim)?.execute([list, added, integer(bounds.bytes), integer(bounds.records)])?;
            // Counting a full shelf is slow, so it may run over by a few hundredths.
            if added == 1 && fastrand::usize(..=max_lists / 100) == 0 {
                let evict = "DELETE FROM lists WHERE number IN (SELECT number FROM lists WHERE shelf = ?1 AND tenant = ?2
                    ORDER BY expires DESC, number DESC LIMIT -1 OFFSET ?3)";
                change.execute(evict, params![shelf, at.tenant, integer(max_lists)])?;
            }
            change.commit().map(|()| added.unsigned_abs())
        })
        .await
    }

    pub async fn find(&self, start: Address) -> Result<Vec<String>> {
        self.with(move |connection| {
            let query = "SELECT id FROM lists WHERE shelf = ?1 AND tenant = ?2 AND id BETWEEN ?3 AND ?3 || '~'";
            let mut query = connection.prepare(query)?;
            query.query_map([start.shelf.name(), &start.tenant, &start.id], |row| row.get(0))?.collect()
        })
        .await
    }

    pub async fn remove(&self, at: Address) -> Result<()> {
        self.with(move |connection| {
            connection.execute(&format!("DELETE FROM lists WHERE {AT}"), [at.shelf.name(), &at.tenant, &at.id])?;
            // Or the text would stay in the write-ahead log.
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })
        .await
    }

    pub fn start_sweeping(self: &Arc<Self>) {
        let file = self.clone();
        let sweep = async move {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                if file.path.as_ref().is_some_and(|path| path.exists())
                    && let Err(cause) = file.sweep().await
                {
                    log::warn!("cannot remove expired conversations: {cause}");
                }
            }
        };
        self.sweeping.call_once(|| drop(tokio::spawn(sweep)));
    }

    async fn sweep(&self) -> Result<()> {
        let some = "DELETE FROM lists WHERE number IN (SELECT number FROM lists WHERE expires <= ?1 LIMIT ?2)";
        while self.with(|connection| connection.execute(some, [now(), integer(SWEPT_AT_ONCE)])).await? > 0 {}
        Ok(())
    }
}

fn open(path: &Path) -> Result<Connection> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::File::options().create(true).append(true).mode(0o600).open(path)?;
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    if connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? > VERSION {
        return Err("a newer tokenweir wrote it. Upgrade, or remove the file.".into());
    }
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
         {SCHEMA} PRAGMA user_version = {VERSION}"
    ))?;
    Ok(connection)
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::super::{DEFAULT_LIFETIME, Shelf};
    use super::*;

    const ROOMY: Bounds = Bounds { lifetime: DEFAULT_LIFETIME, bytes: 100, records: 100 };

    fn at(tenant: &str, name: &str) -> Address {
        Address::named(Shelf::Exchanges, tenant, name)
    }

    fn file(folder: &tempfile::TempDir) -> File {
        File::at(Some(folder.path().join("talk.db")), 2)
    }

    #[tokio::test]
    async fn a_list_loses_its_oldest_records_and_never_its_newest() {
        let folder = tempfile::tempdir().unwrap();
        let file = file(&folder);
        let add = async |record: &str, bytes, records| {
            file.add(at("", "a"), record.into(), Bounds { bytes, records, ..ROOMY }).await.unwrap();
            String::from_utf8(file.read(at("", "a")).await.unwrap().records.join(&b' ')).unwrap()
        };
        assert_eq!(add("one", 8, 9).await, "one");
        assert_eq!(add("two", 8, 9).await, "one two");
        assert_eq!(add("three", 8, 9).await, "two three");
        assert_eq!(add("four", 99, 2).await, "three four");
        assert_eq!(add("fifteen", 3, 9).await, "fifteen");
        assert_eq!(file.read(at("", "a")).await.unwrap().added, 5);
    }

    #[tokio::test]
    async fn an_expired_list_is_not_read_or_added_to_and_is_swept() {
        let folder = tempfile::tempdir().unwrap();
        let (file, brief) = (file(&folder), Bounds { lifetime: Duration::ZERO, ..ROOMY });
        for name in ["a", "b"] {
            file.add(at("", name), "old".into(), brief).await.unwrap();
        }
        assert_eq!(file.read(at("", "a")).await.unwrap(), List::default());
        assert_eq!(file.add(at("", "a"), "new".into(), ROOMY).await.unwrap(), 1);
        file.sweep().await.unwrap();
        let count = file.with(|connection| connection.query_row("SELECT count(*) FROM records", [], |row| row.get(0)));
        assert_eq!(count.await.ok(), Some(1));
    }

    #[tokio::test]
    async fn a_full_shelf_loses_only_its_own_tenants_oldest() {
        let folder = tempfile::tempdir().unwrap();
        let (file, lists) = (file(&folder), [at("bank", "a"), at("shop", "a"), at("shop", "b"), at("shop", "c")]);
        for list in &lists {
            file.add(list.clone(), "x".into(), ROOMY).await.unwrap();
        }
        for (list, kept) in lists.into_iter().zip([1, 0, 1, 1]) {
            assert_eq!(file.read(list).await.unwrap().added, kept);
        }
    }

    #[tokio::test]
    async fn a_newer_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        Connection::open(folder.path().join("talk.db")).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
        assert!(file(&folder).read(at("", "a")).await.unwrap_err().to_string().contains("a newer tokenweir"));
    }
}
