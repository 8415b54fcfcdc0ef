//! The keys that were created or revoked at run time.
//!
//! They live in `keys.jsonl` under `state_dir`, one change a line. Lines are only added, under a file lock, so the
//! command line and two gateways in an upgrade can share the file, and it is the audit trail as well.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use crate::config::{Config, KeyHash};

/// All that is known of one key. Copies merge in any order to the same result, since a revocation is never undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRecord {
    pub hash: KeyHash,
    pub tenant: Arc<str>,
    pub name: Option<Arc<str>>,
    /// Absent for a key from the configuration, whose record only revokes it.
    pub created: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub revoked: Option<Timestamp>,
}

/// Where a change was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    AdminApi,
    CommandLine,
    /// On another host.
    Fleet,
}

#[derive(Serialize, Deserialize)]
struct Change {
    time: Timestamp,
    via: Origin,
    /// The admin client's address, or the user that ran the command.
    by: Option<String>,
    key: KeyRecord,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {source}. Let this user read and write it, or set `state_dir`.", path.display())]
pub struct StoreError {
    path: PathBuf,
    source: io::Error,
}

pub struct KeyStore {
    path: PathBuf,
    records: RwLock<HashMap<KeyHash, Arc<KeyRecord>>>,
    /// Spares requests the lock where no key was ever created or revoked.
    has_records: AtomicBool,
    read_so_far: Mutex<Position>,
    local_changes: broadcast::Sender<KeyRecord>,
    followed: AtomicBool,
}

#[derive(Default, PartialEq)]
struct Position {
    inode: u64,
    offset: u64,
}

impl KeyStore {
    /// How often a gateway looks for what other processes have written.
    pub const POLL: Duration = Duration::from_millis(200);

    /// Empty until it is refreshed or followed.
    pub fn of(config: &Config) -> Self {
        Self::in_folder(&config.state_folder().unwrap_or_else(|| "/var/lib/tokenweir".into()))
    }

    fn in_folder(folder: &Path) -> Self {
        Self {
            path: folder.join("keys.jsonl"),
            records: RwLock::default(),
            has_records: AtomicBool::new(false),
            read_so_far: Mutex::default(),
            local_changes: broadcast::Sender::new(256),
            followed: AtomicBool::new(false),
        }
    }

