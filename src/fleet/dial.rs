//! Finds the Redis that takes writes: one server, the master that the sentinels name, or a cluster.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionInfo, IntoConnectionInfo, RedisError, RedisResult,
    TlsCertificates, TlsMode, Value,
};

use crate::config::{ConfigError, FilePath, RedisConfig, RedisUrl, SentinelConfig, Topology, read_text};

/// A connection takes several round trips, and perhaps a handshake, where a command takes one.
const CONNECT_FACTOR: u32 = 4;

pub struct Dialer {
    way: Way,
    within: Duration,
}

enum Way {
    Single(Box<Client>),
    /// One for each sentinel, since each may have credentials of its own, and any may hang.
    Sentinel(Vec<Box<dyn Fn() -> RedisResult<SentinelClient> + Send + Sync>>),
    Cluster(Box<ClusterClient>),
}

#[derive(Clone)]
pub enum Connection {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Dialer {
    /// Reads the certificates, and opens no connection.
    pub fn new(config: &RedisConfig) -> Result<Self, ConfigError> {
        let way = Way::new(config, certificates(config)?).map_err(|error| {
            config.place.error(format!("these Redis settings cannot be used: {error}. Check them."))
        })?;
        Ok(Self { way, within: config.timeout * CONNECT_FACTOR })
    }

    pub async fn connect(&self) -> RedisResult<Connection> {
        let settings = &AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connecting = async {
            Ok(match &self.way {
                Way::Single(client) => {
                    Connection::Node(client.get_multiplexed_async_connection_with_config(settings).await?)
                }
                Way::Sentinel(sentinels) => {
                    let asking = sentinels.iter().map(|sentinel| {
                        Box::pin(async move { sentinel()?.get_async_connection_with_config(settings).await })
                    });
                    Connection::Node(futures_util::future::select_ok(asking).await?.0)
                }
                Way::Cluster(client) => Connection::Cluster(client.get_async_connection().await?),
            })
        };
        within(self.within, connecting).await
    }
}

impl Way {
    fn new(config: &RedisConfig, certificates: Option<TlsCertificates>) -> RedisResult<Self> {
        Ok(match &config.topology {
            Topology::Single(url) => Self::Single(Box::new(match certificates {
                Some(certificates) => Client::build_with_tls(node(config, url)?, certificates)?,
                None => Client::open(node(config, url)?)?,
            })),
            Topology::Sentinel(sentinel) => {
                let each =
                    sentinel.urls.iter().map(|url| through_sentinel(config, sentinel, url, certificates.clone()));
                Self::Sentinel(each.collect::<RedisResult<_>>()?)
            }
            Topology::Cluster(urls) => {
                let nodes = urls.iter().map(|url| node(config, url)).collect::<RedisResult<Vec<_>>>()?;
                let mut builder = ClusterClient::builder(nodes).connection_timeout(config.timeout * 2);
                if let Some(certificates) = certificates {
                    builder = builder.certs(certificates);
                }
                Self::Cluster(Box::new(builder.build()?))
            }
        })
    }
}

impl Connection {
    pub async fn send(mut self, command: &Cmd) -> RedisResult<Value> {
        match &mut self {
            Self::Node(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
        }
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    let late = |_| RedisError::from(std::io::Error::new(std::io::ErrorKind::TimedOut, "it did not answer in time"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

fn node(config: &RedisConfig, url: &RedisUrl) -> RedisResult<ConnectionInfo> {
    let node = url.expose().into_connection_info()?;
    let mut settings = node.redis_settings().clone();
    if let Some(username) = &config.username {
        settings = settings.set_username(username);
    }
    if let Some(password) = &config.password {
        settings = settings.set_password(password.expose());
    }
    let tcp = node.tcp_settings().clone().set_nodelay(true);
    Ok(node.set_redis_settings(settings).set_tcp_settings(tcp))
}

fn through_sentinel(
    config: &RedisConfig,
    SentinelConfig { master, database, .. }: &SentinelConfig,
    url: &RedisUrl,
    certificates: Option<TlsCertificates>,
) -> RedisResult<Box<dyn Fn() -> RedisResult<SentinelClient> + Send + Sync>> {
    let sentinel = url.expose().into_connection_info()?;
    let (master, database, tls) = (master.clone(), *database, url.is_tls());
    let (username, password) = (config.username.clone(), config.password.clone());
    let build = move || {
        let mut builder = SentinelClientBuilder::new([sentinel.addr().clone()], &master, SentinelServerType::Master)?
            .set_client_to_redis_db(database.into())
            .set_client_to_redis_tcp_settings(sentinel.tcp_settings().clone().set_nodelay(true));
        if tls {
            builder = builder.set_client_to_redis_tls_mode(TlsMode::Secure);
        }
        if let Some(certificates) = &certificates {
            builder = builder.set_client_to_redis_certificates(certificates.clone());
            builder = builder.set_client_to_sentinel_certificates(certificates.clone());
        }
        if let Some(username) = &username {
            builder = builder.set_client_to_redis_username(username);
        }
        if let Some(password) = &password {
            builder = builder.set_client_to_redis_password(password.expose());
        }
        if let Some(username) = sentinel.redis_settings().username() {
            builder = builder.set_client_to_sentinel_username(username);
        }
        if let Some(password) = sentinel.redis_settings().password() {
            builder = builder.set_client_to_sentinel_password(password);
        }
        builder.build()
    };
    build()?;
    Ok(Box::new(build))
}

fn certificates(config: &RedisConfig) -> Result<Option<TlsCertificates>, ConfigError> {
    let read = |FilePath(path): &FilePath| match read_text(path) {
        Ok(pem) if pem.contains("-----BEGIN") => Ok(pem.into_bytes()),
        Ok(_) => Err(config.place.error(format!("{} is not in PEM format. Convert it.", path.display()))),
        Err(error) => Err(config.place.error(format!("cannot read {}: {error}", path.display()))),
    };
    let root_cert = config.ca.as_ref().map(read).transpose()?;
    let client_tls = match &config.identity {
        Some((certificate, key)) => Some(ClientTlsConfig { client_cert: read(certificate)?, client_key: read(key)? }),
        None => None,
    };
    Ok((root_cert.is_some() || client_tls.is_some()).then_some(TlsCertificates { client_tls, root_cert }))
}
