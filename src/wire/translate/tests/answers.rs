use proptest::prelude::*;

use super::fixtures::{SIGNATURE, TEXT, answer, chat_stream, events, second_turn};
use super::*;
use crate::wire::bedrock::encode_frame;
use crate::wire::fault::ErrorKind;
use crate::wire::translate::adapt;

fn expected(stop: &'static str) -> oracle::Said {
    let calls = vec![("weather".into(), json!({"city": "Oslo"})), ("time".into(), json!({"zone": [1, "\\"]}))];
    oracle::Said { text: TEXT.into(), calls, stop }
}

#[test]
fn parallel_calls_and_token_limits_survive_every_pair() {
    for (client, provider) in pairs() {
        for (stream, hit_limit) in [(false, false), (false, true), (true, false), (true, true)] {
            let served = serve(client, provider, &answer(provider, stream, hit_limit), stream).unwrap();
            let (stop, word) = match (hit_limit, client) {
                (true, _) => ("length", ""),
                (false, Endpoint::Chat) => ("tools", r#""finish_reason":"tool_calls""#),
                (false, Endpoint::Messages) => ("tools", r#""stop_reason":"tool_use""#),
                (false, _) => ("tools", r#""status":"completed""#),
            };
            assert_eq!(oracle::said(client.dialect(), &served), expected(stop), "{provider:?} to {client:?}");
            assert_eq!(oracle::usage(client.dialect(), &served), (30, 9), "{provider:?} to {client:?}");
            assert!(String::from_utf8(served).unwrap().contains(word));
        }
    }
}

#[test]
fn a_signature_returns_to_its_vendor_and_to_no_other() {
    let is_claude = |dialect| matches!(dialect, Dialect::Anthropic | Dialect::Bedrock);
    for (client, first) in pairs() {
        let served = serve(client, first, &answer(first, false, false), false).unwrap();
        let body = second_turn(client, &serde_json::from_slice(&served).unwrap());
        assert_eq!(parse(client, body.clone()).facts().state_refs, []);
        for second in PROVIDERS {
            let target = target(second);
            let request = parse(client, body.clone());
            let sent = match second == client.dialect() {
                true => request.render(&adapt(&request, &target).iter().collect::<Vec<_>>()).into_bytes(),
                false => translate(client, body.clone(), &target).unwrap().body,
            };
            let sent = serde_json::from_slice::<Value>(&sent).unwrap().to_string();
            let is_home = first == second || is_claude(first) && is_claude(second);
            assert_eq!(sent.contains(SIGNATURE), is_home, "{client:?}, {first:?} then {second:?}: {sent}");
            assert!(!sent.contains("tkwr1") && !sent.contains("functions."), "{sent}");
        }
    }
}

#[test]
fn encrypted_reasoning_goes_only_to_the_provider_that_issued_it() {
    let served = serve(Endpoint::Chat, Dialect::Responses, &answer(Dialect::Responses, false, false), false).unwrap();
    let body = second_turn(Endpoint::Chat, &serde_json::from_slice(&served).unwrap());
    let other = Target::new(Dialect::Responses, "spare", "served");
    assert!(!sent(Endpoint::Chat, body, &other).to_string().contains(SIGNATURE));
}

#[test]
fn a_cut_stream_gets_no_terminator() {
    for (client, provider) in pairs() {
        let stream = answer(provider, true, false);
        // A chat stream may end with any whole event from its finish on.
        let may_end = |sent: &[u8]| {
            provider == Dialect::Chat
                && sent.ends_with(b"\n\n")
                && oracle::values(provider, sent).iter().any(|chunk| chunk["choices"][0]["finish_reason"].is_string())
        };
        for length in (0..stream.len() - 4).rev().step_by(13).filter(|length| !may_end(&stream[..*length])) {
            let (frames, _) = frames(ask(client, provider, true), &stream[..length], 4096);
            assert!(
                frames.iter().all(|(class, _)| !matches!(class, Class::End | Class::Error)),
                "{provider:?} at {length}"
            );
        }
    }
}

#[test]
fn a_chat_stream_that_has_finished_needs_no_terminator() {
    let stream = answer(Dialect::Chat, true, false);
    let unterminated = stream.strip_suffix(b"data: [DONE]\n\n").unwrap();
    assert!(serve(Endpoint::Messages, Dialect::Chat, unterminated, true).is_some());
}

#[test]
fn errors_inside_a_stream_end_it_in_the_clients_shape() {
    let mut damaged = encode_frame("contentBlockDelta", br#"{"delta":{"text":"a"}}"#);
    *damaged.iter_mut().nth_back(8).unwrap() ^= 1;
    for (provider, stream, kind) in [
        (
            Dialect::Gemini,
            b": {\n{\n \"error\": {\n\"code\": 429, \"message\": \"}\"\n}\n}\n".to_vec(),
            ErrorKind::Throttled,
        ),
        (Dialect::Bedrock, encode_frame("throttlingException", br#"{"message":"Slow."}"#), ErrorKind::Throttled),
        (Dialect::Bedrock, damaged, ErrorKind::Server),
        (Dialect::Chat, b"data: {\"error\":\"x\"}\n\ndata: [DONE]\n\n".to_vec(), ErrorKind::Server),
        (Dialect::Responses, b"data: [DONE]\n\n".to_vec(), ErrorKind::Server),
    ] {
        let (frames, reading) = frames(ask(Endpoint::Messages, provider, true), &stream, 3);
        assert!(
            matches!(&frames[..], [(Class::Error, frame)] if frame.starts_with(b"event: error\ndata: {\"type\":\"error\""))
        );
        assert_eq!(reading.error.unwrap().kind, kind);
    }
}

#[test]
fn a_gemini_array_reads_like_its_events() {
    let array = format!("{:#}", Value::from(oracle::values(Dialect::Gemini, &answer(Dialect::Gemini, true, false))));
    let served = serve(Endpoint::Chat, Dialect::Gemini, array.as_bytes(), true).unwrap();
    assert_eq!(oracle::said(Dialect::Chat, &served), expected("tools"));
}

#[test]
fn an_untranslated_messages_stream_is_classified_and_metered() {
    let (stream, mut reading) =
        (String::from_utf8(answer(Dialect::Anthropic, true, false)).unwrap(), Reading::default());
    let classes: Vec<_> =
        stream.split_inclusive("\r\n\r\n").map(|frame| reading.event(Dialect::Anthropic, frame.as_bytes())).collect();
    assert_eq!((classes[0], classes[1], classes[9]), (Class::Opening, Class::Content, Class::End));
    let usage = reading.usage.unwrap();
    assert_eq!(
        (usage.input, usage.cached_input, usage.cache_write, reading.cache_write_1h, usage.output),
        (30, 15, 5, 4, 9)
    );
}

#[test]
fn a_refusal_keeps_its_text() {
    for client in [Endpoint::Responses, Endpoint::Messages] {
        let served = serve(client, Dialect::Chat, &chat_stream(&[json!({"refusal": "No."})], "stop"), true).unwrap();
        assert_eq!(
            oracle::said(client.dialect(), &served),
            oracle::Said { text: "No.".into(), calls: vec![], stop: "refused" }
        );
    }
}

#[test]
fn custom_tools_and_namespaces_come_back_as_the_client_named_them() {
    let tools = json!([
        {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}},
        {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "read"}]},
    ]);
    let input = json!([{"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": TEXT}]);
    let translated =
        translate(Endpoint::Responses, json!({"input": input, "tools": tools, "stream": true}), &target(Dialect::Chat))
            .unwrap();
    let sent: Value = serde_json::from_slice(&translated.body).unwrap();
    let arguments = json!({"input": TEXT}).to_string();
    assert_eq!(sent["messages"][0]["tool_calls"][0]["function"]["arguments"], arguments);
    assert!(sent["tools"][0]["function"]["description"].as_str().unwrap().ends_with("start: X"));
    let call =
        |name: &Value, arguments: &str| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]});
    let deltas = [call(&json!("patch"), &arguments), call(&sent["tools"][1]["function"]["name"], "")];
    let events = oracle::values(Dialect::Responses, &joined(&frames(translated, &chat_stream(&deltas, "stop"), 9).0));
    let output = &events.last().unwrap()["response"]["output"];
    assert_eq!([&output[0]["type"], &output[0]["input"]], ["custom_tool_call", TEXT]);
    assert_eq!([&output[1]["namespace"], &output[1]["name"], &output[1]["arguments"]], ["files", "read", "{}"]);
    assert_ne!(output[0]["call_id"], output[1]["call_id"]);
}

