//! Which tenant made each piece of provider-side state, and where it lives.
//!
//! Tenants share a provider account, so without this one could read another's stored responses and files by id.

use std::sync::Arc;

use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;

use crate::call::Caller;
use crate::wire::ApiError;
use crate::wire::state::{RefKind, StateId, StateRef};

/// Between this many and twice this many of the most recently used ids are kept.
const GENERATION: usize = 400_000;

/// The instance that holds a piece of state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issuer {
    pub provider: Arc<str>,
    /// Its base URL, without credentials.
    pub instance: Arc<str>,
}

type Owned = (Option<Arc<str>>, StateId);

#[derive(Default)]
pub struct Ownership(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    recent: HashMap<Owned, Issuer>,
    older: HashMap<Owned, Issuer>,
}

impl Ownership {
    pub fn record(&self, caller: &Caller, ids: impl IntoIterator<Item = StateId>, issuer: &Issuer) {
        let mut generations = self.0.lock();
        ids.into_iter().for_each(|id| generations.insert((caller.tenant_name.clone(), id), issuer.clone()));
    }

    /// Where the state that a request names lives, if that is known. Unless `foreign_ids` are allowed, an id that
    /// the caller does not own is refused, in the same words whether or not somebody else owns it.
    pub fn locate(&self, caller: &Caller, refs: &[StateRef], foreign_ids: bool) -> Result<Option<Issuer>, ApiError> {
        let mut home = None;
        for reference in refs {
            let issuer = self.0.lock().find((caller.tenant_name.clone(), reference.id));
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
