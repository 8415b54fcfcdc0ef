//! The simulations as tests, with fewer seeds, and what routing remembers across a reload.

#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod scenarios;
mod world;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use scenarios::*;
use tokenweir::routing::{Ask, Memory, Signal};
use tokenweir::snapshot::{Pool, Snapshot};
use tokenweir::wire::Request;
use world::*;

#[test]
fn latency_leaves_a_slow_instance_and_returns_when_it_recovers() {
    for seed in 0..3 {
        let (chosen, in_turn) = (slowdown("latency", seed), slowdown("weighted", seed));
        assert!(chosen.p95 <= in_turn.p95 / 2, "{:?} against {:?}", chosen.p95, in_turn.p95);
        assert!(chosen.share_after_recovery > 0.2, "{}", chosen.share_after_recovery);
    }
}

#[test]
fn slow_after_leaves_an_instance_that_is_only_a_little_slower() {
    let calls_at_slower = |balance| {
        let mut calls = 0;
        run(&compile(&pool(THREE, balance), &Memory::default()), 1, questions(10.0, 60, 1), |visit, _| {
            calls += u32::from(visit.instance == 0);
            Play {
                first_token: Duration::from_millis(if visit.instance == 0 { 1600 } else { 1400 }),
                ..Play::default()
            }
        });
        calls
    };
    assert!(calls_at_slower("latency") < 30);
    assert!(calls_at_slower("{ latency: { slow_after: 2s } }") > 150);
}

#[test]
fn prefix_keeps_caches_warm_and_load_even() {
    for seed in 0..3 {
        let caches = conversations("prefix", 120, seed);
        assert!(
            caches.hit_rate() >= 0.9 && caches.highest_load() <= 1.25,
            "{} {}",
            caches.hit_rate(),
            caches.highest_load()
        );
    }
    assert!(conversations("weighted", 60, 0).hit_rate() < 0.35);
}

#[test]
fn a_popular_prompt_overflows_within_the_bound_and_its_conversations_stay_put() {
    let caches = conversations("{ prefix: { by: prompt } }", 180, 0);
    assert!(
        caches.hit_rate() >= 0.9 && caches.highest_load() <= 1.25,
        "{} {}",
        caches.hit_rate(),
        caches.highest_load()
    );
}

#[test]
fn adaptive_takes_the_cheaper_target_unless_it_is_worse() {
    let savings: Vec<_> = (0..20).map(|seed| saving(cheap_share(USUAL, seed))).collect();
    assert!(savings.iter().all(|saving| *saving >= 0.2), "{savings:?}");
    for seed in 0..2 {
        for worse in [Quality { liked: 0.6, ..USUAL }, Quality { errors: 0.25, ..USUAL }] {
            let share = cheap_share(worse, seed);
            assert!(share < 0.25, "{share}");
        }
    }
}

#[test]
fn a_failing_canary_is_out_within_five_seconds_and_unseen() {
    for seed in 0..20 {
        let report = trial(6, seed, failing_from(0));
        assert!(report.rolled_back_at.is_some_and(|at| at.as_secs() < 5), "{seed}: {:?}", report.rolled_back_at);
        assert_eq!(report.canary_failures_seen, 0);
    }
}

#[test]
fn an_equal_canary_stays_even_through_an_outage_of_both() {
    let outage =
        |second, _| if (20..30).contains(&second) { Quality { errors: 0.5, slowness: 5, ..USUAL } } else { USUAL };
    for seed in 0..5 {
        assert_eq!(trial(60, seed, outage).rolled_back_at, None, "{seed}");
    }
}

fn verdict(snapshot: &Snapshot) -> Option<Signal> {
    snapshot.routes.routes().next().unwrap().canary.as_ref().unwrap().evidence().rolled_back_for
}

#[test]
fn a_verdict_outlives_a_reload_until_the_canary_is_changed() {
    for (canary, signal) in [
        (Quality { errors: 0.2, ..USUAL }, Signal::Errors),
        (Quality { slowness: 4, ..USUAL }, Signal::Latency),
        (Quality { liked: 0.4, ..USUAL }, Signal::Feedback),
    ] {
        let memory = Memory::default();
        let before = compile(&with_canary(), &memory);
        run(&before, 1, questions(100.0, 20, 1), |visit, random| {
            if visit.target == "new/*" { canary } else { USUAL }.play(random)
        });
        let reloaded = compile(&with_canary().replace("model: chat,", "model: chat, retries: 3,"), &memory);
        drop(before);
        assert_eq!(verdict(&reloaded), Some(signal));
        for (old, new) in [("25%", "20%"), ("provider: new", "provider: new, set: { seed: 1 }"), ("${B}", "${C}")] {
            assert_eq!(verdict(&compile(&with_canary().replace(old, new), &memory)), None, "{new}");
        }
    }
}

