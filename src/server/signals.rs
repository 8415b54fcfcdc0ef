//! The signals that the gateway obeys.

use std::io;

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

    pub async fn stop(&mut self) {
        while !matches!(self.next().await, Order::Stop) {}
    }
}
