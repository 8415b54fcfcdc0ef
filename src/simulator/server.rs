//! The listener, and the handle that observes and stops it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::playback::{self, Body};
use super::socket::{ResetSwitch, Socket};
use super::{Reply, Request};

/// Room for a benchmark that opens thousands of connections at once.
const BACKLOG: u32 = 4096;

#[derive(Clone, Default)]
pub struct Options {
    /// Keeps every request for [`Simulator::requests`], without bound: for tests only.
    pub record: bool,
    /// See [`tls_config`].
    pub tls: Option<ServerConfig>,
}

/// A TLS configuration from a PEM chain and key, offering HTTP/2 and HTTP/1.1 by ALPN.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a simulator does not need")]
pub fn tls_config(chain: &str, key: &str) -> io::Result<ServerConfig> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>().map_err(io::Error::other)?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(io::Error::other)?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(io::Error::other)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// A running fake provider that speaks HTTP/1.1 and HTTP/2. Dropping it closes its port and its connections.
pub struct Simulator {
    address: SocketAddr,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Simulator {
    /// Listens on `address`, whose port may be 0.
    pub async fn start(
        address: impl Into<SocketAddr>,
        behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        Self::start_with(address, Options::default(), behaviour).await
    }

    pub async fn start_with(
        address: impl Into<SocketAddr>,
        options: Options,
        behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let address = address.into();
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let shared = Arc::new(Shared {
            behaviour: Box::new(behaviour),
            tls: options.tls.map(|config| Arc::new(config).into()),
            recorded: options.record.then(Mutex::default),
            counts: watch::Sender::default(),
        });
        Ok(Self {
            address: listener.local_addr()?,
            shared: shared.clone(),
            task: tokio::spawn(accept(listener, shared)),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL, `/v1` included.
    pub fn url(&self) -> String {
        let scheme = if self.shared.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}/v1", self.address)
    }

    /// The requests so far; none unless [`Options::record`] is set.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.recorded.as_ref().map(|recorded| recorded.lock().clone()).unwrap_or_default()
    }

    /// How many requests have arrived.
    pub fn received(&self) -> u64 {
        self.shared.counts.borrow().received
    }

    /// How many replies have been neither finished nor abandoned by the peer.
    pub fn open_exchanges(&self) -> u64 {
        self.shared.counts.borrow().open
    }

    /// Waits until `count` requests have arrived in all.
    pub async fn until_received(&self, count: u64) {
        self.until(|counts| counts.received >= count).await;
    }

    /// Waits until no exchange is open. For a reply that stalls, that means the peer has closed it.
    pub async fn until_idle(&self) {
        self.until(|counts| counts.open == 0).await;
    }

    async fn until(&self, condition: impl FnMut(&Counts) -> bool) {
        // `self` holds the sender, so the channel cannot close.
        let _ = self.shared.counts.subscribe().wait_for(condition).await;
    }

    /// Stops as a killed process would, and returns once the port is closed. The counts stay readable.
    pub async fn kill(&mut self) {
        if !self.task.is_finished() {
            self.task.abort();
            let _ = (&mut self.task).await;
        }
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Shared {
    behaviour: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    tls: Option<TlsAcceptor>,
    recorded: Option<Mutex<Vec<Request>>>,
    counts: watch::Sender<Counts>,
}

#[derive(Default)]
struct Counts {
    received: u64,
    open: u64,
}

/// Counts as an open exchange until it is dropped.
struct Exchange(Arc<Shared>);

impl Exchange {
    fn begin(shared: &Arc<Shared>, request: &mut Request) -> Self {
        shared.counts.send_modify(|counts| {
            request.sequence = counts.received;
            counts.received += 1;
            counts.open += 1;
            if let Some(recorded) = &shared.recorded {
                recorded.lock().push(request.clone());
            }
        });
        Self(shared.clone())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.counts.send_modify(|counts| counts.open -= 1);
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    // Dropping the set, when this task is aborted, ends every connection.
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => drop(connections.spawn(connect(stream, peer, shared.clone()))),
            Err(error) => {
                log::warn!("the simulator could not accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn connect(stream: TcpStream, peer: SocketAddr, shared: Arc<Shared>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let switch = ResetSwitch::default();
    let socket = Socket { stream, switch: switch.clone() };
    let connection = Connection { shared, peer, switch };
    match &connection.shared.tls {
        Some(tls) => connection.serve(tls.accept(socket).await?).await,
        None => connection.serve(socket).await,
    }
}

#[derive(Clone)]
struct Connection {
    shared: Arc<Shared>,
    peer: SocketAddr,
    switch: ResetSwitch,
}

impl Connection {
    async fn serve(&self, io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<()> {
        let connection = self.clone();
        let service = service_fn(move |request| connection.clone().respond(request));
        let builder = auto::Builder::new(TokioExecutor::new());
        builder.serve_connection(TokioIo::new(io), service).await.map_err(io::Error::other)
    }

    async fn respond(self, request: http::Request<Incoming>) -> io::Result<http::Response<Body>> {
        let (head, body) = request.into_parts();
        let mut request = Request {
            sequence: 0,
            peer: self.peer,
            version: head.version,
            method: head.method,
            path: head.uri.path().to_owned(),
            query: head.uri.query().map(str::to_owned),
            headers: head.headers,
            body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
        };
        let exchange = Exchange::begin(&self.shared, &mut request);
        let reply = (self.shared.behaviour)(&request);
        drop(request);
        playback::play(reply, self.switch, exchange).await
    }
}