/// The name of the instance that a call would go to first.
fn first(snapshot: &Snapshot, request: &Request, now: Instant) -> String {
    let route = snapshot.routes.routes().next().unwrap();
    let chosen = route.candidates(&Ask::new(request, &|_, _| None), |_| true, now)[0];
    snapshot.provider(chosen.target.provider).upstream.instances[chosen.instance].name().to_string()
}

fn share_of(part: &str, snapshot: &Snapshot, now: Instant) -> f64 {
    fastrand::seed(1);
    let request = request("", 0, 0);
    (0..600).filter(|_| first(snapshot, &request, now).contains(part)).count() as f64 / 600.0
}

#[test]
fn health_and_latency_outlive_a_reload() {
    let memory = Memory::default();
    let before = compile(&pool(THREE, "latency"), &memory);
    run(&before, 1, questions(20.0, 4, 1), |visit, _| Play {
        first_token: Duration::from_millis([100, 900, 100][visit.instance]),
        ..Play::default()
    });
    let now = Instant::now();
    (0..5).for_each(|_| _ = before.providers()[0].health.instances[0].failed("chat", None, now));
    let after = compile(&pool(r#""${B}", "${C}", "${A}""#, "{ latency: { window: 5 } }"), &memory);
    drop(before);
    assert_eq!(share_of("//c.", &after, now), 1.0);
}

#[test]
fn hosts_agree_and_a_lost_instance_moves_only_its_own_conversations() {
    let host = |urls| compile(&pool(urls, "prefix"), &Memory::default());
    let (one, reordered, smaller) = (host(FOUR), host(r#""${D}", "${C}", "${B}", "${A}""#), host(THREE));
    let mut moved = 0;
    for conversation in 0..200 {
        let (request, now) = (request("Be brief.", conversation, 1), Instant::now());
        let home = first(&one, &request, now);
        assert_eq!(first(&reordered, &request, now), home);
        assert_eq!(first(&smaller, &request, now) != home, home.contains("//d."));
        moved += u32::from(home.contains("//d."));
    }
    assert!((30..70).contains(&moved), "{moved}");
}

#[test]
fn instances_follow_dns_and_new_ones_start_slowly() {
    let yaml = config(
        r#"pool: { url: "${A}", discover: { max_instances: 3 }, slow_start: 60s }"#,
        "targets: [{ provider: pool }]",
    );
    let (memory, start) = (Memory::default(), Instant::now());
    let at = |seconds| start + Duration::from_secs(seconds);
    let resolve = |snapshot: &Snapshot, hosts: &[u8], now| {
        let found: Vec<_> = hosts.iter().map(|host| SocketAddr::from(([127, 0, 0, *host], 80))).collect();
        let provider = &snapshot.providers()[0];
        Pool::all(&provider.upstream.instances, &provider.health).for_each(|pool| pool.update(&found, now));
    };
    let snapshot = compile(&yaml, &memory);
    assert_eq!(first(&snapshot, &request("", 0, 0), start), "http://a.invalid/v1");

    resolve(&snapshot, &[1, 2], start);
    assert_eq!([share_of(".0.1", &snapshot, start), share_of(".0.2", &snapshot, start)], [0.5; 2]);
    resolve(&snapshot, &[], at(5));
    resolve(&snapshot, &[3, 2], at(10));
    assert_eq!(share_of(".0.1", &snapshot, at(10)), 0.0);
    assert!((0.03..0.15).contains(&share_of(".0.3", &snapshot, at(10))));

    let reloaded = compile(&yaml, &memory);
    drop(snapshot);
    assert!((0.25..0.42).contains(&share_of(".0.3", &reloaded, at(40))));
    assert_eq!(share_of(".0.3", &reloaded, at(70)), 0.5);
    resolve(&reloaded, &[9, 8, 7, 6], at(80));
    assert_eq!([".0.6", ".0.7", ".0.8"].map(|host| share_of(host, &reloaded, at(80))), [1.0 / 3.0; 3]);
}

#[tokio::test]
async fn probes_end_with_their_snapshot() {
    let provider =
        tokenweir::simulator::Simulator::start(([127, 0, 0, 1], 0), tokenweir::simulator::sound()).await.unwrap();
    let settings =
        format!("pool: {{ url: {}, discover: {{ every: 10ms }}, health_check: {{ every: 10ms }} }}", provider.url());
    let snapshot = compile(&config(&settings, "targets: [{ provider: pool }]"), &Memory::default());
    let ended = async {
        tokenweir::pipeline::start_probes(&snapshot);
        provider.until_received(3).await;
        drop(snapshot);
        // What is left is the simulator's listener.
        while tokio::runtime::Handle::current().metrics().num_alive_tasks() > 1 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), ended).await.unwrap();
}
