//! `/admin/plugins`, and the paths that plugins add.

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use pingora_core::protocols::http::ServerSession;
use serde_json::{Value, json};

use super::{Reply, read_body, respond};
use crate::config::suggest;
use crate::pipeline::{Pipeline, Switch};
use crate::plugin::{AdminRequest, Chains};
use crate::wire::ApiError;

const MAX_BODY: usize = 1 << 20;

/// `None` if the path is neither ours nor a plugin's.
pub async fn serve(pipeline: &Pipeline, session: &mut ServerSession) -> Option<Reply> {
    let chains = &pipeline.snapshot.plugins;
    let (method, uri) = (session.req_header().method.clone(), session.req_header().uri.clone());
    let skipped = uri.path().strip_prefix("/admin/plugins/").and_then(|rest| rest.strip_suffix("/skip"));
    let answer = match (&method, skipped) {
        _ if !uri.path().starts_with("/admin/") => return None,
        (&Method::GET, _) if uri.path() == "/admin/plugins" => Ok(list(chains)),
        (&Method::PUT | &Method::DELETE, Some(name)) => {
            skip(pipeline, &percent_decode_str(name).decode_utf8_lossy(), method == Method::PUT)
        }
        _ => match read_body(session, MAX_BODY).await {
            Ok(body) => {
                let (path, query) = (uri.path().to_owned(), uri.query().map(str::to_owned));
                offer(chains, &AdminRequest { method, path, query, body: body.into() }).await?
            }
            Err(error) => Err(error),
        },
    };
    Some(answer.map(|value| respond("application/json", value.to_string())))
}

fn list(chains: &Chains) -> Value {
    let rows = chains.all().iter().map(|plugin| {
        let (place, hooks) = (plugin.place.to_string(), plugin.hooks.names());
        json!({"name": plugin.name, "at": place, "hooks": hooks, "skipped": plugin.is_skipped()})
    });
    json!({"plugins": rows.collect::<Vec<_>>()})
}

fn skip(pipeline: &Pipeline, name: &str, skipped: bool) -> Result<Value, ApiError> {
    let (chains, services) = (&pipeline.snapshot.plugins, &pipeline.services);
    let names = || chains.all().iter().map(|plugin| &*plugin.name);
    if !names().any(|known| known == name) {
        let message = format!("There is no plugin `{name}`. {}", suggest(name, names()));
        return Err(ApiError::new(StatusCode::NOT_FOUND, "unknown_plugin", message));
    }
    services.switches.set(Switch::SkipPlugin(name.into()), skipped, services);
    Ok(list(chains))
}

async fn offer(chains: &Chains, request: &AdminRequest) -> Option<Result<Value, ApiError>> {
    for instance in chains.all() {
        if let Some(answer) = instance.plugin.on_admin(request).await {
            return Some(answer);
        }
    }
    None
}
