//! What web pages may do.

use std::net::IpAddr;

use http::header::{self, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use wildmatch::WildMatch;

use crate::config::{Config, Mode};
use crate::wire::ApiError;

pub struct BrowserPolicy {
    origins: Vec<WildMatch>,
    /// With a provider key and no tenants, being able to connect is the only credential, and a browser can.
    keyless: bool,
    loopback_only: bool,
}

impl BrowserPolicy {
    pub fn new(config: &Config) -> Self {
        let origins = config.cors.iter().flat_map(|cors| cors.origins.iter());
        Self {
            origins: origins.map(|origin| WildMatch::new(&origin.trim_end_matches('/').to_ascii_lowercase())).collect(),
            keyless: config.mode() == Mode::Anonymous,
            loopback_only: !config.anonymous,
        }
    }

    /// The request's origin, if `cors` allows it.
    pub fn allowed_origin(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        if self.origins.is_empty() {
            return None;
        }
        let origin = headers.get(ORIGIN)?;
        let text = origin.to_str().ok()?;
        self.origins.iter().any(|glob| glob.matches(text)).then(|| origin.clone())
    }

    /// Keeps pages from spending a provider key: by `Origin`, and by `Host` for a page whose own name has been
    /// pointed at loopback.
    pub fn check(&self, uri: &Uri, headers: &HeaderMap) -> Result<(), ApiError> {
        if !self.keyless {
            return Ok(());
        }
        let refuse = |code, message| Err(ApiError::new(StatusCode::FORBIDDEN, code, message));
        let from_a_page =
            headers.contains_key(ORIGIN) || headers.get("sec-fetch-site").is_some_and(|site| site != "none");
        if from_a_page && self.allowed_origin(headers).is_none() {
            return refuse(
                "origin_not_allowed",
                "Web pages may not use this gateway. List the page under `cors.origins`, or add `tenants`.",
            );
        }
        let host = uri.authority().cloned().or_else(|| Authority::try_from(headers.get(HOST)?.as_bytes()).ok());
        if self.loopback_only && !host.is_some_and(|host| is_loopback(host.host())) {
            return refuse(
                "host_not_allowed",
                "This gateway answers only as localhost. Call it by that name, add `tenants`, or set `anonymous: true`.",
            );
        }
        Ok(())
    }

    /// The headers that answer this request, if it is a preflight.
    pub fn preflight(method: &Method, request: &HeaderMap) -> Option<HeaderMap> {
        if method != Method::OPTIONS {
            return None;
        }
        let mut headers = HeaderMap::new();
        headers
            .insert(header::ACCESS_CONTROL_ALLOW_METHODS, request.get(header::ACCESS_CONTROL_REQUEST_METHOD)?.clone());
        headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
        if let Some(wanted) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
            headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
        }
        Some(headers)
    }

    /// Lets a page from `origin` read a response.
    pub fn grant(origin: HeaderValue, response: &mut HeaderMap) {
        response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        response.append(header::VARY, HeaderValue::from_static("origin"));
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
