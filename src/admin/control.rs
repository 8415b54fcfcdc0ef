//! `/admin/reload` and `/admin/switches`.

use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::{Reply, respond};
use crate::config::suggest;
use crate::pipeline::Pipeline;
use crate::wire::ApiError;

/// Asks the server to reload, and gets back the error if it refuses.
pub type ReloadRequest = oneshot::Sender<Result<(), String>>;

pub async fn reload(server: &mpsc::Sender<ReloadRequest>) -> Reply {
    let stopping =
        || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "draining", "This process is shutting down. Connect again.");
    let (request, result) = oneshot::channel();
    server.send(request).await.map_err(|_| stopping())?;
    result.await.map_err(|_| stopping())?.map_err(|error| ApiError::bad_request("invalid_configuration", error))?;
    Ok(respond("application/json", r#"{"reloaded":true}"#))
}

pub fn switches(pipeline: &Pipeline) -> Reply {
    Ok(respond("application/json", json!({"switches": pipeline.switch_states()}).to_string()))
}

pub fn set_switch(pipeline: &Pipeline, encoded_name: &str, on: bool) -> Reply {
    let (name, states) = (percent_decode_str(encoded_name).decode_utf8_lossy(), pipeline.switch_states());
    let Some(state) = states.iter().find(|state| state.name == name) else {
        let message =
            format!("There is no switch `{name}`. {}", suggest(&name, states.iter().map(|state| &*state.name)));
        return Err(ApiError::new(StatusCode::NOT_FOUND, "unknown_switch", message));
    };
    pipeline.services.switches.set(state.switch.clone(), on, &pipeline.services);
    switches(pipeline)
}
