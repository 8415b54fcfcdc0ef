//! Each scenario once more, in real time, through the real binary.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;
use tokenweir::simulator::{Fault, Reply, Request, Step, openai};
use tokio::time::sleep;

use crate::gateway::{Answered, Gateway};
use crate::overhead;
use crate::scenarios::{
    Caches, FOUR, Quality, THREE, USUAL, long_system_prompt, pool, saving, turns, two_prices, with_canary,
};
use crate::world::{around, arrivals, body, p95};

/// The same draws for the same request at the same provider.
fn dice(provider: usize, request: &Request) -> Rng {
    Rng::with_seed(request.sequence << 2 | provider as u64).fork()
}

fn after(wait: Duration, reply: Reply) -> Reply {
    reply.before_header(Step::Pause(wait))
}

/// Independent clients, each with a conversation of its own.
async fn open_loop(gateway: &Gateway, per_second: f64, seconds: u64) -> Vec<(Duration, Answered)> {
    let calls = arrivals(per_second, Duration::from_secs(seconds), 1).zip(0..).map(async |(at, number)| {
        sleep(at).await;
        (at, gateway.chat(body("Be brief.", number, 0)).await)
    });
    join_all(calls).await
}

pub async fn latency(binary: &Path) {
    let p95_with = async |balance| {
        let started = Instant::now();
        let gateway = Gateway::start(binary, &pool(THREE, balance), move |provider, request| {
            let millis = if provider == 2 && started.elapsed().as_secs() >= 3 { 2000 } else { 400 };
            after(around(Duration::from_millis(millis), &mut dice(provider, request)), openai::answer(request))
        })
        .await;
        let calls = open_loop(&gateway, 20.0, 43).await;
        assert!(calls.iter().all(|(_, answer)| answer.is_ok));
        p95(calls.iter().filter(|(at, _)| at.as_secs() >= 3).map(|(_, answer)| answer.first_token).collect())
    };
    let (chosen, in_turn) = tokio::join!(p95_with("latency"), p95_with("weighted"));
    println!(
        "latency: p95 {chosen:.0?} against {in_turn:.0?} in turn, a ratio of {:.2}",
        chosen.div_duration_f64(in_turn)
    );
}

pub async fn prefix(binary: &Path) {
    let caches = Arc::new(Mutex::new(Caches::default()));
    let seen = caches.clone();
    let gateway = Gateway::start(binary, &pool(FOUR, "prefix"), move |provider, request| {
        let digits: String = request.json()["messages"][1]["content"].to_string().matches(char::is_numeric).collect();
        seen.lock().visit(digits.parse().unwrap(), provider);
        after(around(Duration::from_millis(50), &mut dice(provider, request)), openai::answer(request))
    })
    .await;
    let (gateway, system) = (&gateway, &long_system_prompt());
    let converse = async |conversation| {
        for turn in 0..turns(&mut Rng::with_seed(conversation).fork()) {
            assert!(gateway.chat(body(system, conversation, turn)).await.is_ok);
        }
    };
    stream::iter(0..400).for_each_concurrent(24, converse).await;
    let caches = caches.lock();
    println!(
        "prefix: {:.1}% of possible hits, highest load {:.2} of the mean",
        caches.hit_rate() * 100.0,
        caches.highest_load()
    );
}

async fn with_quality(binary: &Path, yaml: &str, second: Quality, time_scale: u32) -> Gateway {
    let behaviour = move |provider, request: &Request| {
        let play = if provider == 1 { second } else { USUAL }.play(&mut dice(provider, request));
        after(
            play.first_token / time_scale,
            if play.fails { Fault::ServerError.reply(request) } else { openai::answer(request) },
        )
    };
    Gateway::start(binary, yaml, behaviour).await
}

pub async fn adaptive(binary: &Path) {
    for (name, cheap) in [
        ("as good", USUAL),
        ("liked 60% against 90%", Quality { liked: 0.6, ..USUAL }),
        ("25% errors", Quality { errors: 0.25, ..USUAL }),
    ] {
        let gateway = &with_quality(binary, &two_prices("adaptive"), cheap, 20).await;
        let call = async |number| {
            let answer = gateway.chat(body("Be brief.", number, 0)).await;
            let is_cheap = answer.provider == "new";
            let rating = if is_cheap { cheap } else { USUAL }.play(&mut Rng::with_seed(number).fork()).rating;
            if let Some(score) = rating.filter(|_| answer.is_ok) {
                assert!(
                    gateway
                        .post("/v1/feedback", json!({"request_id": answer.id, "score": score}).to_string())
                        .await
                        .is_ok
                );
            }
            f64::from(is_cheap)
        };
        let share =
            stream::iter(0..3000).map(call).buffer_unordered(24).collect::<Vec<_>>().await.iter().sum::<f64>() / 3000.0;
        println!(
            "adaptive, cheaper target {name}: {:.1}% of answers, saving {:.1}%",
            share * 100.0,
            saving(share) * 100.0
        );
    }
}

pub async fn canary(binary: &Path, name: &str, quality: Quality, seconds: u64) {
    let gateway = with_quality(binary, &with_canary(), quality, 1).await;
    let rolled_back = async {
        let started = Instant::now();
        while !gateway.diagnostics().contains("is rolled back") {
            sleep(Duration::from_millis(20)).await;
        }
        started.elapsed()
    };
    let (calls, at) = tokio::join!(
        open_loop(&gateway, 100.0, seconds),
        tokio::time::timeout(Duration::from_secs(seconds), rolled_back)
    );
    let seen = calls.iter().filter(|(_, answer)| !answer.is_ok && answer.provider == "new").count();
    let verdict = at.map_or_else(|_| format!("still in after {seconds} s"), |at| format!("out after {at:.2?}"));
    println!("canary, {name}: {verdict}; {seen} failures of its own seen in {} calls", calls.len());
}

/// The gateway's whole CPU time for a small plain call, in the best of several interleaved rounds.
pub async fn cpu(binary: &Path) {
    const CALLS: u32 = 2000;
    let mut rows = Vec::new();
    for (setting, yaml) in overhead::settings() {
        rows.push((setting, Gateway::start(binary, &yaml, |_, request| openai::answer(request)).await, Duration::MAX));
    }
    for _ in 0..10 {
        for (_, gateway, best) in &mut rows {
            let (gateway, before) = (&*gateway, gateway.cpu());
            let call = async |number| {
                let plain = body("You are a helpful assistant.", number, 0).replace("true", "false");
                assert!(gateway.chat(plain).await.is_ok);
            };
            stream::iter(0..CALLS.into()).for_each_concurrent(16, call).await;
            *best = (*best).min((gateway.cpu() - before) / CALLS);
        }
    }
    for (setting, _, best) in &rows {
        println!(
            "{setting}: {best:.1?} of CPU a call, {:+.1} µs",
            (best.as_secs_f64() - rows[0].2.as_secs_f64()) * 1e6
        );
    }
}
