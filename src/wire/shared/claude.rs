//! The rules that Claude models set, at Anthropic and on Bedrock alike.

use super::write::{item, member};
use super::{Effort, Entry, Part, Prompt, Role, Target, Thinking, ToolChoice};
use crate::wire::json::Json;

const MIN_BUDGET: u64 = 1024;
/// From this model version, thinking is set by effort rather than by budget.
const ADAPTIVE_SINCE: (u8, u8) = (4, 6);
/// From this model version, and from this API version, sampling settings are refused.
const NO_SAMPLING_SINCE: ((u8, u8), &str) = ((4, 7), "2026-10-21");

/// A prompt's settings, cut down to a combination that Claude accepts.
#[derive(Default)]
pub struct Settings<'a> {
    pub max_tokens: u64,
    pub temperature: Option<Json<'a>>,
    pub top_p: Option<Json<'a>>,
    pub top_k: Option<Json<'a>>,
    pub budget: Option<u64>,
    pub effort: Option<Effort>,
}

impl<'a> Settings<'a> {
    pub fn new(prompt: &Prompt<'a>, target: &Target<'_>) -> Self {
        let max_tokens = prompt.max_tokens.unwrap_or(target.default_max_tokens);
        let mut settings = Self { max_tokens, ..Self::default() };
        let version = version(target.model);
        let forced = matches!(prompt.tool_choice, Some(ToolChoice::Required | ToolChoice::Named(_)));
        match prompt.thinking.filter(|thinking| thinking.budget() > 0 && !forced) {
            Some(thinking) if version >= ADAPTIVE_SINCE => {
                settings.effort = thinking.effort().map(|effort| match effort {
                    Effort::ExtraHigh => Effort::High,
                    other => other.max(Effort::Low),
                });
            }
            Some(thinking) if !continues_unsigned_turn(&prompt.entries) && max_tokens > MIN_BUDGET => {
                let room = match thinking {
                    Thinking::Budget(tokens) if tokens < max_tokens => tokens,
                    _ => max_tokens / 4 * 3,
                };
                settings.budget = Some(thinking.budget().min(room).max(MIN_BUDGET));
            }
            _ => {}
        }
        let thinks = settings.budget.is_some() || settings.effort.is_some();
        prompt.note_reasoning(thinks);
        if !thinks && version < NO_SAMPLING_SINCE.0 && target.anthropic_version < NO_SAMPLING_SINCE.1 {
            settings.temperature = prompt.temperature.map(at_most_one);
            settings.top_p = prompt.top_p.filter(|_| prompt.temperature.is_none());
            settings.top_k = prompt.top_k;
        }
        settings
    }

    pub fn put_thinking(&self, out: &mut Vec<u8>) {
        if let Some(budget) = self.budget {
            item!(out, r#""thinking":{"type":"enabled","budget_tokens":"#, budget, "}");
        }
        member(out, "thinking", self.effort.map(|_| r#"{"type":"adaptive"}"#));
    }
}

/// OpenAI's temperatures go up to 2.
pub fn at_most_one(temperature: Json<'_>) -> Json<'_> {
    if temperature.as_f64() > Some(1.0) { Json::trusted(b"1") } else { temperature }
}

/// The conversation as Claude takes it: only its own thoughts, and in each turn the tools' results first.
pub fn arrange(conversation: &mut Vec<&Entry<'_>>, keep_thoughts: bool) {
    conversation.retain(|entry| !matches!(entry.part, Part::Thought(_, seal) if !(keep_thoughts && seal.is_claudes())));
    for turn in conversation.chunk_by_mut(|one, next| one.role == next.role) {
        turn.sort_by_key(|entry| entry.outcome().is_none());
    }
}

/// With a budget, a turn that is under way must have begun with Claude's own thinking.
fn continues_unsigned_turn(entries: &[Entry<'_>]) -> bool {
    let messages = entries.chunk_by(|one, next| one.role == next.role).rev();
    let is_question = |entry: &Entry<'_>| entry.role == Role::User && entry.outcome().is_none();
    let under_way = messages.take_while(|message| !message.iter().all(is_question));
    let first = under_way.filter_map(<[_]>::first).filter(|entry| entry.role == Role::Assistant).last();
    first.is_some_and(|entry| !matches!(entry.part, Part::Thought(_, seal) if seal.is_claudes()))
}

/// `(4, 5)` for `us.anthropic.claude-haiku-4-5-20251001-v1:0`, and zeros for a name that holds no version.
fn version(model: &str) -> (u8, u8) {
    let name = model.split_once("claude").map_or("", |(_, name)| name);
    let mut numbers = name.split(['-', '.', '@']).map(|word| word.parse().ok()).skip_while(Option::is_none);
    (numbers.next().flatten().unwrap_or(0), numbers.next().flatten().unwrap_or(0))
}
