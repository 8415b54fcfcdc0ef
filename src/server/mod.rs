//! The process: listeners, the runtime, signals, reload, upgrade and draining.

mod app;
mod body;
mod client;
mod detach;
mod life;
mod listen;
mod passthrough;
mod pressure;
mod protocol;
mod reload;
mod signals;
mod stream;
mod systemd;
mod upgrade;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
pub use life::Server;
pub use listen::{crypto_provider, load_certificate};
use pingora_core::apps::http_app::HttpServer;
use tokio::runtime::Builder;
use tokio::sync::{mpsc, watch};

use crate::admin::Admin;
use crate::cache::Cache;
use crate::call::MemoryBudget;
use crate::config::{Config, ConfigError, Mode};
use crate::fleet::Fleet;
use crate::limits::Queue;
use crate::pipeline::{Membership, Pipeline, Services, Switches, start_probes};
use crate::routing::Memory;
use crate::snapshot::Snapshot;
use crate::telemetry::ledger::Ledger;
use crate::telemetry::trace::Tracer;
use crate::telemetry::{AccessLog, Metrics, Recent, Telemetry};
use crate::tenant::{KeyStore, Ownership, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot open the access log {0}. Make its folder and let this user write there.")]
    AccessLog(io::Error),
    #[error(transparent)]
    Keys(#[from] StoreError),
    #[error(
        "this gateway was started without a configuration file, so there is nothing to reload. Start it with -c FILE."
    )]
    NoFile,
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

/// The runtime that serves requests. With one thread, nothing needs to be stolen or handed over.
pub fn runtime(config: &Config) -> io::Result<tokio::runtime::Runtime> {
    let threads = config.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
    match threads {
        1 => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

/// The request's path and the services behind it, with no listener.
pub fn pipeline(snapshot: Snapshot, memory: Memory) -> Result<Pipeline, StartError> {
    let config = &snapshot.config;
    let access_log = AccessLog::open(&config.access_log).map_err(StartError::AccessLog)?;
    let metrics = Metrics::new()?;
    let ledger = Ledger::for_config(config, &metrics)?;
    let admin_key = config.admin.as_ref().and_then(|admin| admin.key.as_ref());
    let recent = admin_key.map_or_else(Default::default, |_| Recent::default().into());
    let telemetry = Arc::new(Telemetry { metrics, ledger: ledger.clone(), access_log, recent });
    let keys = Arc::new(KeyStore::of(config));
    if !config.tenants.is_empty() {
        keys.follow()?;
    }
    let services = Arc::new(Services {
        fleet: Fleet::for_config::<StartError>(config, &telemetry)?,
        cache: Cache::new(config.cache, &telemetry)?,
        queue: Queue::new(config.queue.size, &telemetry.metrics)?,
        switches: Switches::new(&telemetry.metrics)?,
        tracer: Tracer::new(config, &telemetry.metrics)?,
        captures: Arc::default(),
        telemetry,
        ownership: Ownership::new(ledger),
        keys,
        memory,
        ballots: Default::default(),
        body_memory: MemoryBudget::new(config.body_memory()),
    });
    services.fleet.iter().for_each(|fleet| crate::plugin::host().share_redis(&fleet.link));
    Ok(Pipeline { snapshot, services })
}

impl Server {
    /// `file` is where the configuration came from, for reloads.
    pub fn start(config: Config, file: Option<PathBuf>) -> Result<Self, StartError> {
        raise_descriptor_limit();
        let (signals, mut predecessor) = (signals::Signals::listen()?, upgrade::Predecessor::find()?);
        let memory = Memory::default();
        let snapshot = Snapshot::compile(config, &memory)?;
        let (config, mode) = (&snapshot.config, snapshot.mode);
        let certificate = config.tls.as_ref().map(listen::Certificate::load).transpose()?;
        let mut inherited = predecessor.as_mut().map(|old| std::mem::take(&mut old.sockets)).unwrap_or_default();
        let public = listen::Listener::bind(&config.listen, &mut inherited)?;
        let admin =
            config.admin.as_ref().map(|admin| listen::Listener::bind(&admin.listen, &mut inherited)).transpose()?;
        let sockets =
            [&public].into_iter().chain(&admin).map(listen::Listener::share).collect::<io::Result<Vec<_>>>()?;

        let pipeline = pipeline(snapshot, memory)?;
        let (services, quotas) = (&pipeline.services, pipeline.snapshot.quotas());
        let changes = life::Changes::new(&services.telemetry.metrics)?;
        start_probes(&pipeline.snapshot);
        pipeline.prepare_cache();
        if let Some(old) = &mut predecessor {
            old.await_turn(&quotas)?.into_iter().for_each(|switch| services.switches.set(switch, true, services));
        }
        let current = Arc::new(ArcSwap::from_pointee(pipeline));

        let membership = Membership::begin(&current);
        let [stop_public, stop_admin, draining] = [false; 3].map(watch::Sender::new);
        let (reloads, reload_requests) = mpsc::channel(1);
        let admin_url = admin.map(|listener| {
            let app = HttpServer::new_app(Admin::new(current.clone(), draining.subscribe(), reloads));
            listener.serve(app, None, stop_admin.subscribe()).inspect(|url| eprintln!("tokenweir: admin on {url}"))
        });
        if mode == Mode::Forwarding {
            log::info!("there are no tenants and no provider key, so callers' own credentials are forwarded");
        }
        let app = protocol::ByProtocol::new(&current);
        let connections = app.connections.clone();
        let url = public.serve(app, certificate.clone(), stop_public.subscribe())?;
        eprintln!("tokenweir: listening on {url}");
        systemd::ready("Serving");
        Ok(Self {
            url,
            admin_url: admin_url.transpose()?,
            reloader: reload::Reloader { file, current, certificate },
            reload_requests,
            signals,
            sockets: Arc::new(sockets),
            connections,
            stop_public,
            stop_admin,
            draining,
            predecessor: predecessor.map(|old| old.attend(quotas)).transpose()?,
            changes,
            membership,
        })
    }
}

/// Each stream takes two descriptors, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        log::warn!("cannot raise the limit on open files: {error}");
    }
}
