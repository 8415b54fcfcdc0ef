//! Periods of the calendar, and the stored buckets that make one up.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::Period;
use crate::config::CalendarUnit;

/// Every zone's offset is a multiple of this, so every budget's period is a whole number of them.
pub(super) const QUARTER: i64 = 900;
pub(super) const DAY: i64 = 86_400;
/// Long enough to read last month in any zone.
pub(super) const QUARTERS_KEPT_DAYS: i64 = 70;

/// Each amount is added to one bucket of each size, so a long period is read from few rows. All are in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    Quarter = 0,
    Day = 1,
    Month = 2,
}

impl Grain {
    pub const LARGEST_FIRST: [Self; 3] = [Self::Month, Self::Day, Self::Quarter];

    pub fn bucket(self, at: Timestamp) -> Period {
        match self {
            Self::Quarter => Period::of_seconds(floor(at, QUARTER), QUARTER),
            Self::Day => Period::of_seconds(floor(at, DAY), DAY),
            Self::Month => Period::around(at, CalendarUnit::Month, &TimeZone::UTC),
        }
    }
}

pub(super) fn floor(at: Timestamp, step: i64) -> Timestamp {
    shifted(Timestamp::UNIX_EPOCH, at.as_second() - at.as_second().rem_euclid(step))
}

/// In whole seconds.
pub(super) fn shifted(at: Timestamp, seconds: i64) -> Timestamp {
    let bound = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_second(at.as_second().saturating_add(seconds)).unwrap_or(bound)
}

/// Before this moment only days and months are kept.
pub(super) fn horizon(now: Timestamp) -> Timestamp {
    floor(shifted(now, -QUARTERS_KEPT_DAYS * DAY), DAY)
}

/// The nearest moment at which the file can cut.
pub(super) fn snap(at: Timestamp, now: Timestamp) -> Timestamp {
    if at < horizon(now) { floor(shifted(at, DAY / 2), DAY) } else { floor(at, QUARTER) }
}

impl Period {
    /// The hour, day or month that `at` is in.
    pub fn around(at: Timestamp, unit: CalendarUnit, zone: &TimeZone) -> Self {
        let local = zone.to_datetime(at);
        let (first, length) = match unit {
            CalendarUnit::Hour => {
                let into_hour = i64::from(local.minute()) * 60 + i64::from(local.second());
                return Self::of_seconds(shifted(at, -into_hour), 3600);
            }
            CalendarUnit::Day => (local.date(), 1.day()),
            CalendarUnit::Month => (local.date().first_of_month(), 1.month()),
        };
        let [start, end] = [first, first.saturating_add(length)]
            .map(|date| zone.to_timestamp(date.to_datetime(Time::MIN)).unwrap_or(Timestamp::MAX));
        Self { start, end }
    }

    fn of_seconds(start: Timestamp, length: i64) -> Self {
        Self { start, end: shifted(start, length) }
    }

    pub(super) fn seconds(&self) -> u64 {
        u64::try_from(self.end.as_second() - self.start.as_second()).unwrap_or(0)
    }

    /// The fewest buckets that cover this period.
    pub fn buckets(self) -> impl Iterator<Item = (Grain, Timestamp)> {
        let mut at = floor(self.start, QUARTER);
        std::iter::from_fn(move || {
            let mut buckets = Grain::LARGEST_FIRST.into_iter().map(|grain| (grain, grain.bucket(at)));
            let (grain, bucket) =
                buckets.find(|(_, bucket)| bucket.start == at && at < bucket.end && bucket.end <= self.end)?;
            at = bucket.end;
            Some((grain, bucket.start))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_zones_clock() {
        let (new_york, india) = ("EST5EDT,M3.2.0,M11.1.0", "IST-5:30");
        for (zone, unit, at, start, hours) in [
            (new_york, CalendarUnit::Day, "2027-03-14T12:00Z", "2027-03-14T05:00Z", 23),
            (new_york, CalendarUnit::Hour, "2027-11-07T06:30Z", "2027-11-07T06:00Z", 1),
            (india, CalendarUnit::Hour, "2027-01-01T00:10:07.5Z", "2026-12-31T23:30Z", 1),
            (india, CalendarUnit::Month, "2028-01-31T19:00Z", "2028-01-31T18:30Z", 29 * 24),
        ] {
            let period = Period::around(at.parse().unwrap(), unit, &TimeZone::posix(zone).unwrap());
            assert_eq!((period.start, period.seconds()), (start.parse().unwrap(), hours * 3600), "{at}");
            let covered: u64 = period.buckets().map(|(grain, start)| grain.bucket(start).seconds()).sum();
            assert_eq!(covered, period.seconds(), "{at}");
        }
    }
}
