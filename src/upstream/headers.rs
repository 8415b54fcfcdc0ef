//! Which headers cross the gateway, in each direction.

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName};

use crate::config::Mode;

/// Whether a header describes one connection or one framing of the body, and so is never copied.
pub fn is_per_hop(name: &HeaderName, all: &HeaderMap) -> bool {
    let listed = || all.get_all(CONNECTION).iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
            | "http2-settings"
            | "host"
            | "expect"
            | "content-length"
    ) || name.as_str().starts_with("x-tokenweir-")
        || listed().any(|token| token.trim_ascii().eq_ignore_ascii_case(name.as_ref()))
}

/// The client headers that go on when the provider account is not the client's own. Anything else could carry the
/// tenant's key, or pick another project or organisation on that account.
pub fn is_harmless_from_client(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "accept"
            | "accept-language"
            | "content-type"
            | "content-encoding"
            | "accept-encoding"
            | "range"
            | "if-range"
            | "if-match"
            | "if-none-match"
            | "last-event-id"
            | "mcp-session-id"
            | "mcp-protocol-version"
            | "user-agent"
            | "openai-beta"
            | "anthropic-version"
            | "anthropic-beta"
            | "traceparent"
            | "tracestate"
            | "x-request-id"
            | "x-client-request-id"
            | "http-referer"
            | "x-title"
            | "sec-websocket-key"
            | "sec-websocket-version"
            | "sec-websocket-extensions"
    )
}

/// Whether a provider's header may reach the client.
pub fn is_fit_for_client(name: &HeaderName, mode: Mode) -> bool {
    let name = name.as_str();
    let about_the_host = matches!(name, "date" | "alt-svc" | "strict-transport-security");
    let about_the_account = || {
        matches!(name, "set-cookie" | "openai-organization" | "openai-project" | "anthropic-organization-id")
            || name.starts_with("access-control-")
    };
    // A tenant would take the account's quota for its own.
    let about_the_quota = || name.starts_with("x-ratelimit-") || name.starts_with("anthropic-ratelimit-");
    !about_the_host
        && match mode {
            Mode::Forwarding => true,
            Mode::Anonymous => !about_the_account(),
            Mode::Tenants => !about_the_account() && !about_the_quota(),
        }
}
