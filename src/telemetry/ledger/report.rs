//! Sums usage the way that a query asks.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use smallvec::SmallVec;

use super::calendar::{DAY, QUARTER, floor, shifted, snap};
use super::{LedgerError, Period, Query, Series, Store, Totals};
use crate::config::CalendarUnit;
use crate::money::Usd;

/// A forecast goes by the spending of this long, which evens out weekends.
const RECENT: i64 = 7 * DAY;
/// A new ledger's first minutes say little about a month.
const SHORTEST_SAMPLE: u64 = 3600;

/// One for each of the query's dimensions.
pub type Names = SmallVec<[Option<Arc<str>>; 2]>;

pub struct Report {
    pub query: Query,
    /// What was read, which is the query's period cut where the file can be.
    pub period: Period,
    /// In order of time, and then the dearest first.
    pub rows: Vec<(Names, Line)>,
    pub total: Line,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub totals: Totals,
    /// The cost by the month's end. Only a report of this month, not split by time, has it.
    pub forecast: Option<Usd>,
}

/// Where a report's figures come from.
pub trait UsageSource {
    /// A period that holds all the records, if there are any. Forecasts take its start for when recording began.
    fn extent(&mut self) -> Result<Option<Period>, LedgerError>;

    /// Visits sums that together are all of a period's usage, or all of one tenant's.
    fn scan(
        &mut self,
        period: Period,
        tenant: Option<&str>,
        visit: impl FnMut(&Series, Totals),
    ) -> Result<(), LedgerError>;
}

struct FileSource<'a>(&'a Store, HashMap<i64, Series>);

impl UsageSource for FileSource<'_> {
    fn extent(&mut self) -> Result<Option<Period>, LedgerError> {
        self.0.extent()
    }

    fn scan(
        &mut self,
        period: Period,
        tenant: Option<&str>,
        visit: impl FnMut(&Series, Totals),
    ) -> Result<(), LedgerError> {
        self.0.scan(period, tenant, &mut self.1, visit)
    }
}

impl Store {
    pub fn report(&self, query: Query) -> Result<Report, LedgerError> {
        self.at_one_moment(|store| Report::new(query, &mut FileSource(store, HashMap::default())))
    }
}

impl Report {
    pub fn new(query: Query, source: &mut impl UsageSource) -> Result<Self, LedgerError> {
        let mut report = Self { period: query.stored_period(), query, rows: Vec::new(), total: Line::default() };
        let Some(extent) = source.extent()? else { return Ok(report) };
        for (time, part) in report.parts(extent) {
            let sums = report.sums(source, part, &time)?;
            let mut rows: Vec<_> =
                sums.into_iter().map(|(names, totals)| (names, Line { totals, forecast: None })).collect();
            rows.sort_by(|one, other| (other.1.totals.cost_usd, &one.0).cmp(&(one.1.totals.cost_usd, &other.0)));
            rows.iter().for_each(|(_, line)| report.total.totals += line.totals);
            report.rows.extend(rows);
        }
        let Query { period, zone, now, .. } = &report.query;
        if *period == Period::around(*now, CalendarUnit::Month, zone) && report.query.time_unit().is_none() {
            report.forecast(source, extent.start)?;
        }
        Ok(report)
    }

    /// The hours, days or months that may have records, each with its name.
    fn parts(&self, extent: Period) -> Vec<(Option<Arc<str>>, Period)> {
        let Query { zone, now, .. } = &self.query;
        let month_of = |at| Period::around(at, CalendarUnit::Month, &jiff::tz::TimeZone::UTC);
        let (start, end) =
            (self.period.start.max(month_of(extent.start).start), self.period.end.min(month_of(extent.end).end));
        let Some(unit) = self.query.time_unit() else { return vec![(None, Period { start, end })] };
        let pattern = match unit {
            CalendarUnit::Hour => "%Y-%m-%dT%H:%M%:z",
            CalendarUnit::Day => "%Y-%m-%d",
            CalendarUnit::Month => "%Y-%m",
        };
        let after = |part: &Period| Some(Period { start: part.end, ..Period::around(part.end, unit, zone) });
        let parts = std::iter::successors(Some(Period::around(shifted(start, -DAY), unit, zone)), after);
        let named = parts.take_while(|part| part.start < part.end && snap(part.start, *now) < end).map(|part| {
            let name = part.start.to_zoned_datetime(zone.clone()).strftime(pattern).to_string();
            (Some(name.into()), Period { start: snap(part.start, *now).max(start), end: snap(part.end, *now).min(end) })
        });
        named.collect()
    }

