//! `/admin/keys`: list, create and revoke.

use std::sync::Arc;

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use pingora_core::protocols::http::ServerSession;
use serde_json::json;

use super::{Reply, read_body, respond};
use crate::pipeline::Pipeline;
use crate::tenant::{KeyManager, KeyOrder, Origin};
use crate::wire::ApiError;

const PATH: &str = "/admin/keys";
const MAX_BODY: usize = 16 << 10;

enum Action {
    List,
    Create(KeyOrder),
    Revoke(String),
}

pub fn serves(path: &str) -> bool {
    path.strip_prefix(PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub async fn serve(pipeline: Arc<Pipeline>, session: &mut ServerSession) -> Reply {
    let (method, uri) = (session.req_header().method.clone(), session.req_header().uri.clone());
    let action = match (method, uri.path().trim_start_matches(PATH).trim_start_matches('/')) {
        (Method::GET, "") => Action::List,
        (Method::POST, "") => Action::Create(read_order(session).await?),
        (Method::DELETE, id) if !id.is_empty() => Action::Revoke(percent_decode_str(id).decode_utf8_lossy().into()),
        _ => {
            let message = "Use GET or POST on /admin/keys, or DELETE on /admin/keys/ID.";
            return Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message));
        }
    };
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let tenant = query.find(|(name, _)| name == "tenant").map(|(_, tenant)| tenant.into_owned());
    let by = session.client_addr().map(ToString::to_string);

    let done = tokio::task::spawn_blocking(move || {
        let (config, store) = (&pipeline.snapshot.config, &*pipeline.services.keys);
        let keys = KeyManager { config, store, via: Origin::AdminApi, by };
        let (status, body) = match action {
            Action::List => (StatusCode::OK, json!({"keys": keys.list(tenant.as_deref())?})),
            Action::Create(order) => (StatusCode::CREATED, json!(keys.create(order)?)),
            Action::Revoke(which) => (StatusCode::OK, json!(keys.revoke(&which, tenant.as_deref())?)),
        };
        let mut response = respond("application/json", body.to_string());
        *response.status_mut() = status;
        Ok(response)
    });
    done.await.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "keys_failed", error.to_string()))?
}

async fn read_order(session: &mut ServerSession) -> Result<KeyOrder, ApiError> {
    serde_json::from_slice(&read_body(session, MAX_BODY).await?).map_err(|problem| {
        let example = r#"{"tenant": "shop", "name": "ana", "expires": "30d"}"#;
        ApiError::bad_request("invalid_body", format!("The body cannot be read: {problem}. Send one such as {example}"))
    })
}
