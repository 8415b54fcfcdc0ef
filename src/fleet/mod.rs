//! What the hosts of a fleet share through Redis.
//!
//! Each host keeps [`books`] of what it holds and has used of every limit, and a [`courier`] reports them to Redis
//! together with the calls that want in. An outage only lets the reports pile up, while calls draw on the host's share.

mod account;
mod books;
mod bulletin;
mod catalog;
mod courier;
mod dial;
mod exchange;
mod lease;
mod limit;
mod line;
mod link;
mod usage;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use bulletin::{Bulletin, Position};
pub use catalog::{Catalog, LimitSet, TenantLimits};
pub use lease::Lease;
pub use limit::{Denial, Draw, Draws, Limit, Rule, Shortage};
pub use link::{Link, Script, millis, name};
use parking_lot::Mutex;
use prometheus::{IntCounter, IntGauge};
use tokio::sync::{Notify, oneshot, watch};
pub use usage::{is_outage, keeps_usage_of, ledger_name, publish_usage, report_from_outside, report_usage};

use crate::config::{Config, ConfigError, OnOutage, RedisConfig};
use crate::telemetry::{Metrics, Telemetry};

/// Calls that wait for an exchange. More than this means that Redis is not keeping up, which is an outage for the rest.
const MAX_ASKS: usize = 65_536;

pub struct Fleet {
    pub link: Arc<Link>,
    /// Names this process.
    host: String,
    /// Names this host's ledger, which outlives the process.
    pub ledger: String,
    on_outage: OnOutage,
    timeout: Duration,
    state: Mutex<State>,
    /// Wakes the courier.
    work: Notify,
    left: Notify,
    sessions: watch::Sender<u64>,
    metrics: FleetMetrics,
}

struct State {
    mode: Mode,
    books: books::Books,
    lines: line::Lines,
    asks: VecDeque<Ask>,
    leaving: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Calls wait for the first attempt to connect.
    Starting,
    Sharing,
    Alone,
}

struct Ask {
    draws: Draws,
    answer: oneshot::Sender<Result<Lease, Denial>>,
}

struct FleetMetrics {
    up: IntGauge,
    hosts: IntGauge,
    outages: IntCounter,
    unshared: IntCounter,
}

impl Fleet {
    /// `None` without Redis. Returns at once, and connects in the background.
    pub fn for_config<E>(config: &Config, telemetry: &Telemetry) -> Result<Option<Arc<Self>>, E>
    where
        E: From<ConfigError> + From<prometheus::Error>,
    {
        let Some(redis) = &config.redis else { return Ok(None) };
        let folder = config.state_folder().filter(|_| telemetry.ledger.is_some());
        let ledger = folder.map(|folder| ledger_name(&folder)).transpose().map_err(|error| {
            redis
                .place
                .error(format!("cannot keep `ledger.id` in the state folder: {error}. Let this user write there."))
        })?;
        Ok(Some(Self::start(Link::new(redis)?, redis, ledger, &telemetry.metrics)?))
    }

    fn start(
        link: Link,
        config: &RedisConfig,
        ledger: Option<String>,
        metrics: &Metrics,
    ) -> prometheus::Result<Arc<Self>> {
        let host = format!("{:016x}", fastrand::u64(..));
        let gauge = |name, help| metrics.register(IntGauge::new(name, help));
        let counter = |name, help| metrics.register(IntCounter::new(name, help));
        let fleet = Arc::new(Self {
            link: Arc::new(link),
            ledger: ledger.unwrap_or_else(|| host.clone()),
            host,
            on_outage: config.on_outage,
            timeout: config.timeout,
            state: Mutex::new(State {
                mode: Mode::Starting,
                books: books::Books::new(config.hosts.get()),
                lines: line::Lines::default(),
                asks: VecDeque::new(),
                leaving: false,
            }),
            work: Notify::new(),
            left: Notify::new(),
            sessions: watch::Sender::new(0),
            metrics: FleetMetrics {
                up: gauge("redis_up", "1 while limits are shared through Redis, 0 while they are not")?,
                hosts: gauge("fleet_hosts", "Hosts in the fleet, as last counted")?,
                outages: counter("redis_outages_total", "Times that this host had to do without Redis")?,
                unshared: counter("redis_unshared_total", "Decisions on limits that were made without Redis")?,
            },
        });
        tokio::spawn(courier::Courier::new(fleet.clone(), config).run());
        Ok(fleet)
    }

