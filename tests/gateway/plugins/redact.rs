//! Masking, in requests and inside live streams.

use super::*;

async fn redacting(main: &Simulator, settings: &str) -> Gateway {
    Setup::standard(main).route(&format!("plugins: [{{ redact: {settings} }}]")).start().await
}

#[tokio::test]
async fn an_address_split_over_two_events_never_reaches_the_client() {
    let main = saying(&["Write to ada@exa", "mple.com or 电话1381234", "5678"]).await;
    let gateway = redacting(&main, "{}").await;
    for mode in modes() {
        let received = asking(&gateway, mode, "Hi").send().await;
        assert_reads(&received, mode, "Write to [EMAIL_1] or 电话[PHONE_1]");
        ["ada@", "mple.com", "1381234"].iter().for_each(|part| assert_lacks(&received.text(), part));
    }
}

#[tokio::test]
async fn safe_text_is_sent_at_once_and_held_text_is_lost_with_a_broken_stream() {
    let gate = Gate::new();
    let held = gate.clone();
    let main = provider(move |request| {
        let answer = Answer::to(request);
        answer.begin().send(answer.delta("Write to ada@example.com")).wait(&held).send(answer.failure("Broken."))
    })
    .await;
    let gateway = redacting(&main, "{ detect: [email] }").await;
    let mut streams = Vec::new();
    for endpoint in Endpoint::STREAMING {
        let mut incoming = gateway.call(endpoint).streamed().open().await;
        incoming.until_content("Write to ").await;
        streams.push(incoming);
    }
    gate.open();
    for incoming in streams {
        let received = incoming.finish().await;
        received.assert_ends_in_error();
        assert_lacks(&received.text(), "ada@");
    }
}

