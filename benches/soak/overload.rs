//! Calls that arrive whatever the answers, at a provider's capacity and at three times as many. Limits are the defaults.

use std::time::Duration;

use reqwest::{Client, StatusCode};
use tokenweir::simulator::openai::Answer;
use tokenweir::simulator::{Simulator, Step};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::rig::{ANY_PORT, Rig, client};
use crate::visits::{chat, post};
use crate::{Result, check};

const SLOTS: u32 = 64;
const CALL: Duration = Duration::from_millis(250);
/// Not counted: the queue fills, and its first calls run out of time.
const LEAD_IN: Duration = Duration::from_secs(5);
const LENGTH: Duration = Duration::from_secs(15);
const QUICKLY: Duration = Duration::from_millis(100);

struct Ending {
    status: StatusCode,
    /// Since the load began.
    sent: Duration,
    ended: Duration,
}

pub async fn run(rig: &Rig) -> Result<()> {
    let provider = Simulator::start(ANY_PORT, |request| {
        Answer::to(request).reply().before_header(Step::Pause(CALL.mul_f64(0.5 + fastrand::f64())))
    });
    let (provider, client) = (provider.await?, client().build()?);
    let config = format!(
        "access_log: 'off'\nproviders: {{ main: {{ url: '{}', concurrency: {SLOTS} }} }}\ntenants: {{ all: {{ keys: [all] }} }}",
        provider.url()
    );
    let _gateway = rig.gateway(&config).await?;
    let capacity = f64::from(SLOTS) / CALL.as_secs_f64();
    let (calm, flood) = (load(&client, capacity).await?, load(&client, 3.0 * capacity).await?);

    let counted = LEAD_IN..LEAD_IN + LENGTH;
    let goodput = |endings: &[Ending]| {
        let answered =
            endings.iter().filter(|ending| ending.status == StatusCode::OK && counted.contains(&ending.ended));
        answered.count() as f64 / LENGTH.as_secs_f64()
    };
    let refused = flood.iter().filter(|ending| ending.status != StatusCode::OK && counted.contains(&ending.sent));
    let mut waits: Vec<_> = refused.map(|ending| ending.ended - ending.sent).collect();
    waits.sort_unstable();
    let [p50, p99] = [50, 99].map(|percent| waits.get(waits.len() * percent / 100).copied().unwrap_or(Duration::MAX));
    let (peak, kept) = (goodput(&calm), goodput(&flood));
    println!(
        "{peak:.0} answers a second at capacity, and {kept:.0} at three times that; refusals take {p50:.1?} (p99 {p99:.1?})"
    );
    check(flood.iter().all(|ending| matches!(ending.status.as_u16(), 200 | 429)), "each call is answered or gets 429")?;
    check(kept >= 0.9 * peak, "goodput stays above 90% of the peak")?;
    check(p99 <= QUICKLY, &format!("99% of refusals come within {QUICKLY:?}"))
}

async fn load(client: &Client, per_second: f64) -> Result<Vec<Ending>> {
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let (mut sent, mut calls) = (Duration::ZERO, JoinSet::new());
    while sent < LEAD_IN + LENGTH {
        sleep_until(start + sent).await;
        let request = post(client, "all", "chat/completions", &chat("any", "Hi", false));
        calls.spawn(async move {
            let response = request.send().await?;
            let status = response.status();
            response.bytes().await?;
            Ok(Ending { status, sent, ended: start.elapsed() })
        });
        sent += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second);
    }
    calls.join_all().await.into_iter().collect()
}
