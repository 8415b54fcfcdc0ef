//! Reads providers' rate-limit headers, to leave an account before it answers 429.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use smallvec::SmallVec;

use super::Exchange;

/// For a provider that does not say when it refills.
const USUAL_PAUSE: Duration = Duration::from_secs(5);
/// A reset is the time to a full bucket, which may be a day away. Then a call asks again.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Quota {
    /// The share of a limit at which it is nearly empty. Without it, the headers are not read.
    pub headroom: Option<f64>,
    /// How long to stay away, if the latest response says that it is.
    pub pause: Option<Duration>,
}

impl Quota {
    pub(super) fn read(&mut self, exchange: &Exchange) {
        if let (Some(headroom), Ok(head)) = (self.headroom, exchange.head()) {
            self.pause = nearly_empty(&head.headers, headroom, SystemTime::now);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Limit,
    Remaining,
    Reset,
}

/// If any of the provider's buckets is down to `headroom` of its size, how long to stay away.
fn nearly_empty(headers: &HeaderMap, headroom: f64, now: impl Fn() -> SystemTime) -> Option<Duration> {
    let parts: SmallVec<[_; 16]> =
        headers.iter().filter_map(|(name, value)| Some((classify(name.as_str())?, value))).collect();
    let text = |wanted| parts.iter().find(|(key, _)| *key == wanted)?.1.to_str().ok().map(str::trim);
    // Azure writes -1 for "no figure".
    let number = |wanted| text(wanted)?.parse::<u64>().ok();
    let pause = |bucket| {
        let (remaining, limit) = (number((Part::Remaining, bucket))?, number((Part::Limit, bucket)));
        let is_low = limit != Some(0) && remaining as f64 <= limit.unwrap_or(0) as f64 * headroom;
        let reset = || text((Part::Reset, bucket)).and_then(|reset| time_to(reset, now()));
        is_low.then(|| reset().unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE))
    };
    parts.iter().filter(|((part, _), _)| *part == Part::Remaining).filter_map(|((_, bucket), _)| pause(*bucket)).max()
}

/// `x-ratelimit-PART-BUCKET`, or `anthropic-ratelimit-BUCKET-PART`.
fn classify(name: &str) -> Option<(Part, &str)> {
    let (part, bucket) = match name.strip_prefix("x-ratelimit-") {
        Some(rest) => rest.split_once('-').unwrap_or((rest, "")),
        None => name.strip_prefix("anthropic-ratelimit-")?.rsplit_once('-').map(|(bucket, part)| (part, bucket))?,
    };
    match part {
        "limit" => Some((Part::Limit, bucket)),
        "remaining" => Some((Part::Remaining, bucket)),
        "reset" => Some((Part::Reset, bucket)),
        _ => None,
    }
}

/// Seconds, a length of time such as `1m8.64s`, or a moment in RFC 3339.
fn time_to(reset: &str, now: SystemTime) -> Option<Duration> {
    let seconds = || Duration::try_from_secs_f64(reset.parse().ok()?).ok();
    // humantime panics on a sum of exactly 2^64 seconds, which takes more characters than any real reset.
    let length = || humantime::parse_duration(Some(reset).filter(|reset| reset.len() <= 20)?).ok();
    let moment = || {
        Some(SystemTime::try_from(reset.parse::<jiff::Timestamp>().ok()?).ok()?.duration_since(now).unwrap_or_default())
    };
    seconds().or_else(length).or_else(moment)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_headers_are_read() {
        for (prefix, headers, millis) in [
            ("x", "limit-requests=100 remaining-requests=6 reset-requests=1s", None),
            ("x", "limit-requests=100 remaining-requests=5 reset-requests=8.64s", Some(8640)),
            (
                "x",
                "limit-requests=100 remaining-requests=99 limit-tokens=1000 remaining-tokens=9 reset-tokens=12ms",
                Some(12),
            ),
            ("x", "limit-requests=14400 remaining-requests=0 reset-requests=20m52.666s", Some(30_000)),
            ("x", "limit-tokens=1000 remaining-tokens=0 reset-tokens=7", Some(7000)),
            ("x", "limit-tokens=-1 remaining-tokens=-1", None),
            ("x", "limit-tokens=0 remaining-tokens=0", None),
            ("x", "remaining-requests=0 reset-requests=1e999", Some(5000)),
            ("x", "remaining-requests=0 reset-requests=18446744073709551615s1000ms", Some(5000)),
            ("x", "remaining-requests=3", None),
            ("x", "limit-req-minute=100 remaining-req-minute=1", Some(5000)),
            (
                "anthropic",
                "input-tokens-limit=1000 input-tokens-remaining=10 input-tokens-reset=1970-01-01T00:00:09Z",
                Some(9000),
            ),
            (
                "anthropic",
                "input-tokens-limit=1000 input-tokens-remaining=900 requests-limit=1 requests-remaining=1",
                None,
            ),
        ] {
            let pairs = headers.split(' ').map(|pair| pair.split_once('=').unwrap());
            let map = pairs
                .map(|(name, value)| (format!("{prefix}-ratelimit-{name}").parse().unwrap(), value.parse().unwrap()));
            let pause = nearly_empty(&map.collect(), 0.05, || SystemTime::UNIX_EPOCH);
            assert_eq!(pause, millis.map(Duration::from_millis), "{headers}");
        }
    }
}
