use proptest::prelude::*;

use super::*;
use crate::wire::Quirks;
use crate::wire::json::tests::any_value;
use crate::wire::translate::adapt;

fn quirky(name: &str) -> Target<'static> {
    Target { quirks: Quirks::named(name).unwrap(), ..target(Dialect::Chat) }
}

fn check(body: &Value, expected: Value) {
    for (pointer, value) in expected.as_object().unwrap() {
        assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), value, "{pointer} in {body}");
    }
}

fn chat_request() -> Value {
    json!({
        "messages": [
            {"role": "developer", "content": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]},
            {"role": "user", "content": [
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}},
                {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,Qg=="}},
            ]},
            {"role": "assistant", "content": "", "tool_calls": [{"id": "call_1", "function": {"name": "f", "arguments": "{\"a\":1}"}}]},
            {"role": "tool", "tool_call_id": "call_1", "content": "2"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": {"type": "object"}}},
        "temperature": 1.5,
        "max_completion_tokens": 50,
    })
}

fn messages_request() -> Value {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QQ=="}});
    json!({
        "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}, {"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Notes"}}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"a": "\""}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": [{"type": "text", "text": "2"}, image]}]},
        ],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": true},
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "stop_sequences": ["END"],
        "max_tokens": 4000,
        "stream": true,
    })
}

#[test]
fn a_chat_request_reaches_every_other_dialect() {
    let to = |provider| sent(Endpoint::Chat, chat_request(), &target(provider));
    check(
        &to(Dialect::Anthropic),
        json!({
            "/system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
            "/messages/0/content/0/source": {"type": "base64", "media_type": "image/png", "data": "QQ=="},
            "/messages/0/content/1/type": "document",
            "/messages/1/content": [{"type": "tool_use", "id": "call_1", "name": "f", "input": {"a": 1}}],
            "/messages/2/content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "2"}],
            "/tool_choice": {"type": "tool", "name": "f"}, "/output_config/format/schema/type": "object",
            "/temperature": 1, "/max_tokens": 50, "/model": "served",
        }),
    );
    check(
        &to(Dialect::Responses),
        json!({
            "/input/0/role": "system", "/input/1/content/0/image_url": "data:image/png;base64,QQ==",
            "/input/1/content/1/filename": "a.pdf", "/input/2/arguments": "{\"a\":1}", "/input/3/output": "2",
            "/tools/0/strict": false, "/tool_choice/name": "f", "/text/format/name": "r", "/store": false,
        }),
    );
    check(
        &to(Dialect::Gemini),
        json!({
            "/systemInstruction/parts/0/text": "Be brief.", "/contents/0/parts/1/inlineData/mimeType": "application/pdf",
            "/contents/1/parts/0/thoughtSignature": "skip_thought_signature_validator",
            "/contents/2/parts/0/functionResponse": {"id": "call_1", "name": "f", "response": {"output": "2"}},
            "/toolConfig/functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]},
            "/generationConfig/responseJsonSchema/type": "object", "/generationConfig/maxOutputTokens": 50,
        }),
    );
    check(
        &to(Dialect::Bedrock),
        json!({
            "/system/1/cachePoint/ttl": "1h", "/messages/0/content/0/image": {"format": "png", "source": {"bytes": "QQ=="}},
            "/messages/0/content/1/document/name": "a pdf (1)", "/messages/2/content/0/toolResult/content/0/text": "2",
            "/toolConfig/tools/0/toolSpec/inputSchema/json/type": "object", "/toolConfig/toolChoice/tool/name": "f",
            "/outputConfig/textFormat/structure/jsonSchema/schema": "{\"type\":\"object\"}",
        }),
    );
}

#[test]
fn a_messages_request_reaches_chat_with_each_vendors_quirks() {
    let to = |name| sent(Endpoint::Messages, messages_request(), &quirky(name));
    check(
        &to("openai"),
        json!({
            "/messages/0/content": "Be brief.", "/messages/1/content": "Notes",
            "/messages/2/tool_calls/0/function/arguments": r#"{"a":"\""}"#, "/messages/3/content": "2",
            "/messages/4/content/0/image_url/url": "data:image/png;base64,QQ==",
            "/tool_choice": "required", "/parallel_tool_calls": false, "/reasoning_effort": "low", "/stop": ["END"],
            "/max_completion_tokens": 4000, "/stream_options/include_usage": true,
        }),
    );
    check(&to("deepseek"), json!({"/max_tokens": 4000, "/messages/2/reasoning_content": ""}));
    let mistral = to("mistral");
    let id = mistral["messages"][3]["tool_call_id"].as_str().unwrap();
    assert_eq!(id.len(), 9);
    check(&mistral, json!({"/messages/2/tool_calls/0/id": id, "/stream_options": null}));
}

