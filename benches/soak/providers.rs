//! The providers of the mixed traffic. A word in the prompt chooses the answer.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use memchr::memmem;
use parking_lot::Mutex;
use tokenweir::simulator::openai::Answer;
use tokenweir::simulator::{Fault, Gate, Reply, Request, Simulator, Step, Turn, flaky_with};

use crate::Result;
use crate::rig::machine::{COLLECTOR, PROVIDER, SPARE_PROVIDER};

pub const WORD: &str = "tick";
pub const WORDS: usize = 20;
/// More than the sockets between provider and client can hold, so that a slow reader holds the provider back.
const FLOOD_EVENTS: usize = 400;
const FLOOD_EVENT_BYTES: usize = 16 << 10;

/// What a `hold` waits for.
pub static GATE: Mutex<Option<Gate>> = Mutex::new(None);

/// Calls that got a reset in place of a header.
pub static RESETS: AtomicU64 = AtomicU64::new(0);

pub struct Providers {
    /// Fails one call in ten before its content, and one stream in two hundred by silence.
    pub flaky: Simulator,
    /// Speaks Anthropic's dialect, and never fails.
    pub spare: Simulator,
    _collector: Simulator,
}

impl Providers {
    pub async fn start() -> Result<Self> {
        let stalling = flaky_with(0.005, 2, Fault::STALLS.to_vec(), answer);
        // Silence is charged by an estimate, which would spoil the sums of the tenant that makes plain calls.
        let slow = move |request: &Request| {
            if Answer::to(request).is_streamed() { stalling(request) } else { answer(request) }
        };
        let failing = flaky_with(0.1, 1, Fault::QUICK.to_vec(), slow);
        let flaky = move |request: &Request| {
            let reply = if asks(request, "hold") { answer(request) } else { failing(request) };
            RESETS.fetch_add(matches!(reply.prelude[..], [Step::Reset]).into(), Relaxed);
            reply
        };
        let spare = |request: &Request| Turn { text: text(), ..Turn::default() }.reply(request);
        Ok(Self {
            flaky: Simulator::start(PROVIDER, flaky).await?,
            spare: Simulator::start(SPARE_PROVIDER, spare).await?,
            _collector: Simulator::start(COLLECTOR, |_| Reply::new(200)).await?,
        })
    }
}

fn text() -> String {
    format!("{WORD} ").repeat(WORDS)
}

fn asks(request: &Request, word: &str) -> bool {
    memmem::find(&request.body, format!("Please {word}.").as_bytes()).is_some()
}

pub fn answer(request: &Request) -> Reply {
    let answer = Answer::to(request).text(text());
    let begun = || answer.begin().send(answer.delta(&text()));
    match GATE.lock().as_ref() {
        Some(gate) if asks(request, "hold") => begun().wait(gate).send(answer.ending()),
        _ if asks(request, "break") => begun().pause(Duration::from_millis(5)).reset(),
        _ if asks(request, "flood") => {
            answer.text(text() + &".".repeat(FLOOD_EVENTS * FLOOD_EVENT_BYTES)).events(FLOOD_EVENTS).reply()
        }
        _ => answer.events(WORDS).interval(Duration::from_millis(1)).reply(),
    }
}
