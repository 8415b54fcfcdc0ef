//! A host's addresses, kept fresh without making calls wait.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const REFRESH_AFTER: Duration = Duration::from_secs(5);

pub type Addresses = Arc<[SocketAddr]>;

/// The system's resolver is used, so `/etc/hosts`, search domains and its cache all apply.
pub enum Host {
    Literal(Addresses),
    Named(Arc<Name>),
    Seated(Arc<Seat>),
}

/// A place in a discovered pool. It keeps its last address when that leaves, for calls that are already on their way.
#[derive(Default)]
pub struct Seat(Mutex<Option<(Addresses, Arc<str>)>>);

impl Seat {
    pub fn address(&self) -> Option<SocketAddr> {
        self.addresses()?.first().copied()
    }

    pub fn give_to(&self, address: SocketAddr, label: Arc<str>) {
        *self.0.lock() = Some(([address].into(), label));
    }

    pub(super) fn label(&self) -> Option<Arc<str>> {
        self.0.lock().as_ref().map(|(_, label)| label.clone())
    }

    fn addresses(&self) -> Option<Addresses> {
        self.0.lock().as_ref().map(|(addresses, _)| addresses.clone())
    }
}

pub struct Name {
    host: String,
    port: u16,
    /// The last good answer, and when a look-up was last begun.
    known: Mutex<Option<(Addresses, Instant)>>,
}

impl Host {
    pub fn new(host: &str, port: u16) -> Self {
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => Self::Literal([SocketAddr::new(ip, port)].into()),
            Err(_) => Self::Named(Arc::new(Name { host: host.into(), port, known: Mutex::default() })),
        }
    }

    /// The last good answer, if there is one. When it is old, a new look-up starts in the background.
    pub fn known(&self) -> Option<Addresses> {
        let name = match self {
            Self::Literal(addresses) => return Some(addresses.clone()),
            Self::Seated(seat) => return seat.addresses(),
            Self::Named(name) => name,
        };
        let mut known = name.known.lock();
        let (addresses, asked_at) = known.as_mut()?;
        if asked_at.elapsed() >= REFRESH_AFTER {
            *asked_at = Instant::now();
            let name = name.clone();
            tokio::spawn(async move {
                if let Err(error) = name.look_up().await {
                    log::warn!("cannot resolve {}, so its last addresses stay in use: {error}", name.host);
                }
            });
        }
        Some(addresses.clone())
    }

    /// Asks the resolver now.
    pub async fn look_up(&self) -> io::Result<Addresses> {
        match self {
            Self::Literal(addresses) => Ok(addresses.clone()),
            Self::Seated(seat) => Ok(seat.addresses().unwrap_or_default()),
            Self::Named(name) => name.look_up().await,
        }
    }
}

impl Name {
    async fn look_up(&self) -> io::Result<Addresses> {
        let addresses: Addresses = tokio::net::lookup_host((self.host.as_str(), self.port)).await?.collect();
        *self.known.lock() = Some((addresses.clone(), Instant::now()));
        Ok(addresses)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_old_answer_is_served_while_a_new_one_is_fetched() {
        let old: Addresses = [SocketAddr::from(([127, 0, 0, 9], 80))].into();
        let known = Mutex::new(Some((old.clone(), Instant::now() - REFRESH_AFTER)));
        let host = Host::Named(Arc::new(Name { host: "localhost".into(), port: 80, known }));
        assert_eq!(host.known(), Some(old.clone()));
        let changed = async {
            while host.known().as_ref() == Some(&old) {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), changed).await.unwrap();
        assert!(host.known().unwrap().contains(&SocketAddr::from(([127, 0, 0, 1], 80))));
    }
}
