//! An entry as one line of JSON: for export files, which people keep, and for other hosts.
//!
//! A field may be added within a version. Any other change needs a new version, and the old must stay readable.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::entry::{Asked, Content, Entry, Labels, Recording};
use super::key::Key;
use crate::call::Origin;
use crate::wire::Endpoint;

const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is not a cache entry ({0}). Make the file with `tokenweir cache export`.")]
    Malformed(#[from] serde_json::Error),
    #[error("it is of version {0}, and this tokenweir reads version {VERSION}. Upgrade tokenweir.")]
    Version(u32),
    #[error("it does not hold a whole answer. Export it again.")]
    Damaged,
}

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    version: u32,
    key: Key,
    route: Arc<str>,
    tenant: Option<Arc<str>>,
    tags: Cow<'a, [Box<str>]>,
    endpoint: Cow<'a, str>,
    provider: Arc<str>,
    model: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, String)>,
    stored: Timestamp,
    expires: Timestamp,
    asked: Option<Cow<'a, Asked>>,
    stream: bool,
    body: Cow<'a, str>,
}

impl Entry {
    /// Without a line break.
    pub fn encode(&self) -> Vec<u8> {
        let record = Record {
            version: VERSION,
            key: self.key,
            route: self.labels.route.clone(),
            tenant: self.labels.tenant.clone(),
            tags: Cow::Borrowed(&self.labels.tags),
            endpoint: self.endpoint.path().into(),
            provider: self.origin.provider.clone(),
            model: self.origin.model.clone(),
            headers: self.origin.headers.clone(),
            stored: self.stored,
            expires: self.expires,
            asked: self.asked.as_ref().map(Cow::Borrowed),
            stream: matches!(self.content, Content::Stream(_)),
            body: String::from_utf8_lossy(self.content.bytes()),
        };
        serde_json::to_vec(&record).unwrap_or_default()
    }

    /// Usage and the classes of events are read from the body again, so they cannot disagree with it.
    pub fn decode(line: &[u8]) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(line)?;
        if version != VERSION {
            return Err(DecodeError::Version(version));
        }
        let record: Record<'_> = serde_json::from_slice(line)?;
        let endpoint = Endpoint::from_path(&record.endpoint).ok_or(DecodeError::Damaged)?;
        let body = record.body.as_bytes();
        let content = match record.stream {
            true => Content::Stream(Recording::parse(endpoint.dialect(), body).ok_or(DecodeError::Damaged)?),
            false => Content::Plain(Bytes::copy_from_slice(body)),
        };
        Ok(Self {
            key: record.key,
            labels: Labels { route: record.route, tenant: record.tenant, tags: record.tags.into_owned() },
            endpoint,
            origin: Origin { provider: record.provider, model: record.model, headers: record.headers },
            usage: content.verify(endpoint).ok_or(DecodeError::Damaged)?,
            stored: record.stored,
            expires: record.expires,
            content,
            asked: record.asked.map(Cow::into_owned),
        })
    }
}
