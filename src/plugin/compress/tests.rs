use proptest::prelude::*;
use serde_json::{Value, json};

use super::fit::fit;
use super::layout::Budget;
use crate::plugin::talk::Rules;
use crate::wire::{Endpoint, Request};

const DIALECTS: [Endpoint; 3] = [Endpoint::Chat, Endpoint::Responses, Endpoint::Messages];

#[derive(Clone, Debug)]
struct Turn {
    question: String,
    has_image: bool,
    /// Each round's results.
    rounds: Vec<Vec<String>>,
    /// The last turn has none.
    answer: String,
}

fn plain(question: String, answer: &str) -> Turn {
    Turn { question, has_image: false, rounds: Vec::new(), answer: answer.to_owned() }
}

fn body(endpoint: Endpoint, turns: &[Turn]) -> Value {
    let mut list = Vec::new();
    for (number, turn) in turns.iter().enumerate() {
        let (text, image) = match endpoint {
            Endpoint::Chat => ("text", json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}})),
            Endpoint::Responses => {
                ("input_text", json!({"type": "input_image", "image_url": "https://example.com/a.png"}))
            }
            _ => ("text", json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}})),
        };
        let content =
            if turn.has_image { json!([{"type": text, "text": turn.question}, image]) } else { json!(turn.question) };
        list.push(json!({"role": "user", "content": content}));
        for (round, results) in turn.rounds.iter().enumerate() {
            let results: Vec<_> =
                results.iter().enumerate().map(|(n, text)| (format!("c{number}_{round}_{n}"), text)).collect();
            list.extend(round_of(endpoint, &results));
        }
        list.extend((number + 1 < turns.len()).then(|| json!({"role": "assistant", "content": turn.answer})));
    }
    match endpoint {
        Endpoint::Chat => {
            list.insert(0, json!({"role": "system", "content": "Be kind."}));
            json!({"model": "m", "messages": list})
        }
        Endpoint::Responses => json!({"model": "m", "instructions": "Be kind.", "input": list}),
        _ => json!({"model": "m", "max_tokens": 9, "system": "Be kind.", "messages": list}),
    }
}

fn round_of(endpoint: Endpoint, results: &[(String, &String)]) -> Vec<Value> {
    let each = |write: fn(&str, &str) -> Value| results.iter().map(|(id, text)| write(id, text)).collect::<Vec<_>>();
    match endpoint {
        Endpoint::Chat => {
            let calls =
                each(|id, _| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}}));
            let results = each(|id, text| json!({"role": "tool", "tool_call_id": id, "content": text}));
            [vec![json!({"role": "assistant", "content": null, "tool_calls": calls})], results].concat()
        }
        Endpoint::Responses => [
            vec![json!({"type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk"})],
            each(|id, _| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"})),
            each(|id, text| json!({"type": "function_call_output", "call_id": id, "output": text})),
        ]
        .concat(),
        _ => {
            let thought = vec![json!({"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"})];
            let calls =
                [thought, each(|id, _| json!({"type": "tool_use", "id": id, "name": "f", "input": {}}))].concat();
            let results = each(|id, text| match text {
                "" => json!({"type": "tool_result", "tool_use_id": id}),
                text => json!({"type": "tool_result", "tool_use_id": id, "content": text}),
            });
            vec![json!({"role": "assistant", "content": calls}), json!({"role": "user", "content": results})]
        }
    }
}

fn compressed(endpoint: Endpoint, body: &Value, max_tokens: u64) -> (Value, u64) {
    let mut request = Request::parse(endpoint, body.to_string().into()).unwrap();
    if request.facts().prompt_tokens > max_tokens {
        let edits = fit(&request, Budget { max_tokens, keep_turns: 3 }, &Rules::default(), None);
        edits.into_iter().for_each(|edit| request.edit(edit).unwrap());
    }
    (serde_json::from_slice(&request.render(&[]).into_bytes()).unwrap(), request.facts().prompt_tokens)
}

fn list(body: &Value) -> &[Value] {
    body.get("input").unwrap_or(&body["messages"]).as_array().unwrap()
}

/// The strictest of the providers' rules: the user opens, the sides alternate, nothing is empty, each call is answered
/// at once, and reasoning keeps its call.
fn assert_valid(body: &Value) {
    let (mut side, mut open, mut has_reasoned) = ("assistant", Vec::new(), false);
    for item in list(body).iter().filter(|item| item["role"] != "system") {
        let nested = ["content", "tool_calls"].iter().filter_map(|key| item[key].as_array()).flatten();
        let parts: Vec<_> = nested.chain([item]).collect();
        let is_call = |part: &&&Value| matches!(part["type"].as_str(), Some("function" | "function_call" | "tool_use"));
        let calls: Vec<_> =
            parts.iter().filter(is_call).map(|call| call.get("id").unwrap_or(&call["call_id"])).collect();
        let answered = |part: &&Value| match part["type"].as_str() {
            Some("function_call_output") => part.get("call_id").cloned(),
            _ => part.get("tool_call_id").or(part.get("tool_use_id")).cloned(),
        };
        let results: Vec<_> = parts.iter().filter_map(answered).collect();
        assert!(!std::mem::take(&mut has_reasoned) || !calls.is_empty(), "reasoning without its call: {body}");
        if !results.is_empty() {
            assert_eq!(open.drain(..results.len().min(open.len())).collect::<Vec<Value>>(), results, "{body}");
            side = "user";
        } else if item["type"] == "function_call" {
            assert_eq!(side, "assistant", "a call without its reasoning: {body}");
        } else {
            has_reasoned = item["type"] == "reasoning";
            let role = item["role"].as_str().unwrap_or("assistant");
            assert!(open.is_empty() && role != side && item["content"] != "", "at {item}: {body}");
            side = role;
        }
        open.extend(calls.into_iter().cloned());
    }
    assert!(open.is_empty() && side == "user", "{body}");
}

