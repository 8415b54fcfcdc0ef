//! Opens new connections to one instance: DNS, a proxy, TLS, and the choice of HTTP version.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use pingora_core::connectors::ConnectorOptions;
use pingora_core::connectors::http::v2::Connector;
use pingora_core::protocols::http::client::HttpSession;
use pingora_core::protocols::{ALPN, TcpKeepalive};
use pingora_core::upstreams::peer::{HttpPeer, PeerOptions};
use pingora_core::utils::tls::{WrappedX509, parse_x509};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use super::Failure;
use super::dns::{Addresses, Host, Seat};
use super::failure::describe;
use super::tunnel::Tunnel;
use crate::config::{ConfigError, FilePath, HttpVersion, Located, ProviderConfig, read_text};

/// One for the process: making it reads the system's roots. It also pools HTTP/2 connections.
pub static CONNECTOR: LazyLock<Connector> = LazyLock::new(|| Connector::new(Some(ConnectorOptions::new(1024))));

/// Pingora panics where this fails, so it is tried first.
static SYSTEM_ROOTS: LazyLock<Result<(), String>> = LazyLock::new(|| {
    let mut roots = rustls::RootCertStore::empty();
    pingora_core::tls::load_platform_certs_incl_env_into_store(&mut roots)
        .map_err(|error| error.root_cause().to_string())
});

/// Each stream's window bounds what a slow client can make us buffer.
const H2_STREAM_WINDOW: u32 = 256 << 10;
const H2_STREAMS: u32 = 100;

pub struct Dialer {
    /// The proxy, when there is one.
    pub next_hop: Host,
    tls: bool,
    server_name: String,
    options: PeerOptions,
    /// Pingora's pool ignores the CA and the proxy when it reuses a connection, so each dialer has its own group.
    group: u64,
}

impl Dialer {
    pub fn new(url: &Url, config: &ProviderConfig) -> Result<Self, ConfigError> {
        static GROUPS: AtomicU64 = AtomicU64::new(1);
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let tls = url.scheme() == "https";
        SYSTEM_ROOTS.as_ref().map_err(|problem| {
            config.place.error(format!(
                "cannot read the system's CA certificates: {problem}. Check SSL_CERT_FILE and SSL_CERT_DIR."
            ))
        })?;
        let mut options = PeerOptions::new();
        options.alpn = match config.http {
            HttpVersion::Http2 => ALPN::H2,
            HttpVersion::Auto if tls => ALPN::H2H1,
            _ => ALPN::H1,
        };
        options.max_h2_streams = H2_STREAMS as usize;
        options.h2_stream_window_size = Some(H2_STREAM_WINDOW);
        options.h2_connection_window_size = Some(H2_STREAM_WINDOW * H2_STREAMS);
        options.ca = config.ca.as_ref().map(load_roots).transpose()?;
        // A model can think for longer than a NAT remembers a silent connection.
        let (idle, interval) = (Duration::from_secs(30), Duration::from_secs(15));
        options.tcp_keepalive = Some(TcpKeepalive {
            idle,
            interval,
            count: 4,
            #[cfg(target_os = "linux")]
            user_timeout: Duration::ZERO,
        });

        let authority = format!("{host}:{port}");
        let next_hop = match proxy_for(&authority, tls, config)? {
            None => Host::new(host, port),
            Some((proxy, tunnel)) => {
                options.custom_l4 = Some(Arc::new(tunnel));
                proxy
            }
        };
        let server_name = host.trim_matches(['[', ']']).into();
        Ok(Self { next_hop, tls, server_name, options, group: GROUPS.fetch_add(1, Relaxed) })
    }

    /// The same, to whichever address has the seat. `None` behind a proxy, which resolves names itself.
    pub fn seated(&self, seat: Arc<Seat>) -> Option<Self> {
        self.options.custom_l4.is_none().then(|| Self {
            next_hop: Host::Seated(seat),
            server_name: self.server_name.clone(),
            options: self.options.clone(),
            ..*self
        })
    }

    pub fn may_use_http2(&self) -> bool {
        self.options.alpn != ALPN::H1
    }