#[test]
fn schemas_keep_their_order_and_spelling() {
    let schema = r#"{"z":1.50,"a":1e2}"#;
    let body =
        format!(r#"{{"model":"m","input":"Hi","tools":[{{"parameters":{schema},"name":"f","type":"function"}}]}}"#);
    let request = Request::parse(Endpoint::Responses, body.into()).unwrap();
    for provider in PROVIDERS {
        let sent = super::super::request(&request, &target(provider), SystemTime::UNIX_EPOCH).unwrap().body;
        assert!(std::str::from_utf8(&sent).unwrap().contains(schema), "{provider:?}");
    }
}

#[test]
fn what_cannot_be_honoured_is_named() {
    let said = |part| json!({"messages": [{"role": "user", "content": [part]}]});
    for (client, body, provider, field) in [
        (Endpoint::Chat, json!({"n": 2}), Dialect::Anthropic, "n"),
        (Endpoint::Chat, json!({"logprobs": true}), Dialect::Gemini, "logprobs"),
        (Endpoint::Chat, json!({"modalities": ["audio"]}), Dialect::Responses, "modalities"),
        (Endpoint::Chat, json!({"guided_regex": "a"}), Dialect::Bedrock, "guided_regex"),
        (Endpoint::Chat, json!({"web_search_options": {}}), Dialect::Bedrock, "web_search_options"),
        (Endpoint::Chat, json!({"stop": "x"}), Dialect::Responses, "stop"),
        (Endpoint::Chat, said(json!({"type": "input_audio"})), Dialect::Anthropic, "content[type=input_audio]"),
        (Endpoint::Responses, json!({"previous_response_id": "r"}), Dialect::Chat, "previous_response_id"),
        (Endpoint::Responses, json!({"input": [{"type": "compaction"}]}), Dialect::Chat, "input[type=compaction]"),
        (Endpoint::Responses, json!({"tools": [{"type": "web_search"}]}), Dialect::Chat, "tools[type=web_search]"),
        (Endpoint::Messages, said(json!({"type": "image", "source": {"file_id": "f"}})), Dialect::Chat, "file_id"),
        (Endpoint::Completions, json!({}), Dialect::Gemini, "/completions"),
        (Endpoint::Embeddings, json!({"input": [1, 2]}), Dialect::Gemini, "input"),
    ] {
        assert_eq!(translate(client, body, &target(provider)).err(), Some(Unsupported::new(field)));
    }
}

#[test]
fn a_target_may_drop_tools_by_type() {
    let tools = ["web_search".into()];
    let target = Target { drop_tools: &tools, ..target(Dialect::Chat) };
    let body = json!({"tools": [{"type": "web_search_20250305"}], "tool_choice": {"type": "auto"}});
    check(&sent(Endpoint::Messages, body.clone(), &target), json!({"/tools": null, "/tool_choice": null}));
    assert!(adapt(&parse(Endpoint::Messages, body), &target).iter().any(|edit| edit.field == "tools"));
}

#[test]
fn claude_gets_only_settings_that_it_accepts_together() {
    let to = |model, version, body| {
        sent(
            Endpoint::Chat,
            body,
            &Target { anthropic_version: version, ..Target::new(Dialect::Anthropic, "main", model) },
        )
    };
    let asked = json!({"reasoning_effort": "high", "temperature": 0, "max_tokens": 4000});
    check(
        &to("claude-haiku-4-5", "2023-06-01", asked.clone()),
        json!({"/thinking/budget_tokens": 3000, "/temperature": null}),
    );
    check(
        &to("claude-opus-4-6", "2023-06-01", asked.clone()),
        json!({"/thinking/type": "adaptive", "/output_config/effort": "high"}),
    );
    check(
        &to("claude-haiku-4-5", "2026-10-21", json!({"temperature": 0})),
        json!({"/temperature": null, "/max_tokens": 8192}),
    );
    let mut foreign_turn = asked;
    foreign_turn["messages"] = chat_request()["messages"].take();
    check(&to("claude-sonnet-4-20250514", "2023-06-01", foreign_turn), json!({"/thinking": null, "/temperature": 0}));
}

#[test]
fn the_same_dialect_changes_only_for_a_quirk() {
    let mut body = chat_request();
    body["messages"].as_array_mut().unwrap().push(json!({"role": "user", "content": "What is tkwr1?"}));
    let request = parse(Endpoint::Chat, body);
    assert_eq!(adapt(&request, &quirky("openai")), []);
    let sent = request.render(&adapt(&request, &quirky("mistral")).iter().collect::<Vec<_>>()).into_bytes();
    let sent: Value = serde_json::from_slice(&sent).unwrap();
    let id = sent["messages"][3]["tool_call_id"].as_str().unwrap();
    assert_eq!(id.len(), 9);
    check(&sent, json!({"/messages/2/tool_calls/0/id": id, "/max_tokens": 50, "/max_completion_tokens": null}));
}

#[test]
fn a_model_name_stays_one_path_segment() {
    let path = |provider, model| {
        translate(Endpoint::Chat, json!({"stream": true}), &Target::new(provider, "main", model)).map(|sent| sent.path)
    };
    assert_eq!(path(Dialect::Bedrock, "a.b:0/../x?").unwrap(), "/model/a.b%3A0%2F..%2Fx%3F/converse-stream");
    assert_eq!(path(Dialect::Gemini, "models/g-2.5").unwrap(), "/models/g-2.5:streamGenerateContent?alt=sse");
    assert!(path(Dialect::Bedrock, "..").is_err());
}

#[test]
fn embeddings_reach_gemini() {
    for (format, vector) in [("float", json!([1.0])), ("base64", json!("AACAPw=="))] {
        let body = json!({"input": ["a"], "dimensions": 1, "encoding_format": format});
        let Translated { body, reply, .. } = translate(Endpoint::Embeddings, body, &target(Dialect::Gemini)).unwrap();
        let expected =
            json!({"model": "models/served", "content": {"parts": [{"text": "a"}]}, "outputDimensionality": 1});
        check(&serde_json::from_slice(&body).unwrap(), json!({"/requests": [expected]}));
        let served = reply.whole(br#"{"embeddings":[{"values":[1.0]}]}"#, &mut Reading::default()).unwrap();
        check(&serde_json::from_slice(&served).unwrap(), json!({"/data/0/embedding": vector}));
    }
}

fn places(value: &Value, path: String, into: &mut Vec<String>) {
    oracle::list(value).iter().enumerate().for_each(|(index, item)| places(item, format!("{path}/{index}"), into));
    value.as_object().into_iter().flatten().for_each(|(key, item)| places(item, format!("{path}/{key}"), into));
    into.extend(Some(path).filter(|path| !path.is_empty()));
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn an_odd_request_is_refused_or_gives_valid_json(
        (client, provider) in prop::sample::select(pairs().collect::<Vec<_>>()),
        at: prop::sample::Index,
        odd in any_value(),
    ) {
        let mut body = match client {
            Endpoint::Chat => chat_request(),
            Endpoint::Messages => messages_request(),
            _ => sent(Endpoint::Chat, chat_request(), &target(Dialect::Responses)),
        };
        body["model"] = "asked".into();
        let mut all = Vec::new();
        places(&body, String::new(), &mut all);
        *body.pointer_mut(at.get::<String>(&all)).unwrap() = odd;
        if let Ok(request) = Request::parse(client, body.to_string().into()) {
            let translated = super::super::request(&request, &target(provider), SystemTime::UNIX_EPOCH).map(|sent| sent.body);
            let adapted = request.render(&adapt(&request, &quirky("mistral")).iter().collect::<Vec<_>>()).into_bytes();
            for sent in translated.into_iter().chain([adapted]) {
                prop_assert!(serde_json::from_slice::<Value>(&sent).is_ok(), "{}", sent.escape_ascii());
            }
        }
    }
}

#[test]
fn system_text_alone_goes_as_the_users_turn() {
    let body = json!({"messages": [{"role": "system", "content": "Write a haiku."}]});
    for (provider, system, turns, parts) in [
        (Dialect::Anthropic, "system", "messages", "content"),
        (Dialect::Bedrock, "system", "messages", "content"),
        (Dialect::Gemini, "systemInstruction", "contents", "parts"),
    ] {
        let sent = sent(Endpoint::Chat, body.clone(), &target(provider));
        assert_eq!(
            (&sent[turns][0]["role"], &sent[turns][0][parts][0]["text"]),
            (&json!("user"), &json!("Write a haiku."))
        );
        assert_eq!((&sent[system], &sent[turns][1]), (&Value::Null, &Value::Null));
        assert_eq!(translate(Endpoint::Chat, body.clone(), &target(provider)).unwrap().adjusted, ["system_position"]);
    }
}
