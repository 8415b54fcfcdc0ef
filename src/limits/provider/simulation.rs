//! A door between seeded clients and a simulated provider, in virtual time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::num::NonZeroU32;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::door::{Door, Pass, Settings};
use super::{Signal, Ticket};
use crate::config::{Concurrency, QueueConfig};
use crate::limits::Need;

const SEEDS: Range<u64> = 0..5;
const FIRST_TOKEN: f64 = 0.2;
const CALL: f64 = 2.0;
const MAX_WAIT: f64 = 3.0;

/// What a provider does with more calls than it has capacity for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Overload {
    Queues,
    SlowsDown,
    Throttles,
}

#[derive(Clone)]
struct Client {
    ticket: Ticket,
    per_second: f64,
    uses: u64,
    from: f64,
}

fn client(name: &str, priority: u64, per_second: f64) -> Client {
    let need = Some(Need { prompt: 50, output: 50 });
    let ticket = Ticket { tenant: Some(name.into()), priority: priority.try_into().unwrap(), need };
    Client { ticket, per_second, uses: 100, from: 0.0 }
}

#[derive(Clone)]
struct World {
    settings: Settings,
    clients: Vec<Client>,
    seconds: f64,
    overload: Overload,
    capacity: fn(f64) -> f64,
    /// The unloaded time to the first token, by the time of day.
    first_token: fn(f64) -> f64,
    /// The standard deviation of its logarithm.
    noise: f64,
    /// The share of calls that fail, by the time of day.
    failing: fn(f64) -> f64,
    streamed: bool,
}

impl World {
    fn fixed(slots: u32, clients: &[Client]) -> Self {
        let concurrency = NonZeroU32::new(slots).map(|max| Concurrency { max, adapts_down_to: None });
        let QueueConfig { reserve, aging, .. } = QueueConfig::default();
        let reserve = clients.iter().any(|client| client.ticket.priority.is_urgent()).then_some(reserve);
        Self {
            settings: Settings {
                concurrency,
                reserve: reserve.unwrap_or_default(),
                aging: aging.0,
                ..Default::default()
            },
            clients: clients.into(),
            seconds: 300.0,
            overload: Overload::Queues,
            capacity: |_| 1000.0,
            first_token: |_| FIRST_TOKEN,
            noise: 0.1,
            failing: |_| 0.0,
            streamed: true,
        }
    }

    fn adaptive(overload: Overload, capacity: fn(f64) -> f64) -> Self {
        let mut world = Self { seconds: 900.0, overload, capacity, ..Self::fixed(128, &[client("shop", 3, 30.0)]) };
        world.settings.concurrency.as_mut().unwrap().adapts_down_to = NonZeroU32::new(2);
        world
    }
}

struct Call {
    client: usize,
    pass: Pass,
    waited: f64,
    began: f64,
    first_token: f64,
}

enum Event {
    Arrives(usize),
    GivesUp(u64, usize),
    FirstToken(Call, f64),
    Ends(Call),
}

struct Run {
    world: World,
    random: fastrand::Rng,
    start: Instant,
    now: f64,
    door: Door,
    events: BTreeMap<(Duration, u64), Event>,
    ids: u64,
    waiting: HashMap<u64, (usize, f64)>,
    backlog: VecDeque<Call>,
    running: f64,
    done: Vec<Call>,
}

impl Run {
    fn of(world: &World, seed: u64) -> Self {
        let start = Instant::now();
        let mut run = Self {
            world: world.clone(),
            random: fastrand::Rng::with_seed(seed),
            start,
            now: 0.0,
            door: Door::new(world.settings, start),
            events: BTreeMap::new(),
            ids: 0,
            waiting: HashMap::new(),
            backlog: VecDeque::new(),
            running: 0.0,
            done: Vec::new(),
        };
        (0..).zip(&world.clients).for_each(|(index, client)| run.after(client.from, Event::Arrives(index)));
        while let Some(((time, _), event)) = run.events.pop_first().filter(|_| run.now < world.seconds) {
            run.now = time.as_secs_f64();
            run.handle(event);
            while let Some((id, Ok(pass))) = run.door.admit_next(run.instant()) {
                let (client, since) = run.waiting.remove(&id).unwrap();
                run.send(client, pass, run.now - since);
            }
            while run.running < (world.capacity)(run.now)
                && let Some(call) = run.backlog.pop_front()
            {
                run.work_on(call);
            }
        }
        run
    }

    fn instant(&self) -> Instant {
        self.start + Duration::from_secs_f64(self.now)
    }

