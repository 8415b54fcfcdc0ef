//! The gateway's own routing code between simulated clients and providers, in virtual time.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use http::HeaderMap;
use serde_json::json;
use tokenweir::config::Config;
use tokenweir::limits::Need;
use tokenweir::routing::{Ask, Asker, Ballots, Candidate, Ending, Memory, Next, Plan, Route, Setback, Target, Watch};
use tokenweir::snapshot::Snapshot;
use tokenweir::wire::{Endpoint, Request};

pub const OUTPUT_TOKENS: u64 = 200;

/// A configuration with one route for the model `chat`. `${A}` to `${D}` are base URLs.
pub fn config(providers: &str, route: &str) -> String {
    format!(
        "providers: {{ {providers} }}\nroutes: [{{ model: chat, {route} }}]\ntenants: {{ shop: {{ keys: [shop-key] }} }}\n\
         prices: {{ dear: {{ input: 2, output: 8 }}, cheap: {{ input: 1, output: 4 }} }}\n"
    )
}

pub fn compile(yaml: &str, memory: &Memory) -> Snapshot {
    let url = |name: &str| (!name.starts_with("OTEL_")).then(|| format!("http://{}.invalid/v1", name.to_lowercase()));
    Snapshot::compile(Config::parse(yaml, Path::new("simulation.yaml"), &url).unwrap(), memory).unwrap()
}

/// A streamed turn of a conversation, counted from zero.
pub fn body(system: &str, conversation: u64, turn: u64) -> String {
    let mut messages = vec![json!({"role": "system", "content": system})];
    messages.push(json!({"role": "user", "content": format!("Where is my order {conversation}?")}));
    for _ in 0..turn {
        messages.push(json!({"role": "assistant", "content": "It is on its way."}));
        messages.push(json!({"role": "user", "content": "And then?"}));
    }
    json!({"model": "chat", "stream": true, "messages": messages}).to_string()
}

pub fn request(system: &str, conversation: u64, turn: u64) -> Request {
    Request::parse(Endpoint::Chat, body(system, conversation, turn).into()).unwrap()
}

/// Log-normal around `median`, with a 95th percentile at about 1.6 times that.
pub fn around(median: Duration, random: &mut Rng) -> Duration {
    let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    median.mul_f64((0.3 * normal).exp())
}

/// The times at which independent clients call.
pub fn arrivals(per_second: f64, span: Duration, seed: u64) -> impl Iterator<Item = Duration> {
    let mut random = Rng::with_seed(seed ^ 0xa221);
    let next = move |at: &Duration| Some(*at + Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second));
    std::iter::successors(Some(Duration::ZERO), next).take_while(move |at| *at < span)
}

pub fn p95(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() * 95 / 100]
}

/// What a provider does with one attempt.
#[derive(Clone, Copy, Default)]
pub struct Play {
    pub first_token: Duration,
    pub fails: bool,
    /// What the client thinks of the answer, if it says.
    pub rating: Option<f64>,
}

/// An attempt, as its provider sees it.
pub struct Visit<'a> {
    /// The call's position in the traffic.
    pub call: usize,
    pub at: Duration,
    pub target: &'a str,
    pub instance: usize,
}

#[derive(Default)]
pub struct Report {
    /// When each call came, and how long it waited for its first content.
    pub waits: Vec<(Duration, Duration)>,
    /// Calls whose client saw a failure of the canary's.
    pub canary_failures_seen: usize,
    pub rolled_back_at: Option<Duration>,
}

struct Running<'r> {
    call: usize,
    came: Duration,
    plan: Plan<'r>,
    attempt: Option<(Candidate<'r>, Option<Box<Watch>>, Play)>,
    answered: bool,
}

struct World<'r, P> {
    route: &'r Route,
    provider: P,
    random: Rng,
    epoch: Instant,
    ballots: Ballots,
    /// By when their next step is due.
    running: BTreeMap<(Duration, usize), Box<Running<'r>>>,
    report: Report,
}

pub fn run<'q>(
    snapshot: &Snapshot,
    seed: u64,
    traffic: impl Iterator<Item = (Duration, &'q Request)>,
    provider: impl FnMut(Visit<'_>, &mut Rng) -> Play,
) -> Report {
    fastrand::seed(seed);
    let mut traffic = traffic.peekable();
    let asker = Asker { tenant: None, headers: &HeaderMap::new() };
    let route = snapshot.routes.for_request(asker, traffic.peek().unwrap().1).unwrap();
    let (random, epoch) = (Rng::with_seed(!seed), Instant::now());
    let (ballots, running, report) = Default::default();
    let mut world = World { route, provider, random, epoch, ballots, running, report };
    for (call, (came, request)) in traffic.enumerate() {
        world.advance_to(came);
        let cost = |target: &Target, output| {
            let price = snapshot.prices.find("", &target.model_for("chat"))?;
            Some(price.plain_cost(Need { prompt: request.facts().prompt_tokens, output }).as_f64())
        };
        let plan = Plan::new(route.candidates(&Ask::new(request, &cost), |_| true, epoch + came), 0);
        world.attempt(Box::new(Running { call, came, plan, attempt: None, answered: false }), came);
    }
    world.advance_to(Duration::MAX);
    world.report
}

impl<'r, P: FnMut(Visit<'_>, &mut Rng) -> Play> World<'r, P> {
    /// The time from an answer's first content to its end.
    const STREAMING: Duration = Duration::from_secs(2);

    fn attempt(&mut self, mut running: Box<Running<'r>>, at: Duration) {
        let Some(Next::Fresh(candidate)) = running.plan.next_step() else {
            self.report.canary_failures_seen += usize::from(running.attempt.is_some_and(|(last, ..)| last.is_canary()));
            return;
        };
        let visit = Visit { call: running.call, at, target: &candidate.target.name, instance: candidate.instance };
        let play = (self.provider)(visit, &mut self.random);
        candidate.health().attempting(&candidate.target.model_for("chat"), self.epoch + at);
        running.attempt = Some((candidate, self.route.watch(candidate, true, self.epoch + at), play));
        self.running.insert((at + play.first_token, running.call), running);
    }

    fn advance_to(&mut self, until: Duration) {
        while let Some(due) = self.running.first_entry().filter(|due| due.key().0 <= until) {
            let ((at, _), running) = due.remove_entry();
            self.step(running, at);
            if self.route.canary.as_ref().is_some_and(|canary| canary.is_rolled_back()) {
                self.report.rolled_back_at.get_or_insert(at);
            }
        }
    }

    fn step(&mut self, mut running: Box<Running<'r>>, at: Duration) {
        let (now, (candidate, watch, play)) = (self.epoch + at, running.attempt.as_mut().unwrap());
        let model = &candidate.target.model_for("chat");
        if play.fails {
            watch.take().inspect(|watch| watch.end(Ending::Failed, now));
            candidate.health().failed(model, None, now);
            running.plan.failed(*candidate, Setback::Passing { hint: None }, now);
            self.attempt(running, at);
        } else if !running.answered {
            watch.iter_mut().for_each(|watch| watch.answered(now));
            candidate.health().succeeded(model);
            self.report.waits.push((running.came, at - running.came));
            running.answered = true;
            self.running.insert((at + Self::STREAMING, running.call), running);
        } else if let Some(watch) = watch {
            watch.end(Ending::Whole { output_tokens: OUTPUT_TOKENS }, now);
            if let Some(score) = play.rating {
                let id = format!("{:032x}", running.call);
                watch.invite_feedback(&self.ballots, id.as_bytes(), &None);
                let _wanted = self.ballots.cast(id.as_bytes(), None, score, now);
            }
        }
    }
}
