//! Takes other vendors' thinking out of a Messages request: Anthropic refuses a signature that it did not make.

use crate::wire::Request;
use crate::wire::json::Json;
use crate::wire::request::Edit;
use crate::wire::shared::Text;
use crate::wire::shared::read::Field;
use crate::wire::shared::seal::{Seal, is_marked};
use crate::wire::shared::write::{item, put};

pub fn adapt(request: &Request, edits: &mut Vec<Edit>) {
    let Some(messages) = request.get("messages") else { return };
    let budgeted = request.get("thinking").is_some_and(|thinking| thinking.get("budget_tokens").is_some());
    if !is_marked(messages.raw()) {
        return;
    }
    let is_foreign = |block: &Json<'_>| Seal::open(Field(block.get("signature")).text()).is_some();
    let (mut out, mut changed) = (b"[".to_vec(), false);
    // Whether the turn that is under way began with thinking that has now gone.
    let mut unsigned_turn = None;
    for message in messages.items() {
        let [role, content] = Field::of(message).pick(&["role", "content"]);
        let (foreign, kept): (Vec<_>, Vec<_>) = content.items().filter_map(|block| block.0).partition(is_foreign);
        if role.word() == b"assistant" {
            unsigned_turn.get_or_insert(!foreign.is_empty());
        } else if !kept.iter().any(|block| block.get("tool_use_id").is_some()) {
            unsigned_turn = None;
        }
        changed |= !foreign.is_empty();
        if foreign.is_empty() {
            item!(&mut out, message);
        } else if !kept.is_empty() {
            item!(&mut out, r#"{"role":"#, Text(role.word()), r#","content":"#, kept.as_slice(), "}");
        }
    }
    if changed {
        put!(&mut out, "]");
        edits.push(Edit::set("messages", out));
    }
    if budgeted && unsigned_turn == Some(true) {
        // Context edits may name thinking, and are then refused without it.
        edits.extend(["thinking", "context_management"].map(Edit::remove));
    }
}
