//! The files that a base's paths hold now.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ring::digest;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use wildmatch::WildMatch;

use super::read::is_document;
use super::{Error, Result, Settings};

#[derive(Default)]
pub struct Sources {
    /// By name: the path below its folder, which is the same on every host.
    pub files: BTreeMap<String, PathBuf>,
    /// Files and folders that could not be looked at, with the cause.
    pub unreadable: Vec<(String, String)>,
    /// Symbolic links that are not followed, because they leave the base.
    pub outward_links: Vec<String>,
    /// Files that are no kind of document.
    pub ignored: usize,
}

impl Sources {
    /// Fails if a folder is missing: an unmounted share must not pass for documents that have been deleted.
    pub fn scan(settings: &Settings) -> Result<Self> {
        if settings.paths.is_empty() {
            return Err(Error(format!(
                "the base `{}` has no `paths`. List its files and folders there.",
                settings.name
            )));
        }
        let excluded: Vec<_> =
            settings.exclude.iter().map(|pattern| WildMatch::new(pattern.trim_end_matches('/'))).collect();
        let stores: Vec<_> = settings.stores.iter().chain([&settings.index]).flat_map(fs::canonicalize).collect();
        // Another base's index may be for other tenants.
        let is_store = |folder: &Path| {
            let has = |name: &str| folder.join(name).exists();
            has("chunks.offsets")
                || (has(".lock") && has("current"))
                || fs::canonicalize(folder).is_ok_and(|folder| stores.contains(&folder))
        };
        let roots: Vec<_> = settings.paths.iter().flat_map(fs::canonicalize).collect();
        let leads_out = |entry: &DirEntry| {
            entry.path_is_symlink()
                && !fs::canonicalize(entry.path())
                    .is_ok_and(|to| roots.iter().any(|root| to.starts_with(root)) && !to.ancestors().any(is_store))
        };
        let common = common_folder(&settings.paths);
        let name_of = |path: &Path| path.strip_prefix(common).unwrap_or(path).to_string_lossy().into_owned();
        // Word keeps a `~$` file beside an open document.
        let is_hidden = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_index = || entry.file_type().is_dir() && is_store(entry.path());
            entry.depth() > 0 && (name.starts_with('.') || name.starts_with("~$") || is_index())
        };
        let mut sources = Self::default();
        for root in &settings.paths {
            if let Err(cause) =
                fs::metadata(root).and_then(|root_is| root_is.is_dir().then(|| fs::read_dir(root)).transpose())
            {
                if cause.kind() == io::ErrorKind::NotFound
                    && is_document(root)
                    && root.parent().is_some_and(Path::is_dir)
                {
                    sources.ignored += 1;
                    continue;
                }
                return Err(Error(format!("cannot read {}: {cause}. Check the base's `paths`.", root.display())));
            }
            if fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none()) {
                return Err(Error(format!(
                    "{} is empty, with no readable document. Mount it, or take it out of `paths`.",
                    root.display()
                )));
            }
            // Also below its own root, since names change when a path is added.
            let is_excluded = |path: &Path| {
                let names = [common, root.as_path()].into_iter().filter_map(|top| path.strip_prefix(top).ok());
                names
                    .flat_map(Path::ancestors)
                    .any(|part| excluded.iter().any(|glob| glob.matches(&part.to_string_lossy())))
            };
            let mut walk = WalkDir::new(root).follow_links(true).into_iter().filter_entry(|entry| !is_hidden(entry));
            while let Some(entry) = walk.next() {
                let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(root), DirEntry::path);
                let (name, is_left_out) = (name_of(path), is_excluded(path));
                match entry {
                    _ if is_left_out => {}
                    Ok(entry) if entry.depth() > 0 && leads_out(&entry) => {
                        if entry.file_type().is_dir() {
                            walk.skip_current_dir();
                        }
                        sources.outward_links.push(name);
                    }
                    Err(error) => sources.unreadable.push((name, error.to_string())),
                    Ok(entry) if !entry.file_type().is_file() => {}
                    Ok(entry) if is_document(entry.path()) => drop(sources.files.insert(name, entry.into_path())),
                    Ok(_) => sources.ignored += 1,
                }
            }
        }
        Ok(sources)
    }
}

/// The deepest folder that holds every path.
fn common_folder(paths: &[PathBuf]) -> &Path {
    let mut folders = paths.iter().flat_map(|path| path.ancestors().skip(usize::from(!path.is_dir())));
    folders.find(|folder| paths.iter().all(|path| path.starts_with(folder))).unwrap_or(Path::new(""))
}

/// What tells whether a file has changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    pub modified: SystemTime,
    pub digest: String,
}

impl Fingerprint {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let (metadata, mut block) = (file.metadata()?, vec![0; 1 << 16]);
        let mut digest = digest::Context::new(&digest::SHA256);
        while let length @ 1.. = file.read(&mut block)? {
            digest.update(&block[..length]);
        }
        let digest = hex::encode(&digest.finish().as_ref()[..16]);
        Ok(Self { bytes: metadata.len(), modified: metadata.modified()?, digest })
    }

    /// Reads the file only if its time has changed and its size has not.
    pub fn still_fits(&self, path: &Path) -> io::Result<bool> {
        let metadata = fs::metadata(path)?;
        Ok(metadata.len() == self.bytes
            && (metadata.modified()? == self.modified || Self::of(path)?.digest == self.digest))
    }
}
