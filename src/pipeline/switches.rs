//! Degradation switches: what the gateway gives up, by an operator's order or under pressure, to keep serving.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use parking_lot::RwLock;
use prometheus::{IntGaugeVec, Opts};
use serde::{Deserialize, Serialize};

use super::{Pipeline, Services};
use crate::config::Priority;
use crate::limits::Restriction;
use crate::plugin;
use crate::routing::{Candidates, Route, Target};
use crate::telemetry::Metrics;
use crate::wire::ApiError;

const SHORT_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Switch {
    /// No cache writes and no semantic look-ups. Exact hits are still served.
    Cache,
    /// Short waits in the queue, and none for low priorities.
    Shed,
    SkipPlugin(String),
    DrainProvider(String),
    /// The route uses only its `fallback`.
    Fallback(String),
}

impl fmt::Display for Switch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cache => out.write_str("cache"),
            Self::Shed => out.write_str("shed"),
            Self::SkipPlugin(name) => write!(out, "skip:{name}"),
            Self::DrainProvider(name) => write!(out, "drain:{name}"),
            Self::Fallback(name) => write!(out, "fallback:{name}"),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Positions {
    manual: BTreeSet<Switch>,
    automatic: BTreeSet<Switch>,
}

impl Positions {
    fn on(&self) -> BTreeSet<&Switch> {
        self.manual.union(&self.automatic).collect()
    }
}

pub struct Switches {
    positions: RwLock<Positions>,
    /// Spares calls the lock while no switch bears on where they go.
    steering: AtomicBool,
    gauge: IntGaugeVec,
}

/// One switch, as operators see it.
#[derive(Serialize)]
pub struct SwitchState {
    #[serde(skip)]
    pub switch: Switch,
    pub name: String,
    pub on: bool,
    /// Whether pressure holds it on, whatever the operator has set.
    pub automatic: bool,
}

impl Switches {
    pub fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        let gauge = IntGaugeVec::new(Opts::new("switch_on", "1 while a degradation switch is on"), &["switch"]);
        let gauge = metrics.register(gauge)?;
        [Switch::Cache, Switch::Shed].iter().for_each(|switch| gauge.with_label_values(&[switch.to_string()]).set(0));
        Ok(Self { positions: RwLock::default(), steering: AtomicBool::new(false), gauge })
    }

    pub fn manual(&self) -> Vec<Switch> {
        self.positions.read().manual.iter().cloned().collect()
    }

    pub fn set(&self, switch: Switch, on: bool, services: &Services) {
        self.change(services, |positions| {
            let _changed = if on { positions.manual.insert(switch) } else { positions.manual.remove(&switch) };
        });
    }

    pub fn set_automatic(&self, switches: Vec<Switch>, services: &Services) {
        self.change(services, |positions| positions.automatic = switches.into_iter().collect());
    }

    fn change(&self, services: &Services, change: impl FnOnce(&mut Positions)) {
        let mut positions = self.positions.write();
        let before = positions.clone();
        change(&mut positions);
        let now_on = positions.on();
        for switch in before.on().symmetric_difference(&now_on) {
            let on = now_on.contains(switch);
            let why = if positions.automatic.contains(switch) { ", because of pressure" } else { "" };
            log::warn!("the switch {:?} is {}{why}", switch.to_string(), if on { "on" } else { "off" });
            self.gauge.with_label_values(&[switch.to_string()]).set(on.into());
            match switch {
                Switch::Cache => services.cache.ease_off(on),
                Switch::Shed => services.queue.restrict(Restriction {
                    max_wait: on.then_some(SHORT_WAIT),
                    shed_from: on.then_some(Priority::LOW),
                }),
                Switch::SkipPlugin(name) => plugin::host().skip(name, on),
                Switch::DrainProvider(_) | Switch::Fallback(_) => {}
            }
        }
        let steers = |switch: &&Switch| matches!(switch, Switch::DrainProvider(_) | Switch::Fallback(_));
        self.steering.store(now_on.iter().any(steers), Relaxed);
    }
}

impl Pipeline {
    /// Every switch that this configuration has, and any that is still on from an earlier one.
    pub fn switch_states(&self) -> Vec<SwitchState> {
        let (snapshot, positions) = (&self.snapshot, self.services.switches.positions.read());
        let mut all = BTreeSet::from([Switch::Cache, Switch::Shed]);
        all.extend(snapshot.plugins.all().iter().map(|plugin| Switch::SkipPlugin(plugin.name.to_string())));
        all.extend(snapshot.config.providers.keys().cloned().map(Switch::DrainProvider));
        let with_fallback = snapshot.routes.routes().filter(|route| !route.fallback.is_empty());
        all.extend(with_fallback.map(|route| Switch::Fallback(route.name.to_string())));
        all.extend(positions.manual.iter().cloned());
        let state = |switch: Switch| {
            let automatic = positions.automatic.contains(&switch);
            SwitchState {
                name: switch.to_string(),
                on: automatic || positions.manual.contains(&switch),
                automatic,
                switch,
            }
        };
        all.into_iter().map(state).collect()
    }

    pub(super) fn is_drained(&self, target: &Target) -> bool {
        let (switches, name) = (&self.services.switches, &self.snapshot.provider(target.provider).upstream.name);
        switches.steering.load(Relaxed)
            && switches.positions.read().manual.contains(&Switch::DrainProvider(name.to_string()))
    }

    /// Leaves out what the switches have closed.
    pub(super) fn obey_switches(&self, route: &Route, candidates: &mut Candidates<'_>) -> Result<(), ApiError> {
        let switches = &self.services.switches;
        if !switches.steering.load(Relaxed) {
            return Ok(());
        }
        let forced = !route.fallback.is_empty()
            && switches.positions.read().manual.contains(&Switch::Fallback(route.name.to_string()));
        let is_open = |target: &Target| {
            !self.is_drained(target)
                && (!forced || route.fallback.iter().any(|fallback| std::ptr::eq(fallback, target)))
        };
        candidates.retain(|candidate| is_open(candidate.target));
        if candidates.is_empty() {
            let message = format!(
                "The operator has taken every provider that could serve this call on `{}` out of service. Try again later.",
                route.name
            );
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "provider_drained", message));
        }
        Ok(())
    }
}