fn any_turn() -> impl Strategy<Value = Turn> {
    let sentence = prop::sample::select(vec![
        "The order ORD-1234 came to $56. ",
        "We talked it over at some length, and then went \"home\".\n",
        "合同在三月五日到期。",
        "Where is the order? ",
        "\\ 😀 ",
    ]);
    let text = |least| {
        let numbered = (sentence.clone(), 0..50).prop_map(|(sentence, number)| format!("{number} {sentence}"));
        prop::collection::vec(numbered, least..8).prop_map(|sentences| sentences.concat())
    };
    let rounds = prop_oneof![Just(Vec::new()), prop::collection::vec(prop::collection::vec(text(0), 1..3), 0..4)];
    (text(1), prop::bool::weighted(0.05), rounds, text(1)).prop_map(|(question, has_image, rounds, answer)| Turn {
        question,
        has_image,
        rounds,
        answer,
    })
}

proptest! {
    #![proptest_config(crate::seeded(96))]

    #[test]
    fn a_compressed_request_is_valid_and_fits(turns in prop::collection::vec(any_turn(), 1..16), budget in 1u64..3000) {
        for endpoint in DIALECTS {
            let before = body(endpoint, &turns);
            let (after, size) = compressed(endpoint, &before, budget);
            assert_valid(&before);
            assert_valid(&after);
            prop_assert!(after.to_string().contains("Be kind."));

            let last = body(endpoint, &turns[turns.len().saturating_sub(3)..]);
            let with_markup = compressed(endpoint, &last, u64::MAX).1 + last.to_string().matches("\":").count() as u64 * 4;
            if with_markup + 100 <= budget * 7 / 8 {
                prop_assert!(size <= budget, "{size} tokens");
                let count = list(&last).len() - usize::from(endpoint == Endpoint::Chat);
                prop_assert!(list(&after).ends_with(&list(&before)[list(&before).len() - count..]));
            }
        }
    }
}

#[test]
#[should_panic(expected = "at {")]
fn the_check_of_validity_notices_a_missing_result() {
    let turn = Turn { rounds: vec![vec!["done".into()]], ..plain("Go.".into(), "Gone.") };
    let mut broken = body(Endpoint::Chat, &[turn.clone(), turn]);
    broken["messages"].as_array_mut().unwrap().remove(3);
    assert_valid(&broken);
}

/// How often the start of the prompt differs from that of the request before, and the largest prompt.
fn steps(requests: impl Iterator<Item = Vec<Turn>>, start: impl Fn(&[Value]) -> usize) -> (usize, u64) {
    let sent: Vec<_> = requests.map(|turns| compressed(Endpoint::Chat, &body(Endpoint::Chat, &turns), 4000)).collect();
    let differs = |pair: &&[(Value, u64)]| !list(&pair[1].0).starts_with(&list(&pair[0].0)[..start(list(&pair[0].0))]);
    (sent.windows(2).filter(differs).count(), sent.iter().map(|(_, size)| *size).max().unwrap())
}

#[test]
fn the_prefix_changes_in_steps() {
    let turn = |n| plain(format!("Shipment {n} of part{} weighs {n} kg. ", n % 7).repeat(8), "I have noted that down.");
    let turns: Vec<_> = (0..100).map(turn).collect();
    // All but the question's excerpts and the last three turns.
    let (changes, largest) = steps((50..100).map(|count| turns[..count].to_vec()), |sent| sent.len() - 7);
    assert!((1..=5).contains(&changes) && largest <= 4000, "{changes} changes, {largest} tokens");
}

#[test]
fn an_agents_one_turn_loses_its_old_output_in_steps_and_none_of_its_calls() {
    let rounds: Vec<_> = (0..30).map(|round| vec![format!("line {round} of the log\n").repeat(40)]).collect();
    let working = |count| vec![Turn { rounds: rounds[..count].to_vec(), ..plain("Mend the build.".into(), "") }];
    let (changes, largest) = steps((10..=30).map(working), <[_]>::len);
    assert!((1..=4).contains(&changes) && largest <= 4000, "{changes} changes, {largest} tokens");

    let (sent, _) = compressed(Endpoint::Chat, &body(Endpoint::Chat, &working(30)), 4000);
    assert_eq!(list(&sent).len(), 62);
    assert_eq!(
        (&list(&sent)[3]["content"], &list(&sent)[57]["content"]),
        (&json!("[old output removed]"), &json!(rounds[27][0]))
    );
}

#[test]
fn a_client_that_marks_its_prompt_for_anthropics_cache_gets_a_mark_on_the_digest() {
    let turns: Vec<_> = (0..30).map(|n| plain(format!("Note {n} is here. ").repeat(9), "Yes.")).collect();
    let marks = |mark: Value| {
        let mut marked = body(Endpoint::Messages, &turns);
        marked["cache_control"] = mark;
        compressed(Endpoint::Messages, &marked, 600).0["messages"].to_string().matches("cache_control").count()
    };
    assert_eq!((marks(json!({"type": "ephemeral"})), marks(json!({"type": "ephemeral", "ttl": "1h"}))), (1, 0));
}
