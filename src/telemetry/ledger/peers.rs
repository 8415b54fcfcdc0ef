//! The other processes that use the same file, as the old and the new one do during an upgrade.
//!
//! Each holds a lock on a file of its own, which the system takes away however the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::balances::Reservations;

pub(super) struct Presence {
    pub name: String,
    folder: PathBuf,
    _lock: File,
}

/// What a process tells the others.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notice {
    /// The processes that it knows of. From then on it confirms each reservation in the file.
    pub sees: Vec<String>,
    pub reserved: Reservations,
}

impl Presence {
    pub fn announce(state: &Path) -> io::Result<Self> {
        let (folder, name) = (state.join("running"), format!("{}-{:08x}", std::process::id(), fastrand::u32(..)));
        fs::create_dir_all(&folder)?;
        // Locked before it can be seen, or it would be taken for a dead process's.
        let unseen = state.join(format!("starting-{name}"));
        let lock = File::create(&unseen)?;
        lock.lock()?;
        fs::rename(unseen, folder.join(&name))?;
        Ok(Self { name, folder, _lock: lock })
    }

    /// The names of the others, in order. What the dead have left is removed.
    pub fn others(&self) -> Vec<String> {
        let names = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = names.filter_map(|entry| entry.file_name().into_string().ok());
        let mut others: Vec<_> = names.filter(|name| *name != self.name && self.is_running(name)).collect();
        others.sort();
        others
    }

    fn is_running(&self, name: &str) -> bool {
        let path = self.folder.join(name);
        match File::open(&path).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => {
                let _gone_already = fs::remove_file(path);
                false
            }
            Ok(Err(TryLockError::WouldBlock)) => true,
            _ => path.exists(),
        }
    }
}
