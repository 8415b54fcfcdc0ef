//! The model endpoints, and the dialect that each speaks.

use bytes::Bytes;
use http::HeaderMap;

/// A family of request, answer, event and error shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// OpenAI chat completions. Legacy completions and embeddings share its usage and error shapes.
    Chat,
    Responses,
    Anthropic,
    /// Spoken only to providers.
    Gemini,
    /// Converse. Spoken only to providers.
    Bedrock,
}

impl Dialect {
    /// The dialect of a client whose path does not tell. Anthropic's always name a version.
    pub fn of_client(headers: &HeaderMap) -> Self {
        if headers.contains_key("anthropic-version") { Self::Anthropic } else { Self::Chat }
    }

    /// What keeps a silent stream alive. SDK helpers refuse any event that comes before a stream's opening one,
    /// so until the stream has `opened` it is always a comment.
    pub fn heartbeat(self, opened: bool) -> Bytes {
        Bytes::from_static(match self {
            Self::Responses if opened => b"event: keepalive\ndata: {\"type\":\"keepalive\"}\n\n",
            Self::Anthropic if opened => b"event: ping\ndata: {\"type\":\"ping\"}\n\n",
            _ => b": keep-alive\n\n",
        })
    }
}

/// A path whose body names a model, and which the gateway therefore routes, limits and meters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Chat,
    Completions,
    Responses,
    Embeddings,
    Messages,
    CountTokens,
    Compact,
    /// Only the gateway calls this, for a knowledge base. A client's call to that path passes through.
    Rerank,
}

impl Endpoint {
    pub const ALL: [Self; 7] = [
        Self::Chat,
        Self::Completions,
        Self::Responses,
        Self::Embeddings,
        Self::Messages,
        Self::CountTokens,
        Self::Compact,
    ];

    /// Clients whose base URL lacks `/v1` are served too.
    pub fn from_path(path: &str) -> Option<Self> {
        let path = path.strip_prefix("/v1").unwrap_or(path);
        let path = path.strip_suffix('/').unwrap_or(path);
        Self::ALL.into_iter().find(|endpoint| endpoint.path() == path)
    }

    /// The path below a provider's base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Completions => "/completions",
            Self::Responses => "/responses",
            Self::Embeddings => "/embeddings",
            Self::Messages => "/messages",
            Self::CountTokens => "/messages/count_tokens",
            Self::Compact => "/responses/compact",
            Self::Rerank => "/rerank",
        }
    }

    pub fn dialect(self) -> Dialect {
        match self {
            Self::Chat | Self::Completions | Self::Embeddings | Self::Rerank => Dialect::Chat,
            Self::Responses | Self::Compact => Dialect::Responses,
            Self::Messages | Self::CountTokens => Dialect::Anthropic,
        }
    }

    /// Whether a call here produces output tokens.
    pub fn generates(self) -> bool {
        !matches!(self, Self::Embeddings | Self::CountTokens | Self::Rerank)
    }
}
