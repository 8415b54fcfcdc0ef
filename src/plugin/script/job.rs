//! What one run of a hook works on. It belongs to the request, and is lent to a VM only while the script runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue};

use crate::call::Caller;
use crate::plugin::{Context, Event, Flow, Output, Result, Verdict};
use crate::wire::Request;

const MAX_ACTIONS: usize = 256;

type Action = Box<dyn FnOnce(&mut Context<'_>) -> Result<()> + Send>;

/// What a hook gets besides the request.
pub enum Subject {
    Request,
    Event(Box<Event>),
    Answer(Output),
    /// JSON, which becomes a table.
    Facts(String),
}

/// A script's state for one request.
#[derive(Default)]
pub struct Memory {
    /// As JSON, since the next hook may run in another VM.
    pub values: BTreeMap<String, Vec<u8>>,
    pub held_text: String,
}

pub struct Job {
    pub request: Request,
    pub edited: bool,
    pub headers: HeaderMap,
    pub caller: Arc<Caller>,
    pub id: HeaderValue,
    pub subject: Subject,
    pub memory: Memory,
    pub verdict: Verdict,
    pub flow: Flow,
    pub clears_held: bool,
    actions: Vec<Action>,
}

impl Job {
    pub fn new(context: &mut Context<'_>, subject: Subject) -> Box<Self> {
        let (memory, call) = (std::mem::take(context.state::<Memory>()), context.call_details());
        Box::new(Self {
            request: call.request.clone(),
            edited: false,
            headers: call.headers.clone(),
            caller: call.caller.clone(),
            id: call.journal.id().clone(),
            subject,
            memory,
            verdict: Verdict::Continue,
            flow: Flow::Pass,
            clears_held: false,
            actions: Vec::new(),
        })
    }

    /// A verdict counts whether or not the script returns it, and a refusal cannot be taken back.
    pub fn decide(&mut self, verdict: Verdict) {
        if !matches!(self.verdict, Verdict::Refuse(_)) {
            self.verdict = verdict;
        }
    }

    /// Keeps something to do once the hook has succeeded.
    pub fn later(&mut self, action: impl FnOnce(&mut Context<'_>) -> Result<()> + Send + 'static) -> mlua::Result<()> {
        if self.actions.len() == MAX_ACTIONS {
            return Err(mlua::Error::runtime(format!("more than {MAX_ACTIONS} headers, tags and notes in one hook")));
        }
        self.actions.push(Box::new(action));
        Ok(())
    }

    pub fn commit(&mut self, context: &mut Context<'_>) -> Result<()> {
        *context.state::<Memory>() = std::mem::take(&mut self.memory);
        if self.edited {
            context.replace_request(self.request.clone())?;
        }
        self.actions.drain(..).try_for_each(|action| action(context))
    }
}
