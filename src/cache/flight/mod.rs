//! Coalescing. A miss's provider call runs in a task of its own and feeds a log, which every identical request reads
//! at its own pace. The one that started it is just another reader, and the call ends when the last has left.

mod feeder;
mod seat;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use bytes::Bytes;
use foldhash::HashMap;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
pub use seat::Seat;
use smallvec::SmallVec;
use tokio::sync::{Notify, watch};

use super::entry::Content;
use super::intake::Intake;
use super::key::Key;
use crate::call::{Call, Caller, Event, Origin};
use crate::config::Priority;
use crate::telemetry::{Journal, Outcome};
use crate::wire::Usage;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FlightId {
    key: Key,
    stream: bool,
    /// A nested call that joined its parent's flight would wait for itself.
    depth: u8,
}

/// The flights that can still be joined.
#[derive(Default)]
pub struct Flights(Mutex<HashMap<FlightId, SmallVec<[Listed; 1]>>>);

struct Listed {
    flight: Arc<Flight>,
    leader: Arc<Caller>,
    priority: Priority,
    journal: Arc<Journal>,
    /// Those that the leader's plugins had made.
    earlier_attempts: u32,
}

struct Flight {
    id: FlightId,
    intake: Intake,
    log: watch::Sender<Log>,
    /// How many bytes the fastest reader has taken.
    furthest: AtomicUsize,
    progress: Notify,
}

#[derive(Default)]
struct Log {
    head: Option<Head>,
    events: VecDeque<Event>,
    /// How many events have been dropped from the front, to stay within the bound.
    dropped: usize,
    dropped_bytes: usize,
    /// Of all events, the dropped ones included.
    bytes: usize,
    /// Set with a successful plain answer, or with a stream's terminator.
    whole: Option<Arc<Whole>>,
    over: bool,
}

#[derive(Clone)]
struct Head {
    status: StatusCode,
    headers: HeaderMap,
    outcome: Outcome,
    reason: Option<Box<str>>,
    origin: Option<Origin>,
    /// The leader's plugins made it for the leader alone.
    is_private: bool,
    /// `None` for a stream.
    body: Option<Bytes>,
}

struct Whole {
    origin: Origin,
    /// Taken by whoever stores it.
    content: Mutex<Option<Content>>,
    usage: Usage,
}

pub enum Boarding<T> {
    Leader(Seat),
    Follower(Seat),
    /// No flight is needed any more.
    Landed(T),
}

impl Flights {
    /// Joins an identical call, if `may_join`, or else lists a new flight for [`Seat::lead`] to start. `landed` looks
    /// for the answer of a flight that has ended since the caller's look-up.
    pub fn board<T>(
        &self,
        call: &Call,
        key: Key,
        intake: Intake,
        may_join: bool,
        landed: impl FnOnce() -> Option<T>,
    ) -> Boarding<T> {
        let id = FlightId { key, stream: call.request.facts().stream, depth: call.depth };
        let mut flights = self.0.lock();
        if may_join {
            let tags = &intake.labels.lock().tags;
            if let Some(listed) = flights.get(&id).into_iter().flatten().rev().find(|listed| listed.takes(call, tags)) {
                return Boarding::Follower(Seat::new(listed.flight.clone(), call, true));
            }
            if let Some(answer) = landed() {
                return Boarding::Landed(answer);
            }
        }
        let (log, furthest, progress) = Default::default();
        let flight = Arc::new(Flight { id, intake, log, furthest, progress });
        let seat = Seat::new(flight.clone(), call, false);
        if flight.intake.policy.coalesce {
            let (leader, journal) = (call.caller.clone(), call.journal.clone());
            let earlier_attempts = journal.entry().attempts;
            flights.entry(id).or_default().push(Listed {
                flight,
                leader,
                priority: call.priority,
                journal,
                earlier_attempts,
            });
        }
        Boarding::Leader(seat)
    }

    /// Lets nobody else join, if `due` still holds once nobody can. Says whether it did.
    fn close(&self, flight: &Flight, due: impl FnOnce() -> bool) -> bool {
        let mut flights = self.0.lock();
        if !due() {
            return false;
        }
        if let Some(listed) = flights.get_mut(&flight.id) {
            listed.retain(|listed| !std::ptr::eq(&*listed.flight, flight));
            if listed.is_empty() {
                flights.remove(&flight.id);
            }
        }
        true
    }
}

impl Listed {
    /// Nobody waits in another caller's queue. One with the leader's own key would stand behind it there anyway.
    fn takes(&self, call: &Call, tags: &[Box<str>]) -> bool {
        let admitted = || self.journal.entry().attempts > self.earlier_attempts;
        let queue = |caller: &Caller| (caller.tenant_name.clone(), caller.key_name.clone(), caller.end_user.clone());
        let queues_alike = queue(&self.leader) == queue(&call.caller) && self.priority == call.priority;
        (queues_alike || admitted()) && self.flight.intake.tag(tags)
    }
}

impl Log {
    fn has_begun(&self) -> bool {
        self.head.is_some() || self.over
    }
}

impl Flight {
    fn flights(&self) -> &Flights {
        &self.intake.cache.flights
    }

    fn store(&self, whole: &Whole) {
        if let Some(content) = whole.content.lock().take() {
            self.intake.keep(&content, &whole.origin);
        }
    }
}

/// What an event counts for in a log.
fn size(event: &Event) -> usize {
    event.bytes.len() + size_of::<Event>()
}