    fn sums(
        &self,
        source: &mut impl UsageSource,
        part: Period,
        time: &Option<Arc<str>>,
    ) -> Result<HashMap<Names, Totals>, LedgerError> {
        let mut sums = HashMap::<Names, Totals>::default();
        source.scan(part, self.query.tenant.as_deref(), |series, totals| {
            let names = self.query.by.iter().map(|dimension| dimension.of(series, time).clone());
            *sums.entry(names.collect()).or_default() += totals;
        })?;
        Ok(sums)
    }

    fn forecast(&mut self, source: &mut impl UsageSource, first_record: Timestamp) -> Result<(), LedgerError> {
        let now = self.query.now;
        let start = floor(shifted(now, -RECENT).max(first_record), QUARTER);
        let recent = self.sums(source, Period { start, end: shifted(now, QUARTER) }, &None)?;
        let sampled = Period { start, end: now }.seconds().max(SHORTEST_SAMPLE);
        let ahead = Period { start: now, end: self.period.end }.seconds();
        let extend =
            |line: &mut Line, recent: Usd| line.forecast = Some(line.totals.cost_usd + recent.scaled(ahead, sampled));
        for (names, line) in &mut self.rows {
            extend(line, recent.get(names).map_or(Usd::ZERO, |totals| totals.cost_usd));
        }
        extend(&mut self.total, recent.values().map(|totals| totals.cost_usd).sum());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::ledger::Row;

    /// A dollar in every hour from `first` until `now`.
    fn report(first: &str, now: &str, options: &[(&str, &str)]) -> Report {
        let (first, now): (Timestamp, Timestamp) = (first.parse().unwrap(), now.parse().unwrap());
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(&folder.path().join("ledger")).unwrap();
        let totals = Totals { cost_usd: "1".parse().unwrap(), ..Totals::default() };
        let hours = (0..).map(|hour| shifted(first, hour * 3600)).take_while(|start| *start < now);
        store.add(&hours.map(|start| Row { start, series: Series::default(), totals }).collect::<Vec<_>>()).unwrap();
        store.prune(now).unwrap();
        let options: Vec<_> = options.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        store.report(Query::parse(&options, now).unwrap()).unwrap()
    }

    #[test]
    fn the_forecast_continues_recent_spending() {
        let total = report("2027-04-10T06:00Z", "2027-04-13T00:00Z", &[]).total;
        assert_eq!([total.totals.cost_usd, total.forecast.unwrap()].map(|usd| usd.to_string()), ["66", "498"]);
    }

    #[test]
    fn days_in_a_zone_add_up_on_both_sides_of_the_horizon() {
        for zone in ["UTC", "Asia/Kolkata", "America/Phoenix"] {
            let options = [("from", "1990-01-01"), ("to", "9000-01-01"), ("by", "day"), ("zone", zone)];
            let report = report("2027-01-01T00:00Z", "2027-05-01T00:00Z", &options);
            assert_eq!(report.total.totals.cost_usd.to_string(), (120 * 24).to_string(), "{zone}");
            let (names, line) =
                report.rows.iter().find(|(names, _)| names[0].as_deref() == Some("2027-04-01")).unwrap();
            assert_eq!(line.totals.cost_usd.to_string(), "24", "{names:?} in {zone}");
        }
    }
}
