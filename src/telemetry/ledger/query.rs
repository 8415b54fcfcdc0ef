//! A question about usage, as the command line and the HTTP endpoints take it.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::calendar::{QUARTER, QUARTERS_KEPT_DAYS, horizon, shifted, snap};
use super::{Period, Series};
use crate::config::{CalendarUnit, suggest};

#[derive(Clone, Debug)]
pub struct Query {
    pub period: Period,
    pub zone: TimeZone,
    pub by: Vec<Dimension>,
    pub tenant: Option<Arc<str>>,
    pub format: Format,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Tenant,
    Key,
    Agent,
    Route,
    Provider,
    Model,
    Time(CalendarUnit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    Csv,
    Json,
}

impl Dimension {
    const ALL: [Self; 9] = [
        Self::Tenant,
        Self::Key,
        Self::Agent,
        Self::Route,
        Self::Provider,
        Self::Model,
        Self::Time(CalendarUnit::Hour),
        Self::Time(CalendarUnit::Day),
        Self::Time(CalendarUnit::Month),
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Tenant => "tenant",
            Self::Key => "key",
            Self::Agent => "agent",
            Self::Route => "route",
            Self::Provider => "provider",
            Self::Model => "model",
            Self::Time(unit) => unit.label(),
        }
    }

    pub(super) fn of<'a>(self, series: &'a Series, time: &'a Option<Arc<str>>) -> &'a Option<Arc<str>> {
        match self {
            Self::Tenant => &series.tenant,
            Self::Key => &series.key,
            Self::Agent => &series.agent,
            Self::Route => &series.route,
            Self::Provider => &series.provider,
            Self::Model => &series.model,
            Self::Time(_) => time,
        }
    }
}

impl Query {
    const OPTIONS: [&str; 7] = ["by", "from", "to", "month", "zone", "tenant", "format"];

    /// With no options: this month, by tenant, as JSON.
    pub fn parse(options: &[(String, String)], now: Timestamp) -> Result<Self, String> {
        for (name, _) in options {
            choose("option", name, Self::OPTIONS.map(|option| (option, ())))?;
        }
        let all =
            |name: &'static str| options.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.trim());
        let one = |name| all(name).next_back();
        let zone = one("zone").map_or(Ok(TimeZone::UTC), |name| {
            TimeZone::get(name).map_err(|_| format!("there is no time zone `{name}`. Write one such as Asia/Shanghai."))
        })?;
        let mut by = Vec::new();
        for name in
            one("by").map_or(Some("tenant"), |_| None).into_iter().chain(all("by")).flat_map(|names| names.split(','))
        {
            let dimension =
                choose("column", name.trim(), Dimension::ALL.map(|dimension| (dimension.label(), dimension)))?;
            by.extend(Some(dimension).filter(|dimension| !by.contains(dimension)));
        }
        if by.iter().filter(|dimension| matches!(dimension, Dimension::Time(_))).count() > 1 {
            return Err("usage can be split by one of hour, day and month. Choose one.".into());
        }
        let formats = [("table", Format::Table), ("csv", Format::Csv), ("json", Format::Json)];
        let format = choose("format", one("format").unwrap_or("json"), formats)?;
        let period = period(one("month"), one("from"), one("to"), &zone, now)?;
        if by.contains(&Dimension::Time(CalendarUnit::Hour)) && period.start < horizon(now) {
            return Err(format!("hours are kept for {QUARTERS_KEPT_DAYS} days. Start later, or split by day."));
        }
        Ok(Self { period, zone, by, tenant: one("tenant").map(Into::into), format, now })
    }

    pub fn time_unit(&self) -> Option<CalendarUnit> {
        self.by.iter().find_map(|dimension| if let Dimension::Time(unit) = dimension { Some(*unit) } else { None })
    }

    /// The period, cut where the file can be.
    pub(super) fn stored_period(&self) -> Period {
        Period { start: snap(self.period.start, self.now), end: snap(shifted(self.period.end, QUARTER - 1), self.now) }
    }
}

fn choose<T: Copy, const N: usize>(what: &str, name: &str, known: [(&str, T); N]) -> Result<T, String> {
    let found = known.iter().find(|(label, _)| *label == name).map(|(_, value)| *value);
    found.ok_or_else(|| format!("there is no {what} `{name}`. {}", suggest(name, known.map(|(label, _)| label))))
}

fn period(
    month: Option<&str>,
    from: Option<&str>,
    to: Option<&str>,
    zone: &TimeZone,
    now: Timestamp,
) -> Result<Period, String> {
    let month_of = |at| Period::around(at, CalendarUnit::Month, zone);
    if let Some(month) = month {
        if from.or(to).is_some() {
            return Err("`month` takes the place of `from` and `to`. Give one or the other.".into());
        }
        let first = moments(&format!("{month}-01"), zone);
        return first
            .map(|day| month_of(day.start))
            .map_err(|_| format!("`{month}` is not a month. Write one such as 2027-01."));
    }
    let end = to.map_or(Ok(month_of(now).end), |to| moments(to, zone).map(|to| to.end))?;
    let start = from.map_or(Ok(month_of(shifted(end, -1)).start), |from| moments(from, zone).map(|from| from.start))?;
    if start >= end {
        return Err("the period is empty. Give a `from` that comes before `to`.".into());
    }
    Ok(Period { start, end })
}

/// A date is its whole day, and a time is one moment.
fn moments(text: &str, zone: &TimeZone) -> Result<Period, String> {
    let read = || {
        if text.contains(':') {
            let at = text.parse().or_else(|_| zone.to_timestamp(text.parse::<DateTime>()?))?;
            return Ok(Period { start: at, end: at });
        }
        let start = zone.to_timestamp(text.parse::<Date>()?.into())?;
        Ok::<_, jiff::Error>(Period::around(start, CalendarUnit::Day, zone))
    };
    read().map_err(|_| format!("`{text}` is not a date. Write one such as 2027-01-31 or 2027-01-31T18:00:00Z."))
}
