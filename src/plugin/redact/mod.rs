//! `redact`: keeps personal data and keys from the provider, and from the client.

mod detector;
mod letters;
mod look_alike;
mod scan;
mod starts;
#[cfg(test)]
mod tests;
mod vault;
mod view;

use std::collections::BTreeMap;

use detector::{BuiltIn, Class, Detector};
use http::StatusCode;
use prometheus::IntCounterVec;
use scan::{Cursor, Found, scan};
use serde::Deserialize;
use vault::{Vault, substitute};

use super::{
    ConfigError, Context, Event, Flow, Holdback, Hooks, Kind, Output, Plugin, Result, Rewrite, Setup, Verdict,
    async_trait, host,
};
use crate::config::{List, Located};
use crate::wire::ApiError;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Settings {
    detect: Option<List<BuiltIn>>,
    patterns: BTreeMap<String, Located<String>>,
    action: Action,
    on: Option<List<Side>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    #[default]
    Mask,
    Refuse,
    Restore,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Side {
    Request,
    Answer,
}

struct Redact {
    /// The one for placeholders is last.
    detectors: Vec<Detector>,
    action: Action,
    on_request: bool,
    on_answer: bool,
    findings: IntCounterVec,
}

#[derive(Default)]
struct State {
    vault: Vault,
    holdback: Holdback<Cursor>,
    /// The answer that `holdback` belongs to.
    answer: u32,
    noted: bool,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let Settings { detect, patterns, action, on } = setup.settings()?;
    let mut detectors = Vec::new();
    for (name, pattern) in &patterns {
        let wrong = |problem| pattern.place.error(format!("the pattern `{name}` cannot be used: {problem}"));
        detectors.push(Detector::custom(name, pattern).map_err(wrong)?);
    }
    let wanted = BuiltIn::ALL.into_iter().filter(|which| detect.as_ref().is_none_or(|list| list.contains(which)));
    for detector in wanted.map(Detector::built_in).chain([Detector::placeholder()]) {
        detectors.push(detector.map_err(|problem| setup.error(problem))?);
    }
    let [on_request, on_answer] =
        [Side::Request, Side::Answer].map(|side| on.as_ref().is_none_or(|on| on.contains(&side)));
    if detectors.len() == 1 || !on_request && (!on_answer || action == Action::Restore) {
        return Err(setup.error("this would do nothing. Name something under `detect`, and put `request` under `on`."));
    }
    let findings = host().counter("redact_findings_total", "What `redact` has found", &["kind", "side"]);
    let findings = findings.map_err(|error| setup.error(error))?;
    Ok(Box::new(Redact { detectors, action, on_request, on_answer, findings }))
}

#[async_trait]
impl Plugin for Redact {
    fn hooks(&self) -> Hooks {
        let restores = self.action == Action::Restore;
        Hooks::REQUEST.only_if(self.on_request)
            | Hooks::EVENT.only_if(self.on_answer || restores)
            | Hooks::LAST.only_if(restores)
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        let conversation = context.conversation();
        let scanned = conversation.parts().filter_map(|part| {
            let text = part.text();
            let (found, _) = scan(&self.detectors, part.kind, &mut Cursor::default(), &text, true);
            (!found.is_empty()).then_some((part, text, found))
        });
        let scanned: Vec<_> = scanned.collect();
        if scanned.is_empty() {
            return Ok(Verdict::Continue);
        }

        let (mut vault, mut counts) = (Vault::default(), BTreeMap::<&str, u64>::new());
        for Found { detector, value, .. } in scanned.iter().flat_map(|(_, _, found)| found) {
            match detector.class {
                Class::Placeholder => vault.reserve(value),
                _ => *counts.entry(&detector.label).or_default() += 1,
            }
        }
        counts.iter().for_each(|(label, count)| self.count(label, "request", *count));
        if let Some(first) = counts.keys().next() {
            let list: Vec<_> =
                counts.iter().map(|(label, count)| format!("{count} {}", label.to_lowercase())).collect();
            context.note(format!("found {} in the request", list.join(", ")));
            if self.action == Action::Refuse {
                return Ok(refusal(first, "The request holds", "Remove it, and send the request again."));
            }
        }
        let mut changes = conversation.changes();
        for (part, text, found) in &scanned {
            substitute(text, found, |found| vault.mask(found, true))
                .into_iter()
                .for_each(|new| changes.replace(part, new));
        }
        let edits = changes.finish();
        context.apply(edits)?;
        context.state::<State>().vault = vault;
        Ok(Verdict::Continue)
    }

    async fn on_event(&self, context: &mut Context<'_>, event: &mut Event, held: &mut Output) -> Result<Flow> {
        let number = context.answer_number();
        let State { vault, holdback, answer, noted } = context.state::<State>();
        if std::mem::replace(answer, number) != number {
            *holdback = Holdback::default();
        }

        let mut first = None;
        holdback.rewrite(event, held, |lane, cursor, text, complete| {
            let (found, settled) = scan(self.for_answers(), lane.kind, cursor, text, complete);
            let replace = |found: &Found<'_>| self.replace_in_answer(found, lane.kind, vault, &mut first);
            let replacement = substitute(text.get(..settled).unwrap_or_default(), &found, replace);
            Rewrite { settled, replacement }
        })?;
        let Some(label) = first else { return Ok(Flow::Pass) };
        if !std::mem::replace(noted, true) {
            context.note(format!("found {} in the answer", label.to_lowercase()));
        }
        Ok(match self.action {
            Action::Refuse => Flow::Instead(refusal(&label, "The answer would have held", "Ask in another way.")),
            _ => Flow::Pass,
        })
    }

    /// Under `refuse` it masks too, since the client must still learn what went wrong.
    async fn on_error_texts(&self, context: &mut Context<'_>, texts: &mut [String]) -> Result<()> {
        let vault = &mut context.state::<State>().vault;
        for text in texts {
            let (found, _) = scan(self.for_answers(), Kind::Text, &mut Cursor::default(), text, true);
            if let Some(new) =
                substitute(text, &found, |found| self.replace_in_answer(found, Kind::Text, vault, &mut None))
            {
                *text = new;
            }
        }
        Ok(())
    }
}

impl Redact {
    fn for_answers(&self) -> &[Detector] {
        let last = self.detectors.len() - 1;
        &self.detectors[if self.on_answer { 0 } else { last }..last + usize::from(self.action == Action::Restore)]
    }

    /// `first` gets the label of the first thing that is masked.
    fn replace_in_answer(
        &self,
        found: &Found<'_>,
        kind: Kind,
        vault: &mut Vault,
        first: &mut Option<String>,
    ) -> Option<String> {
        match found.detector.class {
            // Reasoning may be signed, and comes back with the next request.
            Class::Placeholder => vault.restore(found).filter(|_| kind != Kind::Reasoning),
            _ if self.action == Action::Restore && vault.is_callers(&found.value) => None,
            _ => {
                self.count(&found.detector.label, "answer", 1);
                first.get_or_insert_with(|| found.detector.label.clone());
                vault.mask(found, false)
            }
        }
    }

    fn count(&self, label: &str, side: &str, count: u64) {
        self.findings.with_label_values(&[&label.to_lowercase(), side]).inc_by(count);
    }
}

fn refusal(label: &str, opening: &str, advice: &str) -> Verdict {
    let message = format!("{opening} sensitive data ({}). {advice}", label.to_lowercase());
    Verdict::Refuse(ApiError::new(StatusCode::FORBIDDEN, "sensitive_data", message))
}
