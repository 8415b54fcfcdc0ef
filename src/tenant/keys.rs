//! Tells tenants apart by their keys and tokens.

use std::sync::Arc;

use foldhash::HashMap;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, StatusCode};
use jiff::Timestamp;
use ring::rand::{SecureRandom, SystemRandom};

use super::KeyStore;
use super::jwt::Tokens;
use crate::call::{Caller, TenantId};
use crate::config::{Config, ConfigError, KeyHash};
use crate::wire::ApiError;

/// Where SDKs put a key.
pub static CREDENTIAL_HEADERS: [HeaderName; 3] =
    [AUTHORIZATION, HeaderName::from_static("x-api-key"), HeaderName::from_static("api-key")];

pub struct Keyring {
    /// Who everyone is, where there are no tenants.
    anyone: Option<Arc<Caller>>,
    /// Each tenant, with no key and no end user.
    tenants: HashMap<Arc<str>, Caller>,
    /// The configuration's keys.
    keys: HashMap<KeyHash, Key>,
    tokens: Option<Tokens>,
}

struct Key {
    caller: Arc<Caller>,
    expires: Option<Timestamp>,
}

impl Keyring {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let (mut tenants, mut keys) = (HashMap::default(), HashMap::default());
        for (position, (name, tenant)) in config.tenants.iter().enumerate() {
            let name: Arc<str> = name.as_str().into();
            let caller = Caller::of_tenant(TenantId(position), Some(name.clone()));
            for key in tenant.keys.iter() {
                let caller = Arc::new(Caller { key_name: key.name.as_deref().map(Into::into), ..caller.clone() });
                keys.insert(key.hash, Key { caller, expires: key.expires });
            }
            tenants.insert(name, caller);
        }
        let anyone = tenants.is_empty().then(|| Arc::new(Caller::of_tenant(TenantId(0), None)));
        Ok(Self { anyone, tenants, keys, tokens: Tokens::new(&config.jwt)? })
    }

    /// Keeps the issuers' keys that the configuration before this one had fetched.
    pub fn inherit(&mut self, previous: &Self) {
        if let Some((tokens, previous)) = self.tokens.as_mut().zip(previous.tokens.as_ref()) {
            tokens.inherit(previous);
        }
    }

    /// Waits only for a token that has not been seen before.
    pub async fn identify(&self, headers: &HeaderMap, store: &KeyStore) -> Result<Arc<Caller>, ApiError> {
        if let Some(anyone) = &self.anyone {
            return Ok(anyone.clone());
        }
        if let Some(known) = presented(headers).find_map(|key| self.recall(&KeyHash::of(key), store)) {
            return known;
        }
        match (&self.tokens, presented(headers).find(|credential| Tokens::resembles_one(credential))) {
            (Some(tokens), Some(token)) => Box::pin(tokens.verify(token, &self.tenants)).await,
            _ if presented(headers).next().is_some() => Err(unauthorized(
                "invalid_api_key",
                "This key is not known. Use the key that the gateway's operator gave you.",
            )),
            _ => Err(unauthorized("missing_api_key", "No key was sent. Send yours as `Authorization: Bearer KEY`.")),
        }
    }

    fn recall(&self, hash: &KeyHash, store: &KeyStore) -> Option<Result<Arc<Caller>, ApiError>> {
        let (caller, expires) = match (store.get(hash), self.keys.get(hash)) {
            (Some(record), _) if record.revoked.is_some() => {
                let message = "This key has been revoked. Ask the gateway's operator for a new one.";
                return Some(Err(unauthorized("revoked_api_key", message)));
            }
            (_, Some(key)) => (key.caller.clone(), key.expires),
            (Some(record), None) => {
                let tenant = self.tenants.get(&record.tenant)?;
                (Arc::new(Caller { key_name: record.name.clone(), ..tenant.clone() }), record.expires)
            }
            (None, None) => return self.tokens.as_ref()?.recall(hash).map(Ok),
        };
        if expires.is_some_and(|expires| expires <= Timestamp::now()) {
            let message = "This key has expired. Ask the gateway's operator for a new one.";
            return Some(Err(unauthorized("expired_api_key", message)));
        }
        Some(Ok(caller))
    }
}

pub(super) fn unauthorized(code: &'static str, message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, code, message).header("www-authenticate", "Bearer")
}

/// Some SDKs fill two of the headers, one of them with a placeholder, so each is tried.
fn presented(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    CREDENTIAL_HEADERS.iter().filter_map(|name| headers.get(name)).map(|value| {
        match value.as_bytes().split_at_checked(7) {
            Some((scheme, key)) if scheme.eq_ignore_ascii_case(b"bearer ") => key.trim_ascii(),
            _ => value.as_bytes().trim_ascii(),
        }
    })
}

/// A new key with 192 random bits.
pub fn new_key() -> std::io::Result<String> {
    let mut random = [0; 24];
    SystemRandom::new().fill(&mut random).map_err(|_| std::io::Error::other("the system gave no random numbers"))?;
    Ok(format!("tw-{}", hex::encode(random)))
}
