//! Under load, a request thread wakes at a steady beat instead of for each packet, as a network card's driver does.
//!
//! Going to sleep and being woken costs about as much as relaying an event. A thread that is woken again and again
//! therefore finishes its beat asleep, and then takes all that has arrived. One that has more work than fits in a
//! beat never sleeps, so throughput does not suffer.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use prometheus::IntGauge;
use tokio::runtime::Builder;

/// With fewer requests in flight, there is too little to gather.
const BUSY_FROM: i64 = 16;

static IN_FLIGHT: OnceLock<IntGauge> = OnceLock::new();

thread_local! {
    static PULSE: Cell<Option<Pulse>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct Pulse {
    /// When the thread last woke or, while it is parked, when it parked.
    since: Instant,
    /// How long it was parked before it last woke.
    parked_for: Duration,
}

impl Pulse {
    /// After a long wait, the next is likely to be long too, and a nap would only add a wake-up.
    fn nap(self, beat: Duration, now: Instant) -> Duration {
        if self.parked_for < beat / 2 { beat.saturating_sub(now - self.since) } else { Duration::ZERO }
    }
}

pub fn watch(in_flight: &IntGauge) {
    IN_FLIGHT.get_or_init(|| in_flight.clone());
}

pub fn install(runtime: &mut Builder, beat: Duration) {
    let before_parking = move || {
        let is_busy = IN_FLIGHT.get().is_some_and(|gauge| gauge.get() >= BUSY_FROM);
        if let Some(pulse) = PULSE.take().filter(|_| is_busy) {
            std::thread::sleep(pulse.nap(beat, Instant::now()));
        }
        PULSE.set(is_busy.then(|| Pulse { since: Instant::now(), parked_for: Duration::ZERO }));
    };
    let after_waking = || {
        let woken = |parked: Pulse| (Instant::now(), parked.since);
        PULSE.set(PULSE.get().map(woken).map(|(now, since)| Pulse { since: now, parked_for: now - since }));
    };
    runtime.on_thread_park(before_parking).on_thread_unpark(after_waking);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_thread_that_is_woken_often_and_has_time_to_spare_naps() {
        let (since, micros) = (Instant::now(), Duration::from_micros);
        let nap = |parked_for, worked| {
            Pulse { since, parked_for: micros(parked_for) }.nap(micros(200), since + micros(worked))
        };
        assert_eq!([nap(5, 30), nap(5, 900), nap(150, 30)], [micros(170), Duration::ZERO, Duration::ZERO]);
    }
}
