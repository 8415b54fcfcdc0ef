//! `jwt`: the issuers whose tokens stand in for keys.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::{Host, Url};

use super::{Config, ConfigError, FilePath, Interval, List, Located, Shape, suggest};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JwtConfig {
    pub issuer: Located<String>,
    /// A token must name one of these.
    pub audience: List<String>,
    pub jwks: Located<JwksSource>,
    /// Lets `jwks` be a plain HTTP URL beyond loopback.
    #[serde(default)]
    pub allow_http: bool,
    #[serde(default = "default_tenant_claim")]
    pub tenant_claim: String,
    #[serde(default = "default_user_claim")]
    pub user_claim: String,
    /// The tenants that this issuer may name. All, when absent.
    pub tenants: Option<List<Located<String>>>,
    /// Allowed for the difference between the issuer's clock and ours.
    #[serde(default = "default_leeway")]
    pub leeway: Interval,
    /// How often the keys are read again.
    #[serde(default = "default_refresh")]
    pub refresh: Interval,
}

fn default_tenant_claim() -> String {
    "tenant".into()
}

fn default_user_claim() -> String {
    "sub".into()
}

fn default_leeway() -> Interval {
    Interval::seconds(30)
}

fn default_refresh() -> Interval {
    Interval::seconds(300)
}

/// A URL, or `{ file: PATH }`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JwksSource {
    Url(Url),
    File(std::path::PathBuf),
}

impl<'de> Deserialize<'de> for JwksSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct InFile {
            file: FilePath,
        }
        if let Shape::Map = Shape::here() {
            return Ok(Self::File(InFile::deserialize(deserializer)?.file.0));
        }
        let url = Url::parse(&String::deserialize(deserializer)?).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https")).map(Self::Url).ok_or_else(|| {
            Error::custom("this is not an http or https URL. Give the issuer's `jwks_uri`, or `{ file: PATH }`.")
        })
    }
}

impl JwksSource {
    /// Whether somebody on the network could answer with keys of their own.
    fn is_exposed(&self) -> bool {
        let Self::Url(url) = self else { return false };
        let on_this_host = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        url.scheme() == "http" && !on_this_host
    }
}

impl Config {
    pub(super) fn check_jwt(&self) -> Result<(), ConfigError> {
        for (position, jwt) in self.jwt.iter().enumerate() {
            let refuse = |message| Err(jwt.issuer.place.error(message));
            if self.tenants.is_empty() {
                return refuse("a token must name a tenant, and there is none. Add `tenants`.");
            }
            if jwt.issuer.is_empty() || jwt.audience.is_empty() || jwt.audience.iter().any(String::is_empty) {
                return refuse("`issuer` and `audience` cannot be empty. Give the values of `iss` and `aud`.");
            }
            if self.jwt.iter().take(position).any(|earlier| earlier.issuer.value == jwt.issuer.value) {
                return refuse("this issuer is listed twice. Keep one entry, and list its audiences there.");
            }
            if jwt.refresh.0 < Interval::seconds(1).0 {
                return refuse("`refresh` is under a second. Give a time such as 5m.");
            }
            if jwt.jwks.is_exposed() && !jwt.allow_http {
                return Err(jwt.jwks.place.error(
                    "whoever can change plain HTTP on its way could sign in as any tenant. Use https, or set `allow_http: true`.",
                ));
            }
            let mut named = jwt.tenants.iter().flat_map(|names| names.iter());
            if let Some(name) = named.find(|name| !self.tenants.contains_key(&name.value)) {
                let advice = suggest(name, self.tenants.keys().map(String::as_str));
                return Err(name.place.error(format!("there is no tenant `{}`. {advice}", name.value)));
            }
        }
        Ok(())
    }
}
