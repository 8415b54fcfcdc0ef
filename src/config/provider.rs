//! `providers`: where calls can go.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU32;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::{FilePath, Header, Interval, List, Located, Place, RateLimits, Secret, Switch};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProviderConfig {
    pub kind: ProviderKind,
    /// One base URL for each instance.
    pub url: List<ProviderUrl>,
    pub key: Option<Secret>,
    /// Sent with every call.
    pub headers: HashMap<Header, Secret>,
    /// Client headers to pass on, beyond the built-in list.
    pub pass_headers: List<Header>,
    /// Trusted in place of the system's roots.
    pub ca: Option<Located<FilePath>>,
    pub http: HttpVersion,
    /// Takes the place of `HTTPS_PROXY`.
    pub proxy: Option<Located<Secret>>,
    pub concurrency: Option<NonZeroU32>,
    pub limits: RateLimits,
    pub ejection: Switch<Ejection>,
    #[serde(skip)]
    pub place: Place,
}

impl ProviderConfig {
    /// Every credential that calls carry: the key, and any in a header or in a URL.
    pub fn credentials(&self) -> impl Iterator<Item = String> {
        let headers =
            self.headers.iter().filter(|(name, _)| names_a_credential(name.0.as_str())).map(|(_, value)| value);
        let stated = self.key.iter().chain(headers).map(|secret| secret.expose().to_owned());
        stated.chain(self.url.iter().flat_map(ProviderUrl::credentials))
    }

    pub fn all_limits(&self) -> RateLimits {
        RateLimits { concurrency: self.concurrency.or(self.limits.concurrency), ..self.limits }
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
pub enum ProviderKind {
    #[default]
    OpenAi,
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
