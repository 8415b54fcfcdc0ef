//! The simulated providers behind every contestant.

use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;
use tokenweir::simulator::{self, Gate, Reply, Simulator, openai};

use crate::Result;
use crate::machine::{COLLECTOR, PROVIDER, SPARE_PROVIDER};
use crate::workloads::Workload;

pub struct Provider {
    gate: Arc<Mutex<Gate>>,
    spare: Simulator,
    _main: Simulator,
    /// Reads each batch of spans, and discards it.
    _collector: Simulator,
}

impl Provider {
    pub async fn start(workload: &'static Workload) -> Result<Self> {
        let gate = Arc::new(Mutex::new(Gate::new()));
        gate.lock().open();
        let current_gate = gate.clone();
        let main = Simulator::start(PROVIDER, move |request| match request.method {
            Method::POST => (workload.provider)(request, &current_gate.lock()),
            // The peers ask for health and models.
            _ => openai::answer(request),
        });
        let _collector = Simulator::start(COLLECTOR, |_| Reply::new(200)).await?;
        Ok(Self {
            gate,
            _collector,
            _main: main.await?,
            spare: Simulator::start(SPARE_PROVIDER, simulator::sound()).await?,
        })
    }

    /// Gives replies from now on a closed gate, and returns it.
    pub fn close_gate(&self) -> Gate {
        let gate = Gate::new();
        *self.gate.lock() = gate.clone();
        gate
    }

    /// The main provider never fails, so a call to the fallback is a fault of the proxy.
    pub fn check_spare_is_unused(&self) -> Result<()> {
        match self.spare.received() {
            0 => Ok(()),
            calls => Err(format!("{calls} calls went to the fallback").into()),
        }
    }
}