    fn after(&mut self, seconds: f64, event: Event) {
        self.ids += 1;
        self.events.insert((Duration::from_secs_f64(self.now + seconds), self.ids), event);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrives(client) => {
                let Client { ticket, per_second, .. } = self.world.clients[client].clone();
                let gap = -(1.0 - self.random.f64()).ln() / per_second;
                self.after(gap, Event::Arrives(client));
                match self.door.enter(&ticket, self.instant()) {
                    Ok(pass) => self.send(client, pass, 0.0),
                    Err(_) => {
                        self.door.lane.join(self.ids, &ticket);
                        self.waiting.insert(self.ids, (client, self.now));
                        self.after(MAX_WAIT, Event::GivesUp(self.ids, client));
                    }
                }
            }
            Event::GivesUp(id, client) => self.door.lane.leave(id, &self.world.clients[client].ticket),
            Event::FirstToken(mut call, rest) => {
                call.first_token = self.now - call.began;
                if self.world.streamed {
                    self.signal(&call, Signal::FirstToken);
                }
                self.after(rest, Event::Ends(call));
            }
            Event::Ends(call) => {
                let rest = Duration::from_secs_f64((self.now - call.began - call.first_token).max(0.0));
                match self.world.streamed {
                    true => self.door.window.iter_mut().for_each(|window| window.stream_ended(rest)),
                    false => self.signal(&call, Signal::Whole(50)),
                }
                self.door.release(&call.pass, self.world.clients[call.client].uses, self.instant());
                self.running -= 1.0;
                self.done.push(call);
            }
        }
    }

    fn signal(&mut self, call: &Call, signal: Signal) {
        let elapsed = Duration::from_secs_f64(self.now - call.began);
        self.door.window.iter_mut().for_each(|window| window.observe(call.pass.epoch, signal, elapsed));
    }

    fn send(&mut self, client: usize, pass: Pass, waited: f64) {
        let call = Call { client, pass, waited, began: self.now, first_token: 0.0 };
        let full = self.running >= (self.world.capacity)(self.now);
        let refusal = match self.world.overload {
            _ if self.random.f64() < (self.world.failing)(self.now) => Signal::Failed,
            Overload::Throttles if full => Signal::Throttled,
            Overload::Queues => return self.backlog.push_back(call),
            _ => return self.work_on(call),
        };
        self.signal(&call, refusal);
        self.door.release(&call.pass, 0, self.instant());
    }

    fn work_on(&mut self, call: Call) {
        self.running += 1.0;
        let slowdown = (self.running / (self.world.capacity)(self.now)).max(1.0);
        let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
        let noise = (self.world.noise * normal - self.world.noise.powi(2) / 2.0).exp();
        let rest = (CALL - FIRST_TOKEN) * (0.5 + self.random.f64()) * slowdown;
        self.after((self.world.first_token)(self.now) * noise * slowdown, Event::FirstToken(call, rest));
    }

    fn served(&self, client: usize, during: Range<f64>) -> f64 {
        self.done.iter().filter(|call| call.client == client && during.contains(&call.began)).count() as f64
    }

    /// What was served, as a share of what the provider could have served.
    fn throughput(&self, during: Range<f64>) -> f64 {
        let rate = |time: f64| (self.world.capacity)(time) / (CALL - FIRST_TOKEN + (self.world.first_token)(time));
        self.served(0, during.clone())
            / (during.start as u32..during.end as u32).map(|time| rate(time.into())).sum::<f64>()
    }

    fn quantile(&self, share: f64, figure: impl Fn(&Call) -> Option<f64>) -> f64 {
        let mut figures: Vec<_> = self.done.iter().filter_map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[((figures.len() - 1) as f64 * share) as usize]
    }
}

fn runs(world: &World) -> impl Iterator<Item = Run> {
    SEEDS.map(|seed| Run::of(world, seed))
}

#[track_caller]
fn assert_within(figure: f64, range: Range<f64>) {
    assert!(range.contains(&figure), "{figure} is not within {range:?}");
}

#[test]
fn a_flood_at_priority_5_hardly_delays_priority_1_and_still_gets_its_share() {
    // 20 slots serve 10 calls a second.
    for run in runs(&World::fixed(20, &[client("batch", 5, 100.0), client("shop", 1, 1.0)])) {
        assert_within(run.quantile(0.99, |call| (call.client == 1).then_some(call.waited)), 0.0..CALL / 10.0);
        assert_within(run.served(1, 0.0..290.0) / 290.0, 0.8..1.2);
        assert_within(run.served(0, 0.0..290.0) / 290.0, 6.5..7.3);
    }
}

#[test]
fn a_flood_starves_no_lower_priority_and_overtakes_no_higher() {
    for (flood, other, share) in [(1, 5, 0.03..0.1), (3, 5, 0.05..0.2), (3, 4, 0.1..0.34), (1, 2, 0.1..0.34)] {
        for run in runs(&World::fixed(20, &[client("first", flood, 30.0), client("second", other, 100.0)])) {
            assert_within(run.served(1, 0.0..290.0) / 2900.0, share.clone());
        }
    }
}

