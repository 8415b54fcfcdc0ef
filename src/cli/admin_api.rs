//! A client for a running gateway's admin API.

use std::error::Error;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use http::Method;
use url::Url;

use crate::config::{Config, Secret};
use crate::wire::fault::ProviderError;

#[derive(clap::Args)]
#[group(id = "gateway")]
pub struct Arguments {
    /// The gateway's configuration, which gives its admin address and key
    #[arg(short, long, value_name = "FILE", required_unless_present = "admin")]
    config: Option<PathBuf>,
    /// The admin listener, such as http://10.0.0.5:9090. Its key is read from TOKENWEIR_ADMIN_KEY
    #[arg(long, value_name = "URL")]
    admin: Option<Url>,
}

pub struct AdminApi {
    client: reqwest::Client,
    url: Url,
    key: Secret,
}

impl AdminApi {
    pub fn new(arguments: Arguments) -> Result<Self, Box<dyn Error>> {
        let configured = arguments.config.map(|file| Config::load(&file)).transpose()?.and_then(|config| config.admin);
        let url = match (arguments.admin, &configured) {
            (Some(url), _) => url,
            (None, Some(admin)) => {
                let mut address = admin.listen.0;
                if address.ip().is_unspecified() {
                    address.set_ip(Ipv4Addr::LOCALHOST.into());
                }
                format!("http://{address}").parse()?
            }
            (None, None) => return Err("the configuration has no admin listener. Add `admin: { key: ... }`.".into()),
        };
        let written = configured.and_then(|admin| admin.key).filter(|key| !key.expose().starts_with("sha256:"));
        let key = std::env::var("TOKENWEIR_ADMIN_KEY").ok().map(|key| Secret::new(&key)).transpose()?.or(written);
        let key = key.ok_or("the admin key is not known. Set TOKENWEIR_ADMIN_KEY to it.")?;
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(600)).build()?;
        Ok(Self { client, url, key })
    }

    /// `path` is below `/admin/`.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, Option<&str>)],
        body: Option<String>,
    ) -> Result<String, Box<dyn Error>> {
        let mut url = self.url.join(&format!("/admin/{path}"))?;
        url.query_pairs_mut().extend_pairs(query.iter().filter_map(|(name, value)| Some((name, (*value)?))));
        let request = self.client.request(method, url).body(body.unwrap_or_default());
        let response = request.bearer_auth(self.key.expose()).send().await.map_err(|error| {
            format!("cannot reach {} ({}). Start the gateway, or pass --admin.", self.url, error.without_url())
        })?;
        match (response.status(), response.text().await?) {
            (status, text) if status.is_success() => Ok(text),
            (status, text) => Err(ProviderError::from_status(status, text.as_bytes()).message.into()),
        }
    }
}
