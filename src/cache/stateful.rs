//! Tells whether a call makes or uses something at the provider. Replaying its answer would skip that work, or hand out
//! another call's ids.

use crate::wire::json::Json;
use crate::wire::request::Edit;
use crate::wire::state::RefKind;
use crate::wire::{Endpoint, Request};

/// Fields that name stored state, or that turn on a tool which the provider runs.
const FIELDS: &[&str] = &[
    "audio",
    "background",
    "cached_content",
    "container",
    "conversation",
    "data_sources",
    "enable_search",
    "mcp_servers",
    "plugins",
    "previous_response_id",
    "search_parameters",
    "store",
    "web_search_options",
];

/// How the types of tools that the client runs begin. Any other is taken to be the provider's.
const CLIENT_TOOLS: &[&str] =
    &["function", "custom", "namespace", "local_shell", "apply_patch", "computer", "bash_", "text_editor_", "memory_"];

/// `edits` and `model` are those of a target that the request may go to.
pub fn involves_provider(request: &Request, edits: &[Edit], model: &str) -> bool {
    let edited = |name: &str| edits.iter().rfind(|edit| edit.field == name).map(|edit| edit.value.as_deref());
    let get = |name: &str| edited(name).map_or_else(|| request.get(name), |value| value.map(Json::trusted));
    // An empty object turns a tool on with its defaults.
    let is_set = |name: &str| get(name).is_some_and(|value| value.is_object() || !value.is_blank());
    let own_fields = request.fields().any(|(name, _)| FIELDS.contains(&&*name) && is_set(&name));
    let set_fields = edits.iter().any(|edit| FIELDS.contains(&&*edit.field) && is_set(&edit.field));
    let stored_response = request.endpoint() == Endpoint::Responses
        && (get("store").and_then(Json::as_bool) != Some(false) || is_set("prompt"));
    own_fields
        || set_fields
        || stored_response
        || request.facts().state_refs.iter().any(|reference| reference.kind == RefKind::Stored)
        || get("tools").is_some_and(|tools| !tools.items().all(is_run_by_client))
        || request.endpoint().generates() && always_searches(model)
}

fn is_run_by_client(tool: Json<'_>) -> bool {
    match tool.get("type").and_then(Json::as_str) {
        Some(kind) => CLIENT_TOOLS.iter().any(|start| kind.starts_with(start)),
        None => tool.get("name").or(tool.get("function")).is_some(),
    }
}

fn always_searches(model: &str) -> bool {
    let mut words = model.split(['/', '-', ':']);
    words.any(|word| matches!(word, "search" | "online" | "sonar" | "compound"))
}
