//! Drives one workload through one running proxy.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use memchr::memmem;
use tokio::time::{sleep, timeout};

use crate::Result;
use crate::answers::FIRST_CONTENT;
use crate::client::Connection;
use crate::machine::{PROVIDER, PROXY};
use crate::process::ProcessTree;
use crate::provider::Provider;
use crate::workloads::{Measure, Workload};

const WARM_UP: Duration = Duration::from_millis(200);
/// Connections start spread over this time, so that their events do not all fall due together.
const STAGGER: Duration = Duration::from_millis(10);
/// How many streams may be between connecting and their first content.
const OPENING_AT_ONCE: u32 = 16;
/// Time for buffers that were just freed to be given back.
const SETTLE: Duration = Duration::from_millis(200);
/// How far a measurement may overrun before the proxy counts as hung.
const GRACE: Duration = Duration::from_secs(60);

pub struct Figure {
    pub value: f64,
    pub unit: &'static str,
}

pub async fn run(
    workload: &Workload,
    provider: &Provider,
    proxy: &mut ProcessTree,
    duration: Duration,
) -> Result<Vec<Figure>> {
    proxy.wait_until(async || Exchange::begin(workload, &mut Connection::open(PROXY).await?).await).await?;
    let measuring = async {
        let figures = match workload.measure {
            Measure::Cpu { connections, unit } => {
                vec![Figure { value: cpu_micros(workload, proxy, connections, duration).await?.0, unit }]
            }
            Measure::Throughput { connections } => {
                let (micros, rate) = cpu_micros(workload, proxy, connections, duration).await?;
                vec![Figure { value: micros, unit: "µs/answer" }, Figure { value: rate, unit: "answers/s" }]
            }
            Measure::OpenStreams { count } => {
                vec![Figure { value: kib_per_stream(workload, proxy, provider, count).await?, unit: "KiB/stream" }]
            }
            Measure::AddedLatency => added_latency(workload, duration).await?,
        };
        provider.check_spare_is_unused().map(|()| figures)
    };
    let outcome = timeout(duration + GRACE, measuring).await.unwrap_or_else(|_| Err("an answer never ended".into()));
    outcome.map_err(|error| proxy.explain(&error.to_string()).into())
}

/// For each unit, and the units each second.
async fn cpu_micros(
    workload: &Workload,
    proxy: &ProcessTree,
    connections: u32,
    duration: Duration,
) -> Result<(f64, f64)> {
    let mut connections = warm_connections(workload, PROXY, connections).await?;
    let (before, started) = (proxy.cpu_time()?, Instant::now());
    let units = load(workload, &mut connections, duration).await?;
    let rate = units as f64 / started.elapsed().as_secs_f64();
    let used = proxy.cpu_time()?.saturating_sub(before);
    Ok((used.as_secs_f64() * 1e6 / units as f64, rate))
}

async fn kib_per_stream(workload: &Workload, proxy: &ProcessTree, provider: &Provider, count: u32) -> Result<f64> {
    let _warm = warm_connections(workload, PROXY, OPENING_AT_ONCE).await?;
    sleep(SETTLE).await;
    let before = proxy.resident_kib()?;

    let gate = provider.close_gate();
    let opening = stream::iter(0..count).map(async |_| -> Result<_> {
        let mut connection = Connection::open(PROXY).await?;
        let mut exchange = Exchange::begin(workload, &mut connection).await?;
        exchange.read_first_content().await?;
        Ok((connection, exchange))
    });
    let open: Vec<_> = opening.buffer_unordered(OPENING_AT_ONCE as usize).try_collect().await?;
    sleep(SETTLE).await;
    let after = proxy.resident_kib()?;

    // A stream that ends whole only now was open while memory was read.
    gate.open();
    for (_connection, exchange) in open {
        exchange.finish(workload).await?;
    }
    Ok((after - before) / f64::from(count))
}

async fn added_latency(workload: &Workload, duration: Duration) -> Result<Vec<Figure>> {
    let mut direct = (warm_connections(workload, PROVIDER, 1).await?, Vec::new());
    let mut proxied = (warm_connections(workload, PROXY, 1).await?, Vec::new());
    let deadline = Instant::now() + duration;
    // Taking turns exposes both to the same noise.
    while Instant::now() < deadline {
        for (connections, times) in [&mut direct, &mut proxied] {
            times.push(Exchange::begin(workload, &mut connections[0]).await?.finish(workload).await?.latency);
        }
    }
    let mut added = |percent| percentile_micros(&mut proxied.1, percent) - percentile_micros(&mut direct.1, percent);
    Ok(vec![Figure { value: added(50), unit: "µs added, p50" }, Figure { value: added(99), unit: "µs added, p99" }])
}

fn percentile_micros(times: &mut [Duration], percent: usize) -> f64 {
    times.select_nth_unstable(times.len() * percent / 100).1.as_secs_f64() * 1e6
}

async fn warm_connections(workload: &Workload, address: SocketAddr, count: u32) -> Result<Vec<Connection>> {
    let mut connections = try_join_all((0..count).map(|_| Connection::open(address))).await?;
    load(workload, &mut connections, WARM_UP).await?;
    Ok(connections)
}

/// Keeps every connection busy for `duration`, lets the last answers finish, and returns the units verified.
async fn load(workload: &Workload, connections: &mut [Connection], duration: Duration) -> Result<u64> {
    let deadline = Instant::now() + duration;
    let step = STAGGER.div_f64(connections.len() as f64);
    let loops = connections.iter_mut().zip(0..).map(async |(connection, position)| -> Result<u64> {
        sleep(step * position).await;
        let mut units = 0;
        loop {
            units += Exchange::begin(workload, connection).await?.finish(workload).await?.units;
            if Instant::now() >= deadline {
                return Ok(units);
            }
        }
    });
    Ok(try_join_all(loops).await?.iter().sum())
}

/// A request whose response header has arrived.
struct Exchange {
    request: Bytes,
    sent: Instant,
    response: Response<Incoming>,
    received: Vec<u8>,
}

struct Verified {
    units: u64,
    latency: Duration,
}

impl Exchange {
    async fn begin(workload: &Workload, connection: &mut Connection) -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let request = (workload.body)(SERIAL.fetch_add(1, Ordering::Relaxed));
        let sent = Instant::now();
        let response = connection.post(workload.path, request.clone()).await?;
        Ok(Self { request, sent, response, received: Vec::new() })
    }

    /// False at the end of the body.
    async fn read_more(&mut self) -> Result<bool> {
        let Some(frame) = self.response.frame().await else { return Ok(false) };
        self.received.extend_from_slice(&frame?.into_data().unwrap_or_default());
        Ok(true)
    }

    async fn read_first_content(&mut self) -> Result<()> {
        while memmem::find(&self.received, FIRST_CONTENT.as_bytes()).is_none() {
            if !self.read_more().await? {
                return Err("a stream ended before its first content".into());
            }
        }
        Ok(())
    }

    async fn finish(mut self, workload: &Workload) -> Result<Verified> {
        while self.read_more().await? {}
        let latency = self.sent.elapsed();
        let response = self.response.map(|_| Bytes::from(self.received));
        match (workload.check)(&self.request, &response) {
            Ok(units) => Ok(Verified { units, latency }),
            Err(error) => {
                Err(format!("wrong answer: {error}\n{:.600}", String::from_utf8_lossy(response.body())).into())
            }
        }
    }
}
