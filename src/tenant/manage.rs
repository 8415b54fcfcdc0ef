//! Creating, revoking and listing keys, for the admin API and the command line alike.

use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{KeyRecord, KeyStore, Origin, StoreError, new_key};
use crate::config::{Config, Expiry, Interval, KeyHash, suggest};
use crate::wire::ApiError;

const MAX_KEYS: usize = 100_000;
const MAX_NAME: usize = 100;

pub struct KeyManager<'a> {
    pub config: &'a Config,
    pub store: &'a KeyStore,
    pub via: Origin,
    /// Who asks, for the audit line.
    pub by: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyOrder {
    pub tenant: String,
    pub name: Option<String>,
    /// A date, or a length of time from now.
    pub expires: Option<String>,
}

/// A key as operators see it.
#[derive(Serialize)]
pub struct KeyView {
    pub id: String,
    /// The key itself, only when it has just been created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub tenant: Arc<str>,
    pub name: Option<Arc<str>>,
    pub source: &'static str,
    pub status: &'static str,
    pub created: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub revoked: Option<Timestamp>,
}

impl KeyManager<'_> {
    pub fn create(&self, order: KeyOrder) -> Result<KeyView, ApiError> {
        let now = this_second();
        let tenant = self.known_tenant(&order.tenant)?;
        let expires = order.expires.map(|text| expiry(text, now)).transpose()?;
        if self.store.records().len() >= MAX_KEYS {
            let message = format!("There are {MAX_KEYS} keys already. Use JWTs for this many callers.");
            return Err(ApiError::new(StatusCode::CONFLICT, "too_many_keys", message));
        }
        let unfit =
            |name: &str| name.trim().is_empty() || name.chars().count() > MAX_NAME || name.contains(char::is_control);
        if order.name.as_deref().is_some_and(unfit) {
            let message = format!("A key's name is 1 to {MAX_NAME} characters on one line. Choose another.");
            return Err(ApiError::bad_request("invalid_key_name", message).param("name"));
        }
        let key = new_key().map_err(|error| failure(&error))?;
        let hash = KeyHash::of(key.as_bytes());
        let name = Some(order.name.unwrap_or_else(|| hash.id()).into());
        let record = KeyRecord { hash, tenant: tenant.into(), name, created: Some(now), expires, revoked: None };
        self.store.commit(record.clone(), self.via, self.by.clone()).map_err(|error| failure(&error))?;
        Ok(KeyView { key: Some(key), ..KeyView::new(record) })
    }

    /// `which` is a key's id, its name, its hash or the key itself.
    pub fn revoke(&self, which: &str, tenant: Option<&str>) -> Result<KeyView, ApiError> {
        let hash = which.parse().unwrap_or_else(|_| KeyHash::of(which.as_bytes()));
        let mut found = self.records(tenant);
        found.retain(|key| key.hash == hash || key.hash.id() == which || key.name.as_deref() == Some(which));
        // A name may have been used again, for the key that replaced this one.
        found.sort_by_key(|key| key.revoked.is_some());
        let record = match &found[..] {
            [] => {
                let message = "No key has this id or name. `tokenweir key list` and GET /admin/keys show them.";
                return Err(ApiError::new(StatusCode::NOT_FOUND, "key_not_found", message));
            }
            [first, second, ..] if second.revoked.is_none() => {
                let (first, second) = (first.hash.id(), second.hash.id());
                let message = format!("Several keys have this name, such as {first} and {second}. Give an id.");
                return Err(ApiError::new(StatusCode::CONFLICT, "ambiguous_key", message));
            }
            [key, ..] => KeyRecord { revoked: key.revoked.or(Some(this_second())), ..key.clone() },
        };
        self.store.commit(record.clone(), self.via, self.by.clone()).map_err(|error| self.not_saved(&error))?;
        Ok(KeyView::new(record))
    }

    pub fn list(&self, tenant: Option<&str>) -> Result<Vec<KeyView>, ApiError> {
        let mut records = self.records(tenant.map(|name| self.known_tenant(name)).transpose()?);
        records.sort_by_key(|key| (key.tenant.clone(), key.created, key.name.clone(), key.hash.0));
        Ok(records.into_iter().map(KeyView::new).collect())
    }

    /// The configuration's keys and the store's.
    fn records(&self, tenant: Option<&str>) -> Vec<KeyRecord> {
        let mut records: foldhash::HashMap<_, _> =
            self.store.records().into_iter().map(|key| (key.hash, KeyRecord::clone(&key))).collect();
        for (name, config) in &self.config.tenants {
            for key in config.keys.iter() {
                let record = KeyRecord {
                    hash: key.hash,
                    tenant: name.as_str().into(),
                    name: key.name.as_deref().map(Into::into),
                    created: None,
                    expires: key.expires,
                    revoked: records.get(&key.hash).and_then(|stored| stored.revoked),
                };
                records.insert(key.hash, record);
            }
        }
        records.into_values().filter(|key| tenant.is_none_or(|tenant| *key.tenant == *tenant)).collect()
    }

    fn known_tenant<'n>(&self, name: &'n str) -> Result<&'n str, ApiError> {
        let advice = match &self.config.tenants {
            tenants if tenants.contains_key(name) => return Ok(name),
            tenants if tenants.is_empty() => "Add it under `tenants` in the configuration.".into(),
            tenants => suggest(name, tenants.keys().map(String::as_str)),
        };
        Err(ApiError::bad_request("unknown_tenant", format!("There is no tenant `{name}`. {advice}")).param("tenant"))
    }

    fn not_saved(&self, error: &StoreError) -> ApiError {
        match self.via {
            Origin::AdminApi => failure(&format!("{error} Until the gateway restarts, the key is refused.")),
            _ => failure(error),
        }
    }
}

impl KeyView {
    fn new(KeyRecord { hash, tenant, name, created, expires, revoked }: KeyRecord) -> Self {
        let status = match (revoked, expires) {
            (Some(_), _) => "revoked",
            (_, Some(expires)) if expires <= Timestamp::now() => "expired",
            _ => "active",
        };
        let source = if created.is_some() { "run_time" } else { "configuration" };
        Self { id: hash.id(), key: None, tenant, name, source, status, created, expires, revoked }
    }
}

fn this_second() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

fn expiry(text: String, now: Timestamp) -> Result<Timestamp, ApiError> {
    let from_now = || now.checked_add(Interval::try_from(text.clone()).ok()?.0).ok();
    let moment = Expiry::try_from(text.clone()).map(|Expiry(at)| at).ok().or_else(from_now);
    moment.filter(|moment| *moment > now).ok_or_else(|| {
        let message = format!("`{text}` is not in the future. Give a date such as 2031-06-01, or a time such as 30d.");
        ApiError::bad_request("invalid_expiry", message).param("expires")
    })
}

fn failure(error: &dyn std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "key_not_saved", format!("The change was not saved: {error}"))
}
