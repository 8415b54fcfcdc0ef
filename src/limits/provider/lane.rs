//! The order in which one provider's waiting calls are served. It is handed the time.
//!
//! The best priority goes first. Within it, the tenant that has had the fewest tokens goes first, and a tenant's own
//! calls keep their order. It is a priority that ages, and not each call: under a flood every call is old, and the
//! flood would overtake everyone. A priority that has risen gets one turn, and falls back.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::config::Priority;
use crate::limits::Need;

/// Where slots free up slowly, time alone would give a low priority every other turn.
const PASSES_PER_STEP: u32 = 2;

/// Later arrivals have greater ids.
pub type WaiterId = u64;

/// What a call asks of a provider.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub tenant: Option<Arc<str>>,
    pub priority: Priority,
    /// `None` for what is passed through unread.
    pub need: Option<Need>,
}

impl Ticket {
    fn tokens(&self) -> u64 {
        self.need.map_or(0, Need::total).clamp(1, u32::MAX.into())
    }
}

#[derive(Default)]
pub struct Lane {
    classes: [Class; Priority::ALL.len()],
}

#[derive(Default)]
struct Class {
    flows: HashMap<Option<Arc<str>>, Flow>,
    waiting: usize,
    /// What the tenant that was served last had used by then.
    level: u64,
    /// Since when, and how often, better priorities have been served instead.
    passed_over: Option<(Instant, u32)>,
}

/// One tenant within a priority.
#[derive(Default)]
struct Flow {
    used: u64,
    /// Reserved by calls that have not ended.
    open: u64,
    waiting: BTreeMap<WaiterId, Ticket>,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.classes.iter().all(|class| class.waiting == 0)
    }

    pub fn depths(&self) -> impl Iterator<Item = (Priority, usize)> {
        Priority::ALL.into_iter().zip(self.classes.iter().map(|class| class.waiting))
    }

    pub fn join(&mut self, id: WaiterId, ticket: &Ticket) {
        let class = self.class(ticket);
        // A tenant earns no credit while it asks for nothing.
        let level = class.active().map(|flow| flow.used).min().unwrap_or(class.level);
        let flow = class.flows.entry(ticket.tenant.clone()).or_default();
        flow.used = flow.used.max(level);
        class.waiting += usize::from(flow.waiting.insert(id, ticket.clone()).is_none());
    }

    pub fn leave(&mut self, id: WaiterId, ticket: &Ticket) {
        let class = self.class(ticket);
        let left = class.flows.get_mut(&ticket.tenant).and_then(|flow| flow.waiting.remove(&id));
        class.waiting -= usize::from(left.is_some());
        if class.waiting == 0 {
            class.passed_over = None;
        }
    }

    /// Whose turn it is among the priorities that are `eligible`.
    pub fn first(
        &self,
        eligible: impl Fn(Priority) -> bool,
        aging: Duration,
        now: Instant,
    ) -> Option<(WaiterId, &Ticket)> {
        let classes = Priority::ALL.into_iter().zip(&self.classes);
        let (_, class) = classes.filter(|(priority, class)| class.waiting > 0 && eligible(*priority)).min_by_key(
            |(priority, class)| {
                (u32::from(priority.get() - 1).saturating_sub(class.rise(aging, now)), Reverse(*priority))
            },
        )?;
        let heads =
            class.flows.values().filter_map(|flow| Some((flow.used + flow.open, flow.waiting.first_key_value()?)));
        heads.min_by_key(|(tokens, (id, _))| (*tokens, **id)).map(|(_, (id, ticket))| (*id, ticket))
    }

    /// Counts the call's reservation against its tenant, until it is settled.
    pub fn serve(&mut self, id: WaiterId, ticket: &Ticket, now: Instant) {
        self.leave(id, ticket);
        let class = self.class(ticket);
        let flow = class.flows.entry(ticket.tenant.clone()).or_default();
        flow.open += ticket.tokens();
        let level = flow.used;
        (class.level, class.passed_over) = (level, None);
        class.flows.retain(|_, flow| flow.open > 0 || flow.used > level || !flow.waiting.is_empty());
        for worse in self.classes.iter_mut().skip(ticket.priority.get().into()).filter(|class| class.waiting > 0) {
            let (_, passes) = worse.passed_over.get_or_insert((now, 0));
            *passes = passes.saturating_add(1);
        }
    }

    /// Replaces a served call's reservation by what it used, so a generous output cap costs no turns in the end.
    pub fn settle(&mut self, ticket: &Ticket, used: u64) {
        if let Some(flow) = self.class(ticket).flows.get_mut(&ticket.tenant) {
            flow.open = flow.open.saturating_sub(ticket.tokens());
            flow.used += used.clamp(1, u32::MAX.into());
        }
    }

    fn class(&mut self, ticket: &Ticket) -> &mut Class {
        &mut self.classes[usize::from(ticket.priority.get() - 1)]
    }
}

impl Class {
    fn active(&self) -> impl Iterator<Item = &Flow> {
        self.flows.values().filter(|flow| !flow.waiting.is_empty())
    }

    fn rise(&self, aging: Duration, now: Instant) -> u32 {
        self.passed_over.map_or(0, |(since, passes)| {
            let by_time = now.saturating_duration_since(since).as_nanos() / aging.as_nanos().max(1);
            u32::try_from(by_time).unwrap_or(u32::MAX).min(passes / PASSES_PER_STEP)
        })
    }
}
