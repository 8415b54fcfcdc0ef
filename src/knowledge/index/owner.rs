//! Two configurations can name the same index, and neither may fill it for the other or serve the other's documents.

use std::fs;
use std::path::{Path, PathBuf};

use crate::knowledge::{At, Error, Result, Settings};

const FILE: &str = "owner";

/// Those that this host has. An edge host may have none, and then serves the index that it is given.
fn paths(settings: &Settings) -> Vec<PathBuf> {
    settings.paths.iter().flat_map(fs::canonicalize).collect()
}

pub fn check(settings: &Settings) -> Result<()> {
    let (file, paths) = (settings.index.join(FILE), paths(settings));
    let owner = fs::read_to_string(&file).unwrap_or_default();
    let is_ours = |old: &str| paths.iter().any(|path| path.starts_with(old) || Path::new(old).starts_with(path));
    match owner.lines().next() {
        Some(other) if !paths.is_empty() && !owner.lines().any(is_ours) => Err(Error(format!(
            "this index belongs to {other}. Set `index` or `state_dir`, or delete {} if the documents have moved.",
            file.display()
        ))),
        _ => Ok(()),
    }
}

pub fn claim(settings: &Settings) -> Result<()> {
    check(settings)?;
    let (file, paths) = (settings.index.join(FILE), paths(settings));
    fs::write(&file, Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join("\n")).at(&file)
}