    /// Follows these limits though no call draws on them here, so that an outage starts from what is really left,
    /// and so that this host's spending is restored to an empty Redis. Lasts a minute.
    pub fn watch<'a>(&self, limits: impl IntoIterator<Item = &'a Arc<Limit>>) {
        let now = Instant::now();
        limits.into_iter().for_each(|limit| self.state.lock().books.watch(limit, now));
        self.work.notify_one();
    }

    /// What all hosts together have spent of a budget, as last heard.
    pub fn spent(&self, budget: &str) -> Option<u64> {
        self.state.lock().books.spent_by_fleet(budget)
    }

    /// Changes whenever this host joins, after which Redis may lack anything that it was told before.
    pub fn sessions(&self) -> watch::Receiver<u64> {
        self.sessions.subscribe()
    }

    /// Reports what is left to report, and takes this host out of the count.
    pub async fn leave(&self) {
        self.state.lock().leaving = true;
        self.work.notify_one();
        let _in_time = tokio::time::timeout(self.timeout * 3, self.left.notified()).await;
    }

    async fn ask(self: &Arc<Self>, draws: Draws) -> Result<Lease, Denial> {
        if draws.is_empty() {
            return Ok(Lease::new(self.clone(), draws, None));
        }
        let (answer, answered) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.mode == Mode::Alone || state.asks.len() >= MAX_ASKS {
                return self.decide_alone(&mut state, draws);
            }
            state.asks.push_back(Ask { draws, answer });
        }
        self.work.notify_one();
        answered.await.unwrap_or(Err(Denial::Outage))
    }

    /// Stops asking Redis, and decides the calls that were waiting for it.
    fn go_alone(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.mode, Mode::Alone) != Mode::Alone {
            self.metrics.up.set(0);
            self.metrics.outages.inc();
        }
        let asks = std::mem::take(&mut state.asks).into_iter();
        let answers: Vec<_> = asks.map(|ask| (ask.answer, self.decide_alone(&mut state, ask.draws))).collect();
        drop(state);
        answers.into_iter().for_each(|(answer, decision)| drop(answer.send(decision)));
    }

    fn decide_alone(self: &Arc<Self>, state: &mut State, draws: Draws) -> Result<Lease, Denial> {
        self.metrics.unshared.inc();
        if self.on_outage == OnOutage::Refuse && draws.iter().any(|draw| draw.enforced) {
            return Err(Denial::Outage);
        }
        let now = Instant::now();
        let short = draws.iter().enumerate().filter_map(|(at, draw)| Some((at, state.books.shortage(draw, now)?)));
        let short = short.collect();
        draws.iter().for_each(|draw| state.books.queue(&draw.limit.name));
        self.decide(state, draws, short, now)
    }

    /// Refuses for the enforced limit that is furthest off. If there is none, takes the draws that are covered.
    fn decide(
        self: &Arc<Self>,
        state: &mut State,
        draws: Draws,
        short: Vec<(usize, Shortage)>,
        now: Instant,
    ) -> Result<Lease, Denial> {
        let shortages = || short.iter().map(|(_, shortage)| shortage);
        let enforced = shortages().rev().filter(|shortage| shortage.draw.enforced);
        if let Some(worst) = enforced.max_by_key(|shortage| shortage.least_wait) {
            return Err(Denial::Short(Box::new(worst.clone())));
        }
        let covered = draws.into_iter().enumerate().filter(|(at, _)| short.iter().all(|(short, _)| short != at));
        let draws: Draws = covered.map(|(_, draw)| draw).collect();
        draws.iter().for_each(|draw| state.books.hold(draw, now));
        Ok(Lease::new(self.clone(), draws, shortages().next().cloned().map(Box::new)))
    }
}
