//! Binds ports, and hands them to Pingora. Binding first makes a taken port an error instead of a silent process.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use arc_swap::ArcSwap;
use pingora_core::apps::ServerApp;
use pingora_core::listeners::tls::TlsSettings;
use pingora_core::listeners::{L4BufferSettings, ListenerConfig};
use pingora_core::server::{Fds, ShutdownWatch};
use pingora_core::services::Service as _;
use pingora_core::services::listening::Service;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::upgrade::Socket;
use crate::config::{Address, ConfigError, FilePath, Located, TlsConfig, read_text};

/// Lets a header and a usual answer leave in one write. Each connection pays for it, so it is small.
const WRITE_BUFFER: usize = 4096;

pub struct Listener {
    socket: TcpListener,
    /// As the configuration gives it, which may be with port 0.
    wanted: SocketAddr,
}

impl Listener {
    /// Takes the socket from `inherited` if it is there.
    pub fn bind(address: &Located<Address>, inherited: &mut Vec<Socket>) -> Result<Self, ConfigError> {
        let Address(wanted) = address.value;
        let socket = match inherited.iter().position(|(theirs, _)| *theirs == wanted) {
            Some(position) => Ok(inherited.remove(position).1),
            None => TcpListener::bind(wanted),
        };
        socket.and_then(|socket| socket.set_nonblocking(true).map(|()| Self { socket, wanted })).map_err(|error| {
            address
                .place
                .error(format!("cannot listen on {wanted}: {error}. Stop what uses the port, or choose another."))
        })
    }

    /// A second handle, to hand to a successor.
    pub fn share(&self) -> io::Result<Socket> {
        Ok((self.wanted, self.socket.try_clone()?))
    }

    /// Accepts connections until `stopping` turns true. Returns the URL.
    pub fn serve<A: ServerApp + Send + Sync + 'static>(
        self,
        app: A,
        certificate: Option<Arc<Certificate>>,
        stopping: ShutdownWatch,
    ) -> io::Result<String> {
        let address = self.socket.local_addr()?.to_string();
        let url = format!("{}://{address}", if certificate.is_some() { "https" } else { "http" });
        // Pingora reads headers and bodies into buffers of their own, so a read buffer would only add a copy.
        let mut endpoint = ListenerConfig::tcp(&address).l4_buffer(L4BufferSettings::new(0, WRITE_BUFFER));
        if let Some(certificate) = certificate {
            let mut tls = TlsSettings::intermediate("", "").map_err(io::Error::other)?;
            tls.set_cert_resolver(certificate);
            tls.enable_h2();
            endpoint = endpoint.tls(tls);
        }
        let mut service = Service::new(url.clone(), app);
        service.add_listener(endpoint);
        let mut sockets = Fds::new();
        sockets.add(address, self.socket.into_raw_fd());
        tokio::spawn(async move { service.start_service(Some(Arc::new(sockets.into())), stopping, 1).await });
        Ok(url)
    }
}

/// What new TLS connections are shown. A reload replaces it.
#[derive(Debug)]
pub struct Certificate(pub ArcSwap<CertifiedKey>);

impl Certificate {
    pub fn load(config: &TlsConfig) -> Result<Arc<Self>, ConfigError> {
        Ok(Arc::new(Self(ArcSwap::from_pointee(load_certificate(config)?))))
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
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
