//! Where a request is going, and what to say when it cannot go there.

use crate::wire::json::JsonError;
use crate::wire::{ApiError, Dialect, Quirks};

/// One model at one provider.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub dialect: Dialect,
    pub model: &'a str,
    /// The provider's name. Reasoning that only its issuer can read is sent back only under the same name.
    pub provider: &'a str,
    pub quirks: &'a Quirks,
    /// Tool types to leave out rather than refuse. `web_search` also covers `web_search_20250305`.
    pub drop_tools: &'a [String],
    /// For Claude, which needs a limit even when the client set none.
    pub default_max_tokens: u64,
    /// The `anthropic-version` header that the request will carry.
    pub anthropic_version: &'a str,
    /// A chat stream gets its usage chunk even if the client did not ask for one.
    pub always_usage: bool,
}

impl<'a> Target<'a> {
    pub const DEFAULT_MAX_TOKENS: u64 = 8192;
    pub const ANTHROPIC_VERSION: &'static str = "2023-06-01";

    pub fn new(dialect: Dialect, provider: &'a str, model: &'a str) -> Self {
        Self {
            dialect,
            model,
            provider,
            quirks: &Quirks::GENERIC,
            drop_tools: &[],
            default_max_tokens: Self::DEFAULT_MAX_TOKENS,
            anthropic_version: Self::ANTHROPIC_VERSION,
            always_usage: false,
        }
    }

    pub(in crate::wire) fn drops_tool(&self, kind: &[u8]) -> bool {
        self.drop_tools.iter().any(|name| matches!(kind.strip_prefix(name.as_bytes()), Some([] | [b'_', ..])))
    }

    /// Lets a provider-run tool, or its trace in the history, be left out only if the target names its type.
    pub(in crate::wire) fn leave_out(&self, place: &str, kind: &[u8]) -> Translation {
        if self.drops_tool(kind) { Ok(()) } else { Err(Unsupported::kind(place, kind)) }
    }
}

/// The request holds something that changes its meaning and that the target cannot honour.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` cannot be sent to this model's provider. Remove it, or use a model whose provider supports it.")]
pub struct Unsupported {
    pub field: String,
}

pub type Translation<T = ()> = Result<T, Unsupported>;

impl Unsupported {
    pub fn new(field: &str) -> Self {
        Self { field: field.chars().take(100).collect() }
    }

    pub fn prefill() -> Self {
        Self::new("messages (a last assistant message to continue)")
    }

    /// Names one type of item in a list.
    pub fn kind(place: &str, kind: &[u8]) -> Self {
        Self::new(&format!("{place}[type={}]", String::from_utf8_lossy(kind)))
    }
}

impl From<JsonError> for Unsupported {
    fn from(_: JsonError) -> Self {
        Self::new("body")
    }
}

impl From<Unsupported> for ApiError {
    fn from(unsupported: Unsupported) -> Self {
        let error = Self::bad_request("unsupported_parameter", unsupported.to_string());
        // The field may be an endpoint's path, or have a remark after it.
        let name = unsupported.field.split(" (").next().filter(|name| !name.starts_with('/'));
        name.map(str::to_owned).into_iter().fold(error, Self::param)
    }
}
