//! The signals that the gateway obeys.

use std::io;

use futures_util::FutureExt;
use rustix::process::{self, Pid};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub enum Order {
    Stop,
    Reload,
    Upgrade,
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    user2: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        // Once handled, a limit on file size fails a write as a full disk does, and does not end the process.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
            user2: signal(SignalKind::user_defined2())?,
        })
    }

    pub async fn next(&mut self) -> Order {
        tokio::select! {
            _ = self.terminate.recv() => Order::Stop,
            _ = self.interrupt.recv() => Order::Stop,
            _ = self.hangup.recv() => Order::Reload,
            _ = self.user2.recv() => Order::Upgrade,
        }
    }

    /// What came during an upgrade was meant for the gateway, which is now the other process.
    pub fn pass_pending_to(&mut self, successor: u32) {
        let Some(successor) = i32::try_from(successor).ok().and_then(Pid::from_raw) else { return };
        while let Some(order) = self.next().now_or_never() {
            let signal = match order {
                Order::Stop => process::Signal::TERM,
                Order::Reload => process::Signal::HUP,
                Order::Upgrade => process::Signal::USR2,
            };
            if let Err(error) = process::kill_process(successor, signal) {
                log::warn!("cannot pass a signal on to the new process: {error}");
            }
        }
    }

    pub async fn stop(&mut self) {
        while !matches!(self.next().await, Order::Stop) {}
    }
}
