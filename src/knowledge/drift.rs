//! How far the documents have moved on since a version was made.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::read::{is_export, read_file};
use super::sources::{Fingerprint, Sources};
use super::{Result, Settings, Version, digest};

#[derive(Debug, Default)]
pub struct Drift {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    /// Documents' keys: a file's name, with `#` and an id for a record of an export.
    pub vanished: BTreeSet<String>,
    /// The age of the oldest change that the version lacks.
    pub lag: Duration,
}

impl Drift {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.changed.is_empty() && self.vanished.is_empty()
    }
}

pub fn check(settings: &Settings, version: &Version) -> Result<Drift> {
    let Sources { mut files, unreadable, .. } = Sources::scan(settings)?;
    let (manifest, mut drift, mut times) = (&version.manifest, Drift::default(), Vec::new());
    // A copied file can be older than the version, and a deleted one leaves no time.
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).unwrap_or(manifest.created);
    let known: HashSet<_> = manifest.files.iter().map(|file| &file.name).collect();
    let added: Vec<_> = files.iter().filter(|(name, _)| !known.contains(name)).map(|(_, path)| path.clone()).collect();
    let added = LazyCell::new(|| {
        added.iter().flat_map(|path| Fingerprint::of(path)).map(|file| file.digest).collect::<HashSet<_>>()
    });
    for file in &manifest.files {
        let keys = file.documents.iter().map(|document| &document.key);
        match files.remove(&file.name) {
            None if unreadable.iter().any(|(name, _)| file.name.starts_with(&format!("{name}/"))) => {}
            None if file.documents.is_empty() => {}
            // Renamed, as every file is when a path is added.
            None if added.contains(&file.fingerprint.digest) => {}
            None => {
                drift.vanished.extend(keys.cloned());
                times.push(manifest.created);
            }
            Some(path) if file.fingerprint.still_fits(&path).unwrap_or(false) => {}
            Some(path) => {
                if is_export(&path)
                    && let Ok(reading) = read_file(&path)
                {
                    let by_text = |text: &str| format!("{}#{}", file.name, digest([text]));
                    let present: HashSet<_> = reading
                        .documents
                        .iter()
                        .flat_map(|record| [record.key(&file.name), by_text(&record.text)])
                        .collect();
                    drift.vanished.extend(keys.filter(|key| !present.contains(*key)).cloned());
                }
                drift.changed.push(file.name.clone());
                times.push(modified(&path));
            }
        }
    }
    times.extend(files.values().map(|path| modified(path)));
    drift.added = files.into_keys().collect();
    let oldest = times.into_iter().min().map(|time| time.max(manifest.created));
    drift.lag = oldest.and_then(|time| SystemTime::now().duration_since(time).ok()).unwrap_or_default();
    Ok(drift)
}
