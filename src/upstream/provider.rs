//! A provider as compiled from the configuration: its instances, its headers and its secrets.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use memchr::memmem;
use parking_lot::RwLock;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::headers::{is_fit_for_client, is_harmless_from_client, is_per_hop};
use super::vendor::{ANTHROPIC_VERSION, DEFAULT_ANTHROPIC_VERSION, Vendor};
use super::{Failure, Instance, RequestHead};
use crate::config::{Config, ConfigError, Mode, ProviderConfig, ProviderKind, Size};
use crate::wire::fault::ProviderError;

/// Replacing anything shorter would garble ordinary words, and such a key is no secret.
const SHORTEST_SECRET: usize = 6;
const MAX_REMEMBERED_MODELS: usize = 1024;

pub struct Provider {
    pub name: Arc<str>,
    /// The name, as a header value.
    pub name_header: HeaderValue,
    pub instances: Vec<Arc<Instance>>,
    pub vendor: Vendor,
    pub(super) mode: Mode,
    pub(super) max_answer: Size,
    /// The key and the configured headers.
    own_headers: HeaderMap,
    pass_headers: Vec<HeaderName>,
    secrets: Vec<memmem::Finder<'static>>,
    /// Models for which the provider has refused `stream_options`.
    without_usage_option: RwLock<HashSet<Box<str>>>,
}

impl Provider {
    pub fn new(name: &str, provider: &ProviderConfig, config: &Config, mode: Mode) -> Result<Self, ConfigError> {
        let value = |text: &str| {
            HeaderValue::from_str(text)
                .map_err(|_| provider.place.error("a value here cannot go in a header. Use plain ASCII."))
        };
        let (vendor, mut own_headers) = (Vendor::new(provider)?, HeaderMap::new());
        if let Some((header, text)) = provider.key.as_ref().map(|key| vendor.credential(key.expose())) {
            own_headers.insert(header, value(&text)?);
        }
        for (header, text) in &provider.headers {
            if is_per_hop(&header.0, &HeaderMap::new()) && !header.0.as_str().starts_with("x-tokenweir-") {
                return Err(provider
                    .place
                    .error(format!("the gateway sets `{}` itself. Remove it from `headers`.", header.0)));
            }
            own_headers.insert(header.0.clone(), value(text.expose())?);
        }
        let bare = |credential: String| credential.rsplit(' ').next().unwrap_or_default().to_owned();
        let secrets = provider.credentials().map(bare).filter(|secret| secret.len() >= SHORTEST_SECRET);
        // Some JSON writers escape slashes.
        let secrets = secrets
            .flat_map(|secret| [secret.contains('/').then(|| secret.replace('/', "\\/")), Some(secret)])
            .flatten();
        Ok(Self {
            name: name.into(),
            name_header: value(&utf8_percent_encode(name, CONTROLS).to_string())?,
            instances: provider
                .url
                .iter()
                .map(|url| Instance::new(url, provider).map(Arc::new))
                .collect::<Result<_, _>>()?,
            vendor,
            mode,
            max_answer: config.max_answer,
            own_headers,
            pass_headers: provider.pass_headers.iter().map(|header| header.0.clone()).collect(),
            secrets: secrets.map(|secret| memmem::Finder::new(&secret).into_owned()).collect(),
            without_usage_option: RwLock::default(),
        })
    }