    pub fn is_tls(&self) -> bool {
        self.tls
    }

    pub fn peer(&self, address: SocketAddr) -> HttpPeer {
        let mut peer = HttpPeer::new(address, self.tls, self.server_name.clone());
        (peer.options, peer.group_key) = (self.options.clone(), self.group);
        peer
    }

    /// Tries the known addresses. If none answers, the host may have moved, so any new ones are tried as well.
    pub async fn dial(&self, within: Duration, http1_only: bool) -> Result<(HttpSession, SocketAddr), Failure> {
        let dial = async {
            let known = self.next_hop.known().unwrap_or_default();
            let first_try = self.dial_any(&known, within, http1_only).await;
            if first_try.is_ok() {
                return first_try;
            }
            let fresh = match self.next_hop.look_up().await {
                Ok(fresh) => fresh.iter().copied().filter(|address| !known.contains(address)).collect::<Addresses>(),
                Err(error) if known.is_empty() => return Err(error.to_string()),
                Err(_) => Addresses::default(),
            };
            if fresh.is_empty() { first_try } else { self.dial_any(&fresh, within, http1_only).await }
        };
        let result = tokio::time::timeout(within, dial).await;
        result.unwrap_or_else(|_| Err(format!("no connection within {within:?}"))).map_err(Failure::Unreachable)
    }

    async fn dial_any(
        &self,
        addresses: &[SocketAddr],
        within: Duration,
        http1_only: bool,
    ) -> Result<(HttpSession, SocketAddr), String> {
        let mut problem = "its name has no address".to_owned();
        for &address in addresses {
            let mut peer = self.peer(address);
            // An address that drops packets must leave time for the next.
            peer.options.connection_timeout = (addresses.len() > 1).then_some(within / 2);
            if http1_only {
                peer.options.alpn = ALPN::H1;
            }
            match CONNECTOR.new_http_session(&peer).await {
                Ok(session) => return Ok((session, address)),
                Err(error) => problem = describe(&error),
            }
        }
        Err(problem)
    }
}

fn proxy_for(authority: &str, tls: bool, config: &ProviderConfig) -> Result<Option<(Host, Tunnel)>, ConfigError> {
    let place = config.proxy.as_ref().map_or(&config.place, |proxy| &proxy.place);
    let invalid = || {
        place
            .error("the proxy, from `proxy` or HTTPS_PROXY, must be an http:// URL, such as http://proxy.internal:3128")
    };
    let matcher = match &config.proxy {
        Some(proxy) => Matcher::builder().all(proxy.expose()).build_strict().map_err(|_| invalid())?,
        None if tls => Matcher::from_env(),
        None => return Ok(None),
    };
    let Some(proxy) = format!("https://{authority}").parse().ok().and_then(|target| matcher.intercept(&target)) else {
        return Ok(None);
    };
    let host = proxy.uri().host().filter(|_| proxy.uri().scheme_str() == Some("http")).ok_or_else(invalid)?;
    let tunnel = Tunnel { authority: authority.into(), authorization: proxy.basic_auth().cloned() };
    Ok(Some((Host::new(host, proxy.uri().port_u16().unwrap_or(80)), tunnel)))
}

fn load_roots(file: &Located<FilePath>) -> Result<Arc<[WrappedX509]>, ConfigError> {
    let invalid = |problem: String| {
        file.place
            .error(format!("cannot use {} as a CA: {problem}. Give a PEM file of certificates.", file.0.display()))
    };
    let pem = read_text(&file.0).map_err(|error| invalid(error.to_string()))?;
    let mut roots = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        let certificate = certificate.map_err(|error| invalid(error.to_string()))?;
        // Pingora's parser panics on what is not a certificate.
        rustls::RootCertStore::empty().add(certificate.clone()).map_err(|error| invalid(error.to_string()))?;
        roots.push(WrappedX509::new(certificate.to_vec(), parse_x509));
    }
    if roots.is_empty() { Err(invalid("it holds none".into())) } else { Ok(roots.into()) }
}