#[tokio::test]
async fn requests_are_masked_everywhere_and_nothing_else_changes() {
    let main = sound_provider().await;
    let claude = provider(|_| Reply::json(200, r#"{"type":"message","content":[],"stop_reason":"end_turn"}"#)).await;
    let setup = Setup::standard(&main).top("plugins: [redact]");
    let (gateway, native) = (
        setup.start().await,
        Setup::standard(&claude).provider("kind: anthropic").top("plugins: [redact]").start().await,
    );
    for (path, body) in [
        (
            PATHS[0],
            r#"{"model":"chat", "messages":[{"role":"system","content":"我的邮箱是WHO谢谢"}, {"role":"user","content":[{"type":"text","text":"WHO"}]},{"role":"assistant","content":null,"reasoning_content":"WHO","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{\"to\":\"\\nWHO\"}"}}]},{"role":"tool","tool_call_id":"1","content":"WHO"}],"top_p":1.0}"#,
        ),
        (PATHS[1], r#"{"model":"chat","prompt":["WHO", "and WHO"],"suffix":"WHO"}"#),
        (
            PATHS[2],
            r#"{"model":"chat","instructions":"WHO","input":[{"type":"function_call","call_id":"1","name":"f","arguments":"{\"to\":\"WHO\"}"},{"type":"function_call_output","call_id":"1","output":"WHO"}]}"#,
        ),
        ("/v1/embeddings", r#"{"model":"chat","input":["WHO"]}"#),
        (
            PATHS[3],
            r#"{"model":"chat","max_tokens":9,"system":[{"type":"text","text":"WHO"}],"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"f","input":{"to": ["WHO"], "n":1.0}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"WHO"}]}]}]}"#,
        ),
    ] {
        let (gateway, upstream) = if path == PATHS[3] { (&native, &claude) } else { (&gateway, &main) };
        for address in ["ada@example.com", r"ad\u0061\u0040example.com"] {
            assert_eq!(gateway.post(path, body.replace("WHO", address)).send().await.status, 200);
            assert_eq!(sent(upstream), body.replace("WHO", "[EMAIL_1]"));
        }
    }
    for hiding in [r#""content":"\ud800 ada@example.com""#, r#""content":"Hi","C\u006fntent":"ada@example.com""#] {
        gateway.post(PATHS[0], format!(r#"{{"model":"chat","messages":[{{"role":"user",{hiding}}}]}}"#)).send().await;
        assert_contains(&sent(&main), "[EMAIL_1]");
    }
    gateway.log(10).await;
    assert_lacks(&(gateway.stdout() + &gateway.stderr()), "ada@");
}

#[tokio::test]
async fn tool_arguments_in_answers_are_masked_and_stay_valid() {
    let main = calling("send", &[r#"{"to":"ada\u00"#, r#"40example.com","card":41111111"#, "11111111}"]).await;
    let gateway = Setup::standard(&main).provider("api: chat").route("plugins: [redact]").start().await;
    for mode in modes().filter(|(path, _)| *path != PATHS[1]) {
        let received = asking(&gateway, mode, "Hi").send().await;
        assert_eq!(arguments_of(&received, mode.1), json!({"to": "[EMAIL_1]", "card": "[CARD_1]"}), "{received}");
    }
}

#[tokio::test]
async fn reasoning_and_logprobs_do_not_give_it_away() {
    let chunk = |delta: Value| {
        let choice = json!({"index": 0, "delta": delta, "logprobs": {"content": [{"token": delta.to_string()}]}});
        format!("data: {}\n\n", json!({"choices": [choice]}))
    };
    let deltas = [
        json!({"reasoning_content": "ada@exa"}),
        json!({"reasoning_content": "mple.com"}),
        json!({"content": "ada@example.com!"}),
    ];
    let body = deltas.map(chunk).concat() + "data: [DONE]\n\n";
    let main = provider(move |_| Reply::stream().send(body.clone())).await;
    let received = redacting(&main, "{}").await.chat().streamed().send().await;
    assert_contains(&received.assert_says("[EMAIL_1]!").text(), r#""reasoning_content":"[EMAIL_1]""#);
    ["ada@", "mple.com"].iter().for_each(|part| assert_lacks(&received.text(), part));
}

#[tokio::test]
async fn originals_can_be_put_back() {
    let main = saying(&["Sent [ORDER_1] to [EMA", "IL_2], not [EMAIL_1] or bo@example.org"]).await;
    let gateway = redacting(&main, r"{ action: restore, patterns: { order: 'ORD-\d+' } }").await;
    for mode in modes() {
        let received = asking(&gateway, mode, "Not [EMAIL_1]: send ORD-77 to ada@example.com").send().await;
        assert_contains(&sent(&main), "Not [EMAIL_1]: send [ORDER_1] to [EMAIL_2]");
        assert_reads(&received, mode, "Sent ORD-77 to ada@example.com, not [EMAIL_1] or [EMAIL_3]");
    }
}

#[tokio::test]
async fn it_can_refuse_instead() {
    let main = saying(&["Try ", "ada@example.com"]).await;
    let gateway = redacting(&main, "{ action: refuse }").await;
    let message = gateway.chat().saying("身份证11010519491231002X").send().await.assert_error(403);
    assert_contains(&message, "chinese_id");
    assert_eq!(main.received(), 0);
    gateway.chat().send().await.assert_error(403);
    let received = gateway.chat().streamed().send().await;
    received.assert_ends_in_error();
    assert_eq!(received.content(), "Try ");
}

#[tokio::test]
async fn lists_and_text_that_starts_like_json_are_masked_and_keep_their_form() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).route("plugins: [{ redact: {} }]").start().await;
    for (sent, masked) in [
        ("名单：1.13812345678 2.11010519491231002X", "名单：1.[PHONE_1] 2.[CHINESE_ID_1]"),
        (r#" [{"phone":13812345678}]"#, r#" [{"phone":"[PHONE_1]"}]"#),
        ("{'email': 'a@b.com'}", "{'email': '[EMAIL_1]'}"),
    ] {
        gateway.chat().saying(sent).send().await.assert_answered();
        assert_eq!(last_request(&main).json()["messages"][0]["content"], masked);
    }
}

#[tokio::test]
async fn tool_results_that_are_not_text_are_masked() {
    let main = provider(|_| Reply::json(400, r#"{"error":{"message":"No."}}"#)).await;
    let (openai, anthropic) = (redacting(&main, "{}").await, Setup::standard(&main).provider("kind: anthropic"));
    let anthropic = anthropic.top("plugins: [redact]").start().await;
    for (gateway, path, body) in [
        (&openai, PATHS[0], r#"{"model":"chat","messages":[{"role":"tool","tool_call_id":"1","content":IT}]}"#),
        (&openai, PATHS[2], r#"{"model":"chat","input":[{"type":"function_call_output","call_id":"1","output":IT}]}"#),
        (
            &anthropic,
            PATHS[3],
            r#"{"model":"chat","messages":[{"role":"user","content":[{"type":"tool_result","content":IT}]}]}"#,
        ),
    ] {
        for result in [
            r#"{"type":"profile", "people":[{"mail":"WHO","phone":TEL}],"n":1.0}"#,
            r#"[{"type":"file","owner":"WHO"}]"#,
            r#"[{"WHO":true}, TEL, null, {"type":"text","text":"WHO"}]"#,
        ] {
            let body = body.replace("IT", result);
            gateway.post(path, body.replace("WHO", "ada@example.com").replace("TEL", "13800138000")).send().await;
            assert_eq!(sent(&main), body.replace("WHO", "[EMAIL_1]").replace("TEL", r#""[PHONE_1]""#));
        }
    }
}

#[tokio::test]
async fn a_providers_error_is_masked_and_otherwise_as_it_came() {
    let body = r#"{"error":{"message":"Ask WHO.", "param":"caf\u00e9","metadata":[{"raw":"WHO"}]}}"#;
    for body in [body, "<p>Ask WHO.</p>"] {
        let main = provider(move |_| Reply::json(400, body.replace("WHO", "ada@example.com"))).await;
        let gateway = redacting(&main, "{}").await;
        for mode in modes() {
            let received = asking(&gateway, mode, "Hi").send().await;
            assert_eq!(received.status, 400);
            assert_contains(&received.text(), "Ask [EMAIL_1].");
            assert_lacks(&received.text(), "ada@");
        }
        assert_eq!(gateway.chat().send().await.text(), body.replace("WHO", "[EMAIL_1]"));
        gateway.log(1).await;
        assert_lacks(&(gateway.stdout() + &gateway.stderr()), "ada@");
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_is_masked() {
    for said in ["Well, ", "Well"] {
        let main = provider(move |request| {
            let answer = Answer::to(request);
            answer.begin().send(answer.delta(said)).send(answer.failure("Ask ada@example.com."))
        })
        .await;
        let gateway = redacting(&main, "{}").await;
        for endpoint in Endpoint::STREAMING {
            let received = gateway.call(endpoint).streamed().send().await;
            assert_contains(&received.text(), "Ask [EMAIL_1].");
            assert_lacks(&received.text(), "ada@");
        }
        gateway.log(1).await;
        assert_lacks(&(gateway.stdout() + &gateway.stderr()), "ada@");
    }
}
