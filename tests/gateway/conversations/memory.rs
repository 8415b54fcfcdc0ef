use tokenweir::model::{Hub, ModelSource};
use tokenweir::simulator::{ToolCall, Turn};

use super::*;

const HEADER: &str = "x-tokenweir-memory";
const SECRET: &str = "My locker code is QX-48213.";

fn saying(gateway: &Gateway, name: &str, text: &str) -> Call {
    sending(gateway, (CHAT, false), [user(text)]).header(CONVERSATION, name)
}

async fn picky_provider() -> Simulator {
    provider(|request| match request.json()["model"] == "broken" {
        true => openai::error(400, "invalid_request_error", "No."),
        false => openai::answer(request),
    })
    .await
}

/// Whether the model is reminded of the secret on this call.
async fn is_reminded(main: &Simulator, call: Call) -> bool {
    call.send().await.assert_answered();
    prompt(main).contains("QX-48213")
}

#[tokio::test]
async fn a_figure_comes_back_twenty_turns_later_in_every_dialect() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "memory: { recall_tokens: 120 }").start().await;
    for (number, mode) in modes().enumerate() {
        let (name, is_chinese) = (format!("talk {number}"), number % 3 == 1);
        let (fact, figure, question) = match is_chinese {
            true => ("我们的营收是420万元。", "420万", "那比去年增长了多少？"),
            false => ("Revenue came to $4.2 million.", "$4.2 million", "How much is that up on last year?"),
        };
        let texts = [fact.to_owned()].into_iter().chain((0..20).map(|n| chatter(n, is_chinese)));
        for (turn, text) in texts.chain([question.to_owned()]).enumerate() {
            let received = sending(&gateway, mode, [user(text)]).header(CONVERSATION, &name).send().await;
            assert_eq!(said(&received, mode), TEXT);
            assert_contains(received.header(HEADER), &format!("kept; turns={turn}; window={}", turn.min(4)));
        }
        [figure, &chatter(16, is_chinese), TEXT].into_iter().for_each(|kept| assert_contains(&prompt(&main), kept));
        assert_lacks(&prompt(&main), &chatter(5, is_chinese));
    }
}

#[tokio::test]
async fn the_past_goes_between_the_system_prompt_and_the_new_message_and_never_twice() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "memory").start().await;
    let system = json!({"role": "system", "content": "Be kind."});
    let whole = [system.clone(), user("One"), assistant(TEXT), user("Two"), assistant(TEXT), user("Three")];
    for (sent, expected) in
        [(vec![user("One")], &whole[1..2]), (vec![system, user("Two")], &whole[..4]), (whole.to_vec(), &whole)]
    {
        sending(&gateway, (CHAT, false), sent).header(CONVERSATION, "a").send().await.assert_answered();
        assert_eq!(last_request(&main).json()["messages"], json!(expected));
    }
    let body = r#"{ "messages": [{"role": "user", "content": "Hi"}], "model": "chat" }"#;
    assert_eq!(gateway.post(CHAT, body).send().await.header(HEADER), "none");
    assert_eq!(last_request(&main).body, body);
}

