//! Which tenant made each piece of provider-side state, and where it lives.
//!
//! Tenants share a provider account, so without this one could read another's stored responses and files by id.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::call::Caller;
use crate::telemetry::ledger::{FLUSH_EVERY, Ledger, OwnedId};
use crate::wire::ApiError;
use crate::wire::state::{RefKind, StateId, StateRef};

/// Between this many and twice this many of the most recently used ids are kept in memory. The ledger has the rest.
const GENERATION: usize = 400_000;

/// The instance that holds a piece of state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issuer {
    pub provider: Arc<str>,
    /// Its base URL, without credentials.
    pub instance: Arc<str>,
}

type Owned = (Option<Arc<str>>, StateId);

/// The other hosts of a fleet.
#[async_trait]
pub trait OwnerPeers: Send + Sync {
    /// Must not block.
    fn recorded(&self, owned: &OwnedId);
    /// Those of `ids` that are the tenant's.
    async fn find(&self, tenant: Option<Arc<str>>, ids: Vec<[u8; 16]>) -> Vec<OwnedId>;
}

pub struct Ownership {
    memory: Mutex<Generations>,
    ledger: Option<Arc<Ledger>>,
    peers: OnceLock<Box<dyn OwnerPeers>>,
}

#[derive(Default)]
struct Generations {
    recent: HashMap<Owned, Issuer>,
    older: HashMap<Owned, Issuer>,
}

impl Ownership {
    pub fn new(ledger: Option<Arc<Ledger>>) -> Self {
        Self { memory: Mutex::default(), ledger, peers: OnceLock::new() }
    }

    pub fn share_with(&self, peers: Box<dyn OwnerPeers>) {
        self.peers.get_or_init(|| peers);
    }

    /// For what a model call has made, which providers keep for a while.
    pub fn record(&self, caller: &Caller, ids: impl IntoIterator<Item = StateId>, issuer: &Issuer) {
        self.keep(caller, ids, issuer, false);
    }

    /// For files, conversations and the like, which providers keep until they are deleted.
    pub fn record_lasting(&self, caller: &Caller, ids: impl IntoIterator<Item = StateId>, issuer: &Issuer) {
        self.keep(caller, ids, issuer, true);
    }

    fn keep(&self, caller: &Caller, ids: impl IntoIterator<Item = StateId>, issuer: &Issuer, lasting: bool) {
        let ids: SmallVec<[StateId; 4]> = ids.into_iter().collect();
        let mut memory = self.memory.lock();
        ids.iter().for_each(|id| memory.insert((caller.tenant_name.clone(), *id), issuer.clone()));
        drop(memory);
        let owned = ids.into_iter().map(|StateId(id)| {
            let Issuer { provider, instance } = issuer.clone();
            OwnedId { id, tenant: caller.tenant_name.clone(), provider, instance, lasting }
        });
        if let Some(peers) = self.peers.get() {
            owned.clone().for_each(|owned| peers.recorded(&owned));
        }
        if let Some(ledger) = &self.ledger {
            ledger.record_ids(owned);
        }
    }

    /// Brings those of the caller's ids that only the ledger or the fleet has into memory, for [`Self::locate`] to find.
    pub async fn recall(&self, caller: &Caller, refs: &[StateRef]) {
        if let Some(ledger) = self.ledger.as_ref().filter(|_| !refs.is_empty()) {
            Box::pin(self.recall_from(ledger, caller, refs)).await;
        }
        let Some(peers) = self.peers.get() else { return };
        let ids: Vec<_> = self.unknown(caller, refs).map(|reference| reference.id.0).collect();
        if !ids.is_empty() {
            for OwnedId { id, provider, instance, lasting, .. } in peers.find(caller.tenant_name.clone(), ids).await {
                self.keep(caller, [StateId(id)], &Issuer { provider, instance }, lasting);
            }
        }
    }

    async fn recall_from(&self, ledger: &Ledger, caller: &Caller, refs: &[StateRef]) {
        self.load(ledger, caller, refs).await;
        // During an upgrade, the other process may have made an id that it has yet to write.
        if ledger.is_shared() && self.unknown(caller, refs).any(|reference| reference.kind == RefKind::Stored) {
            tokio::time::sleep(FLUSH_EVERY * 2).await;
            self.load(ledger, caller, refs).await;
        }
    }

    async fn load(&self, ledger: &Ledger, caller: &Caller, refs: &[StateRef]) {
        let ids: Vec<_> = self.unknown(caller, refs).map(|reference| reference.id.0).collect();
        if ids.is_empty() {
            return;
        }
        match ledger.find_ids(caller.tenant_name.clone(), ids).await {
            // Recording them again also renews them.
            Ok(found) => found.into_iter().for_each(|OwnedId { id, provider, instance, lasting, .. }| {
                self.keep(caller, [StateId(id)], &Issuer { provider, instance }, lasting);
            }),
            Err(error) => log::error!("cannot look an id up in the ledger: {error}"),
        }
    }

    /// Those that are not in memory as the caller's.
    pub fn unknown<'r>(&self, caller: &Caller, refs: &'r [StateRef]) -> impl Iterator<Item = &'r StateRef> {
        refs.iter().filter(|reference| self.memory.lock().find((caller.tenant_name.clone(), reference.id)).is_none())
    }

    /// Where the state that a request names lives, if that is known. Unless `foreign_ids` are allowed, an id that
    /// the caller does not own is refused, in the same words whether or not somebody else owns it.
    pub fn locate(&self, caller: &Caller, refs: &[StateRef], foreign_ids: bool) -> Result<Option<Issuer>, ApiError> {
        let mut home = None;
        for reference in refs {
            let issuer = self.memory.lock().find((caller.tenant_name.clone(), reference.id));
            match (issuer, reference.kind) {
                (None, RefKind::Stored) if !foreign_ids => return Err(not_found(reference.field)),
                (None, _) => {}
                (Some(issuer), RefKind::Stored) => home = Some((RefKind::Stored, issuer)),
                // The latest sealed reasoning decides, unless stored state already has.
                (Some(issuer), RefKind::Sealed) => {
                    home = home.filter(|(kind, _)| *kind == RefKind::Stored).or(Some((RefKind::Sealed, issuer)));
                }
            }
        }
        Ok(home.map(|(_, issuer)| issuer))
    }
}

impl Generations {
    fn insert(&mut self, key: Owned, issuer: Issuer) {
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(key, issuer);
    }

    fn find(&mut self, key: Owned) -> Option<Issuer> {
        let issuer = self.recent.get(&key).or_else(|| self.older.get(&key))?.clone();
        self.insert(key, issuer.clone());
        Some(issuer)
    }
}

fn not_found(field: &'static str) -> ApiError {
    let message = format!(
        "The id in `{field}` was not made through this gateway with your tenant's keys. Send the content itself, or \
         ask the operator for a route with `foreign_ids: true`."
    );
    ApiError::new(StatusCode::NOT_FOUND, "id_not_found", message).param(field)
}
