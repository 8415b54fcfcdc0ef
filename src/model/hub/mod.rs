//! The folder where models are kept, and the Hugging Face endpoint that fills it.
//!
//! A model is downloaded under a file lock into a staging folder, checked, and renamed into place. So its folder is
//! whole or absent, however a download ends and however many processes want it at once.

mod download;
mod progress;

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;
use secrecy::SecretString;
use serde::de::IgnoredAny;

use self::download::Download;
use self::progress::say;
use super::encoder::{Architecture, Weights};
use super::files::{self, LoadError};
use super::source::{ModelName, ModelSource};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);
const OPTIONAL_FILES: [&str; 3] = [files::MODULES, files::SENTENCE_CONFIG, files::POOLING];

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error("there is no folder to keep models in; set TOKENWEIR_MODELS to one")]
    NoCacheFolder,
    #[error("HF_ENDPOINT is not an http or https URL; write it like {DEFAULT_ENDPOINT}")]
    InvalidEndpoint,
    #[error("cannot write {path}: {cause}; set TOKENWEIR_MODELS to a writable folder with room for the model")]
    Disk { path: PathBuf, cause: io::Error },
    #[error(
        "cannot download {model} from {origin}: {reason}; try again, set HF_ENDPOINT to a mirror, or name a local folder"
    )]
    Transfer { model: ModelName, origin: String, reason: String },
    #[error("{file} of {model} was not found; check the name, and that the model is published with that file")]
    NotFound { model: ModelName, file: &'static str },
    #[error("access to {model} was refused ({status}); check the name, and set HF_TOKEN if it is private or gated")]
    Denied { model: ModelName, status: StatusCode },
    #[error(transparent)]
    Unusable(#[from] LoadError),
}

#[derive(Clone, Debug)]
pub struct Hub {
    /// Holds one folder for each model.
    pub cache_folder: Option<PathBuf>,
    pub endpoint: String,
    pub token: Option<SecretString>,
}

impl Hub {
    /// Reads `HF_ENDPOINT` and `HF_TOKEN`. Models go in `TOKENWEIR_MODELS`, else under systemd's `CACHE_DIRECTORY`,
    /// else under the user's cache folder.
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var_os(name))
    }

    pub(super) fn from_variables(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let text = |name| variable(name).map(|value| value.to_string_lossy().trim().to_owned());
        // systemd has already put the service's name in this path, and joins several with colons.
        let service_cache = || std::env::split_paths(&variable("CACHE_DIRECTORY")?).next();
        let cache = || service_cache().or_else(|| Some(dirs::cache_dir()?.join("tokenweir")));
        Self {
            cache_folder: variable("TOKENWEIR_MODELS").map(PathBuf::from).or_else(|| Some(cache()?.join("models"))),
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned()),
            token: text("HF_TOKEN").map(SecretString::from),
        }
    }

    /// Where the model is, or will be.
    pub fn folder(&self, source: &ModelSource) -> Result<PathBuf, PullError> {
        match (source, &self.cache_folder) {
            (ModelSource::Folder(folder), _) => Ok(folder.clone()),
            (ModelSource::HuggingFace(name), Some(cache)) => Ok(cache.join(name.folder_name())),
            (ModelSource::HuggingFace(_), None) => Err(PullError::NoCacheFolder),
        }
    }

    pub fn is_on_disk(&self, source: &ModelSource) -> bool {
        self.folder(source).is_ok_and(|folder| check_present(&folder).is_ok())
    }

    /// Downloads the model unless it is on disk, and returns its folder. Progress goes to standard error. The future
    /// may be dropped at any point.
    pub async fn pull(&self, source: &ModelSource) -> Result<PathBuf, PullError> {
        let folder = self.folder(source)?;
        match (check_present(&folder), source) {
            (Ok(()), _) => {}
            (Err(error), ModelSource::Folder(_)) => return Err(error.into()),
            (Err(_), ModelSource::HuggingFace(name)) => self.install(name, &folder).await?,
        }
        Ok(folder)
    }

    async fn install(&self, name: &ModelName, folder: &Path) -> Result<(), PullError> {
        let download = Download::new(self, name)?;
        // No model's folder starts with a dot.
        let beside = |suffix| folder.with_file_name(format!(".{}.{suffix}", name.folder_name()));
        let lock_path = beside("lock");
        let _lock = lock(&lock_path, name).await.map_err(|cause| PullError::Disk { path: lock_path, cause })?;
        if check_present(folder).is_ok() {
            return Ok(());
        }

        say(&format!("Downloading {name} to {}", folder.display()));
        let staging = Staging::new(beside("partial"))?;
        fetch_all(&download, &staging.0).await.map_err(|error| match error {
            PullError::Unusable(LoadError::Damaged { path, reason }) => {
                let file = path.strip_prefix(&staging.0).unwrap_or(&path);
                download.failed(format!("{} arrived damaged ({reason})", file.display()))
            }
            other => other,
        })?;
        (remove_folder(folder).and_then(|()| fs::rename(&staging.0, folder)))
            .map_err(|cause| PullError::Disk { path: folder.to_owned(), cause })?;
        say(&format!("Downloaded {name}"));
        Ok(())
    }
}

/// Each file is checked, since a response without a length can be cut short unnoticed, and a proxy can send a page
/// of its own. The weights come last, so that an unsupported model costs a few bytes.
async fn fetch_all(download: &Download<'_>, folder: &Path) -> Result<(), PullError> {
    download.fetch(files::CONFIG, folder).await?;
    Architecture::read(folder)?;
    for file in OPTIONAL_FILES.into_iter().chain([files::TOKENIZER]) {
        match download.fetch(file, folder).await {
            Err(PullError::NotFound { .. }) if OPTIONAL_FILES.contains(&file) => continue,
            result => result?,
        }
        files::read_json::<IgnoredAny>(&folder.join(file))?;
    }
    download.fetch(files::WEIGHTS, folder).await?;
    Ok(check_present(folder)?)
}

/// Reads no more than the weights' header.
fn check_present(folder: &Path) -> Result<(), LoadError> {
    for path in [files::CONFIG, files::TOKENIZER].map(|file| folder.join(file)) {
        File::open(&path).map_err(|cause| LoadError::unreadable(&path, cause))?;
    }
    Weights::open(folder).map(drop)
}

/// The lock lasts as long as the returned file, so a killed process leaves none behind.
async fn lock(path: &Path, name: &ModelName) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::options().create(true).append(true).open(path)?;
    let mut announced = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {
                if !std::mem::replace(&mut announced, true) {
                    say(&format!("Waiting for another download of {name} to finish"));
                }
                tokio::time::sleep(LOCK_POLL_INTERVAL).await;
            }
        }
    }
}

/// A folder that starts empty and is removed on drop.
struct Staging(PathBuf);

impl Staging {
    fn new(path: PathBuf) -> Result<Self, PullError> {
        match remove_folder(&path) {
            Ok(()) => Ok(Self(path)),
            Err(cause) => Err(PullError::Disk { path, cause }),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // The next download removes whatever this leaves.
        let _ = remove_folder(&self.0);
    }
}

fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
