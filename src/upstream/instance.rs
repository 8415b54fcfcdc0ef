//! One base URL of a provider, with its idle connections.
//!
//! HTTP/1 connections wait in a plain list. Pingora's pool spawns a task for each release and makes a system call for
//! each reuse, which together cost a third of a small request.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use http::HeaderValue;
use parking_lot::Mutex;
use pingora_core::protocols::Stream;
use pingora_core::protocols::http::client::HttpSession;
use pingora_core::protocols::http::v1::client::HttpSession as Http1Session;
use tokio::io::AsyncReadExt;
use url::Position;

use super::dial::{CONNECTOR, Dialer};
use super::dns::{Addresses, Host, Seat};
use crate::config::{ConfigError, ProviderConfig, ProviderUrl};

const MAX_IDLE: usize = 1024;
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

pub struct Instance {
    /// The base URL without credentials.
    pub label: Arc<str>,
    pub(super) host: HeaderValue,
    /// From a user and password in the URL.
    pub(super) basic_auth: Option<HeaderValue>,
    pub(super) dialer: Dialer,
    base_path: String,
    query: Option<String>,
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    stream: Stream,
    address: SocketAddr,
    since: Instant,
}

impl Idle {
    /// An idle connection that has anything to read has been closed. Tokio knows without asking the kernel.
    fn is_usable(&mut self, now: Instant) -> bool {
        now - self.since < IDLE_TIMEOUT && self.stream.read(&mut [0]).now_or_never().is_none()
    }
}

impl Instance {
    pub fn new(url: &ProviderUrl, config: &ProviderConfig) -> Result<Self, ConfigError> {
        let parts = url.expose();
        let header = |text: &str| {
            HeaderValue::from_str(text)
                .map_err(|_| config.place.error("this provider's URL is not valid. Check its host."))
        };
        let basic_auth = url.user_and_password().map(|pair| header(&format!("Basic {}", BASE64_STANDARD.encode(pair))));
        Ok(Self {
            label: url.to_string().into(),
            host: header(&parts[Position::BeforeHost..Position::AfterPort])?,
            basic_auth: basic_auth.transpose()?,
            dialer: Dialer::new(parts, config)?,
            base_path: parts.path().trim_end_matches('/').into(),
            query: parts.query().map(Into::into),
            idle: Mutex::default(),
        })
    }

    /// A copy that reaches whichever of the host's addresses has the seat. `None` behind a proxy.
    pub fn seated(&self, seat: Arc<Seat>) -> Option<Self> {
        Some(Self {
            label: self.label.clone(),
            host: self.host.clone(),
            basic_auth: self.basic_auth.clone(),
            dialer: self.dialer.seated(seat)?,
            base_path: self.base_path.clone(),
            query: self.query.clone(),
            idle: Mutex::default(),
        })
    }

    /// As the base URL names them.
    pub fn host_and_port(&self) -> (&str, u16) {
        let host = self.host.to_str().unwrap_or_default();
        let stated = host.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
        let (name, port) = stated.unwrap_or((host, if self.label.starts_with("https:") { 443 } else { 80 }));
        (name.trim_matches(['[', ']']), port)
    }

    pub fn seat(&self) -> Option<&Seat> {
        match &self.dialer.next_hop {
            Host::Seated(seat) => Some(seat),
            _ => None,
        }
    }

    /// The label, with the address if it was discovered.
    pub fn name(&self) -> Arc<str> {
        self.seat().and_then(Seat::label).unwrap_or_else(|| self.label.clone())
    }

    /// Asks the resolver now.
    pub async fn look_up(&self) -> std::io::Result<Addresses> {
        self.dialer.next_hop.look_up().await
    }

    /// The path and query for `suffix`, which is below the base URL.
    pub fn target(&self, suffix: &str, client_query: Option<&str>) -> String {
        self.with_query([&self.base_path, suffix].concat(), client_query)
    }

    /// The same for a path as a client sent it: its `/v1` stands for the base URL, and other paths are beside that.
    pub fn target_for_client_path(&self, path: &str, client_query: Option<&str>) -> String {
        match path.strip_prefix("/v1").filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(suffix) => self.target(suffix, client_query),
            None => self.with_query(
                [self.base_path.strip_suffix("/v1").unwrap_or(&self.base_path), path].concat(),
                client_query,
            ),
        }
    }

    fn with_query(&self, mut target: String, client_query: Option<&str>) -> String {
        let name = |pair: &'_ str| pair.split('=').next().unwrap_or_default().to_owned();
        let own = || self.query.iter().flat_map(|query| query.split('&'));
        let clients = client_query.into_iter().flat_map(|query| query.split('&'));
        for (position, pair) in
            own().chain(clients.filter(|pair| own().all(|ours| name(ours) != name(pair)))).enumerate()
        {
            target.extend([if position == 0 { "?" } else { "&" }, pair]);
        }
        if target.starts_with('/') { target } else { format!("/{target}") }
    }

    /// An idle HTTP/1 connection to an address that the host still has.
    pub(super) fn idle_http1(&self) -> Option<(HttpSession, SocketAddr)> {
        let (addresses, now) = (self.dialer.next_hop.known()?, Instant::now());
        loop {
            let mut idle = self.idle.lock().pop()?;
            if addresses.contains(&idle.address) && idle.is_usable(now) {
                return Some((HttpSession::H1(Http1Session::new(idle.stream)), idle.address));
            }
        }
    }

    pub(super) async fn pooled_http2(&self) -> Option<(HttpSession, SocketAddr)> {
        for &address in self.dialer.next_hop.known()?.iter() {
            if let Ok(Some(session)) = CONNECTOR.reused_http_session(&self.dialer.peer(address)).await {
                return Some((HttpSession::H2(session), address));
            }
        }
        None
    }

    /// Keeps the connection if it can carry another request. An unfinished exchange is cancelled.
    pub(super) fn release(&self, session: HttpSession, address: SocketAddr, request_sent: bool) {
        match session {
            HttpSession::H1(mut session) if request_sent => {
                session.respect_keepalive();
                let Some(Some(stream)) = session.reuse().now_or_never() else { return };
                let mut idle = self.idle.lock();
                if idle.len() < MAX_IDLE {
                    idle.push(Idle { stream, address, since: Instant::now() });
                }
            }
            HttpSession::H2(session) => {
                CONNECTOR.release_http_session(session, &self.dialer.peer(address), Some(IDLE_TIMEOUT))
            }
            _ => {}
        }
    }

    /// Closes idle connections that are old, or that the provider has closed.
    pub fn sweep(&self) {
        let now = Instant::now();
        self.idle.lock().retain_mut(|idle| idle.is_usable(now));
    }
}
