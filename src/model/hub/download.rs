//! Fetches one model's files over HTTP.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use reqwest::{Client, StatusCode, Url};
use secrecy::ExposeSecret;
use tokio::fs;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::progress::Progress;
use super::{Hub, PullError};
use crate::model::source::ModelName;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Several times the largest encoder, so that an endless response cannot fill the disk.
const MAX_FILE_BYTES: u64 = 8 << 30;

pub struct Download<'a> {
    hub: &'a Hub,
    model: &'a ModelName,
    client: Client,
    endpoint: Url,
}

impl<'a> Download<'a> {
    pub fn new(hub: &'a Hub, model: &'a ModelName) -> Result<Self, PullError> {
        let endpoint = Url::parse(&hub.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or(PullError::InvalidEndpoint)?;
        let client = Client::builder()
            .user_agent(concat!("tokenweir/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            .build()
            .map_err(|error| transfer_error(model, &endpoint, causes(error)))?;
        Ok(Self { hub, model, client, endpoint })
    }

    /// Writes `file` into `folder`, all the way to the disk.
    pub async fn fetch(&self, file: &'static str, folder: &Path) -> Result<(), PullError> {
        let mut response = self.request(file).await?;
        let path = folder.join(file);
        let disk_error = |cause| PullError::Disk { path: path.clone(), cause };
        fs::create_dir_all(path.parent().unwrap_or(folder)).await.map_err(disk_error)?;
        let mut output = BufWriter::with_capacity(1 << 20, fs::File::create(&path).await.map_err(disk_error)?);
        let mut progress = Progress::new(file, response.content_length());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(causes(error)))? {
            if progress.advance(chunk.len()) > MAX_FILE_BYTES {
                return Err(self.failed(format!("{file} is too large")));
            }
            output.write_all(&chunk).await.map_err(disk_error)?;
        }
        output.flush().await.map_err(disk_error)?;
        output.get_ref().sync_all().await.map_err(disk_error)
    }

    async fn request(&self, file: &'static str) -> Result<reqwest::Response, PullError> {
        let endpoint = self.endpoint.as_str().trim_end_matches('/');
        let mut request = self.client.get(format!("{endpoint}/{}/resolve/main/{file}", self.model));
        if let Some(token) = &self.hub.token {
            // reqwest drops this header when a redirect leads to another host.
            request = request.bearer_auth(token.expose_secret());
        }
        let response = request.send().await.map_err(|error| self.failed(causes(error)))?;
        let model = self.model.clone();
        match response.status() {
            StatusCode::OK => Ok(response),
            StatusCode::NOT_FOUND => Err(PullError::NotFound { model, file }),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(PullError::Denied { model, status }),
            status => Err(self.failed(format!("the server answered {status}"))),
        }
    }

    pub fn failed(&self, reason: String) -> PullError {
        transfer_error(self.model, &self.endpoint, reason)
    }
}

/// Names only the origin: the rest of a mirror's URL may hold a password.
fn transfer_error(model: &ModelName, endpoint: &Url, reason: String) -> PullError {
    PullError::Transfer { model: model.clone(), origin: endpoint.origin().ascii_serialization(), reason }
}

/// reqwest's own message says little; the reason is further down the chain.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