#[test]
fn parallel_calls_can_be_forbidden_where_the_provider_has_no_switch() {
    let body = json!({"input": "Hi", "tools": [{"type": "function", "name": "weather"}], "parallel_tool_calls": false});
    let reply = translate(Endpoint::Responses, body, &target(Dialect::Gemini)).unwrap().reply;
    let served = reply.whole(&answer(Dialect::Gemini, false, false), &mut Reading::default()).unwrap();
    assert_eq!(oracle::said(Dialect::Responses, &served).calls, expected("tools").calls[..1]);
}

#[test]
fn redacted_thinking_is_a_block_of_its_own() {
    let stream = events([
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "redacted_thinking", "data": "QQ=="}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        json!({"type": "message_stop"}),
    ]);
    let served = serve(Endpoint::Responses, Dialect::Anthropic, stream.as_bytes(), true).unwrap();
    let body =
        second_turn(Endpoint::Responses, &oracle::values(Dialect::Responses, &served).last().unwrap()["response"]);
    let sent = sent(Endpoint::Responses, body, &target(Dialect::Bedrock));
    assert_eq!(sent["messages"][1]["content"], json!([{"reasoningContent": {"redactedContent": "QQ=="}}]));
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn any_chunking_gives_the_same_answer((client, provider) in prop::sample::select(pairs().collect::<Vec<_>>()), size in 1usize..200) {
        let (frames, _) = frames(ask(client, provider, true), &answer(provider, true, false), size);
        prop_assert_eq!(oracle::said(client.dialect(), &joined(&frames)), expected("tools"));
        let mut reading = Reading::default();
        prop_assert!(frames.iter().all(|(class, frame)| (*class == Class::End) == (reading.event(client.dialect(), frame) == Class::End)));
    }

    #[test]
    fn a_damaged_answer_gives_an_error_or_valid_json(
        (client, provider) in prop::sample::select(pairs().collect::<Vec<_>>()),
        stream: bool,
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\{}[],:0a \n"[..])), 1..3),
    ) {
        let mut body = answer(provider, stream, false);
        for (at, byte) in damage {
            let old = at.get_mut(&mut body);
            if old.is_ascii() {
                *old = byte;
            }
        }
        if let Some(served) = serve(client, provider, &body, stream) {
            prop_assert!(!oracle::values(client.dialect(), &served).is_empty());
        }
    }
}
