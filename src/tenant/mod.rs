//! Who is calling, and what is theirs.

mod access;
mod jwt;
mod keys;
mod manage;
mod ownership;
mod priority;
mod store;

pub use access::Access;
pub use keys::{CREDENTIAL_HEADERS, Keyring, new_key};
pub use manage::{KeyManager, KeyOrder, KeyView};
pub use ownership::{Issuer, OwnerPeers, Ownership};
pub use priority::asked_priority;
pub use store::{KeyRecord, KeyStore, Origin, StoreError};