#[tokio::test]
async fn tool_results_may_come_alone_in_every_dialect() {
    let main = provider(|request| {
        let done = prompt_of(request).matches("shelf ").count();
        let call = ToolCall { id: format!("call_{done}"), name: "find".into(), arguments: json!({"row": done}) };
        let turn =
            if done < 2 { Turn { text: String::new(), calls: vec![call], ..Turn::default() } } else { Turn::default() };
        turn.reply(request)
    });
    let main = main.await;
    let gateway = with_plugin(&main, "memory").start().await;
    for (number, mode) in modes().enumerate() {
        let send =
            async |message| sending(&gateway, mode, [message]).header(CONVERSATION, &number.to_string()).send().await;
        let result = |round: usize| result_of(mode.0, &format!("call_{round}"), &format!("It is on shelf B{round}."));
        assert_contains(&send(user("Find the lamp.")).await.text(), "call_0");
        assert_contains(&send(result(0)).await.text(), "call_1");
        assert_eq!(said(&send(result(1)).await, mode), TEXT);
        let sent = prompt(&main);
        let places = ["Find the lamp", r#"\"row\":0"#, "B0", r#"\"row\":1"#, "B1"].map(|part| sent.find(part).unwrap());
        assert!(places.is_sorted() && sent.matches("call_0").count() == 2, "{sent}");

        assert_eq!(said(&send(user("Which shelf?")).await, mode), TEXT);
        assert_contains(&prompt(&main), "tool: It is on shelf B1.");
        let stray = send(result(7)).await;
        assert!(stray.status == 400 && stray.text().contains("for no call"), "{stray}");
    }
}

#[tokio::test]
async fn a_conversation_stays_with_its_name_and_its_tenant_and_out_of_the_cache() {
    let main = provider(|request| Answer::to(request).text(prompt_of(request).replace('"', "")).reply()).await;
    let setup = with_plugin(&main, "memory").route("cache: { match: exact }");
    let gateway = setup.other_tenant("bank: { keys: [tw-bank-key] }").start().await;
    saying(&gateway, "a", SECRET).send().await;
    let ask = |name| saying(&gateway, name, "What is my code?");
    let own = ask("a").send().await;
    assert_eq!((own.content().contains("QX-48213"), own.header("x-tokenweir-cache")), (true, "bypass"));
    for other in [ask("b"), ask("a").key("tw-bank-key"), ask(" "), gateway.chat().saying("What is my code?")] {
        let other = other.send().await;
        assert!(other.status == 200 && !other.content().contains("QX-48213"), "{other}");
    }
}

#[tokio::test]
async fn a_forwarded_credential_owns_its_conversations() {
    let main = sound_provider().await;
    let setup =
        Setup::new("providers: { main: { url: '${MAIN}' } }\nroutes: [{ model: '*', targets: [{ provider: main }] }]");
    let gateway = setup.top("plugins: [memory]").url("MAIN", &main).start().await;
    saying(&gateway, "a", SECRET).key("sk-ada").send().await.assert_answered();
    assert!(!is_reminded(&main, saying(&gateway, "a", "My code?").key("sk-bob")).await);
    assert!(is_reminded(&main, saying(&gateway, "a", "My code?").key("sk-ada").header("x-request-id", "2")).await);
}

#[tokio::test]
async fn it_outlives_the_process_until_it_is_deleted() {
    let (main, state) = (sound_provider().await, tempfile::tempdir().unwrap());
    let setup = || with_plugin(&main, "memory").top(&format!("state_dir: {:?}", state.path()));
    saying(&setup().start().await, "a/b c", SECRET).send().await.assert_answered();
    let gateway = setup().other_tenant("bank: { keys: [tw-bank-key] }").start().await;
    assert!(is_reminded(&main, saying(&gateway, "a/b c", "My code?")).await);

    let delete =
        async |query| admin(&gateway, Method::DELETE, &format!("/admin/conversations/a%2Fb%20c{query}")).send().await;
    assert_eq!((delete("").await.status, delete("?tenant=bank").await.status), (400, 404));
    assert_fields(&delete("?tenant=shop").await.json(), json!({"exchanges": 2, "deleted": true}));
    for file in ["conversations.db", "conversations.db-wal"] {
        assert_lacks(&String::from_utf8_lossy(&std::fs::read(state.path().join(file)).unwrap()), "QX-48213");
    }
    assert!(!is_reminded(&main, saying(&gateway, "a/b c", "My code?")).await);
}

#[tokio::test]
async fn hosts_share_it_through_redis_where_it_is_bounded_and_expires() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let setup = || {
        let redis = format!("redis: {{ url: '{}', timeout: 10s }}", redis.url());
        with_plugin(&main, "memory: { ttl: 1h, max_size: 1KiB }").top(&redis).start()
    };
    let (first, second) = tokio::join!(setup(), setup());
    for name in ["a", "b"] {
        saying(&first, name, SECRET).streamed().send().await.assert_answered();
        assert!(is_reminded(&main, saying(&second, name, "My code?")).await);
    }
    let keys: Vec<String> = redis.ask("KEYS *talk1*").await;
    assert_eq!(keys.len(), 3);
    for key in keys {
        assert!((3000..3700).contains(&redis.ask::<i64>(&format!("TTL {key}")).await));
    }
    assert_eq!(admin(&second, Method::DELETE, "/admin/conversations/a").send().await.status, 200);
    assert!(!is_reminded(&main, saying(&first, "a", "My code?")).await);

    assert!(is_reminded(&main, saying(&first, "b", &"word ".repeat(170))).await);
    assert!(!is_reminded(&main, saying(&first, "b", "My code?")).await);
    assert_contains(&saying(&first, "b", &"word ".repeat(300)).send().await.assert_error(413), "1024 bytes");

    let _stopped = redis.killed().await;
    saying(&first, "b", "My code?").send().await.assert_error(500);
}

