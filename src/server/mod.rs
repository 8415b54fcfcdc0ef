//! The process: listeners, the runtime, signals and draining.

mod app;
mod body;
mod client;
mod detach;
mod listen;
mod passthrough;
mod protocol;
mod stream;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
pub use listen::{crypto_provider, load_certificate};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::admin::Admin;
use crate::cache::Cache;
use crate::call::MemoryBudget;
use crate::config::{Config, ConfigError, Mode};
use crate::fleet::Fleet;
use crate::limits::Queue;
use crate::pipeline::{Membership, Pipeline, Services, start_probes};
use crate::routing::Memory;
use crate::snapshot::Snapshot;
use crate::telemetry::ledger::Ledger;
use crate::telemetry::{AccessLog, Metrics, Telemetry};
use crate::tenant::{KeyStore, Ownership, StoreError};

const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// How long open streams get to finish after SIGTERM.
const DRAIN_LIMIT: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot open the access log {0}. Make its folder and let this user write there.")]
    AccessLog(io::Error),
    #[error(transparent)]
    Keys(#[from] StoreError),
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

/// The runtime that serves requests. With one thread, nothing needs to be stolen or handed over.
pub fn runtime(config: &Config) -> io::Result<tokio::runtime::Runtime> {
    let threads = config.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
    match threads {
        1 => tokio::runtime::Builder::new_current_thread().enable_all().build(),
        _ => tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

/// The request's path and the services behind it, with no listener.
pub fn pipeline(snapshot: Snapshot, memory: Memory) -> Result<Pipeline, StartError> {
    let config = &snapshot.config;
    let access_log = AccessLog::open(&config.access_log).map_err(StartError::AccessLog)?;
    let metrics = Metrics::new()?;
    let ledger = Ledger::for_config(config, &metrics)?;
    let telemetry = Arc::new(Telemetry { metrics, ledger: ledger.clone(), access_log });
    let keys = Arc::new(KeyStore::of(config));
    if !config.tenants.is_empty() {
        keys.follow()?;
    }
    let services = Arc::new(Services {
        fleet: Fleet::for_config::<StartError>(config, &telemetry)?,
        cache: Cache::new(config.cache, &telemetry)?,
        queue: Queue::new(config.queue.size, &telemetry.metrics)?,
        telemetry,
        ownership: Ownership::new(ledger),
        keys,
        memory,
        ballots: Default::default(),
        body_memory: MemoryBudget::new(config.body_memory()),
    });
    Ok(Pipeline { snapshot, services })
}

/// A gateway whose ports are bound and served.
pub struct Server {
    /// Where clients call, such as `http://127.0.0.1:8080`.
    pub url: String,
    pub admin_url: Option<String>,
    current: Arc<ArcSwap<Pipeline>>,
    membership: Option<Membership>,
    stop_accepting: watch::Sender<bool>,
    signals: Signals,
}

struct Signals {
    terminate: tokio::signal::unix::Signal,
    interrupt: tokio::signal::unix::Signal,
}

impl Server {
    pub fn start(config: Config) -> Result<Self, StartError> {
        raise_descriptor_limit();
        // Once handled, a limit on file size fails a write as a full disk does, and does not end the process.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        let signals =
            Signals { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? };
        let memory = Memory::default();
        let snapshot = Snapshot::compile(config, &memory)?;
        let (config, mode) = (&snapshot.config, snapshot.mode);
        let public = listen::Listener::bind(&config.listen, config.tls.as_ref())?;
        let admin = config.admin.as_ref().map(|admin| listen::Listener::bind(&admin.listen, None)).transpose()?;

        let pipeline = pipeline(snapshot, memory)?;
        start_probes(&pipeline.snapshot);
        pipeline.prepare_cache();
        let current = Arc::new(ArcSwap::from_pointee(pipeline));
        let membership = Membership::begin(&current);

        let (stop_accepting, stopping) = watch::channel(false);
        let admin_url = admin.map(|listener| {
            let app = pingora_core::apps::http_app::HttpServer::new_app(Admin::new(current.clone(), stopping.clone()));
            let url = listener.serve_until_exit(app);
            eprintln!("tokenweir: admin on {url}");
            url
        });
        if mode == Mode::Forwarding {
            log::info!("there are no tenants and no provider key, so callers' own credentials are forwarded");
        }
        let url = public.serve(protocol::ByProtocol::new(&current), stopping);
        eprintln!("tokenweir: listening on {url}");
        Ok(Self { url, admin_url, current, membership, stop_accepting, signals })
    }

    /// Serves until SIGTERM or SIGINT, then lets open requests finish. A second signal ends them.
    pub async fn run(mut self) {
        let mut sweeps = tokio::time::interval(SWEEP_EVERY);
        loop {
            tokio::select! {
                () = self.signals.stop() => break,
                _ = sweeps.tick() => self.sweep(),
            }
        }
        self.stop_accepting.send_replace(true);
        let telemetry = self.current.load().services.telemetry.clone();
        tokio::select! {
            () = self.signals.stop() => {}
            _ = tokio::time::timeout(DRAIN_LIMIT, drained(&telemetry)) => {}
        }
        if let Some(ledger) = &telemetry.ledger {
            ledger.flush().await;
        }
        if let Some(membership) = &self.membership {
            membership.end().await;
        }
        if let Some(log) = &telemetry.access_log {
            log.flush();
        }
    }

    fn sweep(&self) {
        let pipeline = self.current.load();
        let instances = pipeline.snapshot.providers().iter().flat_map(|provider| &provider.upstream.instances);
        instances.for_each(|instance| instance.sweep());
    }
}

impl Signals {
    async fn stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Idle at two looks in a row, which gives HTTP/2 connections time to write out their last frames.
async fn drained(telemetry: &Telemetry) {
    let mut idle_looks = 0;
    while idle_looks < 2 {
        tokio::time::sleep(Duration::from_millis(25)).await;
        idle_looks = if telemetry.metrics.in_flight.get() == 0 { idle_looks + 1 } else { 0 };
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
