//! The user's turn that is being answered, and where reference material may stand beside it.

use crate::plugin::{Conversation, Kind, Message, Role};
use crate::wire::request::Edit;

/// The position of the last message in which the user wrote something. A tool loop leaves it where it is, so each of
/// the loop's requests starts with the same bytes.
pub fn asking(conversation: &Conversation<'_>) -> Option<usize> {
    conversation.messages.iter().rposition(|message| message.role == Role::User && !words(message).is_empty())
}

/// A message's own text, without the tool results that share it.
pub fn words(message: &Message<'_>) -> String {
    let texts = message.parts.iter().filter(|part| part.kind == Kind::Text).map(|part| part.text());
    // Agent clients add these beside a tool's result.
    let texts = texts.filter(|text| {
        !text.trim_start().starts_with("<system-reminder>") || !text.trim_end().ends_with("</system-reminder>")
    });
    texts.collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// Puts `reference` just before the user's words: as a message of its own, or with `inline` at the start of theirs.
pub fn preceded_by(conversation: &Conversation<'_>, reference: String, inline: bool) -> Vec<Edit> {
    let Some(position) = asking(conversation) else { return Vec::new() };
    let (parts, mut changes) = (&conversation.messages[position].parts, conversation.changes());
    // Nothing may come between a tool's call and its result.
    let is_inline = inline || parts.iter().any(|part| part.kind == Kind::ToolResult);
    match parts.iter().find(|part| is_inline && part.kind == Kind::Text) {
        Some(part) => changes.replace(part, format!("{reference}\n\n{}", part.text())),
        None => changes.insert(position, Role::User, reference),
    }
    changes.finish()
}
