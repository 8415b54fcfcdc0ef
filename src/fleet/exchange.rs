//! Writes the arguments of `exchange.lua`, and reads its reply.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{RedisResult, RedisWrite, ToRedisArgs};

use super::books::Report;
use super::limit::{Rule, Standing};
use super::link::{Link, Script, millis};

static JOIN: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("join.lua")));
static EXCHANGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("exchange.lua")));

/// How long Redis remembers which of a silent host's exchanges it applied.
const RECORD_LIFETIME: Duration = Duration::from_secs(86_400);

/// This process, as Redis knows it.
pub struct Member {
    pub host: String,
    pub ledger: String,
    pub lease: Duration,
    /// Counts sessions and exchanges alike.
    pub turn: u64,
    pub session: u64,
    /// The last turn that Redis is known to have applied.
    pub applied: u64,
    /// By Redis's clock. Zero until the session's first exchange.
    pub joined_at: u64,
}

/// A draw, with its limit as a position among the exchange's reports.
pub struct Wanted {
    pub report: usize,
    pub amount: u64,
    pub least: u64,
    pub enforced: bool,
}

pub struct Reply {
    pub hosts: u32,
    /// The hosts that have reported since this one joined, itself included.
    pub heard_from: u32,
    /// For each call, the positions of the draws that fell short.
    pub shortages: Vec<Vec<(usize, Standing)>>,
    /// For each report.
    pub standings: Vec<Standing>,
}

impl Member {
    /// Returns the last turn that Redis applied: zero if it has none.
    pub async fn join(&mut self, link: &Link) -> RedisResult<u64> {
        self.turn += 1;
        (self.session, self.joined_at) = (self.turn, 0);
        self.applied = link.run(&JOIN, &[self.record(link)], (self.session, millis(RECORD_LIFETIME))).await?;
        Ok(self.applied)
    }

    /// `None` if Redis applied nothing, and wants the host to join again.
    pub async fn exchange(
        &mut self,
        link: &Link,
        reports: &[Report],
        calls: &[Vec<Wanted>],
    ) -> RedisResult<Option<Reply>> {
        self.turn += 1;
        let mut keys = vec![link.slot_key("hosts"), self.record(link)];
        keys.extend(reports.iter().map(|report| link.slot_key(&report.limit.name)));
        let numbers: Vec<i64> = link.run(&EXCHANGE, &keys, Arguments { member: self, reports, calls }).await?;
        let Some((now, reply)) = read(&numbers, reports.len(), calls.len()) else { return Ok(None) };
        self.applied = self.turn;
        if self.joined_at == 0 {
            self.joined_at = now;
        }
        Ok(Some(reply))
    }

    pub async fn leave(&self, link: &Link) -> RedisResult<()> {
        link.query(redis::cmd("ZREM").arg(link.slot_key("hosts")).arg(&self.host)).await
    }

    fn record(&self, link: &Link) -> String {
        link.slot_key(&format!("host:{}", self.host))
    }
}

struct Arguments<'a> {
    member: &'a Member,
    reports: &'a [Report],
    calls: &'a [Vec<Wanted>],
}

impl ToRedisArgs for Arguments<'_> {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let Member { host, ledger, lease, turn, session, applied, joined_at } = self.member;
        (host, ledger, session, applied, turn, millis(*lease), joined_at, millis(RECORD_LIFETIME))
            .write_redis_args(out);
        for Report { limit, held, owed, spent_here } in self.reports {
            let (kind, lifetime) = match limit.rule {
                Rule::Slots(_) => (0, 0),
                Rule::Requests(_) | Rule::Tokens(_) => (1, 0),
                Rule::Budget { lifetime, .. } => (2, millis(lifetime)),
            };
            (kind, limit.rule.capacity(), limit.rule.refill(), lifetime, held, owed, spent_here).write_redis_args(out);
        }
        for draws in self.calls {
            draws.len().write_redis_args(out);
            draws.iter().for_each(|draw| (draw.report, draw.amount, draw.least, draw.enforced).write_redis_args(out));
        }
    }
}

fn read(numbers: &[i64], reports: usize, calls: usize) -> Option<(u64, Reply)> {
    fn next<T: TryFrom<i64>>(numbers: &mut &[i64]) -> Option<T> {
        T::try_from(*numbers.split_off_first()?).ok()
    }
    fn standing(numbers: &mut &[i64]) -> Option<Standing> {
        Some(Standing { free: next::<i64>(numbers)? as f64, held: next::<i64>(numbers)? as f64, share: 1.0 })
    }
    fn shortages(numbers: &mut &[i64]) -> Option<Vec<(usize, Standing)>> {
        (0..next::<usize>(numbers)?).map(|_| Some((next(numbers)?, standing(numbers)?))).collect()
    }
    let numbers = &mut &*numbers;
    let (now, hosts, heard_from) = (next(numbers)?, next(numbers)?, next(numbers)?);
    let shortages = (0..calls).map(|_| shortages(numbers)).collect::<Option<_>>()?;
    let standings = (0..reports).map(|_| standing(numbers)).collect::<Option<_>>()?;
    Some((now, Reply { hosts, heard_from, shortages, standings }))
}
