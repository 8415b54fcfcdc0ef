//! What is kept of a conversation between requests: a list of records, in Redis if there is one, or else in a file.

mod file;
mod fleet;

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;

use self::file::File;
use super::Owner;
use crate::cache::{CONVERSATION_HEADER, Key};
use crate::config::Config;
use crate::plugin::{Context, Result, host};

pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// On each shelf, for each tenant. Those nearest to their end go first.
const MAX_LISTS: usize = 100_000;

/// What a list is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shelf {
    Exchanges,
    Turns,
    Baseline,
}

impl Shelf {
    fn name(self) -> &'static str {
        match self {
            Self::Exchanges => "exchanges",
            Self::Turns => "turns",
            Self::Baseline => "baseline",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    shelf: Shelf,
    tenant: String,
    /// The digests of the name and of the holder.
    id: String,
}

impl Address {
    /// Of the conversation that the request names.
    pub fn of(context: &Context<'_>, shelf: Shelf, is_forwarding: bool) -> Option<Self> {
        let call = context.call_details();
        let name = call.headers.get(CONVERSATION_HEADER)?.as_bytes().trim_ascii();
        let Owner { tenant, holder } = (!name.is_empty()).then(|| Owner::of(call, is_forwarding))?;
        Some(Self { shelf, tenant, id: format!("{}{holder}", prefix(name)) })
    }

    /// Of something that is the whole tenant's.
    pub fn named(shelf: Shelf, tenant: &str, name: &str) -> Self {
        Self { shelf, tenant: tenant.to_owned(), id: prefix(name.as_bytes()) }
    }
}

fn prefix(name: &[u8]) -> String {
    format!("{}.", Key::of(name))
}

/// Past `bytes` or `records` a list loses its oldest records, but never its newest.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// From the last addition.
    pub lifetime: Duration,
    pub bytes: usize,
    pub records: usize,
}

impl Bounds {
    pub fn newest(lifetime: Duration) -> Self {
        Self { lifetime, bytes: 0, records: 1 }
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct List {
    /// With those that it has lost.
    pub added: u64,
    pub records: Vec<Vec<u8>>,
}

pub struct Store {
    file: Arc<File>,
    /// [`List::added`] as this process last knew it, for those who cannot wait.
    pub counts: Cache<Address, u64>,
}

impl Store {
    /// Opens nothing yet.
    pub fn shared(config: &Config) -> Arc<Self> {
        let path = config.state_folder().map(|folder| folder.join("conversations.db"));
        host().shared(&format!("{path:?}"), || Self {
            file: Arc::new(File::at(path.clone(), MAX_LISTS)),
            counts: Cache::builder().max_capacity(MAX_LISTS as u64).time_to_idle(Duration::from_secs(3600)).build(),
        })
    }

    pub fn start(&self) {
        self.file.start_sweeping();
    }

    pub async fn read(&self, address: &Address) -> Result<List> {
        match host().redis().await {
            Some(link) => fleet::read(link, address).await,
            None => self.file.read(address.clone()).await,
        }
    }

    /// Returns [`List::added`].
    pub async fn add(&self, address: &Address, record: Vec<u8>, bounds: Bounds) -> Result<u64> {
        match host().redis().await {
            Some(link) => fleet::add(link, address, &record, bounds).await,
            None => self.file.add(address.clone(), record, bounds).await,
        }
    }

    /// The tenant's lists with this name, whoever holds them.
    pub async fn find(&self, shelf: Shelf, tenant: &str, name: &[u8]) -> Result<Vec<Address>> {
        self.starting_with(Address { shelf, tenant: tenant.to_owned(), id: prefix(name) }).await
    }

    pub async fn all(&self, shelf: Shelf, tenant: &str) -> Result<Vec<Address>> {
        self.starting_with(Address { shelf, tenant: tenant.to_owned(), id: String::new() }).await
    }

    async fn starting_with(&self, start: Address) -> Result<Vec<Address>> {
        let ids = match host().redis().await {
            Some(link) => fleet::find(link, &start).await?,
            None => self.file.find(start.clone()).await?,
        };
        Ok(ids.into_iter().map(|id| Address { id, ..start.clone() }).collect())
    }

    pub async fn remove(&self, address: &Address) -> Result<()> {
        self.counts.invalidate(address);
        match host().redis().await {
            Some(link) => fleet::remove(link, address).await,
            None => self.file.remove(address.clone()).await,
        }
    }
}
