//! Whose a conversation is. Its name is the client's choice, so the name alone opens nothing.

use crate::cache::{Key, KeyWriter, is_incidental};
use crate::call::Call;

/// They change from turn to turn, and are no credentials.
const FEATURE_HEADERS: [&str; 4] = ["accept-language", "anthropic-beta", "anthropic-version", "openai-beta"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Empty where there are no tenants.
    pub tenant: String,
    /// A digest of the end user, and of the credential where that is forwarded.
    pub holder: Key,
}

impl Owner {
    pub fn of(call: &Call, is_forwarding: bool) -> Self {
        let mut holder = KeyWriter::default();
        holder.text(call.caller.end_user.as_deref().unwrap_or(""));
        if is_forwarding {
            // Every header reaches the provider, and any of them could be the credential.
            let counts = |name| !is_incidental(name) && !FEATURE_HEADERS.contains(&name.as_str());
            let mut headers: Vec<_> = call.headers.iter().filter(|(name, _)| counts(*name)).collect();
            headers.sort_by_key(|(name, _)| name.as_str());
            headers.iter().for_each(|(name, value)| _ = holder.text(name.as_str()).bytes(value.as_bytes()));
            holder.end().text(call.query.as_deref().unwrap_or(""));
        }
        Self { tenant: call.caller.tenant_name.as_deref().unwrap_or("").to_owned(), holder: holder.finish() }
    }
}
