//! A simulated provider with a capacity.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokenweir::simulator::openai::Answer;
use tokenweir::simulator::{Fault, Simulator};

/// Both when it is not overloaded. The rest of a call is between half and one and a half times its mean.
pub const FIRST_TOKEN: Duration = Duration::from_millis(100);
pub const CALL: Duration = Duration::from_secs(1);

/// What it does with more calls than it has capacity for.
#[derive(Clone, Copy, Debug)]
pub enum Overload {
    Queues,
    SlowsDown,
    Throttles,
}

/// `capacity` is given the time since the start.
pub async fn start(
    overload: Overload,
    capacity: impl Fn(Duration) -> usize + Send + Sync + 'static,
) -> std::io::Result<Simulator> {
    let (started, state) = (Instant::now(), Mutex::new((Vec::<Duration>::new(), fastrand::Rng::with_seed(1))));
    Simulator::start((Ipv4Addr::LOCALHOST, 0), move |request| {
        let (now, (ends, random)) = (started.elapsed(), &mut *state.lock());
        ends.retain(|end| *end > now);
        ends.sort_unstable();
        let (wait, slowdown) = match (overload, ends.len().checked_sub(capacity(now))) {
            (_, None) => (Duration::ZERO, 1.0),
            (Overload::Queues, Some(ahead)) => (ends[ahead] - now, 1.0),
            (Overload::SlowsDown, _) => (Duration::ZERO, (ends.len() + 1) as f64 / capacity(now) as f64),
            (Overload::Throttles, _) => return Fault::Throttled.reply(request),
        };
        let first_token = wait + FIRST_TOKEN.mul_f64(slowdown);
        let rest = (CALL - FIRST_TOKEN).mul_f64((0.5 + random.f64()) * slowdown);
        ends.push(now + first_token + rest);
        let answer = Answer::to(request);
        answer.begin().pause(first_token).send(answer.delta("Hello")).pause(rest).send(answer.ending())
    })
    .await
}
