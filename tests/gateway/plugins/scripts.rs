//! What a script can do, and how the chain runs it.

use super::*;

#[tokio::test]
async fn empty_arrays_key_order_and_numbers_survive_an_edit_of_the_prompt() {
    let source = r#"function on_request(request)
        if request:header("x-tables") then
          local messages = request:get("messages")
          messages[1].content = "New"
          request:set("messages", messages)
          request:set("tools", request:get("tools"))
        else request:set_texts({ "New" }) end
      end"#;
    let main = sound_provider().await;
    let gateway = with_script(&main, source).start().await;
    let schema = r#"[{"type":"function","function":{"name":"f","parameters":{"zebra":1.0,"apple":9007199254740993,"properties":{},"required":[],"default":null}}}]"#;
    for tools in ["[]", schema] {
        let body =
            |text| format!(r#"{{"model":"chat","messages":[{{"role":"user","content":"{text}"}}],"tools":{tools}}}"#);
        for header in ["x-tables", "x-splice"] {
            gateway.post(PATHS[0], body("Old")).header(header, "1").send().await.assert_answered();
            assert_eq!(sent(&main), body("New"));
        }
    }
}

#[tokio::test]
async fn events_can_be_held_dropped_and_cut_short() {
    let source = r#"function on_event(event)
        local text = event:text()
        if text == "um " then event:drop()
        elseif text == "New " then event:hold()
        elseif event:held_text() .. text == "New York" then event:clear_held(); event:set_text("NYC")
        elseif text == "." then event:finish() end
      end"#;
    let main = saying(&["To ", "um ", "New ", "York", ".", " And more"]).await;
    let gateway = with_script(&main, source).start().await;
    for path in PATHS {
        let received = asking(&gateway, (path, true), "Hi").send().await;
        assert_reads(&received, (path, true), "To NYC.");
        assert_eq!(gateway.log_of(&received).await["outcome"], "ok");
    }
}

#[tokio::test]
async fn a_stream_can_be_retried_only_until_content_is_sent() {
    let source = r#"function on_event(event, request)
        if event:text() == "Sor" then event:hold() elseif event:text() == "ry" then event:route("strong") end
      end"#;
    let main = provider(|request| match request.json()["model"].as_str().unwrap() {
        "strong" => in_pieces(request, &["Yes"]),
        "late" => in_pieces(request, &["Well. ", "Sor", "ry"]),
        _ => in_pieces(request, &["Sor", "ry"]),
    })
    .await;
    let gateway = with_script(&main, source).start().await;
    for path in PATHS {
        assert_reads(&asking(&gateway, (path, true), "Hi").send().await, (path, true), "Yes");
    }
    let late = gateway.chat().model("late").streamed().send().await;
    late.assert_ends_in_error();
    assert_eq!(late.content(), "Well. ");
}

#[tokio::test]
async fn a_request_can_be_shortened_and_retried_after_a_providers_error() {
    let main = provider(|request| match request.json()["messages"].as_array().unwrap().len() {
        1 => openai::answer(request),
        _ => openai::error(400, "context_length_exceeded", "Too long."),
    })
    .await;
    let source = "function on_failure(failure, request) request:remove(1); request:retry() end";
    let gateway = with_script(&main, source).start().await;
    let messages = ["a", "b", "c"].map(|text| json!({"role": "user", "content": text}));
    gateway.chat().with(json!({"messages": messages})).streamed().send().await.assert_answered();
    assert_eq!(last_request(&main).json()["messages"], json!([messages[2]]));
}

#[tokio::test]
async fn plugins_run_in_order_and_once_across_a_change_of_route() {
    let main = sound_provider().await;
    let entry = |word: &str| format!("{{ script: {{ file: a.luau, settings: {{ word: {word} }} }} }}");
    let gateway = Setup::standard(&main)
        .file(
            "a.luau",
            "function on_request(r) r:set_texts({ r:question() .. ' ' .. settings.word }); r:route('next') end",
        )
        .top(&format!("plugins: [{}]", entry("all")))
        .route(&format!("plugins: [{}, {}]", entry("one"), entry("two")))
        .first_route(&format!("{{ model: next, targets: [{{ provider: main }}], plugins: [{}] }}", entry("three")))
        .start()
        .await;
    let received = gateway.chat().send().await;
    assert_eq!(gateway.log_of(received.assert_answered()).await["route"], "next");
    assert_eq!(last_request(&main).json()["messages"][0]["content"], "Hi all one two three");
}

#[tokio::test]
async fn a_tenants_lists_bind_every_call_made_for_it() {
    let source = r#"function on_request(request)
        local how, model = request:header("x-how"), request:header("x-model")
        if how == "route" then request:route(model) elseif how == "set" then request:set("model", model)
        else request:reject(403, select(2, gateway.ask(model, "Hi"))) end
      end"#;
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let setup =
        with_script(&main, source).backup(&backup).first_route("{ model: far, targets: [{ provider: backup }] }");
    let gateway = setup.tenant("models: [chat, far]").tenant("providers: [main]").start().await;
    for how in ["route", "set", "ask"] {
        for model in ["costly", "far"] {
            let received = gateway.chat().header("x-how", how).header("x-model", model).send().await;
            assert_contains(&received.assert_error(403), "Your key may");
        }
    }
    assert_eq!(main.received() + backup.received(), 0);
}

#[tokio::test]
async fn retries_and_nested_calls_have_a_bound() {
    let main = sound_provider().await;
    let gateway = with_script(&main, "function on_answer(answer) answer:retry() end").start().await;
    assert_contains(&gateway.chat().send().await.assert_error(500), "more than 8 times");

    let entries = ["{ script: { file: a.luau } }"; 6].join(", ");
    let source = "function on_request(r) r:reject(400, select(2, gateway.ask('chat', 'Hi'))) end";
    let gateway = Setup::standard(&main).file("a.luau", source).top(&format!("plugins: [{entries}]")).start().await;
    assert_contains(&gateway.chat().send().await.assert_error(400), "more than 4 deep");
}

#[tokio::test]
async fn completion_gets_the_outcome_the_usage_and_the_requests_state() {
    let source = r#"function on_request(request)
        request:remember("seen", { count = state.add("calls", 1) })
        request:set_response_header("x-seen", "yes")
        request:note("counted")
        state.set("gone", 1, 0)
      end
      function on_complete(summary, request)
        log.info(request:recall("seen").count, summary.outcome, summary.output_tokens, state.get("gone"), summary.text)
      end"#;
    let main = charging_provider(10, 5).await;
    let gateway = with_script(&main, source).start().await;
    for (count, mode) in (1..).zip(modes()) {
        let received = asking(&gateway, mode, "Hi").send().await;
        assert_eq!(received.header("x-seen"), "yes");
        assert_eq!(gateway.log_of(&received).await["plugins"], json!(["script: counted"]));
        assert_contains(&gateway.stderr(), &format!("a.luau: {count} ok 5 null {TEXT}"));
    }
}

#[tokio::test]
async fn completion_runs_when_the_client_leaves() {
    let main = provider(|request| Answer::to(request).begin().send(Answer::to(request).delta("Half")).stall()).await;
    let gateway = with_script(&main, "function on_complete(s) log.info(s.outcome, s.text) end").start().await;
    gateway.chat().streamed().open().await.until_content("Half").await;
    gateway.log(1).await;
    assert_contains(&gateway.stderr(), "a.luau: cancelled Half");
}
