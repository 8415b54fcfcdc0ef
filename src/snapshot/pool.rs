//! A provider's instances, and their health from before this snapshot.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::config::{ConfigError, ProviderConfig};
use crate::routing::{Health, Memory, ProviderHealth};
use crate::upstream::{self, Instance};

/// With `discover`, each URL's instance is followed by seats for its host's addresses. A fixed number of seats lets
/// a snapshot stay immutable while the addresses change.
pub fn compile(
    provider: &mut upstream::Provider,
    config: &ProviderConfig,
    memory: &Memory,
) -> Result<ProviderHealth, ConfigError> {
    let seats = config.discover.map_or(0, |discover| discover.max_instances.get());
    let behind_proxy =
        || config.place.error("`discover` cannot work through a proxy. Remove `proxy`, or add this host to NO_PROXY.");
    let mut names: Vec<Arc<str>> = Vec::new();
    for by_name in std::mem::take(&mut provider.instances) {
        // Two URLs may differ only in their credentials.
        let name = match names.contains(&by_name.label) {
            true => format!("{} {}", by_name.label, names.len()).into(),
            false => by_name.label.clone(),
        };
        names.push(name.clone());
        provider.instances.push(by_name.clone());
        for number in 0..seats {
            let name = format!("{name} seat {number}");
            let seated = by_name.seated(memory.recall(&[&provider.name, &name])).ok_or_else(behind_proxy)?;
            names.push(name.into());
            provider.instances.push(Arc::new(seated));
        }
    }
    let health = ProviderHealth::new(&provider.name, config, &names, memory);
    for pool in Pool::all(&provider.instances, &health) {
        pool.seats()
            .filter(|(instance, _)| address(instance).is_none())
            .for_each(|(_, health)| health.set_present(false));
        if !pool.seats().any(|(_, health)| health.is_present()) {
            pool.health[0].set_present(true);
        }
    }
    Ok(health)
}

/// One URL's instance, and then its seats. The first takes the calls until the first look-up has answered.
pub struct Pool<'a> {
    instances: &'a [Arc<Instance>],
    health: &'a [Health],
}

impl<'a> Pool<'a> {
    pub fn all(instances: &'a [Arc<Instance>], health: &'a ProviderHealth) -> impl Iterator<Item = Self> {
        let mut rest = &health.instances[..];
        let by_url = instances.chunk_by(|_, next| next.seat().is_some());
        by_url.filter_map(move |instances| Some(Self { instances, health: rest.split_off(..instances.len())? }))
    }

    pub fn by_name(&self) -> &'a Instance {
        &self.instances[0]
    }

    fn seats(&self) -> impl Iterator<Item = (&'a Arc<Instance>, &'a Health)> {
        self.instances.iter().zip(self.health).skip(1)
    }

    /// Makes these addresses the pool's instances. Those that stay keep their seat, and with it their record.
    pub fn update(&self, found: &[SocketAddr], now: Instant) {
        // During a reload, two snapshots share the seats.
        static SEATING: Mutex<()> = Mutex::new(());
        let _only = SEATING.lock();
        // A server with both kinds of address is still one server.
        let has_ipv4 = found.iter().any(SocketAddr::is_ipv4);
        let mut wanted: Vec<_> = found.iter().copied().filter(|address| address.is_ipv4() == has_ipv4).collect();
        wanted.sort();
        wanted.dedup();
        wanted.truncate(self.instances.len() - 1);
        if wanted.is_empty() {
            return;
        }
        let is_wanted = |instance: &Instance| address(instance).is_some_and(|address| wanted.contains(&address));
        let (staying, mut free): (Vec<_>, Vec<_>) =
            self.seats().partition(|(instance, health)| health.is_present() && is_wanted(instance));
        free.sort_by_key(|(_, health)| health.is_present());
        // A slow start only makes sense while others can carry the load.
        let joined = (!staying.is_empty()).then_some(now);
        let mut free = free.into_iter();
        let arriving =
            wanted.iter().filter(|wanted| !staying.iter().any(|(instance, _)| address(instance) == Some(**wanted)));
        for (&address, (instance, health)) in arriving.zip(&mut free) {
            let label: Arc<str> = format!("{} at {}", instance.label, address.ip()).into();
            instance.seat().inspect(|seat| seat.give_to(address, label.clone()));
            health.arrived(&label, joined);
            log::info!("{label} has joined");
        }
        self.health[0].set_present(false);
        for (instance, health) in free.filter(|(_, health)| health.is_present()) {
            health.set_present(false);
            log::info!("{} has left", instance.name());
        }
    }
}

fn address(instance: &Instance) -> Option<SocketAddr> {
    instance.seat()?.address()
}
