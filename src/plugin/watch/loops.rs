//! Notices an agent that gets nowhere.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use wildmatch::WildMatch;

use crate::plugin::talk::{Block, BlockKind};
use crate::plugin::{Kind, Message, Role};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Repeat {
    pub tool: String,
    pub times: u32,
}

/// The call in the last round that has most often had the same result since anything new happened: a message from the
/// user, another call or another result. So a cycle of calls is a loop, and tests that fail alike between edits are not.
pub fn longest(messages: &[Message<'_>], blocks: &[Block], ignored: &[WildMatch]) -> Repeat {
    let turn = blocks.rsplit(|block| block.kind == BlockKind::Opening).next().unwrap_or_default();
    let (hasher, mut seen, mut counts) = (RandomState::default(), HashSet::default(), HashMap::default());
    let mut longest = Repeat::default();
    for block in turn.iter().filter(|block| block.kind == BlockKind::Round) {
        let parts = || messages[block.messages.clone()].iter().flat_map(|message| &message.parts);
        let mut results = HashMap::default();
        for result in parts().filter(|part| part.kind == Kind::ToolResult) {
            let digest = results.entry(result.call_id()).or_insert(0);
            *digest = hasher.hash_one((*digest, result.text()));
        }
        // Images and the user's words beside the results tell rounds apart too.
        let mut beside = 0_u64;
        for message in messages[block.messages.clone()].iter().filter(|message| message.role != Role::Assistant) {
            for said in message.parts.iter().filter(|part| part.kind == Kind::Text) {
                beside = hasher.hash_one((beside, said.text()));
            }
            if message.has_media {
                // A call's id always differs, and says nothing.
                let is_id = |run: &[u8]| parts().any(|part| part.call_id().is_some_and(|id| id.as_bytes() == run));
                let runs = message.json.raw().split(|byte| *byte == b'"').filter(|run| !is_id(run));
                beside = runs.fold(beside, |all, run| hasher.hash_one((all, run)));
            }
        }
        let steps = parts().filter(|part| part.kind.is_call()).map(|call| {
            let tool = call.tool().unwrap_or_default();
            (hasher.hash_one((&tool, canonical(&call.text()), results.get(&call.call_id()), beside)), tool)
        });
        let steps: HashMap<_, _> = steps.collect();
        if steps.keys().filter(|step| seen.insert(**step)).count() > 0 {
            counts.clear();
        }
        longest = Repeat::default();
        for (step, tool) in steps.into_iter().filter(|(_, tool)| !ignored.iter().any(|glob| glob.matches(tool))) {
            let times = counts.entry(step).or_insert(0);
            *times += 1;
            if *times > longest.times {
                longest = Repeat { tool: tool.into_owned(), times: *times };
            }
        }
    }
    longest
}

/// Models vary the spacing and the order of short arguments. Long ones are not worth parsing.
fn canonical(arguments: &str) -> String {
    const LONGEST_PARSED: usize = 2048;
    let value = (arguments.len() <= LONGEST_PARSED).then(|| serde_json::from_str::<serde_json::Value>(arguments).ok());
    value.flatten().map_or_else(
        || arguments.to_owned(),
        |mut value| {
            value.sort_all_objects();
            value.to_string()
        },
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plugin::Conversation;
    use crate::plugin::talk::blocks;
    use crate::wire::{Endpoint, Request};

    /// Each word is a round: a letter for the tool, and then its result. `|` is a message from the user.
    fn times(rounds: &str) -> u32 {
        let mut messages = vec![json!({"role": "user", "content": "Go."})];
        for (id, round) in rounds.split(' ').enumerate().map(|(number, round)| (number.to_string(), round)) {
            let arguments = if messages.len() % 4 == 1 { r#"{"a":1,"b":2}"# } else { r#"{"b": 2, "a": 1}"# };
            let call = json!({"id": id, "type": "function", "function": {"name": &round[..1], "arguments": arguments}});
            messages.extend(match round {
                "|" => vec![json!({"role": "user", "content": "Again."})],
                _ => vec![
                    json!({"role": "assistant", "tool_calls": [call]}),
                    json!({"role": "tool", "tool_call_id": id, "content": &round[1..]}),
                ],
            });
        }
        let request = Request::parse(Endpoint::Chat, json!({"model": "m", "messages": messages}).to_string().into());
        let request = request.unwrap();
        let messages = Conversation::of(&request).messages;
        longest(&messages, &blocks(&messages), &[WildMatch::new("w")]).times
    }

    #[test]
    fn only_repeats_with_nothing_new_between_them_count() {
        for (rounds, expected) in [
            ("a1 a1 a1", 3),
            ("a a a", 3),
            ("a1 b1 a1 b1 a1 b1", 3),
            ("a1 a2 a3", 1),
            ("a1 b1 a1 b2 a1 b3 a1", 1),
            ("a1 a1 a1 | a1", 1),
            ("a1 a1 a1 |", 0),
            ("w1 w1 w1", 0),
        ] {
            assert_eq!(times(rounds), expected, "{rounds}");
        }
    }
}
