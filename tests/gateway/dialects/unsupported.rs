//! What a target cannot honour is skipped, refused by name, or reported: never lost unseen.

use super::*;

#[tokio::test]
async fn a_target_that_cannot_honour_a_field_is_skipped_and_if_none_is_left_the_field_is_named() {
    let vendors = any_vendor().await;
    let mixed =
        "{ model: mixed, targets: [{ provider: anthropic }], fallback: [{ provider: gemini }, { provider: chat }] }";
    let gateway = every_kind(&vendors, "").first_route(mixed).start().await;
    let audio = json!([{"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}]}]);
    for (fields, named) in [
        (json!({"n": 2}), "`n`"),
        (json!({"logprobs": true}), "`logprobs`"),
        (json!({"messages": audio}), "input_audio"),
        (json!({"web_search_options": {}}), "`web_search_options`"),
        (json!({"guided_regex": "a+"}), "`guided_regex`"),
    ] {
        let (call, before) = (gateway.chat().with(fields), vendors.received());
        assert_contains(&call.clone().model("anthropic").send().await.assert_error(400), named);
        let response = call.model("mixed").send().await;
        assert_eq!((response.assert_answered().provider(), response.header("x-tokenweir-attempts")), ("chat", "1"));
        assert_eq!(vendors.received(), before + 1);
    }
}

#[tokio::test]
async fn a_skipped_target_spends_no_limit_and_stays_healthy() {
    let main = any_vendor().await;
    let setup = Setup::standard(&main).provider("kind: anthropic").provider("ejection: { after: 1 }");
    let setup = setup.provider("limits: { requests: 1/day }").tenant("limits: { tokens: 100/day, max_wait: 0s }");
    let gateway = setup.start().await;
    for _ in 0..3 {
        gateway.chat().with(json!({"n": 2, "max_tokens": 1000})).send().await.assert_error(400);
    }
    gateway.chat().send().await.assert_answered();
    assert_lacks(&gateway.stderr(), "is out");
}

#[tokio::test]
async fn an_unfit_fallback_leaves_the_real_failure_to_be_told() {
    let (main, backup) = (provider(|request| Fault::Overloaded.reply(request)).await, any_vendor().await);
    let other = format!("providers:\n  other: {{ kind: gemini, url: \"{}\" }}", backup.url());
    let setup = Setup::standard(&main).file("other.yaml", other).top("include: other.yaml");
    let gateway = setup.route("fallback: [{ provider: other }]").start().await;
    gateway.chat().with(json!({"n": 2})).send().await.assert_error(503);
    assert_eq!(backup.received(), 0);
}

#[tokio::test]
async fn a_target_may_drop_tools_and_fields_and_set_others() {
    let main = any_vendor().await;
    let setup = Setup::standard(&main)
        .provider("kind: gemini")
        .target("drop_tools: [web_search]")
        .target("drop: [store, seed]");
    let gateway = setup.target("set: { max_tokens: 7, temperature: 0, safetySettings: [] }").start().await;
    let tools = json!([{"type": "web_search"}, {"type": "function", "name": "weather"}]);
    let call = gateway.call(Responses).with(json!({"tools": tools, "store": true, "seed": 1, "max_output_tokens": 99}));
    call.clone().send().await.assert_answered();
    let sent = last_request(&main).json();
    assert_fields(&sent, json!({"generationConfig": {"maxOutputTokens": 7, "temperature": 0}, "safetySettings": []}));
    assert_eq!(oracle::list(&sent["tools"][0]["functionDeclarations"]).len(), 1);
    let refused = call.with(json!({"tools": [{"type": "image_generation"}]})).send().await;
    assert_contains(&refused.assert_error(400), "tools[type=image_generation]");
}

#[tokio::test]
async fn what_is_adjusted_is_named_in_a_header() {
    let vendors = any_vendor().await;
    let gateway = every_kind(&vendors, "").start().await;
    let late = json!([{"role": "user", "name": "ada", "content": "Hi"}, {"role": "system", "content": "Be brief."}]);
    for (model, fields, adjusted) in [
        ("anthropic", json!({"temperature": 1, "frequency_penalty": 0}), None),
        ("anthropic", json!({"temperature": 1.5, "top_p": 1, "seed": 1}), Some("temperature, top_p, seed")),
        ("anthropic", json!({"reasoning_effort": "high", "max_tokens": 100}), Some("reasoning")),
        ("gemini", json!({"temperature": 1.5, "top_p": 1, "seed": 1, "presence_penalty": 1}), None),
        ("gemini", json!({"messages": late, "verbosity": "low"}), Some("message_name, system_position, verbosity")),
        ("bedrock", json!({"temperature": 0.5, "top_k": 3}), None),
        ("responses", json!({"temperature": 0.5, "top_k": 3}), Some("top_k")),
    ] {
        let response = gateway.chat().model(model).with(fields).send().await;
        let named = response.assert_answered().headers.get("x-tokenweir-adjusted");
        assert_eq!(named.map(|names| names.to_str().unwrap()), adjusted);
    }
}

#[tokio::test]
async fn tokens_are_counted_by_anthropic_or_else_estimated_and_cost_nothing() {
    let vendors = provider(|_| Reply::json(200, r#"{"input_tokens":4242}"#)).await;
    let mixed = "{ model: mixed, targets: [{ provider: chat }], fallback: [{ provider: anthropic }] }";
    let gateway = every_kind(&vendors, "").first_route(mixed).start().await;
    let count = gateway.post("/v1/messages/count_tokens", Chat.body().to_string()).saying("word ".repeat(80));
    let counted = count.clone().model("mixed").send().await;
    assert_eq!(counted.json()["input_tokens"], 4242);
    assert_eq!(gateway.log_of(&counted).await["input_tokens"], 0);
    assert!((100..120).contains(&count.model("gemini").send().await.json()["input_tokens"].as_u64().unwrap()));
    assert_eq!(vendors.received(), 1);
}

#[tokio::test]
async fn what_coding_agents_send_is_taken() {
    let vendors = any_vendor().await;
    let gateway = every_kind(&vendors, "").start().await;
    let system = json!([
        {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1; cch=5d41a;"},
        {"type": "text", "text": "You write code.", "cache_control": {"type": "ephemeral"}},
    ]);
    let claude_code = json!({
        "system": system, "metadata": {"user_id": "u"}, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    });
    let codex = json!({
        "model": "chat", "instructions": "You write code.", "input": "Hi", "store": false, "stream": true,
        "tools": [{"type": "custom", "name": "apply_patch", "format": {"type": "text"}}], "tool_choice": "auto",
        "include": ["reasoning.encrypted_content"], "reasoning": {"effort": "medium", "summary": "auto"},
        "prompt_cache_key": "k", "client_metadata": {"thread": "t"}, "parallel_tool_calls": true,
    });
    for (name, dialect, _) in PROVIDERS {
        said(Dialect::Anthropic, &ask(&gateway, Dialect::Anthropic, name, true).with(claude_code.clone()).send().await);
        let sent = last_request(&vendors).json().to_string();
        assert_contains(&sent, "You write code.");
        assert_eq!(sent.contains("billing-header"), dialect == Dialect::Anthropic);

        let body = codex.to_string().replace(r#""chat""#, &format!("\"{name}\""));
        let call = gateway.post("/v1/responses", zstd::encode_all(body.as_bytes(), 0).unwrap());
        call.header("content-encoding", "zstd").send().await.assert_answered();
    }
}

#[tokio::test]
async fn the_field_is_the_errors_param() {
    let vendors = any_vendor().await;
    let gateway = every_kind(&vendors, "").start().await;
    let file =
        json!([{"role": "assistant", "content": [{"type": "image_url", "image_url": {"url": "https://a.example"}}]}]);
    for (call, param) in [
        (gateway.chat().with(json!({"n": 2})), json!("n")),
        (gateway.chat().with(json!({"messages": file})), json!("content")),
        (gateway.call(Responses).with(json!({"tools": [{"type": "web_search"}]})), json!("tools[type=web_search]")),
        (gateway.post("/v1/completions", r#"{"prompt":"Hi"}"#), Value::Null),
    ] {
        let error = &call.model("gemini").send().await.json()["error"];
        assert_eq!((&error["code"], &error["param"]), (&json!("unsupported_parameter"), &param));
    }
}
