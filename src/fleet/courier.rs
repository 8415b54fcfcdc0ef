//! The task that talks to Redis about limits. It sends one exchange at a time, with all that has come up since the
//! last: so Redis sees this host's totals in order, and a busy host needs far fewer round trips than it has calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::RedisResult;

use super::books::{Report, Reports};
use super::exchange::{Member, Reply, Wanted};
use super::limit::Shortage;
use super::{Ask, Fleet, Mode};
use crate::config::RedisConfig;

const BEAT: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_millis(250);
/// How long, after an outage, the hosts that were there before get to report what they used during it.
const REGROUP: Duration = Duration::from_secs(3);
const MAX_CALLS: usize = 256;

pub struct Courier {
    fleet: Arc<Fleet>,
    member: Member,
    /// The longest silence, since every exchange renews the lease.
    beat: Duration,
    next_beat: Instant,
    fewest_hosts: u32,
    /// As last counted while sharing.
    hosts: u32,
    /// An exchange that failed, by its turn. Redis may or may not have applied it.
    in_doubt: Option<(u64, Vec<Report>)>,
    /// How many more exchanges it takes to report every account since joining.
    backlog: usize,
    /// Until when this host waits for the others.
    regroup_until: Instant,
    /// Whether the present outage has been logged.
    complained: bool,
}

impl Courier {
    pub fn new(fleet: Arc<Fleet>, config: &RedisConfig) -> Self {
        let (host, ledger, lease) = (fleet.host.clone(), fleet.ledger.clone(), config.lease);
        Self {
            member: Member { host, ledger, lease, turn: 0, session: 0, applied: 0, joined_at: 0 },
            fleet,
            beat: BEAT.min(lease / 5),
            next_beat: Instant::now(),
            fewest_hosts: config.hosts.get(),
            hosts: 1,
            in_doubt: None,
            backlog: 0,
            regroup_until: Instant::now(),
            complained: false,
        }
    }

    pub async fn run(mut self) {
        while let Err(error) = self.stay_connected().await {
            self.fleet.link.disconnect();
            self.fleet.go_alone();
            if !std::mem::replace(&mut self.complained, true) {
                log::warn!("Redis cannot be used, and is tried again until it can: {error}");
            }
            if self.fleet.state.lock().leaving {
                break;
            }
            tokio::time::sleep(RECONNECT).await;
            self.fleet.state.lock().books.continue_round(Instant::now());
        }
        self.fleet.left.notify_one();
    }

    /// Returns `Ok` only when the host has left the fleet.
    async fn stay_connected(&mut self) -> RedisResult<()> {
        self.fleet.link.connect().await?;
        self.join().await?;
        loop {
            if !self.exchange().await? {
                self.fleet.go_alone();
                self.join().await?;
            } else if !self.wait_for_work().await {
                return self.member.leave(&self.fleet.link).await;
            }
        }
    }

    async fn join(&mut self) -> RedisResult<()> {
        let applied = self.member.join(&self.fleet.link).await?;
        let unheard = self.in_doubt.take().filter(|(turn, _)| *turn != applied).map(|(_, reports)| reports);
        let now = Instant::now();
        self.backlog = self.fleet.state.lock().books.reconcile(unheard.unwrap_or_default(), applied == 0, now);
        self.fleet.sessions.send_modify(|sessions| *sessions += 1);
        self.regroup_until = now + REGROUP;
        Ok(())
    }

    /// False when the host is leaving, and has nothing more to say.
    async fn wait_for_work(&mut self) -> bool {
        loop {
            {
                let (mut state, now) = (self.fleet.state.lock(), Instant::now());
                if now >= self.next_beat {
                    self.next_beat = now + self.beat;
                    state.books.continue_round(now);
                    return true;
                }
                let has_work = !state.asks.is_empty() || state.books.is_behind();
                if has_work || state.leaving {
                    return has_work;
                }
            }
            let _woken = tokio::time::timeout_at(self.next_beat.into(), self.fleet.work.notified()).await;
        }
    }

    /// False if Redis wants the host to join again.
    async fn exchange(&mut self) -> RedisResult<bool> {
        let (asks, calls, reports) = self.gather();
        match self.member.exchange(&self.fleet.link, &reports, &calls).await {
            Ok(Some(reply)) => {
                self.deliver(asks, &reports, reply);
                Ok(true)
            }
            failed => {
                self.in_doubt = Some((self.member.turn, reports));
                self.fleet.state.lock().asks.extend(asks);
                failed.map(|_| false)
            }
        }
    }

    fn gather(&self) -> (Vec<Ask>, Vec<Vec<Wanted>>, Vec<Report>) {
        let (state, mut reports, now) = (&mut *self.fleet.state.lock(), Reports::default(), Instant::now());
        let asks: Vec<_> = state.asks.drain(..state.asks.len().min(MAX_CALLS)).collect();
        let calls = asks.iter().map(|ask| {
            let draws = ask.draws.iter().map(|draw| Wanted {
                report: state.books.report(&draw.limit, &mut reports, now),
                amount: draw.amount,
                least: draw.least,
                enforced: draw.enforced,
            });
            draws.collect()
        });
        let calls = calls.collect();
        state.books.report_changes(&mut reports);
        (asks, calls, reports.list)
    }

    fn deliver(&mut self, asks: Vec<Ask>, reports: &[Report], reply: Reply) {
        let (fleet, now) = (self.fleet.clone(), Instant::now());
        let mut state = fleet.state.lock();
        self.backlog = self.backlog.saturating_sub(1);
        let regrouped = reply.heard_from >= self.hosts || now >= self.regroup_until;
        if state.mode == Mode::Alone && regrouped && self.backlog == 0 || state.mode == Mode::Starting {
            state.mode = Mode::Sharing;
            fleet.metrics.up.set(1);
            if std::mem::take(&mut self.complained) {
                log::warn!("Redis is in use again");
            }
        }
        let sharing = state.mode == Mode::Sharing;
        if sharing {
            self.hosts = reply.hosts;
            state.books.divide_among(self.hosts.max(self.fewest_hosts));
            fleet.metrics.hosts.set(self.hosts.into());
        }
        let answers = asks.into_iter().zip(reply.shortages).map(|(Ask { draws, answer }, short)| {
            let shortage = |position, standing| Some((position, Shortage::new(draws.get(position)?, standing)));
            let short = short.into_iter().filter_map(|(position, standing)| shortage(position, standing)).collect();
            (answer, fleet.decide(&mut state, draws, short, now))
        });
        let answers: Vec<_> = answers.collect();
        for (report, standing) in reports.iter().zip(reply.standings) {
            state.books.learn(&report.limit.name, standing, sharing, now);
        }
        // A lease whose caller has gone is dropped here, and settles under the same lock.
        drop(state);
        answers.into_iter().for_each(|(answer, decision)| drop(answer.send(decision)));
    }
}
