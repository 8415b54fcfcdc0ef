//! Makes the user's last message stand alone.

use std::time::Duration;

use super::turn;
use crate::knowledge::Question;
use crate::plugin::{Context, Role};

const INSTRUCTION: &str = "Rewrite the user's last message as one question that makes sense without the conversation. \
    Keep its language and its exact names and figures. Do not answer it. Reply with the question alone.";
const MAX_TURNS: usize = 7;
const MAX_OUTPUT_TOKENS: u64 = 200;

/// By the route for `rewriter`, if there is one and it answers in time, and else from the user's earlier turns.
pub async fn question(context: &Context<'_>, rewriter: Option<&str>, patience: Duration) -> Question {
    let conversation = context.conversation();
    let turns = conversation.messages.iter().take(turn::asking(&conversation).map_or(0, |last| last + 1)).rev();
    let turns = turns.map(|message| (message.role, turn::words(message))).filter(|(_, words)| !words.is_empty());
    let mut asked = turns.clone().filter(|(role, _)| *role == Role::User).map(|(_, words)| words);
    let question = Question::after(&asked.next().unwrap_or_default(), asked);
    let Some(model) = rewriter.filter(|_| !question.earlier.is_empty() && !context.is_rehearsal()) else {
        return question;
    };

    let spoken = turns.filter(|(role, _)| matches!(role, Role::User | Role::Assistant)).take(MAX_TURNS);
    let mut lines: Vec<_> =
        spoken.map(|(role, words)| format!("{}: {}", role.name(), Question::new(&words).text)).collect();
    lines.reverse();
    let transcript = lines.join("\n");
    let prompt = [(Role::System, INSTRUCTION), (Role::User, transcript.as_str())];
    match tokio::time::timeout(patience, context.ask(model, &prompt, Some(MAX_OUTPUT_TOKENS))).await {
        Ok(Ok(answer)) if !answer.text().trim().is_empty() => Question::new(&answer.text()),
        _ => {
            context.note("the rewrite failed");
            question
        }
    }
}
