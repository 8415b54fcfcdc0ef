//! Replaces the running binary without closing a port.
//!
//! The old process starts the new one with a socket for standard input. Over it go the listening sockets, then, once
//! the new one is prepared, the limits and switches. It stays open while the old one drains, for the limits' sake.
//! Both ends of this protocol may be different releases, so its messages can only be added to.

use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::limits::{Heir, Operation, QuotaId, Quotas, Shortfall};
use crate::pipeline::Switch;

const MARKER: &str = "TOKENWEIR_SUCCESSOR";
const START_WITHIN: Duration = Duration::from_secs(60);
/// A question about a limit blocks a thread of the draining process, so a stuck successor is soon given up on.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const SOCKETS_SPACE: usize = rustix::cmsg_space!(ScmRights(2));

/// A listening socket, and the address that the configuration gave for it.
pub type Socket = (SocketAddr, TcpListener);

#[derive(Serialize, Deserialize)]
enum Message {
    Addresses(Vec<SocketAddr>),
    Prepared,
    Limit(QuotaId, Operation),
    Serve { switches: Vec<Switch> },
    Serving,
}

struct Link(BufReader<UnixStream>);

impl Link {
    fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }

    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::Error::other("the other process has ended")),
            _ => Ok(serde_json::from_str(&line)?),
        }
    }
}

/// The new process, as the old one sees it. Until it is known to serve, dropping this ends it.
pub struct Successor {
    process: Option<Child>,
    link: Arc<RemoteHeir>,
}

/// Once the link has failed, the old process's own counts are all there is.
struct RemoteHeir(Mutex<Option<Link>>);

impl Successor {
    /// Starts the binary as this one was started, and blocks until it has its configuration and sockets.
    pub fn start(sockets: &[Socket]) -> io::Result<Self> {
        if std::process::id() == 1 {
            return Err(io::Error::other("a container ends with its first process; replace the container instead"));
        }
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(START_WITHIN))?;
        ours.set_write_timeout(Some(START_WITHIN))?;
        // Not `current_exe`, which names the file that has just been replaced.
        let mut arguments = std::env::args_os();
        let process = Command::new(arguments.next().unwrap_or_default())
            .args(arguments)
            .env(MARKER, "1")
            .env_remove("WATCHDOG_PID")
            .stdin(OwnedFd::from(theirs))
            .spawn()?;
        let successor = Self { process: Some(process), link: Arc::new(RemoteHeir(Mutex::new(None))) };

        let descriptors: Vec<_> = sockets.iter().map(|(_, socket)| socket.as_fd()).collect();
        let mut space = [MaybeUninit::uninit(); SOCKETS_SPACE];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&descriptors));
        net::sendmsg(&ours, &[IoSlice::new(b"\n")], &mut attached, net::SendFlags::empty())?;
        let mut link = Link(BufReader::new(ours));
        link.send(&Message::Addresses(sockets.iter().map(|(address, _)| *address).collect()))?;
        link.receive::<Message>()?;
        link.0.get_ref().set_read_timeout(Some(ANSWER_WITHIN))?;
        link.0.get_ref().set_write_timeout(Some(ANSWER_WITHIN))?;
        *successor.link.0.lock() = Some(link);
        Ok(successor)
    }

    /// Hands the limits over, and blocks until the new process serves. Returns its id.
    pub fn take_over(mut self, quotas: &Quotas, switches: Vec<Switch>) -> io::Result<u32> {
        quotas.retire(&(self.link.clone() as Arc<dyn Heir>), None);
        {
            let mut link = self.link.0.lock();
            let link = link.as_mut().ok_or_else(|| io::Error::other("it ended while taking over the limits"))?;
            link.send(&Message::Serve { switches })?;
            link.receive::<Message>()?;
        }
        // The link must last as long as this process does, even if no limiter holds it.
        std::mem::forget(self.link.clone());
        Ok(self.process.take().map_or(0, |process| process.id()))
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            *self.link.0.lock() = None;
            let _already_ended = process.kill().and_then(|()| process.wait());
        }
    }
}

impl Heir for RemoteHeir {
    fn apply(&self, id: &QuotaId, operation: Operation) -> Result<(), Shortfall> {
        let mut guard = self.0.lock();
        let Some(link) = guard.as_mut() else { return Ok(()) };
        let sent = link.send(&Message::Limit(id.clone(), operation));
        sent.and_then(|()| if operation.asks() { link.receive() } else { Ok(Ok(())) }).unwrap_or_else(|error| {
            log::warn!("limits are no longer shared with the new process: {error}");
            *guard = None;
            Ok(())
        })
    }
}

/// The old process, as the new one sees it.
pub struct Predecessor {
    link: Link,
    pub sockets: Vec<Socket>,
    /// The slots and tokens that its calls hold.
    held: HashMap<QuotaId, (u32, u64)>,
}

impl Predecessor {
    /// `None` unless an upgrade started this process.
    pub fn find() -> io::Result<Option<Self>> {
        if std::env::var_os(MARKER).is_none() {
            return Ok(None);
        }
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut space = [MaybeUninit::uninit(); SOCKETS_SPACE];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        net::recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, net::RecvFlags::CMSG_CLOEXEC)?;
        let mut listeners = Vec::new();
        for message in attached.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                listeners.extend(descriptors.map(TcpListener::from));
            }
        }
        let mut link = Link(BufReader::new(socket));
        let Message::Addresses(addresses) = link.receive()? else { return Err(io::Error::other("no addresses came")) };
        Ok(Some(Self { link, sockets: addresses.into_iter().zip(listeners).collect(), held: HashMap::default() }))
    }

    /// Says that this process is prepared, and blocks until it has the limits. Returns the switches that are on.
    pub fn await_turn(&mut self, quotas: &Quotas) -> io::Result<Vec<Switch>> {
        self.link.send(&Message::Prepared)?;
        self.keep_books(quotas)
    }

    /// Says that this process serves, and answers the old one about limits. The result resolves when that has ended.
    pub fn attend(mut self, quotas: Quotas) -> io::Result<tokio::sync::oneshot::Receiver<()>> {
        self.link.send(&Message::Serving)?;
        let (alive, ended) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().name("predecessor".into()).spawn(move || {
            let _ended = self.keep_books(&quotas);
            // If it was killed, its calls never gave these back.
            for (id, (slots, reserved)) in self.held {
                let _never_refused = quotas.apply(&id, Operation::Release { slots, reserved, spent: reserved });
            }
            drop(alive);
        })?;
        Ok(ended)
    }

    fn keep_books(&mut self, quotas: &Quotas) -> io::Result<Vec<Switch>> {
        loop {
            let (id, operation) = match self.link.receive()? {
                Message::Limit(id, operation) => (id, operation),
                Message::Serve { switches } => return Ok(switches),
                _ => continue,
            };
            let outcome = quotas.apply(&id, operation);
            let held = self.held.entry(id).or_default();
            *held = match operation {
                _ if outcome.is_err() => *held,
                Operation::Adopt { slots, tokens, .. } => (held.0 + slots, held.1.saturating_add(tokens.reserved)),
                Operation::TakeSlot => (held.0 + 1, held.1),
                Operation::Reserve(tokens) => (held.0, held.1.saturating_add(tokens)),
                Operation::Release { slots, reserved, .. } => {
                    (held.0.saturating_sub(slots), held.1.saturating_sub(reserved))
                }
                Operation::TakeRequest => *held,
            };
            if operation.asks() {
                self.link.send(&outcome)?;
            }
        }
    }
}
