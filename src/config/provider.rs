//! `providers`: where calls can go.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU32;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::{
    Api, AwsCredentials, Concurrency, Discover, FilePath, Header, Headroom, HealthCheck, Interval, List, Located,
    Place, ProviderKind, RateLimits, Secret, Switch,
};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProviderConfig {
    /// As written. [`Self::kind`] gives the one in effect.
    pub kind: Option<ProviderKind>,
    /// One base URL for each instance.
    pub url: List<ProviderUrl>,
    pub key: Option<Secret>,
    /// Set if the provider has only one of OpenAI's two.
    pub api: Option<Api>,
    /// The name of a known server's quirks. Without it, the URL's host decides.
    pub quirks: Option<Located<String>>,
    /// Chooses Azure's classic API.
    pub api_version: Option<String>,
    pub region: Option<String>,
    pub aws: Option<AwsCredentials>,
    /// For Claude, which needs a limit even when the client set none.
    pub default_max_tokens: Option<NonZeroU32>,
    /// Sent with every call.
    pub headers: HashMap<Header, Secret>,
    /// Client headers to pass on, beyond the built-in list.
    pub pass_headers: List<Header>,
    /// Trusted in place of the system's roots.
    pub ca: Option<Located<FilePath>>,
    pub http: HttpVersion,
    /// Takes the place of `HTTPS_PROXY`.
    pub proxy: Option<Located<Secret>>,
    pub concurrency: Option<Concurrency>,
    pub limits: RateLimits,
    pub ejection: Switch<Ejection>,
    #[serde(deserialize_with = "super::discovery::opt_in")]
    pub discover: Option<Discover>,
    #[serde(deserialize_with = "super::discovery::opt_in")]
    pub health_check: Option<HealthCheck>,
    /// How long a new instance takes to reach its full share.
    pub slow_start: Option<Interval>,
    pub headroom: Headroom,
    #[serde(skip)]
    pub place: Place,
}

impl ProviderConfig {
    /// Every credential that calls carry: the key, and any in a header or in a URL.
    pub fn credentials(&self) -> impl Iterator<Item = String> {
        let headers =
            self.headers.iter().filter(|(name, _)| names_a_credential(name.0.as_str())).map(|(_, value)| value);
        let aws = self
            .aws
            .iter()
            .flat_map(|aws| [&aws.access_key_id, &aws.secret_access_key].into_iter().chain(&aws.session_token));
        let stated = self.key.iter().chain(headers).chain(aws).map(|secret| secret.expose().to_owned());
        stated.chain(self.url.iter().flat_map(ProviderUrl::credentials))
    }

    pub fn all_limits(&self) -> RateLimits {
        RateLimits { concurrency: self.concurrency.map(|window| window.max).or(self.limits.concurrency), ..self.limits }
    }

    pub fn has_credential(&self) -> bool {
        self.credentials().next().is_some()
    }
}

fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name == "code" || ["auth", "key", "token", "secret", "sig", "pass", "cookie"].iter().any(|part| name.contains(part))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HttpVersion {
    #[default]
    Http1,
    Http2,
    /// HTTP/2 where TLS negotiates it.
    Auto,
}

/// When an instance that keeps failing is taken out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Ejection {
    /// Failures in a row.
    pub after: NonZeroU32,
    #[serde(rename = "for")]
    pub pause: Interval,
}

impl Default for Ejection {
    fn default() -> Self {
        Self { after: NonZeroU32::MIN.saturating_add(4), pause: Interval::seconds(10) }
    }
}

/// A base URL. It may hold a credential, so it shows itself without user, password and query.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct ProviderUrl(Url);

impl ProviderUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }

    /// Adds the version path that a vendor's bare host lacks.
    pub(super) fn complete(&mut self, kind: ProviderKind, api_version: Option<&str>) {
        let has_version = |url: &Url| url.query_pairs().any(|(name, _)| name == "api-version");
        if let Some(version) = api_version.filter(|_| !has_version(&self.0)) {
            self.0.query_pairs_mut().append_pair("api-version", version);
        }
        let path = match (kind, self.0.path().trim_end_matches('/')) {
            (ProviderKind::Anthropic, "") => "/v1",
            (ProviderKind::Gemini, "") => "/v1beta",
            (ProviderKind::Azure, "" | "/openai") if has_version(&self.0) => "/openai",
            (ProviderKind::Azure, "" | "/openai") => "/openai/v1",
            _ => return,
        };
        self.0.set_path(path);
    }

    pub fn names_a_deployment(&self) -> bool {
        self.0.path().contains("/deployments/")
    }

    /// Whether, at Azure, the path chooses the model.
    pub fn is_classic_azure(&self) -> bool {
        self.names_a_deployment() || self.0.path().trim_end_matches('/').ends_with("/openai")
    }

    /// `user:password`, for basic authentication.
    pub fn user_and_password(&self) -> Option<String> {
        let written = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
        (written != ":").then(|| percent_decode_str(&written).decode_utf8_lossy().into_owned())
    }

    /// Each as it is written, and decoded.
    fn credentials(&self) -> Vec<String> {
        let pairs = self.0.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let in_query = pairs.filter(|(name, _)| names_a_credential(name)).map(|(_, value)| value);
        let written =
            in_query.chain([self.0.password().unwrap_or(self.0.username())]).filter(|value| !value.is_empty());
        written
            .flat_map(|value| [value.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned()])
            .collect()
    }
}

impl TryFrom<String> for ProviderUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
        let url = url.ok_or("this is not an http or https URL. Write one such as https://api.openai.com/v1")?;
        if ["/v1/messages", "/v1/responses"].iter().any(|end| url.path().trim_end_matches('/').ends_with(end)) {
            return Err("this is an endpoint's URL. Give the base URL, which ends in /v1.");
        }
        if url.path().trim_end_matches('/').ends_with("/chat/completions") {
            return Err("this is an endpoint's URL. Give the base URL: remove /chat/completions from its end.");
        }
        Ok(Self(url))
    }
}

impl fmt::Display for ProviderUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.0.origin().ascii_serialization(), self.0.path().trim_end_matches('/'))
    }
}

impl fmt::Debug for ProviderUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