#[tokio::test]
async fn only_the_clients_own_answered_turns_are_kept() {
    let main = picky_provider().await;
    let script = r#"function on_request(request)
        if request:question() == "forbidden" then return request:reply("No.") end
        gateway.ask("small", "An aside.")
    end"#;
    let setup = with_plugin(&main, "memory, script: { file: guard.luau }, memory").file("guard.luau", script);
    let gateway = setup.start().await;
    saying(&gateway, "a", "One").send().await.assert_answered();
    saying(&gateway, "a", "Lost").model("broken").send().await.assert_error(400);
    saying(&gateway, "a", "forbidden").send().await.assert_says("No.");
    saying(&gateway, "a", "Two").send().await.assert_answered();
    assert_eq!(last_request(&main).json()["messages"], json!([user("One"), assistant(TEXT), user("Two")]));
}

#[tokio::test]
async fn what_redact_has_masked_does_not_come_back_unmasked() {
    let main = provider(|request| Answer::to(request).text("I will write to [EMAIL_1].").reply()).await;
    for plugins in ["redact: { action: restore }, memory", "memory, redact: { action: restore }"] {
        let gateway = with_plugin(&main, plugins).start().await;
        saying(&gateway, "a", "I am ada@example.com").send().await.assert_says("I will write to ada@example.com.");
        saying(&gateway, "a", "Thanks").send().await;
        assert_contains(&prompt(&main), "I will write to");
        assert_lacks(&prompt(&main), "ada@");
    }
}

#[tokio::test]
async fn an_embedder_finds_what_was_said_in_other_words() {
    let _already_installed = tokenweir::server::crypto_provider().install_default();
    let (main, folder) = (picky_provider().await, Hub::from_env().pull(&ModelSource::default()).await.unwrap());
    let plugin = |embedder: &str| {
        format!("memory: {{ keep_turns: 1, recall_tokens: 24, embedder_deadline: 25s, embedder: {embedder} }}")
    };
    // A question that fails is not stored, so it can be asked until the vectors are there.
    let finds = async |gateway: &Gateway| {
        saying(gateway, "a", "Which pet lives here?").model("broken").send().await.assert_error(400);
        prompt(&main).contains("puppy")
    };
    for embedder in ["off".to_owned(), format!("{folder:?}")] {
        let gateway = with_plugin(&main, &plugin(&embedder)).start().await;
        for text in ["Ticket AB-1234 is open.", "a small puppy shares our house", "Order CD-5678 is late.", "Fine."] {
            saying(&gateway, "a", text).send().await.assert_answered();
        }
        if embedder == "off" {
            assert!(!finds(&gateway).await);
            continue;
        }
        // The model runs at low priority, so on a busy machine it takes minutes to load.
        let found = async {
            while !gateway.stderr().contains("is ready") || !finds(&gateway).await {
                tokio::time::sleep(PATIENCE / 60).await;
            }
        };
        tokio::time::timeout(20 * PATIENCE, found).await.expect("the puppy was not found");
    }
}
