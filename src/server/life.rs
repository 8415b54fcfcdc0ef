//! A running gateway: it reloads, upgrades and drains.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use prometheus::{IntCounterVec, IntGauge, Opts};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::pressure::Pressure;
use super::reload::Reloader;
use super::signals::{Order, Signals};
use super::systemd;
use super::upgrade::{Socket, Successor};
use crate::admin::ReloadRequest;
use crate::pipeline::Membership;
use crate::telemetry::{Metrics, Telemetry};

const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// After an upgrade, how long idle connections get to make one more call, whose answer tells them to reconnect.
const IDLE_CONNECTIONS_GET: Duration = Duration::from_secs(3);

/// A gateway whose ports are bound and served.
pub struct Server {
    /// Where clients call, such as `http://127.0.0.1:8080`.
    pub url: String,
    pub admin_url: Option<String>,
    pub(super) reloader: Reloader,
    pub(super) reload_requests: mpsc::Receiver<ReloadRequest>,
    pub(super) signals: Signals,
    pub(super) sockets: Arc<Vec<Socket>>,
    pub(super) connections: Arc<AtomicUsize>,
    pub(super) stop_public: watch::Sender<bool>,
    pub(super) stop_admin: watch::Sender<bool>,
    /// What `/readyz` goes by. An upgrade does not set it, since the host goes on serving.
    pub(super) draining: watch::Sender<bool>,
    /// Resolves when the process that this one replaced has ended.
    pub(super) predecessor: Option<oneshot::Receiver<()>>,
    pub(super) changes: Changes,
    pub(super) membership: Option<Membership>,
}

pub(super) struct Changes {
    count: IntCounterVec,
    last_failed: IntGauge,
}

impl Changes {
    pub fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        let count = Opts::new("changes_total", "Reloads and upgrades");
        Ok(Self {
            count: metrics.register(IntCounterVec::new(count, &["kind", "result"]))?,
            last_failed: metrics
                .register(IntGauge::new("last_change_failed", "1 while the last reload or upgrade was refused"))?,
        })
    }

    fn note<T>(&self, kind: &str, result: &Result<T, String>) {
        self.count.with_label_values(&[kind, if result.is_ok() { "ok" } else { "refused" }]).inc();
        self.last_failed.set(result.is_err().into());
        if let Err(error) = result {
            log::error!("the {kind} was refused, and the gateway runs on as it was: {error}");
        }
    }
}

impl Server {
    /// Serves until it is stopped or replaced, then lets open requests finish. A second stop signal ends them.
    pub async fn run(mut self) {
        let watchdog = tokio::spawn(systemd::feed_watchdog());
        let (mut housekeeping, mut pressure) = (tokio::time::interval(HOUSEKEEPING_EVERY), Pressure::default());
        let replaced = loop {
            tokio::select! {
                            order = self.signals.next() => match order {
                                Order::Stop => break false,
                                Order::Reload => drop(self.reload().await),
                                Order::Upgrade if self.upgrade().await => break true,
                                Order::Upgrade => {}
                            },
                            Some(reply) = self.reload_requests.recv() => drop(reply.send(self.reload().await)),
                            _ = housekeeping.tick() => {
                                let pipeline = self.reloader.current.load();
                                let instances = pipeline.snapshot.providers().iter().flat_map(|provider| &provider.upstream.instances);
                                instances.for_each(|instance| instance.sweep());
            pipeline.services.captures.sweep();
                                pressure.look(&pipeline, Instant::now());
                            }
                        }
        };
        if replaced {
            // Or it would hide a successor that hangs.
            watchdog.abort();
        }
        self.drain(replaced).await;
    }

    async fn reload(&self) -> Result<(), String> {
        systemd::reloading();
        let reloader = self.reloader.clone();
        let result = flatten(spawn_blocking(move || reloader.reload()).await);
        self.changes.note("reload", &result);
        match &result {
            Ok(()) => {
                log::info!("the configuration is reloaded");
                systemd::ready("Serving");
            }
            Err(error) => systemd::ready(&format!("Serving; a reload was refused: {}", error.replace('\n', " "))),
        }
        result
    }

    async fn upgrade(&mut self) -> bool {
        let (pipeline, sockets) = (self.reloader.current.load_full(), self.sockets.clone());
        let result = async {
            let successor = flatten(spawn_blocking(move || Successor::start(&sockets)).await)?;
            // So that the new process finds every id that has been issued.
            flush(&pipeline.services.telemetry).await;
            let switches = pipeline.services.switches.manual();
            flatten(spawn_blocking(move || successor.take_over(&pipeline.snapshot.quotas(), switches)).await)
        }
        .await;
        self.changes.note("upgrade", &result);
        let Ok(id) = result else { return false };
        log::info!("process {id} has taken over; this one finishes its open requests");
        self.signals.pass_pending_to(id);
        true
    }

    async fn drain(mut self, replaced: bool) {
        self.stop_public.send_replace(true);
        if replaced {
            self.stop_admin.send_replace(true);
        } else {
            self.draining.send_replace(true);
            systemd::stopping();
        }
        drop((self.sockets, self.reload_requests));
        let pipeline = self.reloader.current.load_full();
        let telemetry = &pipeline.services.telemetry;
        let finished = async {
            if replaced {
                let _some_stay = timeout(IDLE_CONNECTIONS_GET, settled(|| self.connections.load(Relaxed) == 0)).await;
            }
            // It asks this process about limits, and systemd would kill it if this one were gone.
            if let Some(predecessor) = self.predecessor {
                let _ended = predecessor.await;
            }
            settled(|| telemetry.metrics.in_flight.get() == 0).await;
        };
        let told_twice = async {
            if replaced {
                self.signals.stop().await;
            }
            self.signals.stop().await;
        };
        tokio::select! {
            () = told_twice => {}
            result = timeout(pipeline.snapshot.config.drain_timeout.0, finished) => {
                result.unwrap_or_else(|_| log::warn!("`drain_timeout` has passed, so the requests that are still open are cut"));
            }
        }
        flush(telemetry).await;
        if let Some(membership) = &self.membership {
            membership.end().await;
        }
        pipeline.services.tracer.flush().await;
    }
}

fn flatten<T, E: ToString>(joined: Result<Result<T, E>, tokio::task::JoinError>) -> Result<T, String> {
    joined.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}

async fn flush(telemetry: &Telemetry) {
    if let Some(ledger) = &telemetry.ledger {
        ledger.flush().await;
    }
    if let Some(log) = &telemetry.access_log {
        log.flush();
    }
}

/// True at two looks in a row, which gives HTTP/2 connections time to write out their last frames.
async fn settled(holds: impl Fn() -> bool) {
    let mut looks = 0;
    while looks < 2 {
        sleep(Duration::from_millis(25)).await;
        looks = if holds() { looks + 1 } else { 0 };
    }
}
