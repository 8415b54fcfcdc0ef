//! Who is calling, and what is theirs.

mod access;
mod keys;
mod ownership;
mod priority;

pub use access::Access;
pub use keys::{CREDENTIAL_HEADERS, Keyring, new_key};
pub use ownership::{Issuer, Ownership};
pub use priority::asked_priority;
