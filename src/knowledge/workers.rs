//! The threads that search: few, at a low priority, and taking the most urgent request first.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::{Error, Result};
use crate::config::Priority;
use crate::model::spawn_low_priority;

const MAX_THREADS: usize = 8;
const MAX_WAITING: usize = 64;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Line {
    /// In the order of service.
    jobs: BTreeMap<(Priority, u64), Job>,
    arrivals: u64,
}

impl Line {
    /// A full line loses its least urgent, newest job.
    fn join(&mut self, priority: Priority, job: Job) {
        self.arrivals += 1;
        self.jobs.insert((priority, self.arrivals), job);
        if self.jobs.len() > MAX_WAITING {
            self.jobs.pop_last();
        }
    }
}

static LINE: Mutex<Line> = Mutex::new(Line { jobs: BTreeMap::new(), arrivals: 0 });
static JOINED: Condvar = Condvar::new();

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Work whose future has been dropped is not started.
pub async fn run<T: Send + 'static>(
    priority: Priority,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    static START: Once = Once::new();
    START.call_once(|| {
        for error in (0..cores().min(MAX_THREADS)).filter_map(|_| spawn_low_priority("retrieval", serve).err()) {
            log::error!("cannot start a thread for retrieval: {error}");
        }
    });
    let (reply, result) = oneshot::channel();
    let job = move || {
        if !reply.is_closed() {
            let panicked = |_| Err(Error::new("retrieval panicked; please report this"));
            let _ = reply.send(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked));
        }
    };
    LINE.lock().join(priority, Box::new(job));
    JOINED.notify_one();
    result.await.unwrap_or_else(|_| Err(Error::new("too many searches are waiting. Add cores, or set `rerank: off`.")))
}

fn serve() {
    loop {
        let mut line = LINE.lock();
        JOINED.wait_while(&mut line, |line| line.jobs.is_empty());
        let next = line.jobs.pop_first();
        drop(line);
        next.into_iter().for_each(|(_, job)| job());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_urgent_job_goes_first_and_displaces_the_newest_of_the_least_urgent() {
        let mut line = Line::default();
        (0..MAX_WAITING).for_each(|_| line.join(Priority::LAST, Box::new(|| ())));
        line.join(Priority::FIRST, Box::new(|| ()));
        let order: Vec<_> = line.jobs.keys().map(|(_, arrival)| *arrival).collect();
        assert_eq!(order, [65].into_iter().chain(1..64).collect::<Vec<_>>());
    }
}
