//! Follows one answer until it is known whether the model has given up.

use super::opening::{Opening, Openings, has_scruples};
use crate::plugin::talk::is_said;
use crate::plugin::{Event, Kind, Stop};
use crate::wire::Endpoint;
use crate::wire::json::Json;

/// Confidence is judged on this many of the first tokens.
const CONFIDENCE_TOKENS: usize = 8;

pub struct Criteria {
    pub openings: Openings,
    /// The least geometric mean of the first tokens' probabilities.
    pub min_confidence: f64,
    pub holds_reasoning: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    GaveUp,
    LowConfidence,
    Safety,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::GaveUp => "gave_up",
            Self::LowConfidence => "low_confidence",
            Self::Safety => "safety",
        }
    }
}

pub enum Finding {
    Undecided,
    Sound,
    /// Reasoning has to be let through, after which there can be no other answer.
    Unchecked,
    /// More of the answer may yet make the cause [`Cause::Safety`], or show a tool call.
    Wanting(Cause),
}

#[derive(Default)]
pub struct Reading {
    text: String,
    logprobs: Vec<f64>,
    cause: Option<Cause>,
}

impl Reading {
    pub fn read(&mut self, event: &Event, endpoint: Endpoint, criteria: &Criteria) -> Finding {
        let has = |kind| event.texts().any(|text| text.lane.kind == kind && !text.get().is_empty());
        self.text.extend(event.texts().filter(|text| is_said(text.lane, endpoint)).map(|text| text.get()));
        if has(Kind::Text) && self.logprobs.len() < CONFIDENCE_TOKENS {
            self.logprobs.extend(logprobs(event.json()).take(CONFIDENCE_TOKENS - self.logprobs.len()));
        }
        if has(Kind::Refusal) || event.stop() == Some(Stop::Filtered) {
            self.cause = Some(Cause::Safety);
        }
        if !event.calls().is_empty() && self.cause != Some(Cause::Safety) {
            return Finding::Sound;
        }
        if self.cause.is_none() {
            let opening = criteria.openings.judge(&self.text, event.is_last());
            let is_measured = event.is_last() || matches!(self.logprobs.len(), 0 | CONFIDENCE_TOKENS);
            let confidence = (self.logprobs.iter().sum::<f64>() / self.logprobs.len().max(1) as f64).exp();
            self.cause = Some(match opening {
                Opening::GivesUp => Cause::GaveUp,
                _ if is_measured && confidence < criteria.min_confidence => Cause::LowConfidence,
                Opening::Answers if is_measured || criteria.min_confidence == 0.0 => return Finding::Sound,
                _ if has(Kind::Reasoning) && !criteria.holds_reasoning => return Finding::Unchecked,
                _ => return Finding::Undecided,
            });
        }
        if event.is_last() && self.cause == Some(Cause::GaveUp) && has_scruples(&self.text) {
            self.cause = Some(Cause::Safety);
        }
        self.cause.map_or(Finding::Undecided, Finding::Wanting)
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

/// From a chat chunk or answer, a Responses delta, or a whole response.
fn logprobs(event: Json<'_>) -> impl Iterator<Item = f64> {
    fn items<'a>(json: Json<'a>, key: &'static str) -> impl Iterator<Item = Json<'a>> {
        json.get(key).into_iter().flat_map(Json::items)
    }
    let chat = items(event, "choices").take(1).filter_map(|choice| choice.get("logprobs"));
    let parts = items(event, "output").flat_map(|item| items(item, "content")).chain([event]);
    let tokens = chat.flat_map(|list| items(list, "content")).chain(parts.flat_map(|part| items(part, "logprobs")));
    tokens.filter_map(|token| token.get("logprob")?.as_f64())
}
