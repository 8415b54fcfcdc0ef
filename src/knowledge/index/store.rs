//! A base's folder: its versions, and a file that says which of them is current.
//!
//! A version is written under another name, synced and renamed, and only then named in `current`, which is itself
//! replaced by a rename. So whenever a run is killed, the current version is whole.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Version;
use crate::config::read_text;
use crate::knowledge::{At, Error, Result};

const CURRENT: &str = "current";
const VANISHED: &str = "vanished.json";
const STAGING: &str = ".staging";
const KEPT_VERSIONS: usize = 5;

pub struct Store {
    folder: PathBuf,
}

/// The sole right to change a store. It ends with the process, however that does.
pub struct Locked<'a> {
    store: &'a Store,
    _lock: File,
}

impl Store {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn folder_of(&self, version: u64) -> PathBuf {
        self.folder.join(format!("v{version}"))
    }

    /// Oldest first.
    pub fn versions(&self) -> Vec<u64> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix('v')?.parse().ok());
        numbers.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Where versions are only copied in, and so no file names one, the newest.
    pub fn current(&self) -> Result<u64> {
        let path = self.folder.join(CURRENT);
        match read_text(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.versions().pop().ok_or_else(|| {
                Error(format!("there is no index in {}. Run `tokenweir kb index`.", self.folder.display()))
            }),
            text => text.at(&path)?.trim().parse().map_err(|_| "it should hold a version's number").at(&path),
        }
    }

    pub fn open_current(&self) -> Result<Version> {
        Version::open(&self.folder_of(self.current()?))
    }

    /// The documents that the last `kb check` of this version missed.
    pub fn vanished(&self, version: u64) -> BTreeSet<String> {
        let noted = fs::read(self.folder.join(VANISHED)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        noted.filter(|(of, _): &(u64, _)| *of == version).map(|(_, keys)| keys).unwrap_or_default()
    }

    pub fn note_vanished(&self, version: u64, keys: &BTreeSet<String>) -> Result<()> {
        if self.vanished(version) == *keys {
            return Ok(());
        }
        self.replace(VANISHED, &serde_json::json!([version, keys]).to_string())
    }

    /// Makes `to` current, or else the version before the current one.
    pub fn roll_back(&self, to: Option<u64>) -> Result<u64> {
        let (_locked, versions) = (self.lock()?, self.versions());
        let wanted = match to {
            Some(to) => versions.contains(&to).then_some(to),
            None => self.current().map(|current| versions.iter().copied().rfind(|version| *version < current))?,
        };
        let version =
            wanted.ok_or_else(|| Error(format!("there is no such version to go to. These are kept: {versions:?}")))?;
        Version::open(&self.folder_of(version))?;
        self.replace(CURRENT, &format!("{version}\n"))?;
        Ok(version)
    }

    pub fn lock(&self) -> Result<Locked<'_>> {
        let path = self.folder.join(".lock");
        fs::create_dir_all(&self.folder).at(&self.folder)?;
        let lock = File::options().create(true).append(true).open(&path).at(&path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Error::new("another run is changing this base. Wait for it to end.")),
            locked => locked.map(|()| Locked { store: self, _lock: lock }).at(&path),
        }
    }

    fn replace(&self, name: &str, text: &str) -> Result<()> {
        let (draft, path) = (self.folder.join(format!(".{name}.{}", std::process::id())), self.folder.join(name));
        let replace = || {
            let mut file = File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.folder)?.sync_all()
        };
        replace().at(&path)
    }
}

impl Locked<'_> {
    /// An empty folder for the next version, and its number. Numbers only rise, also after a rollback.
    pub fn stage(&self) -> Result<(PathBuf, u64)> {
        let staging = self.store.folder.join(STAGING);
        if staging.exists() {
            fs::remove_dir_all(&staging).at(&staging)?;
        }
        fs::create_dir(&staging).at(&staging)?;
        Ok((staging, self.store.versions().pop().unwrap_or(0).saturating_add(1)))
    }

    pub fn publish(self, version: u64) -> Result<()> {
        let Self { store, .. } = self;
        let (previous, folder) = (store.current().ok(), store.folder_of(version));
        fs::rename(store.folder.join(STAGING), &folder).at(&folder)?;
        store.replace(CURRENT, &format!("{version}\n"))?;
        // A gateway that still serves one of these keeps its open files.
        for old in store.versions().into_iter().rev().skip(KEPT_VERSIONS).filter(|old| Some(*old) != previous) {
            let folder = store.folder_of(old);
            // A folder of the user's may be named like a version.
            if folder.join("chunks.offsets").is_file() {
                fs::remove_dir_all(&folder).at(&folder)?;
            }
        }
        Ok(())
    }
}
