//! The situations that each strategy is for.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use tokenweir::routing::Memory;
use tokenweir::wire::Request;

use crate::world::{Play, Report, Visit, around, arrivals, compile, config, p95, request, run};

const FIRST_TOKEN: Duration = Duration::from_millis(400);
pub const TURNS_ON_AVERAGE: u64 = 6;

pub fn pool(urls: &str, balance: &str) -> String {
    config(&format!("pool: {{ url: [{urls}] }}"), &format!("targets: [{{ provider: pool }}], balance: {balance}"))
}

pub const THREE: &str = r#""${A}", "${B}", "${C}""#;
pub const FOUR: &str = r#""${A}", "${B}", "${C}", "${D}""#;
const TWO_PROVIDERS: &str = r#"old: { url: "${A}" }, new: { url: "${B}" }"#;

pub fn two_prices(balance: &str) -> String {
    let targets = "targets: [{ provider: old, model: dear }, { provider: new, model: cheap }]";
    config(TWO_PROVIDERS, &format!("{targets}, balance: {balance}"))
}

pub fn with_canary() -> String {
    config(TWO_PROVIDERS, "targets: [{ provider: old }], canary: { target: { provider: new }, share: 25% }")
}

/// First turns of many conversations.
pub fn questions(per_second: f64, seconds: u64, seed: u64) -> impl Iterator<Item = (Duration, &'static Request)> {
    static ALL: LazyLock<Vec<Request>> =
        LazyLock::new(|| (0..4096).map(|number| request("Be brief.", number, 0)).collect());
    let mut random = Rng::with_seed(seed);
    arrivals(per_second, Duration::from_secs(seconds), seed).map(move |at| (at, &ALL[random.usize(..ALL.len())]))
}

pub fn sound(random: &mut Rng) -> Play {
    Play { first_token: around(FIRST_TOKEN, random), ..Play::default() }
}

pub struct Slowdown {
    pub p95: Duration,
    /// The instance's share of the calls in the last half minute.
    pub share_after_recovery: f64,
}

/// At 20 calls a second, one instance of three is five times slower from 30 s to 150 s. The run ends at 200 s.
pub fn slowdown(balance: &str, seed: u64) -> Slowdown {
    let slow = Duration::from_secs(30)..Duration::from_secs(150);
    let mut late = [0.0; 3];
    let provider = |visit: Visit<'_>, random: &mut Rng| {
        late[visit.instance] += f64::from(visit.at.as_secs() >= 170);
        let factor = if visit.instance == 2 && slow.contains(&visit.at) { 5 } else { 1 };
        Play { first_token: around(FIRST_TOKEN * factor, random), ..Play::default() }
    };
    let report = run(&compile(&pool(THREE, balance), &Memory::default()), seed, questions(20.0, 200, seed), provider);
    let waits = report.waits.iter().filter(|(came, _)| slow.contains(came)).map(|(_, wait)| *wait);
    Slowdown { p95: p95(waits.collect()), share_after_recovery: late[2] / late.iter().sum::<f64>() }
}

/// Four prompt caches. A turn hits only at the instance that saw the turn before it: the system prompt, which
/// every instance soon has, earns nothing.
#[derive(Default)]
pub struct Caches {
    last_seen_at: std::collections::HashMap<u64, usize>,
    calls: [f64; 4],
    hits: f64,
    possible: f64,
}

impl Caches {
    pub fn visit(&mut self, conversation: u64, instance: usize) {
        self.calls[instance] += 1.0;
        if let Some(previous) = self.last_seen_at.insert(conversation, instance) {
            self.possible += 1.0;
            self.hits += f64::from(previous == instance);
        }
    }

    pub fn hit_rate(&self) -> f64 {
        self.hits / self.possible
    }

    /// As a multiple of the mean.
    pub fn highest_load(&self) -> f64 {
        self.calls.into_iter().fold(0.0, f64::max) * 4.0 / self.calls.iter().sum::<f64>()
    }
}

pub fn long_system_prompt() -> String {
    "Answer as the shop's support desk would. ".repeat(150)
}

/// Geometric: many are short and a few are long.
pub fn turns(random: &mut Rng) -> u64 {
    1 + std::iter::repeat_with(|| random.u64(..TURNS_ON_AVERAGE)).take(60).take_while(|draw| *draw > 0).count() as u64
}

/// Two new conversations a second, behind one long system prompt, with about ten seconds between turns.
pub fn conversations(balance: &str, seconds: u64, seed: u64) -> Caches {
    let (mut random, system, mut calls) = (Rng::with_seed(seed), long_system_prompt(), Vec::new());
    for mut at in arrivals(2.0, Duration::from_secs(seconds), seed) {
        let conversation = random.u64(..);
        for turn in 0..turns(&mut random) {
            calls.push((at, conversation, request(&system, conversation, turn)));
            at += around(Duration::from_secs(10), &mut random);
        }
    }
    calls.sort_by_key(|(at, ..)| *at);
    let (mut caches, traffic) = (Caches::default(), calls.iter().map(|(at, _, request)| (*at, request)));
    run(&compile(&pool(FOUR, balance), &Memory::default()), seed, traffic, |visit, random| {
        caches.visit(calls[visit.call].1, visit.instance);
        sound(random)
    });
    caches
}

/// How a target does. One client in five rates its answer.
#[derive(Clone, Copy)]
pub struct Quality {
    pub errors: f64,
    pub liked: f64,
    pub slowness: u32,
}

pub const USUAL: Quality = Quality { errors: 0.01, liked: 0.9, slowness: 1 };

impl Quality {
    pub fn play(self, random: &mut Rng) -> Play {
        Play {
            first_token: around(FIRST_TOKEN * self.slowness, random),
            fails: random.f64() < self.errors,
            rating: (random.u8(..5) == 0).then(|| f64::from(random.f64() < self.liked)),
        }
    }
}

/// The share of answers that come from the target at half the price, over five minutes at 10 calls a second.
pub fn cheap_share(cheap: Quality, seed: u64) -> f64 {
    let mut answers = [0.0; 2];
    run(&compile(&two_prices("adaptive"), &Memory::default()), seed, questions(10.0, 300, seed), |visit, random| {
        let is_cheap = visit.target == "new/cheap";
        let play = if is_cheap { cheap } else { USUAL }.play(random);
        answers[usize::from(is_cheap)] += f64::from(!play.fails);
        play
    });
    answers[1] / (answers[0] + answers[1])
}

/// What is saved against an even split, when this share of the answers costs half.
pub fn saving(cheap_share: f64) -> f64 {
    1.0 - (1.0 - cheap_share / 2.0) / 0.75
}

/// A quarter of 100 calls a second. `quality` is told the second, and whether it is asked about the canary.
pub fn trial(seconds: u64, seed: u64, quality: impl Fn(u64, bool) -> Quality) -> Report {
    run(&compile(&with_canary(), &Memory::default()), seed, questions(100.0, seconds, seed), |visit, random| {
        quality(visit.at.as_secs(), visit.target == "new/*").play(random)
    })
}

/// A canary that fails a fifth of its calls from this second on.
pub fn failing_from(start: u64) -> impl Fn(u64, bool) -> Quality {
    move |second, is_canary| if is_canary && second >= start { Quality { errors: 0.2, ..USUAL } } else { USUAL }
}
