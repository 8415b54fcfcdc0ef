//! `escalate`: tries other ways when the model gives up, and at last calls a person.

#[cfg_attr(not(feature = "knowledge"), path = "no_library.rs")]
mod library;
mod opening;
mod person;
mod reading;
mod steps;

use std::time::Duration;

use prometheus::IntCounterVec;
use serde::Deserialize;
use serde_json::Value;

use self::library::Library;
use self::opening::{Openings, has_scruples, letters};
use self::person::Person;
use self::reading::{Cause, Criteria, Finding, Reading};
use self::steps::{Case, Step};
use super::talk::{is_clients_dialogue, report};
use super::{
    AdminRequest, ConfigError, Context, Event, Failure, Flow, Hooks, Output, Plugin, Result, Setup, Verdict,
    async_trait, host,
};
use crate::config::{List, Located};
use crate::telemetry::Outcome;
use crate::wire::ApiError;

const HEADER: &str = "x-tokenweir-escalate";
/// An answer that goes on for more bytes than this has something to say, however it opened.
const LONGEST_ADMISSION: usize = 300;
/// The error codes with which providers refuse a prompt as unsafe.
const SAFETY_CODES: [&str; 4] =
    ["content_filter", "content_policy_violation", "invalid_prompt", "ResponsibleAIPolicyViolation"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    restate: Option<Located<String>>,
    knowledge: Option<Located<String>>,
    stronger: Option<Located<String>>,
    webhook: Option<person::Settings>,
    fixed_reply: Option<String>,
    #[serde(default)]
    openings: List<Located<String>>,
    min_confidence: Option<Located<f64>>,
    #[serde(default)]
    safety_refusals: Safety,
    #[serde(default)]
    hold_reasoning: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Safety {
    #[default]
    Pass,
    Person,
    Escalate,
}

struct Escalate {
    steps: Vec<Step>,
    criteria: Criteria,
    safety: Safety,
    fixed_reply: Option<String>,
    name: String,
    outcomes: IntCounterVec,
}

#[derive(Default)]
struct Progress {
    /// The answer that `reading` is of.
    answer: u32,
    /// `None` once that answer is let through.
    reading: Option<Reading>,
    case: Option<Case>,
    next_step: usize,
    /// The step that the answer under way comes from.
    step: Option<&'static str>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let settings: Settings = setup.settings()?;
    if let Some(empty) = settings.openings.iter().find(|opening| letters(opening).is_empty()) {
        return Err(empty.place.error("an opening needs a letter or a digit, since punctuation is ignored."));
    }
    if let Some(wrong) = settings.min_confidence.as_ref().filter(|least| !(0.0..=1.0).contains(&least.value)) {
        return Err(wrong.place.error("this is a probability. Write a number from 0, for no check, to 1."));
    }
    let steps = [
        settings.restate.map(|model| setup.config.routed(&model).map(Step::Restate)),
        settings.knowledge.map(|base| Library::new(setup.config, &base).map(Step::Knowledge)),
        settings.stronger.map(|model| setup.config.routed(&model).map(Step::Stronger)),
        settings.webhook.map(|webhook| Person::new(webhook).map(|person| Step::Person(person.into()))),
    ];
    let outcomes = host().counter("escalate_total", "Requests, by what answered them", &["plugin", "outcome"]);
    Ok(Box::new(Escalate {
        steps: steps.into_iter().flatten().collect::<Result<_, _>>()?,
        criteria: Criteria {
            openings: Openings::with(settings.openings.iter().map(|opening| opening.value.clone())),
            min_confidence: settings.min_confidence.map_or(0.3, |least| least.value),
            holds_reasoning: settings.hold_reasoning,
        },
        safety: settings.safety_refusals,
        fixed_reply: settings.fixed_reply,
        name: setup.entry.name.clone(),
        outcomes: outcomes.map_err(|error| setup.error(error))?,
    }))
}

#[async_trait]
impl Plugin for Escalate {
    fn hooks(&self) -> Hooks {
        Hooks::EVENT | Hooks::FAILURE
    }

    /// Past the limits of all of its steps together.
    fn timeout(&self) -> Duration {
        Duration::from_secs(45)
    }

    fn start(&self) {
        self.library().into_iter().for_each(Library::start);
    }

    async fn on_event(&self, context: &mut Context<'_>, event: &mut Event, _: &mut Output) -> Result<Flow> {
        if context.has_sent() || context.is_plugins_answer() || !is_clients_dialogue(context) {
            return Ok(Flow::Pass);
        }
        let (answer, endpoint) = (context.answer_number(), context.request().endpoint());
        let progress: &mut Progress = context.state();
        if std::mem::replace(&mut progress.answer, answer) != answer {
            progress.reading = Some(Reading::default());
        }
        let Some(reading) = &mut progress.reading else { return Ok(Flow::Pass) };
        let outcome = match reading.read(event, endpoint, &self.criteria) {
            Finding::Undecided => return Ok(Flow::Hold),
            Finding::Sound => progress.step.unwrap_or("none"),
            Finding::Unchecked => progress.step.unwrap_or("unchecked"),
            Finding::Wanting(Cause::GaveUp)
                if reading.text().len() > LONGEST_ADMISSION && !has_scruples(reading.text()) =>
            {
                progress.step.unwrap_or("none")
            }
            Finding::Wanting(cause) => {
                let has_steps = self.steps[progress.next_step..].iter().any(|step| self.allows(step, cause));
                // Providers mark a safety refusal at its end.
                if has_steps && !event.is_last() && self.safety != Safety::Escalate {
                    return Ok(Flow::Hold);
                }
                let said = reading.text().to_owned();
                let case = progress.case.take();
                let case = case.unwrap_or_else(|| Case::open(context, cause, said));
                if let Some(verdict) = self.advance(context, Case { cause, ..case }).await? {
                    return Ok(Flow::Instead(verdict));
                }
                context.keep_out_of_cache();
                "unanswered"
            }
        };
        context.state::<Progress>().reading = None;
        self.conclude(context, outcome).map(|()| Flow::Pass)
    }

    async fn on_failure(&self, context: &mut Context<'_>, failure: &Failure) -> Result<Verdict> {
        if !is_clients_dialogue(context) {
            return Ok(Verdict::Continue);
        }
        let progress: &mut Progress = context.state();
        if let Some(case) = progress.step.take().and_then(|_| progress.case.take()) {
            let is_unsafe = failure.error.code.as_deref().is_some_and(|code| SAFETY_CODES.contains(&code));
            let case = if is_unsafe { Case { cause: Cause::Safety, ..case } } else { case };
            let said = case.answer.clone();
            let model = case.asked.model.clone();
            let is_elsewhere = *context.request().facts().model != *model;
            context.note(format!("a step failed with {}", failure.status.as_u16()));
            match self.advance(context, case).await? {
                Some(verdict) => return Ok(verdict),
                // The first model's own words are better than another route's error.
                None if is_elsewhere && !is_unsafe => return Ok(Verdict::Route(model)),
                // Otherwise the first answer was not read to its end.
                None if self.safety != Safety::Escalate => {
                    context.keep_out_of_cache();
                    return self.conclude(context, "unanswered").map(|()| Verdict::Reply(said));
                }
                None => {}
            }
        }
        let is_outage = failure.outcome == Outcome::Failed || failure.error.code.as_deref() == Some("provider_drained");
        match self.fixed_reply.clone().filter(|_| is_outage) {
            Some(reply) => self.conclude(context, "fixed_reply").map(|()| Verdict::Reply(reply)),
            None => Ok(Verdict::Continue),
        }
    }

    async fn on_admin(&self, request: &AdminRequest) -> Option<Result<Value, ApiError>> {
        self.library()?.serve(request).await
    }
}

impl Escalate {
    fn library(&self) -> Option<&Library> {
        self.steps.iter().find_map(|step| if let Step::Knowledge(library) = step { Some(library) } else { None })
    }

    fn allows(&self, step: &Step, cause: Cause) -> bool {
        match self.safety {
            Safety::Pass => cause != Cause::Safety,
            Safety::Person => cause != Cause::Safety || matches!(step, Step::Person(_)),
            Safety::Escalate => true,
        }
    }

    /// Takes the next step that has something to offer. One that fails is passed over.
    async fn advance(&self, context: &mut Context<'_>, mut case: Case) -> Result<Option<Verdict>> {
        let (mut next, mut taken) = (context.state::<Progress>().next_step, None);
        while let Some(step) = self.steps.get(next).filter(|_| taken.is_none()) {
            next += 1;
            if !self.allows(step, case.cause) {
                continue;
            }
            match step.take(context, &mut case).await {
                Ok(verdict) => taken = verdict.map(|verdict| (step.name(), verdict)),
                Err(cause) => {
                    log::warn!("the plugin `{}` went without its step `{}`: {cause}", self.name, step.name());
                    context.note(format!("{} failed", step.name()));
                }
            }
            case.tried.push(step.name());
        }
        let (step, verdict) = taken.unzip();
        let progress: &mut Progress = context.state();
        (progress.case, progress.next_step, progress.step) = (Some(case), next, step);
        if let Some(Verdict::Reply(_)) = verdict {
            self.conclude(context, "person")?;
        }
        Ok(verdict)
    }

    fn conclude(&self, context: &mut Context<'_>, outcome: &str) -> Result<()> {
        self.outcomes.with_label_values(&[&self.name, outcome]).inc();
        let Progress { case, .. } = context.state();
        let story = case.as_ref().map(|case| format!("; cause={}; tried={}", case.cause.name(), case.tried.join(",")));
        match story {
            // Another entry, on a route that the request has left, may have more to say.
            None if outcome == "none" && context.response_header(HEADER).is_some() => Ok(()),
            None if outcome == "none" => context.set_header(HEADER, outcome),
            story => report(context, HEADER, &format!("{outcome}{}", story.unwrap_or_default())),
        }
    }
}