#[test]
fn tenants_of_one_priority_get_equal_tokens_whatever_they_send_or_reserve() {
    let sized = |name, per_second, output, uses| {
        let mut client = Client { uses, ..client(name, 3, per_second) };
        client.ticket.need = Some(Need { prompt: 50, output });
        client
    };
    let clients = [sized("small", 60.0, 50, 100), sized("large", 10.0, 950, 1000), sized("loose", 20.0, 4000, 200)];
    for run in runs(&World::fixed(20, &clients)) {
        let tokens = |index: usize| run.served(index, 50.0..290.0) * clients[index].uses as f64;
        assert_within(tokens(1) / tokens(0), 0.9..1.1);
        assert_within(tokens(2) / tokens(0), 0.9..1.1);
    }
}

#[test]
fn a_tenant_that_comes_late_has_neither_credit_nor_debt() {
    for run in runs(&World::fixed(20, &[client("early", 3, 50.0), Client { from: 200.0, ..client("late", 3, 20.0) }])) {
        assert_within(run.served(1, 200.0..220.0) / run.served(0, 200.0..220.0), 0.8..1.4);
    }
}

#[test]
fn a_token_rate_is_used_up_and_never_passed_and_large_calls_get_their_half() {
    let mut large = Client { uses: 2000, ..client("large", 3, 2.0) };
    large.ticket.need = Some(Need { prompt: 1000, output: 1000 });
    let mut world = World::fixed(0, &[client("small", 3, 50.0), large]);
    world.settings.tokens = "2000/s".parse().ok();
    for run in runs(&world) {
        let (small, large) = (run.served(0, 0.0..290.0) * 100.0, run.served(1, 0.0..290.0) * 2000.0);
        assert_within((small + large) / (291.0 * 2000.0), 0.95..1.0);
        assert_within(large / small, 0.9..1.1);
    }
}

fn halves_and_recovers(time: f64) -> f64 {
    if (300.0..600.0).contains(&time) { 16.0 } else { 32.0 }
}

#[test]
fn the_window_follows_a_capacity_that_halves_and_recovers() {
    for overload in [Overload::Queues, Overload::SlowsDown, Overload::Throttles] {
        for run in runs(&World::adaptive(overload, halves_and_recovers)) {
            for phase in [0.0..300.0, 300.0..600.0, 600.0..890.0] {
                let latency = run.quantile(0.9, |call| phase.contains(&call.began).then_some(call.first_token));
                println!(
                    "{overload:?} {phase:?}: {:.3}, p90 {:.2}x",
                    run.throughput(phase.clone()),
                    latency / FIRST_TOKEN
                );
                assert_within(run.throughput(phase), 0.9..1.05);
                assert_within(latency / FIRST_TOKEN, 0.0..2.0);
            }
        }
    }
}

#[test]
fn plain_answers_steer_the_window_too() {
    for overload in [Overload::Queues, Overload::SlowsDown] {
        for run in runs(&World { streamed: false, ..World::adaptive(overload, halves_and_recovers) }) {
            assert_within(run.throughput(0.0..890.0), 0.9..1.05);
            let at_provider = run.quantile(0.5, |call| Some(call.first_token));
            assert_within(at_provider, 0.0..CALL);
        }
    }
}

#[test]
fn mixed_prompts_longer_prompts_and_stray_failures_are_not_taken_for_overload() {
    let steady = World::adaptive(Overload::Queues, |_| 32.0);
    for world in [
        World { noise: 0.8, ..steady.clone() },
        World { first_token: |time| if time < 300.0 { FIRST_TOKEN } else { 4.0 * FIRST_TOKEN }, ..steady.clone() },
        World { failing: |_| 0.05, ..steady },
    ] {
        for run in runs(&world) {
            println!("{:.3}, window {:?}", run.throughput(0.0..890.0), run.door.slots());
            assert_within(run.throughput(0.0..890.0), 0.9..1.05);
            assert_within(run.door.slots().unwrap().into(), 16.0..56.0);
        }
    }
}

#[test]
fn the_window_closes_in_an_outage_and_opens_after_it() {
    let failing = |time| f64::from((100.0..160.0).contains(&time));
    let world = World { failing, seconds: 220.0, ..World::adaptive(Overload::Queues, |_| 32.0) };
    for (during, after) in runs(&World { seconds: 150.0, ..world.clone() }).zip(runs(&world)) {
        assert_eq!(during.door.slots(), Some(2));
        assert_within(after.throughput(170.0..210.0), 0.85..1.1);
    }
}
