//! What differs from one kind of provider to the next: its dialects, its paths and its header for a key.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::Instance;
use super::sigv4::Signer;
use crate::config::{Api, ConfigError, ProviderConfig, ProviderKind, suggest};
use crate::wire::translate::{Target, Unsupported, path_segment};
use crate::wire::{Dialect, Endpoint, Quirks};

pub static ANTHROPIC_VERSION: HeaderName = HeaderName::from_static("anthropic-version");
/// For clients that name none. Later versions refuse `temperature`.
pub static DEFAULT_ANTHROPIC_VERSION: HeaderValue = HeaderValue::from_static(Target::ANTHROPIC_VERSION);

const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const API_KEY: HeaderName = HeaderName::from_static("api-key");
const GOOGLE_KEY: HeaderName = HeaderName::from_static("x-goog-api-key");

pub struct Vendor {
    pub kind: ProviderKind,
    pub(super) quirks: &'static Quirks,
    pub(super) default_max_tokens: u64,
    pub(super) signer: Option<Signer>,
    /// Set if it has only one of OpenAI's two.
    api: Option<Api>,
}

impl Vendor {
    pub(super) fn new(config: &ProviderConfig) -> Result<Self, ConfigError> {
        let (kind, host) = (config.kind(), config.url.first().and_then(|url| url.expose().host_str()));
        let quirks = match (&config.quirks, Quirks::for_host(host.unwrap_or_default())) {
            (Some(name), _) => Quirks::named(name).ok_or_else(|| {
                name.place.error(format!("there are no quirks `{}`. {}", name.value, suggest(name, Quirks::names())))
            })?,
            (None, quirks) if kind == ProviderKind::Azure && *quirks == Quirks::GENERIC => &Quirks::AZURE,
            (None, quirks) => quirks,
        };
        let classic = kind == ProviderKind::Azure && config.url.iter().any(|url| url.is_classic_azure());
        let signer = config.aws.clone().zip(config.region.clone());
        Ok(Self {
            kind,
            quirks,
            default_max_tokens: config.default_max_tokens.map_or(Target::DEFAULT_MAX_TOKENS, |cap| cap.get().into()),
            signer: signer.map(|(credentials, region)| Signer { region, credentials }),
            api: config.api.or((classic || quirks.chat_only).then_some(Api::Chat)),
        })
    }

    /// The dialect in which it takes a call that came to `endpoint`.
    pub fn dialect_for(&self, endpoint: Endpoint) -> Dialect {
        match (self.kind, endpoint, self.api) {
            (ProviderKind::Anthropic, ..) => Dialect::Anthropic,
            (ProviderKind::Gemini, ..) => Dialect::Gemini,
            (ProviderKind::Bedrock, ..) => Dialect::Bedrock,
            (_, Endpoint::Embeddings | Endpoint::Rerank, _) | (.., Some(Api::Chat)) => Dialect::Chat,
            (.., Some(Api::Responses)) | (_, Endpoint::Responses | Endpoint::Compact, None) => Dialect::Responses,
            _ => Dialect::Chat,
        }
    }

    pub fn translates(&self, endpoint: Endpoint) -> bool {
        self.dialect_for(endpoint) != endpoint.dialect()
    }

    /// Whether it signs each body, and so cannot take one that is streamed through.
    pub fn signs(&self) -> bool {
        self.signer.is_some()
    }

    /// The path and query of a call. Azure's classic API has the model in the path.
    pub(super) fn target(
        &self,
        instance: &Instance,
        path: &str,
        query: Option<&str>,
        model: &str,
    ) -> Result<String, Unsupported> {
        if self.kind == ProviderKind::Azure && instance.label.ends_with("/openai") && !path.starts_with("/responses") {
            return Ok(instance.target(&format!("/deployments/{}{path}", path_segment(model)?), query));
        }
        Ok(instance.target(path, query))
    }

    /// The header that carries `key`, and its value.
    pub(super) fn credential(&self, key: &str) -> (HeaderName, String) {
        let is_entra_token = || key.starts_with("eyJ") && key.contains('.');
        match self.kind {
            ProviderKind::Azure if !is_entra_token() => (API_KEY, key.into()),
            ProviderKind::Anthropic if !key.starts_with("sk-ant-oat") => (X_API_KEY, key.into()),
            ProviderKind::Gemini => (GOOGLE_KEY, key.into()),
            _ => (AUTHORIZATION, format!("Bearer {key}")),
        }
    }

    /// A client's headers, with its own key moved to where this provider looks for one.
    pub(super) fn with_key_moved(&self, client: &HeaderMap) -> HeaderMap {
        let mut headers = client.clone();
        let places = [GOOGLE_KEY, API_KEY, X_API_KEY, AUTHORIZATION];
        let key = places.iter().find_map(|name| {
            let value = client.get(name)?.to_str().ok()?;
            match value.split_once(' ') {
                Some((scheme, key)) => scheme.eq_ignore_ascii_case("bearer").then(|| key.trim()),
                None => Some(value).filter(|key| !key.is_empty()),
            }
        });
        if let Some((name, value)) = key.map(|key| self.credential(key)) {
            places.iter().for_each(|name| drop(headers.remove(name)));
            headers.extend(value.parse::<HeaderValue>().ok().map(|value| (name, value)));
        }
        headers
    }
}
