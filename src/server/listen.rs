//! Binds ports, and hands them to Pingora. Binding first makes a taken port an error instead of a silent process.

use std::net::TcpListener;
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use pingora_core::apps::ServerApp;
use pingora_core::listeners::tls::TlsSettings;
use pingora_core::listeners::{L4BufferSettings, ListenerConfig};
use pingora_core::server::{Fds, ShutdownWatch};
use pingora_core::services::Service as _;
use pingora_core::services::listening::Service;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::config::{Address, ConfigError, FilePath, Located, TlsConfig, read_text};

/// Lets a header and a usual answer leave in one write. Each connection pays for it, so it is small.
const WRITE_BUFFER: usize = 4096;

pub struct Listener {
    socket: TcpListener,
    address: String,
    tls: Option<TlsSettings>,
}

impl Listener {
    pub fn bind(address: &Located<Address>, tls: Option<&TlsConfig>) -> Result<Self, ConfigError> {
        let tls = tls.map(tls_settings).transpose()?;
        let bind = || {
            let socket = TcpListener::bind(address.0)?;
            socket.set_nonblocking(true)?;
            Ok(Self { address: socket.local_addr()?.to_string(), socket, tls })
        };
        bind().map_err(|error: std::io::Error| {
            address
                .place
                .error(format!("cannot listen on {}: {error}. Stop what uses the port, or choose another.", address.0))
        })
    }

    /// Accepts connections until `stopping` turns true. Returns the URL.
    pub fn serve<A: ServerApp + Send + Sync + 'static>(self, app: A, stopping: ShutdownWatch) -> String {
        let Self { socket, address, tls } = self;
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        // Pingora reads headers and bodies into buffers of their own, so a read buffer would only add a copy.
        let endpoint = ListenerConfig::tcp(&address).l4_buffer(L4BufferSettings::new(0, WRITE_BUFFER));
        let mut service = Service::new(url.clone(), app);
        service.add_listener(match tls {
            Some(tls) => endpoint.tls(tls),
            None => endpoint,
        });
        let mut sockets = Fds::new();
        sockets.add(address, socket.into_raw_fd());
        tokio::spawn(async move { service.start_service(Some(Arc::new(sockets.into())), stopping, 1).await });
        url
    }

    /// Keeps accepting while the public listener drains.
    pub fn serve_until_exit<A: ServerApp + Send + Sync + 'static>(self, app: A) -> String {
        let (never, stopping) = tokio::sync::watch::channel(false);
        tokio::spawn(async move { never.closed().await });
        self.serve(app, stopping)
    }
}

fn tls_settings(config: &TlsConfig) -> Result<TlsSettings, ConfigError> {
    let mut settings = TlsSettings::intermediate("", "").map_err(|error| config.cert.place.error(error))?;
    settings.set_cert_resolver(Arc::new(SingleCertAndKey::from(load_certificate(config)?)));
    settings.enable_h2();
    Ok(settings)
}

pub fn load_certificate(config: &TlsConfig) -> Result<CertifiedKey, ConfigError> {
    let invalid = |file: &Located<FilePath>, problem: &dyn std::fmt::Display| {
        file.place
            .error(format!("cannot use {}: {problem}. Give a PEM certificate chain and its key.", file.0.display()))
    };
    let read = |file: &Located<FilePath>| read_text(&file.0).map_err(|error| invalid(file, &error));
    let chain = CertificateDer::pem_slice_iter(read(&config.cert)?.as_bytes()).collect::<Result<_, _>>();
    let chain = chain.map_err(|error| invalid(&config.cert, &error))?;
    let key =
        PrivateKeyDer::from_pem_slice(read(&config.key)?.as_bytes()).map_err(|error| invalid(&config.key, &error))?;
    CertifiedKey::from_der(chain, key, &crypto_provider()).map_err(|error| invalid(&config.cert, &error))
}

/// The one that Pingora uses.
pub fn crypto_provider() -> CryptoProvider {
    #[expect(deprecated, reason = "Pingora is built on ring, and a process should have one provider")]
    rustls::crypto::ring::default_provider()
}