    /// A request's head: the gateway's `fixed` headers, the provider's own, and those of the client's that may go on.
    pub fn head<'a>(
        &'a self,
        instance: &'a Instance,
        (method, target): (Method, String),
        client: &'a HeaderMap,
        fixed: &'a [(HeaderName, Option<HeaderValue>)],
    ) -> RequestHead<'a> {
        static BASIC: HeaderName = AUTHORIZATION;
        let mut head = RequestHead { method, target, headers: self.own_headers.iter().collect() };
        let basic = instance.basic_auth.as_ref().filter(|_| !self.own_headers.contains_key(&BASIC));
        head.headers.extend(basic.map(|value| (&BASIC, value)));
        let unset = fixed.iter().filter(|(name, _)| !self.own_headers.contains_key(name));
        head.headers.extend(unset.filter_map(|(name, value)| Some((name, value.as_ref()?))));
        head.headers.extend(client.iter().filter(|(name, _)| {
            (self.mode == Mode::Forwarding || is_harmless_from_client(name) || self.pass_headers.contains(name))
                && !fixed.iter().any(|(taken, _)| taken == *name)
                && !self.own_headers.contains_key(*name)
                && !is_per_hop(name, client)
        }));
        if self.vendor.kind == ProviderKind::Anthropic
            && head.headers.iter().all(|(name, _)| **name != ANTHROPIC_VERSION)
        {
            head.headers.push((&ANTHROPIC_VERSION, &DEFAULT_ANTHROPIC_VERSION));
        }
        head
    }

    /// The version that [`Self::head`] will name.
    pub(super) fn anthropic_version<'a>(&'a self, client: &'a HeaderMap) -> &'a str {
        let named = self.own_headers.get(&ANTHROPIC_VERSION).or_else(|| client.get(&ANTHROPIC_VERSION));
        let named = named.filter(|_| self.vendor.kind == ProviderKind::Anthropic);
        named.unwrap_or(&DEFAULT_ANTHROPIC_VERSION).to_str().unwrap_or_default()
    }

    /// What wrapped signatures call their issuer. One instance cannot read what another has encrypted.
    pub fn issuer_name<'a>(&'a self, instance: &'a Instance) -> &'a str {
        if self.instances.len() > 1 { &instance.label } else { &self.name }
    }

    /// The response headers that may reach the client.
    pub fn headers_for_client(&self, received: &HeaderMap) -> HeaderMap {
        // With room for those that the gateway adds, which mostly take the place of those that it drops.
        let mut headers = HeaderMap::with_capacity(received.len() + 6);
        for (name, value) in received {
            if !is_per_hop(name, received) && is_fit_for_client(name, self.mode) && !self.has_secret(value.as_bytes()) {
                headers.append(name, value.clone());
            }
        }
        headers
    }

    fn has_secret(&self, bytes: &[u8]) -> bool {
        self.secrets.iter().any(|secret| secret.find(bytes).is_some())
    }

    /// Providers echo keys and URLs in their errors.
    pub fn scrub(&self, mut bytes: Bytes) -> Bytes {
        for secret in &self.secrets {
            let (mut clean, mut copied) = (Vec::new(), 0);
            for at in secret.find_iter(&bytes) {
                clean.extend(bytes[copied..at].iter().chain(b"[redacted]"));
                copied = at + secret.needle().len();
            }
            if copied > 0 {
                clean.extend_from_slice(&bytes[copied..]);
                bytes = clean.into();
            }
        }
        bytes
    }

    /// An error that came inside a success, as the rest of the gateway may see it.
    pub(super) fn reported(&self, error: ProviderError, event: Option<Bytes>) -> Failure {
        let clean = |text: String| String::from_utf8_lossy(&self.scrub(text.into())).into_owned();
        let error = ProviderError { message: clean(error.message), code: error.code.map(clean), ..error };
        Failure::Reported(Box::new(error.with_quirks(self.vendor.quirks)), event)
    }

    pub(super) fn takes_usage_option(&self, model: &str) -> bool {
        self.vendor.quirks.include_usage && !self.without_usage_option.read().contains(model)
    }

    pub(super) fn remember_refusal_of_usage_option(&self, model: &str) {
        let mut models = self.without_usage_option.write();
        if models.len() < MAX_REMEMBERED_MODELS && models.insert(model.into()) {
            log::warn!(
                "provider {:?} refuses stream_options for {model:?}; its streams are metered by estimate unless it reports usage unasked",
                self.name
            );
        }
    }
}
