//! What plugins would do to a request, for `tokenweir explain`. No provider is called.

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderMap, StatusCode};

use super::Routed;
use super::plugins::{MAX_TURNS, endless};
use crate::call::{Answer, Body, Call, Caller, Gateway};
use crate::plugin::{Error, Next, Run};
use crate::snapshot::Snapshot;
use crate::telemetry::{Journal, Metrics, Telemetry};
use crate::wire::fault::ProviderError;
use crate::wire::{ApiError, Request};

pub struct Rehearsal {
    /// Empty if the request meets no plugin.
    pub lines: Vec<String>,
    /// As the plugins left it, unless one of them answered.
    pub request: Option<Request>,
}

impl Rehearsal {
    pub async fn of(
        snapshot: &Snapshot,
        caller: &Caller,
        headers: &HeaderMap,
        request: Request,
    ) -> Result<Self, Error> {
        let call = Self::call(snapshot, caller, headers, request)?;
        let (mut run, mut lines) = (Run::new(call, 0), Vec::new());
        run.rehearse();
        for _ in 0..=MAX_TURNS {
            let Ok(Routed { route, .. }) = Routed::preview(snapshot, caller, headers, &run.call.request) else {
                return Ok(Self::passed(&run, lines));
            };
            let model = run.call.request.facts().model.clone();
            for instance in snapshot.plugins.of_route(route.index) {
                if run.has_met(instance) {
                    continue;
                }
                lines.push(format!(
                    "plugin: {} ({}): {}",
                    instance.name,
                    instance.place,
                    instance.hooks.names().join(", ")
                ));
                let (before, priority) = (run.call.request.clone(), run.call.priority);
                let next = run.enter(std::slice::from_ref(instance)).await;
                lines.extend(differences(&before, &run.call.request));
                lines.extend((run.call.priority != priority).then(|| format!("  sets priority {}", run.call.priority)));
                lines.extend(run.call.journal.entry().notes.drain(..).map(|note| format!("  notes {note}")));
                if let Next::Send(answer) | Next::Review(answer) = next {
                    lines.push(describe(&answer));
                    return Ok(Self { lines, request: None });
                }
            }
            if run.call.request.facts().model == model {
                return Ok(Self::passed(&run, lines));
            }
        }
        Err(endless().into())
    }

    /// A call that reaches no provider and no log.
    pub fn call(snapshot: &Snapshot, caller: &Caller, headers: &HeaderMap, request: Request) -> Result<Call, Error> {
        Ok(Call {
            gateway: Arc::new(Offline),
            caller: Arc::new(caller.clone()),
            journal: Journal::begin(Arc::new(Telemetry {
                metrics: Metrics::new()?,
                access_log: None,
                ledger: None,
                recent: Default::default(),
            })),
            headers: headers.clone(),
            query: None,
            request,
            priority: snapshot.tenant(caller).priority,
            patience: Default::default(),
            deadline: None,
            depth: 0,
            calling_plugins: Vec::new(),
            span: None,
            memory: None,
            cache: Default::default(),
        })
    }

    fn passed(run: &Run, lines: Vec<String>) -> Self {
        Self { lines, request: Some(run.call.request.clone()) }
    }
}

fn differences(before: &Request, after: &Request) -> Vec<String> {
    const SHOWN: usize = 2000;
    let removed = before.fields().filter(|(name, value)| after.get(name).is_none() && !value.is_null());
    let changed = after.fields().filter(|(name, value)| before.get(name) != Some(*value) && !value.is_null());
    let changed = changed.map(|(name, value)| {
        let text = String::from_utf8_lossy(value.raw());
        let (shown, rest) = text.split_at(text.floor_char_boundary(SHOWN));
        format!("  sets {name}: {shown}{}", if rest.is_empty() { "" } else { "…" })
    });
    removed.map(|(name, _)| format!("  drops {name}")).chain(changed).collect()
}

fn describe(answer: &Answer) -> String {
    match &answer.body {
        Body::Whole(body) if !answer.status.is_success() => {
            format!("  refuses with {}: {}", answer.status, ProviderError::from_status(answer.status, body).message)
        }
        Body::Whole(body) => format!("  answers: {}", String::from_utf8_lossy(body)),
        Body::Stream(_) => "  answers with a stream of its own".into(),
    }
}

struct Offline;

#[async_trait]
impl Gateway for Offline {
    async fn call(&self, call: Call) -> Answer {
        let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "offline", "`tokenweir explain` calls no provider.");
        Answer::error(&error, call.request.endpoint().dialect())
    }

    async fn mirror(&self, _: Call, _: usize) {}

    async fn fetch(&self, call: Call, _: usize) -> Answer {
        self.call(call).await
    }
}
