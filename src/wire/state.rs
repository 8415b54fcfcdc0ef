//! Names of things that a provider keeps: responses, conversations, items, files and vector stores.

use ring::digest::{SHA256, digest};

/// A digest of an id, so that any id takes the same room and none is stored in the clear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StateId(pub [u8; 16]);

impl StateId {
    pub fn of(id: &str) -> Self {
        Self(digest(&SHA256, id.as_bytes()).as_ref().first_chunk().copied().unwrap_or_default())
    }
}

/// A request's mention of provider-side state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateRef {
    pub id: StateId,
    /// The field that holds it, for error messages.
    pub field: &'static str,
    pub kind: RefKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefKind {
    /// The provider looks it up, so it must be the caller's own.
    Stored,
    /// The request carries the content itself, but only the provider that issued it can read it.
    Sealed,
}
