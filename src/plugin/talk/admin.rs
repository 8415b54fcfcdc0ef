//! `/admin/conversations/NAME`, which every plugin that keeps state serves alike.

use std::sync::Arc;

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Shelf, Store};
use crate::config::{Config, suggest};
use crate::plugin::{AdminRequest, Error};
use crate::wire::ApiError;

pub struct Desk {
    store: Arc<Store>,
    tenants: Vec<String>,
}

impl Desk {
    pub fn new(config: &Config) -> Self {
        Self { store: Store::shared(config), tenants: config.tenants.keys().cloned().collect() }
    }

    pub async fn serve(&self, request: &AdminRequest) -> Option<Result<Value, ApiError>> {
        let name: Vec<u8> = percent_decode_str(request.path.strip_prefix("/admin/conversations/")?).collect();
        match request.method {
            Method::GET | Method::DELETE => Some(self.visit(request, &name).await),
            _ => None,
        }
    }

    async fn visit(&self, request: &AdminRequest, name: &[u8]) -> Result<Value, ApiError> {
        let (tenant, is_deletion) = (self.tenant(request)?, request.method == Method::DELETE);
        let (mut turns, mut exchanges, mut bytes) = (0, 0, 0);
        for shelf in [Shelf::Exchanges, Shelf::Turns] {
            for address in self.store.find(shelf, &tenant, name).await.map_err(unavailable)? {
                let list = self.store.read(&address).await.map_err(unavailable)?;
                bytes += list.records.iter().map(Vec::len).sum::<usize>();
                match shelf {
                    Shelf::Turns => turns += list.added,
                    _ => exchanges += list.records.len(),
                }
                if is_deletion {
                    self.store.remove(&address).await.map_err(unavailable)?;
                }
            }
        }
        if turns == 0 && exchanges == 0 {
            let message = "Nothing is kept of this conversation. Check its name and `tenant`.";
            return Err(ApiError::new(StatusCode::NOT_FOUND, "unknown_conversation", message));
        }
        Ok(json!({"turns": turns, "exchanges": exchanges, "bytes": bytes, "deleted": is_deletion}))
    }

    /// An only tenant need not be named. One that is named need not exist any longer.
    pub fn tenant(&self, request: &AdminRequest) -> Result<String, ApiError> {
        let mut pairs = url::form_urlencoded::parse(request.query.as_deref().unwrap_or_default().as_bytes());
        match pairs.find(|(name, _)| name == "tenant") {
            Some((_, tenant)) => Ok(tenant.into_owned()),
            None if self.tenants.len() <= 1 => Ok(self.tenants.concat()),
            None => {
                let advice = suggest("", self.tenants.iter().map(String::as_str));
                Err(ApiError::bad_request("unknown_tenant", format!("Add `?tenant=NAME`. {advice}")))
            }
        }
    }
}

pub fn unavailable(cause: Error) -> ApiError {
    let message = format!("The store of conversations cannot be reached: {cause}");
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message)
}