    /// For a gateway with tenants: reads the file, keeps reading it, and writes an audit line for each change from
    /// now on. A file that exists must be readable, or revoked keys would work again.
    pub fn follow(self: &Arc<Self>) -> Result<(), StoreError> {
        self.refresh()?;
        if self.followed.swap(true, Release) {
            return Ok(());
        }
        // Made now so that it is the gateway's user that owns it, and so that the command line can tell it is in use.
        if let Err(error) = self.open_to_append() {
            log::warn!("keys cannot be created or revoked at run time: {}", self.failed(error));
        }
        let (store, mut was_failing) = (Arc::downgrade(self), false);
        let poll = move || {
            while let Some(outcome) = store.upgrade().map(|store| store.refresh()) {
                if let (Err(error), false) = (&outcome, was_failing) {
                    log::error!("changes to keys are not seen: {error}");
                }
                was_failing = outcome.is_err();
                std::thread::sleep(Self::POLL);
            }
        };
        std::thread::Builder::new().name("keys".into()).spawn(poll).map(drop).map_err(|error| self.failed(error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn get(&self, hash: &KeyHash) -> Option<Arc<KeyRecord>> {
        self.has_records.load(Acquire).then(|| self.records.read().get(hash).cloned())?
    }

    pub fn records(&self) -> Vec<Arc<KeyRecord>> {
        self.records.read().values().cloned().collect()
    }

    /// The changes made on this host from now on. A receiver that has lagged should start again from [`Self::records`].
    pub fn local_changes(&self) -> broadcast::Receiver<KeyRecord> {
        self.local_changes.subscribe()
    }

    /// Takes in another host's record. One that brings no news costs a look-up; any other waits for the disk.
    pub fn apply_remote(&self, record: KeyRecord) -> Result<(), StoreError> {
        self.commit(record, Origin::Fleet, None)
    }

    /// Waits for the disk. If that fails, all but a new local key still holds until the process ends.
    pub(super) fn commit(&self, key: KeyRecord, via: Origin, by: Option<String>) -> Result<(), StoreError> {
        // A change that only holds in memory must be written when it is asked for again.
        if via == Origin::Fleet && !self.is_news(&key) {
            return Ok(());
        }
        let change = Change { time: Timestamp::now(), via, by, key };
        let written = self.append(&change);
        if written.is_ok() || via == Origin::Fleet || change.key.revoked.is_some() {
            let _one_at_a_time = self.read_so_far.lock();
            self.merge(change);
        }
        written.map_err(|error| self.failed(error))
    }

    fn is_news(&self, key: &KeyRecord) -> bool {
        let earlier = |new: Timestamp, known: &KeyRecord| known.revoked.is_none_or(|known| new < known);
        self.get(&key.hash).is_none_or(|known| key.revoked.is_some_and(|new| earlier(new, &known)))
    }

    fn merge(&self, change: Change) {
        if !self.is_news(&change.key) {
            return;
        }
        self.records.write().insert(change.key.hash, Arc::new(change.key.clone()));
        self.has_records.store(true, Release);
        if self.followed.load(Acquire) {
            audit(&change);
        }
        if change.via != Origin::Fleet {
            let _nobody_listens = self.local_changes.send(change.key);
        }
    }

    fn open_to_append(&self) -> io::Result<File> {
        self.path.parent().map(fs::create_dir_all).transpose()?;
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&self.path)
    }

    fn append(&self, change: &Change) -> io::Result<()> {
        let mut file = self.open_to_append()?;
        file.lock()?;
        let mut last = [b'\n'];
        if file.metadata()?.len() > 0 {
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
        }
        // A crash or a full disk may have left half a line, which must not swallow this one.
        let start = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{start}{}\n", serde_json::to_string(change)?).as_bytes())?;
        file.sync_data()
    }

    /// Reads what has been added to the file.
    pub fn refresh(&self) -> Result<(), StoreError> {
        match self.read_on(&mut self.read_so_far.lock()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
            outcome => outcome.map_err(|error| self.failed(error)),
        }
    }

    fn read_on(&self, position: &mut Position) -> io::Result<()> {
        let metadata = fs::metadata(&self.path)?;
        let end = Position { inode: metadata.ino(), offset: metadata.len() };
        if *position == end {
            return Ok(());
        }
        let (mut file, mut added) = (File::open(&self.path)?, Vec::new());
        file.lock_shared()?;
        let start = if position.inode == end.inode && position.offset < end.offset { position.offset } else { 0 };
        file.seek(SeekFrom::Start(start))?;
        *position = Position { offset: start + file.read_to_end(&mut added)? as u64, ..end };
        let text = String::from_utf8_lossy(&added);
        for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()) {
            match serde_json::from_str(line) {
                Ok(change) => self.merge(change),
                Err(error) => log::error!("a damaged line of {} is skipped: {error}", self.path.display()),
            }
        }
        Ok(())
    }

    fn failed(&self, source: io::Error) -> StoreError {
        StoreError { path: self.path.clone(), source }
    }
}

/// Written whatever the log level is.
fn audit(Change { time, via, by, key }: &Change) {
    let line = serde_json::json!({
        "time": time,
        "action": if key.revoked.is_some() { "key_revoked" } else { "key_created" },
        "id": key.hash.id(),
        "tenant": key.tenant,
        "name": key.name,
        "expires": key.expires,
        "via": via,
        "by": by,
    });
    let _nowhere_to_report = io::stderr().write_all(format!("tokenweir: audit: {line}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(folder: &Path) -> KeyStore {
        let store = KeyStore::in_folder(folder);
        store.refresh().unwrap();
        store
    }

    fn record(key: &str, revoked: Option<i64>) -> KeyRecord {
        KeyRecord {
            hash: KeyHash::of(key.as_bytes()),
            tenant: "shop".into(),
            name: None,
            created: Some(Timestamp::UNIX_EPOCH),
            expires: None,
            revoked: revoked.map(|second| Timestamp::from_second(second).unwrap()),
        }
    }

    #[test]
    fn remote_changes_merge_to_the_same_record_in_any_order_and_are_kept() {
        let changes = [None, Some(20), Some(10)];
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let folder = tempfile::tempdir().unwrap();
            let store = open(folder.path());
            order.iter().for_each(|&index| store.apply_remote(record("a", changes[index])).unwrap());
            for store in [store, open(folder.path())] {
                assert_eq!(store.records(), [Arc::new(record("a", Some(10)))]);
            }
        }
    }

    #[test]
    fn changes_by_any_process_on_this_host_are_observed_once_and_remote_ones_never() {
        let folder = tempfile::tempdir().unwrap();
        let (gateway, command) = (open(folder.path()), open(folder.path()));
        let mut observed = gateway.local_changes();
        gateway.commit(record("a", None), Origin::AdminApi, None).unwrap();
        gateway.apply_remote(record("b", None)).unwrap();
        command.commit(record("a", Some(1)), Origin::CommandLine, None).unwrap();
        gateway.refresh().unwrap();
        let observed: Vec<_> = std::iter::from_fn(|| observed.try_recv().ok()).collect();
        assert_eq!(observed, [record("a", None), record("a", Some(1))]);
    }

    #[test]
    fn half_a_line_does_not_swallow_the_next_change() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("keys.jsonl"), r#"{"time":"20"#).unwrap();
        open(folder.path()).commit(record("a", Some(1)), Origin::AdminApi, None).unwrap();
        assert_eq!(open(folder.path()).records(), [Arc::new(record("a", Some(1)))]);
    }
}
