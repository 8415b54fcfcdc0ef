//! Writes log lines from a thread of its own, so that a slow disk or pipe never holds a request up.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use crate::config::AccessLogTarget;

const FLUSH_EVERY: Duration = Duration::from_millis(100);
const MAX_PENDING_BYTES: usize = 32 << 20;

pub struct AccessLog(Arc<Shared>);

struct Shared {
    target: AccessLogTarget,
    pending: Mutex<Vec<u8>>,
    /// Held while writing, which keeps lines in order. True while writes are failing.
    failing: Mutex<bool>,
}

impl AccessLog {
    pub fn open(target: &AccessLogTarget) -> io::Result<Option<Self>> {
        if *target == AccessLogTarget::Off {
            return Ok(None);
        }
        let shared = Arc::new(Shared { target: target.clone(), pending: Mutex::default(), failing: Mutex::default() });
        shared.append(b"")?;
        let weak = Arc::downgrade(&shared);
        std::thread::Builder::new().name("access-log".into()).spawn(move || flush_until_dropped(&weak))?;
        Ok(Some(Self(shared)))
    }

    /// Returns false if the line was dropped because the destination is not keeping up.
    pub fn write(&self, line: &impl Serialize) -> bool {
        let mut pending = self.0.pending.lock();
        let written = pending.len() < MAX_PENDING_BYTES && serde_json::to_writer(&mut *pending, line).is_ok();
        if written {
            pending.push(b'\n');
        }
        written
    }

    pub fn flush(&self) {
        self.0.flush();
    }
}

fn flush_until_dropped(shared: &Weak<Shared>) {
    while let Some(shared) = shared.upgrade() {
        shared.flush();
        std::thread::sleep(FLUSH_EVERY);
    }
}

impl Shared {
    fn flush(&self) {
        let mut failing = self.failing.lock();
        let lines = std::mem::take(&mut *self.pending.lock());
        if lines.is_empty() {
            return;
        }
        let result = self.append(&lines);
        if let (Err(error), false) = (&result, *failing) {
            log::error!("cannot write the access log, so lines are being lost: {error}");
        }
        *failing = result.is_err();
    }

    /// A file is opened for each batch, so rotating it needs no signal.
    fn append(&self, lines: &[u8]) -> io::Result<()> {
        match &self.target {
            AccessLogTarget::File(path) => OpenOptions::new()
                .create(true)
                .append(true)
                .open(path)
                .and_then(|mut file| file.write_all(lines))
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
            _ => io::stdout().write_all(lines),
        }
    }
}
