//! The ledger: usage, cost and the owners of provider-side ids. Requests add to sums in memory, and a thread of its
//! own adds those to an SQLite file.

mod balances;
mod books;
mod calendar;
mod peers;
mod query;
mod render;
mod report;
mod request;
mod row;
mod store;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

pub use balances::{Denial, Grant};
use books::Books;
pub use calendar::Grain;
use jiff::Timestamp;
use parking_lot::Mutex;
pub use query::{Dimension, Format, Query};
pub use report::{Line, Names, Report, UsageSource};
pub use request::{Prices, agent_of, saved_cost};
pub use row::{Account, BudgetClaim, OwnedId, Period, Row, Series, Totals};
pub use store::Store;
use tokio::sync::watch;
use writer::Writer;

use super::Metrics;
use crate::config::{Config, ConfigError};
use crate::money::Usd;

/// The most that a kill loses, and that another process's view is behind.
pub const FLUSH_EVERY: Duration = Duration::from_millis(500);
/// A disk that hangs must not stop traffic.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    #[error("a newer tokenweir has written it (schema version {0})")]
    TooNew(u32),
}

type Listener = Box<dyn Fn(&[Row]) + Send + Sync>;
type Reader = Arc<tokio::sync::Mutex<Store>>;

pub struct Ledger {
    shared: Arc<Shared>,
    wake: SyncSender<()>,
    /// Apart, so that a long report never holds up the look-up of an id.
    for_reports: Reader,
    for_ids: Reader,
    /// After `wake`, whose end is what tells the thread to finish.
    _writer: Joined,
}

/// Waits for the last write. Calls that an exit cuts short are recorded only as the runtime drops them.
struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _panicked = self.0.take().map(JoinHandle::join);
    }
}

struct Shared {
    books: Mutex<Books>,
    /// The last round that the writer has finished.
    finished: watch::Sender<Round>,
    listener: OnceLock<Listener>,
}

/// One pass of the writer: it writes what is pending, then reads what it has been asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Round(u64);

pub fn file_in(folder: &Path) -> PathBuf {
    folder.join("ledger.sqlite")
}

impl Ledger {
    /// `None` if it is off, or if it cannot be opened and no budget depends on it.
    pub fn for_config(config: &Config, metrics: &Metrics) -> Result<Option<Arc<Self>>, ConfigError> {
        if config.ledger.0.is_none() {
            return Ok(None);
        }
        let opened = config.state_folder().ok_or_else(|| "there is no state folder".to_owned()).and_then(|folder| {
            Self::open(&folder, metrics)
                .map_err(|error| format!("cannot open the ledger in {}: {error}", folder.display()))
        });
        const REMEDY: &str = "Set `state_dir` to a folder that this user can write";
        match (opened, config.budgets().next()) {
            (Ok(ledger), _) => Ok(Some(Arc::new(ledger))),
            (Err(problem), Some((.., budget))) => {
                Err(budget.place.error(format!("{problem}, and this budget is kept there. {REMEDY}.")))
            }
            (Err(problem), None) => {
                log::warn!("{problem}, so usage is not being recorded. {REMEDY}, or set `ledger: off`.");
                Ok(None)
            }
        }
    }

    fn open(folder: &Path, metrics: &Metrics) -> Result<Self, LedgerError> {
        let shared =
            Arc::new(Shared { books: Mutex::default(), finished: Default::default(), listener: OnceLock::new() });
        let writer = Writer::open(folder, shared.clone(), metrics)?;
        let reader = || Store::open_to_read(&file_in(folder)).map(|store| Arc::new(store.into()));
        let (wake, woken) = sync_channel(1);
        let (for_reports, for_ids) = (reader()?, reader()?);
        let thread = std::thread::Builder::new().name("ledger".into()).spawn(move || writer.run(&woken))?;
        Ok(Self { shared, wake, for_reports, for_ids, _writer: Joined(Some(thread)) })
    }

    /// Adds to a series, and to the budgets of its tenant and key, for the period that `at` is in.
    pub fn record(&self, at: Timestamp, series: Series, totals: Totals) {
        self.shared.books.lock().record(at, series, totals);
    }

    pub fn record_ids(&self, ids: impl IntoIterator<Item = OwnedId>) {
        self.shared.books.lock().record_ids(ids);
    }

    /// Has `listener` called on the ledger's thread with each batch of rows, once it is in the file. Only the first
    /// listener is kept.
    pub fn on_written(&self, listener: impl Fn(&[Row]) + Send + Sync + 'static) {
        self.shared.listener.get_or_init(|| Box::new(listener));
    }

    /// Whether another process is using the file.
    pub fn is_shared(&self) -> bool {
        self.shared.books.lock().balances.shared
    }

    /// Reserves all of the claims, or none. The grant must be confirmed before it is used, and released after.
    pub fn reserve(&self, claims: &[BudgetClaim]) -> Result<Grant, Denial> {
        self.shared.books.lock().balances.reserve(claims)
    }

    /// Whether a grant stands. One that was made without knowing what the file holds is first put in the file, and
    /// then checked against it, so of two processes that reach for the same money at least one sees the other.
    pub async fn confirm(&self, claims: &[BudgetClaim], grant: &mut Grant) -> Result<(), Denial> {
        if !grant.provisional {
            return Ok(());
        }
        Box::pin(self.flush()).await;
        self.shared.books.lock().balances.check(claims, grant)
    }

    /// Ends a reservation, whose cost has been recorded. The grant is left with what each account has now spent.
    pub fn release(&self, claims: &[BudgetClaim], grant: &mut Grant) {
        self.shared.books.lock().balances.release(claims, grant);
    }

    /// What this host has spent of each account.
    pub async fn spent(&self, accounts: &[Account]) -> Vec<Usd> {
        let known = self.shared.books.lock().balances.spent(accounts);
        match known {
            (spent, true) => spent,
            (_, false) => {
                Box::pin(self.flush()).await;
                self.shared.books.lock().balances.spent(accounts).0
            }
        }
    }

    /// Resolves when all that has been recorded is in the file, or when that has failed.
    pub async fn flush(&self) {
        let due = self.shared.books.lock().next_round();
        let _already_woken = self.wake.try_send(());
        let mut finished = self.shared.finished.subscribe();
        let _gave_up = tokio::time::timeout(LONGEST_WAIT, finished.wait_for(|round| *round >= due)).await.is_err();
    }

    /// Runs a query off the request threads, on a file that holds all that has been recorded.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Store) -> Result<T, LedgerError> + Send + 'static,
    ) -> Result<T, LedgerError> {
        self.flush().await;
        run_on(&self.for_reports, query).await
    }

    /// Those of `ids` that the file says are the tenant's.
    pub async fn find_ids(&self, tenant: Option<Arc<str>>, ids: Vec<[u8; 16]>) -> Result<Vec<OwnedId>, LedgerError> {
        run_on(&self.for_ids, move |store| store.find_ids(tenant, &ids)).await
    }
}

async fn run_on<T: Send + 'static>(
    reader: &Reader,
    query: impl FnOnce(&Store) -> Result<T, LedgerError> + Send + 'static,
) -> Result<T, LedgerError> {
    let store = reader.clone().lock_owned().await;
    tokio::task::spawn_blocking(move || query(&store)).await.map_err(std::io::Error::from)?
}
