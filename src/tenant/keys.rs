//! Tells tenants apart by their keys.

use std::sync::Arc;

use foldhash::HashMap;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, StatusCode};
use jiff::Timestamp;
use ring::rand::{SecureRandom, SystemRandom};

use crate::call::{Caller, TenantId};
use crate::config::{Config, KeyHash};
use crate::wire::ApiError;

/// Where SDKs put a key.
pub static CREDENTIAL_HEADERS: [HeaderName; 3] =
    [AUTHORIZATION, HeaderName::from_static("x-api-key"), HeaderName::from_static("api-key")];

pub enum Keyring {
    /// No tenants: everyone is the same caller.
    Open(Arc<Caller>),
    Keys(HashMap<KeyHash, Key>),
}

pub struct Key {
    caller: Arc<Caller>,
    expires: Option<Timestamp>,
}

impl Keyring {
    pub fn new(config: &Config) -> Self {
        if config.tenants.is_empty() {
            return Self::Open(Arc::new(Caller { tenant: TenantId(0), tenant_name: None, key_name: None }));
        }
        let mut keys = HashMap::default();
        for (position, (name, tenant)) in config.tenants.iter().enumerate() {
            let name: Arc<str> = name.as_str().into();
            for key in tenant.keys.iter() {
                let key_name = key.name.as_deref().map(Into::into);
                let caller = Arc::new(Caller { tenant: TenantId(position), tenant_name: Some(name.clone()), key_name });
                keys.insert(key.hash, Key { caller, expires: key.expires });
            }
        }
        Self::Keys(keys)
    }

    pub fn identify(&self, headers: &HeaderMap) -> Result<Arc<Caller>, ApiError> {
        let keys = match self {
            Self::Open(caller) => return Ok(caller.clone()),
            Self::Keys(keys) => keys,
        };
        let refuse =
            |code, message| ApiError::new(StatusCode::UNAUTHORIZED, code, message).header("www-authenticate", "Bearer");
        match presented(headers).find_map(|key| keys.get(&KeyHash::of(key))) {
            Some(key) if key.expires.is_some_and(|expires| expires <= Timestamp::now()) => {
                Err(refuse("expired_api_key", "This key has expired. Ask the gateway's operator for a new one."))
            }
            Some(key) => Ok(key.caller.clone()),
            None if presented(headers).next().is_some() => Err(refuse(
                "invalid_api_key",
                "This key is not known. Use the key that the gateway's operator gave you.",
            )),
            None => Err(refuse("missing_api_key", "No key was sent. Send yours as `Authorization: Bearer KEY`.")),
        }
    }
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
