//! The ledger's thread.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::{IntCounter, IntGauge};

use super::balances::Reservations;
use super::books::Batch;
use super::peers::{Notice, Presence};
use super::{Account, FLUSH_EVERY, LedgerError, Shared, Store, file_in};
use crate::telemetry::Metrics;

/// How long another process gets to notice this one. One that does not is stopped, or cannot write.
const GREETING: Duration = Duration::from_secs(5);
const GREETING_POLL: Duration = Duration::from_millis(20);

pub(super) struct Writer {
    shared: Arc<Shared>,
    path: PathBuf,
    store: Store,
    presence: Presence,
    /// What the file holds of this process.
    told: Notice,
    others: Vec<String>,
    others_since: Instant,
    pruned_in_hour: i64,
    failing: IntGauge,
    lost: IntCounter,
}

impl Writer {
    pub fn open(folder: &Path, shared: Arc<Shared>, metrics: &Metrics) -> Result<Self, LedgerError> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let path = file_in(folder);
        Ok(Self {
            shared,
            store: Store::open(&path)?,
            path,
            presence: Presence::announce(folder)?,
            told: Notice::default(),
            others: Vec::new(),
            others_since: Instant::now(),
            pruned_in_hour: 0,
            failing: metrics.register(IntGauge::new("ledger_failing", "1 while the ledger cannot be written"))?,
            lost: metrics
                .register(IntCounter::new("ledger_lost_total", "Records that a failing ledger had no room for"))?,
        })
    }

    pub fn run(mut self, woken: &Receiver<()>) {
        loop {
            let pause = if self.round() { FLUSH_EVERY } else { GREETING_POLL };
            if woken.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                self.round();
                return;
            }
        }
    }

    /// Returns false while another process has yet to notice this one, and so may be granting money unseen.
    fn round(&mut self) -> bool {
        let (now, others) = (Timestamp::now(), self.presence.others());
        let had_company = !others.is_empty() || !self.others.is_empty();
        if others != self.others {
            (self.others, self.others_since) = (others, Instant::now());
        }
        let (batch, (wanted, reserved)) = {
            let mut books = self.shared.books.lock();
            // The last look at one that has left comes before its absence is relied on.
            books.balances.shared = had_company;
            (books.take(now), books.balances.begin_round(now))
        };
        let round = batch.round;
        let written = self.write(batch, Notice { sees: self.others.clone(), reserved }, now);
        let noticed = self.read(wanted, had_company);
        let settled = !matches!(noticed, Ok(false)) || written.is_err() || self.others_since.elapsed() > GREETING;
        if settled {
            self.shared.finished.send_replace(round);
        } else {
            self.shared.books.lock().balances.want_again();
        }
        let pruned = self.prune(now);
        self.report(written.and(noticed).and(pruned));
        settled
    }

    fn write(&mut self, batch: Batch, notice: Notice, now: Timestamp) -> Result<(), LedgerError> {
        self.lost.inc_by(batch.lost);
        let news = (notice != self.told).then_some((self.presence.name.as_str(), &notice));
        if batch.rows.is_empty() && batch.ids.is_empty() && news.is_none() {
            return Ok(());
        }
        if let Err(error) = self.store.write(&batch.rows, &batch.ids, news, now) {
            self.shared.books.lock().put_back(batch);
            return Err(error);
        }
        self.told = notice;
        if let Some(listener) = self.shared.listener.get().filter(|_| !batch.rows.is_empty()) {
            listener(&batch.rows);
        }
        Ok(())
    }

    /// Brings the balances up to date. Says whether all the others have noticed this process.
    fn read(&self, wanted: Vec<Account>, had_company: bool) -> Result<bool, LedgerError> {
        if wanted.is_empty() && !had_company {
            return Ok(true);
        }
        let (notices, stored) = self.store.at_one_moment(|store| {
            let notices: Result<Vec<_>, _> = self.others.iter().map(|name| store.notice_of(name)).collect();
            let stored: Result<Vec<_>, _> =
                wanted.into_iter().map(|account| store.spent(&account).map(|spent| (account, spent))).collect();
            Ok((notices?, stored?))
        })?;
        let mut reservations = Reservations::new();
        for (account, amount) in notices.iter().flat_map(|notice| &notice.reserved) {
            *reservations.entry(account.clone()).or_default() += amount;
        }
        let mut books = self.shared.books.lock();
        if had_company {
            books.balances.note_others(&reservations);
        }
        books.load(stored);
        Ok(notices.iter().all(|notice| notice.sees.contains(&self.presence.name)))
    }

    fn prune(&mut self, now: Timestamp) -> Result<(), LedgerError> {
        let hour = now.as_second() / 3600;
        if std::mem::replace(&mut self.pruned_in_hour, hour) == hour {
            return Ok(());
        }
        self.store.keep_notices_of(|| [self.presence.others(), vec![self.presence.name.clone()]].concat())?;
        self.store.prune(now)
    }

    fn report(&self, result: Result<(), LedgerError>) {
        match (&result, self.failing.get()) {
            (Err(error), 0) => log::error!(
                "cannot write the ledger {}: {error}. Traffic goes on, and usage waits in memory. Free some space on its disk.",
                self.path.display()
            ),
            (Ok(()), 1) => log::info!("the ledger is being written again"),
            _ => {}
        }
        self.failing.set(result.is_err().into());
    }
}
