//! A script's VMs, and where they run.
//!
//! A hook normally takes microseconds, and runs on the request's thread. A script that has been seen to run long is
//! moved to threads of its own for a while, a few hooks at a time, so that it cannot hold up other routes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::job::Job;
use super::vm::{Paused, Program, Slice, Step, Vm};
use crate::plugin::{Hooks, Result};

const SLOW: Duration = Duration::from_millis(10);
const PROBATION: Duration = Duration::from_secs(60);

type Stepped = Result<(Box<Job>, Step)>;

pub struct Pool {
    program: Program,
    /// A VM is out only while a script runs in it, so there are no more of them than threads.
    idle: Mutex<Vec<Arc<Vm>>>,
    is_slow: AtomicBool,
    last_slow: Mutex<Instant>,
    slow_lane: Arc<Semaphore>,
}

impl Pool {
    pub fn new(program: Program) -> Result<(Self, Hooks), String> {
        let vm = Vm::new(&program)?;
        let (hooks, cores) = (vm.hooks(), std::thread::available_parallelism().map_or(1, usize::from));
        let (idle, slow_lane) = (Mutex::new(vec![vm]), Arc::new(Semaphore::new(cores.div_ceil(4))));
        Ok((Self { program, idle, is_slow: false.into(), last_slow: Mutex::new(Instant::now()), slow_lane }, hooks))
    }

    pub fn path(&self) -> &str {
        &self.program.path
    }

    pub async fn start(self: &Arc<Self>, hook: Hooks, job: Box<Job>) -> Stepped {
        self.schedule(move |pool| {
            let idle = std::iter::from_fn(|| pool.idle.lock().pop()).find(|vm| vm.is_sound());
            let vm = idle.map_or_else(|| Vm::new(&pool.program), Ok)?;
            let slice = vm.start(hook, job);
            pool.idle.lock().extend(vm.is_sound().then_some(vm));
            pool.judge(slice)
        })
        .await
    }

    pub async fn resume(self: &Arc<Self>, paused: Paused, job: Box<Job>, answer: Result<String, String>) -> Stepped {
        self.schedule(move |pool| pool.judge(paused.resume(job, answer))).await
    }

    async fn schedule(self: &Arc<Self>, work: impl FnOnce(&Self) -> Stepped + Send + 'static) -> Stepped {
        if !self.is_slow.load(Relaxed) {
            return work(self);
        }
        self.is_slow.store(self.last_slow.lock().elapsed() < PROBATION, Relaxed);
        let (pool, permit) = (self.clone(), Box::pin(self.slow_lane.clone().acquire_owned()).await?);
        let running = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&pool)
        });
        running.await?
    }

    fn judge(&self, Slice { result, took }: Slice) -> Stepped {
        if took >= SLOW.min(self.program.cpu_limit) {
            *self.last_slow.lock() = Instant::now();
            self.is_slow.store(true, Relaxed);
        }
        Ok(result?)
    }
}
