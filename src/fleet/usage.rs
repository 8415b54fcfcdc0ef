//! The fleet's usage. Redis has a hash for each of the ledger's buckets of time, in which each ledger has one field
//! with all its sums. A ledger only ever replaces its own field, so nothing can be counted twice.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use redis::RedisResult;
use tokio::runtime::Handle;

use super::Link;
use crate::config::RedisConfig;
use crate::telemetry::ledger::{Grain, LedgerError, Period, Query, Report, Series, Store, Totals, UsageSource};

const DAY: i64 = 86_400;
/// The buckets that exist, scored by when they expire.
const INDEX: &str = "usage";

/// A series' names, and its totals' columns.
type Sum = ([Option<Arc<str>>; 6], [u64; 16]);

/// The name that the ledger in this folder has in a fleet. It is made up on first use.
pub fn ledger_name(folder: &Path) -> io::Result<String> {
    let path = folder.join("ledger.id");
    if !path.exists() {
        // Whole before it can be seen, and never replaced, since two processes may start together.
        let (name, mut draft) = (format!("{:016x}", fastrand::u64(..)), path.clone());
        draft.set_extension(&name);
        let mut file = fs::File::create(&draft)?;
        file.write_all(name.as_bytes()).and_then(|()| file.sync_all())?;
        let linked = fs::hard_link(&draft, &path);
        fs::remove_file(draft)?;
        linked.or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(fs::read_to_string(path)?.trim().into())
}

fn name_of(bucket: Period) -> String {
    format!("usage:{}:{}", bucket.start.as_second(), bucket.end.as_second())
}

fn bucket_named(name: &str) -> Option<Period> {
    let (start, end) = name.strip_prefix("usage:")?.split_once(':')?;
    let moment = |second: &str| Timestamp::from_second(second.parse().ok()?).ok();
    Some(Period { start: moment(start)?, end: moment(end)? })
}

/// In seconds since 1970. Quarters of an hour last a little longer than they do in a ledger.
fn expiry(bucket: Period) -> i64 {
    let is_quarter = Grain::Quarter.bucket(bucket.start) == bucket;
    bucket.end.as_second() + if is_quarter { 72 * DAY } else { 3660 * DAY }
}

/// Whether the bucket is recent enough for Redis to keep.
pub fn keeps_usage_of(bucket: Period) -> bool {
    expiry(bucket) > Timestamp::now().as_second()
}

/// Puts a ledger's sums for these buckets in Redis. Blocks, so it is for a thread that may.
pub fn publish_usage(link: &Link, ledger: &str, store: &Store, buckets: &[Period]) -> Result<(), LedgerError> {
    let (now, mut known) = (Timestamp::now().as_second(), HashMap::default());
    let index = link.slot_key(INDEX);
    for &bucket in buckets {
        let mut sums: Vec<Sum> = Vec::new();
        store.scan(bucket, None, &mut known, |series, totals| {
            let Series { tenant, key, agent, route, provider, model } = series.clone();
            sums.push(([tenant, key, agent, route, provider, model], totals.to_columns()));
        })?;
        if sums.is_empty() {
            continue;
        }
        let value = zstd::bulk::compress(&serde_json::to_vec(&sums).map_err(io::Error::from)?, 1)?;
        let (name, expiry) = (name_of(bucket), expiry(bucket));
        let key = link.slot_key(&name);
        wait(link.query::<()>(redis::cmd("HSET").arg(&key).arg(ledger).arg(value)))?;
        wait(link.query::<()>(redis::cmd("EXPIREAT").arg(&key).arg(expiry)))?;
        wait(link.query::<()>(redis::cmd("ZADD").arg(&index).arg(expiry).arg(name)))?;
    }
    Ok(wait(link.query(redis::cmd("ZREMRANGEBYSCORE").arg(index).arg(0).arg(now)))?)
}

/// The report of this ledger and all the others. Blocks, so it is for a thread that may.
pub fn report_usage(link: &Link, ledger: &str, store: &Store, query: Query) -> Result<Report, LedgerError> {
    let names: Vec<String> = wait(link.query(redis::cmd("ZRANGE").arg(link.slot_key(INDEX)).arg(0).arg(-1)))?;
    let buckets = names.iter().filter_map(|name| bucket_named(name)).collect();
    store.at_one_moment(|store| {
        Report::new(query, &mut Source { link, ledger, store, known: HashMap::default(), buckets })
    })
}

/// The same for a command, which is no member of the fleet.
pub fn report_from_outside(
    redis: &RedisConfig,
    folder: &Path,
    store: Store,
    query: Query,
) -> Result<Report, LedgerError> {
    let (link, ledger) = (Link::new(redis).map_err(io::Error::other)?, ledger_name(folder)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let reporting = runtime.spawn_blocking(move || {
        wait(link.connect())?;
        report_usage(&link, &ledger, &store, query)
    });
    runtime.block_on(reporting).map_err(io::Error::from)?
}

fn wait<T>(reply: impl Future<Output = RedisResult<T>>) -> io::Result<T> {
    let away = |error| {
        io::Error::new(
            io::ErrorKind::NotConnected,
            format!("the fleet's usage is in Redis, which cannot be used ({error})"),
        )
    };
    Handle::current().block_on(reply).map_err(away)
}

/// Whether a report failed for want of Redis.
pub fn is_outage(error: &LedgerError) -> bool {
    matches!(error, LedgerError::Io(error) if error.kind() == io::ErrorKind::NotConnected)
}

struct Source<'a> {
    link: &'a Link,
    ledger: &'a str,
    store: &'a Store,
    known: HashMap<i64, Series>,
    buckets: HashSet<Period>,
}

impl UsageSource for Source<'_> {
    fn extent(&mut self) -> Result<Option<Period>, LedgerError> {
        let of =
            |grain: Grain| self.buckets.iter().copied().filter(move |bucket| grain.bucket(bucket.start) == *bucket);
        let first_quarter = of(Grain::Quarter).map(|quarter| quarter.start).min();
        let days = of(Grain::Day)
            .map(|day| Period { start: first_quarter.filter(|at| day.contains(*at)).unwrap_or(day.start), ..day });
        let both =
            |one: Period, other: Period| Period { start: one.start.min(other.start), end: one.end.max(other.end) };
        Ok(days.chain(self.store.extent()?).reduce(both))
    }

    fn scan(
        &mut self,
        period: Period,
        tenant: Option<&str>,
        mut visit: impl FnMut(&Series, Totals),
    ) -> Result<(), LedgerError> {
        self.store.scan(period, tenant, &mut self.known, &mut visit)?;
        let buckets = period.buckets().map(|(grain, start)| grain.bucket(start));
        for bucket in buckets.filter(|bucket| self.buckets.contains(bucket)) {
            let key = self.link.slot_key(&name_of(bucket));
            let ledgers: Vec<(String, Vec<u8>)> = wait(self.link.query(redis::cmd("HGETALL").arg(key)))?;
            for (_, value) in ledgers.iter().filter(|(ledger, _)| ledger != self.ledger) {
                let text = zstd::decode_all(&value[..])?;
                let sums: Vec<Sum> = serde_json::from_slice(&text).map_err(io::Error::from)?;
                for ([name, key, agent, route, provider, model], columns) in sums {
                    if tenant.is_none_or(|tenant| name.as_deref() == Some(tenant)) {
                        visit(
                            &Series { tenant: name, key, agent, route, provider, model },
                            Totals::from_columns(columns),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}
