use tokenweir::simulator::{Thought, Turn};

use super::*;

const HEADER: &str = "x-tokenweir-escalate";
const SORRY: &str = "Sorry, I cannot answer that.";
const QUESTION: &str = "When does the VPN certificate expire?";
const RESTATED: &str = "How long is a VPN certificate valid?";
const HANDED_OVER: &str = "I have passed your question to a person, who will get back to you.";

/// `small` restates and `broken` fails. Other models give up, unless the request holds `cure`.
async fn doubting(cure: &'static str) -> Simulator {
    provider(move |request| match request.json()["model"].as_str().unwrap() {
        "small" => Answer::to(request).text(RESTATED).reply(),
        "broken" => openai::error(500, "server_error", "Down."),
        _ if String::from_utf8_lossy(&request.body).contains(cure) => openai::answer(request),
        _ if prompt_of(request).contains("证书") => {
            Answer::to(request).text("抱歉，我无法回答这个问题。").events(6).reply()
        }
        _ => Answer::to(request).text(SORRY).reply(),
    })
    .await
}

async fn desk(status: u16) -> Simulator {
    provider(move |_| Reply::json(status, "{}")).await
}

fn webhook(desk: &Simulator) -> String {
    format!("webhook: {{ url: '{}/tickets', key: desk-key }}", desk.base_url())
}

fn models(provider: &Simulator) -> Vec<String> {
    provider.requests().iter().map(|request| request.json()["model"].as_str().unwrap().to_owned()).collect()
}

/// In every dialect, streamed and plain: one answer, this report, these calls, and each of them on the ledger.
async fn check(gateway: &Gateway, main: &Simulator, answer: &str, report: &str, calls: &[&str]) {
    for mode in modes() {
        let before = main.requests().len();
        let received = sending(gateway, mode, [user(QUESTION)]).send().await;
        assert_eq!((said(&received, mode).as_str(), received.header(HEADER)), (answer, report), "{mode:?}");
        assert_eq!(models(main)[before..], *calls);
        assert_eq!(gateway.log_of(&received).await["plugins"], json!([format!("escalate: {report}")]));
    }
    let billed = |rows: &Value, model: &str| {
        let row = rows.as_array()?.iter().find(|row| row["model"] == model)?;
        Some((row["attempts"].as_u64()? as usize, row["output_tokens"].as_u64()? > 0))
    };
    eventually("every call on the ledger", async || {
        let rows = admin(gateway, Method::GET, "/admin/usage?by=model").send().await.json()["rows"].take();
        let made = |model: &str| models(main).iter().filter(|called| *called == model).count();
        calls.iter().all(|model| billed(&rows, model) == Some((made(model), true))).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_small_route_restates_the_question() {
    let main = doubting(RESTATED).await;
    let gateway = with_plugin(&main, "escalate: { restate: small, stronger: big }").start().await;
    check(&gateway, &main, TEXT, "restate; cause=gave_up; tried=restate", &["chat", "small", "chat"]).await;
    assert_contains(&prompt(&main), QUESTION);
}

#[tokio::test]
async fn a_stronger_route_answers_in_either_language() {
    let main = doubting("big").await;
    let gateway = with_plugin(&main, "escalate: { stronger: big }").route("cache: { match: exact }").start().await;
    for stream in [true, false, true] {
        sending(&gateway, (CHAT, stream), [user("证书什么时候过期？")]).send().await.assert_answered();
    }
    let main = doubting("big").await;
    let gateway = with_plugin(&main, "escalate: { stronger: big }").start().await;
    check(&gateway, &main, TEXT, "stronger; cause=gave_up; tried=stronger", &["chat", "big"]).await;
}

#[tokio::test]
async fn at_last_a_person_is_called_and_the_user_is_told() {
    let (main, desk) = (doubting("nothing helps").await, desk(200).await);
    let plugin = format!("escalate: {{ restate: small, stronger: big, {} }}", webhook(&desk));
    let gateway = with_plugin(&main, &plugin).start().await;
    let report = "person; cause=gave_up; tried=restate,stronger,person";
    check(&gateway, &main, HANDED_OVER, report, &["chat", "small", "chat", "big"]).await;
    assert_eq!((desk.requests().len(), last_request(&desk).header("authorization")), (6, Some("Bearer desk-key")));

    let received = gateway.chat().saying("证书什么时候过期？").header(CONVERSATION, "a").send().await;
    assert_contains(&received.content(), "转交人工");
    let ticket = json!({
        "tenant": "shop", "conversation": "a", "question": "证书什么时候过期？", "restated": RESTATED,
        "request_id": received.header("x-tokenweir-request-id"), "tried": ["restate", "stronger"],
    });
    assert_fields(&last_request(&desk).json(), ticket);
}

#[cfg(feature = "knowledge")]
#[tokio::test]
async fn a_knowledge_base_is_searched_and_learns_a_persons_answer() {
    let (main, desk) = (doubting("90 days").await, desk(200).await);
    let setup = with_plugin(&main, &format!("escalate: {{ knowledge: handbook, {} }}", webhook(&desk)))
        .top("knowledge: { handbook: { paths: [docs], tenants: [shop], embedder: off, rerank: off } }")
        .other_tenant("bank: { keys: [tw-bank-key] }")
        .file("docs/vpn.md", "# VPN\n\nThe VPN certificate expires every 90 days.\n")
        .file("docs/leave.md", "# Leave\n\nParental leave lasts 16 weeks.\n");
    assert!(setup.run_as(&["kb", "index", "-c", "tokenweir.yaml", "handbook"]).await.succeeded);
    let gateway = setup.start().await;
    check(&gateway, &main, TEXT, "knowledge; cause=gave_up; tried=knowledge", &["chat", "chat"]).await;
    gateway.chat().saying(QUESTION).key("tw-bank-key").send().await.assert_says(HANDED_OVER);

    let question = "How long is the warranty on lamps?";
    gateway.chat().saying(question).send().await.assert_says(HANDED_OVER);
    let post = |body: Value| admin(&gateway, Method::POST, "/admin/knowledge/handbook/answers").body(body.to_string());
    assert_eq!(post(json!({"question": question})).send().await.status, 400);
    assert_eq!(post(json!({"question": question, "answer": "It is 90 days."})).send().await.status, 200);
    gateway.chat().saying(question).send().await.assert_answered();
}

#[tokio::test]
async fn when_every_step_fails_the_model_has_its_say_and_nobody_is_promised() {
    let (main, desk) = (doubting("nothing helps").await, desk(503).await);
    for (stronger, rest) in [("broken", "[chat, broken]"), ("big", "[chat]")] {
        let plugin = format!("escalate: {{ stronger: {stronger}, {} }}", webhook(&desk));
        let gateway = with_plugin(&main, &plugin).tenant(&format!("models: {rest}")).start().await;
        let received = gateway.chat().model("chat").streamed().send().await;
        assert_eq!(received.assert_says(SORRY).header(HEADER), "unanswered; cause=gave_up; tried=stronger,person");
    }
    assert!(!models(&main).contains(&"big".to_owned()) && desk.requests().len() == 2);
}

#[tokio::test]
async fn a_sound_answer_is_held_for_no_more_than_its_first_words() {
    let gate = Gate::new();
    let waiting = gate.clone();
    let main = provider(move |request| {
        let answer = Answer::to(request);
        answer.begin().send(answer.delta("Sorry")).send(answer.delta(" for")).wait(&waiting).send(answer.ending())
    });
    let main = main.await;
    let gateway = with_plugin(&main, "escalate: { stronger: big }").start().await;
    let mut incoming = gateway.chat().streamed().open().await;
    incoming.until_content("Sorry for").await;
    gate.open();
    assert_eq!(incoming.finish().await.header(HEADER), "none");
}

/// A chat answer from any model but `big`, as one message or as a stream whose last chunk has the reason.
async fn answering(choice: Value, finish: &'static str) -> Simulator {
    provider(move |request| {
        let wrap = |choice: Value| json!({"id": "c", "model": "m", "choices": [choice]});
        let (said, logprobs) = (&choice["said"], &choice["logprobs"]);
        if request.json()["model"] == "big" {
            openai::answer(request)
        } else if Answer::to(request).is_streamed() {
            let first = wrap(json!({"index": 0, "delta": said, "logprobs": logprobs}));
            let last = wrap(json!({"index": 0, "delta": {}, "finish_reason": finish}));
            Reply::stream().send(format!("data: {first}\n\n")).send(format!("data: {last}\n\ndata: [DONE]\n\n"))
        } else {
            Reply::json(200, wrap(json!({"message": said, "logprobs": logprobs, "finish_reason": finish})).to_string())
        }
    })
    .await
}

#[tokio::test]
async fn a_safety_refusal_goes_nowhere_else_unless_the_operator_says_so() {
    let desk = desk(200).await;
    for (said, finish) in [
        (json!({"content": SORRY}), "content_filter"),
        (json!({"refusal": "No."}), "stop"),
        (json!({"content": "I can't help with that, as it is illegal."}), "stop"),
    ] {
        let main = answering(json!({"said": said}), finish).await;
        for (setting, outcome) in
            [("", "unanswered"), (", safety_refusals: person", "person"), (", safety_refusals: escalate", "stronger")]
        {
            let plugin = format!("escalate: {{ stronger: big, {}{setting} }}", webhook(&desk));
            let gateway = with_plugin(&main, &plugin).start().await;
            for stream in [false, true] {
                assert!(gateway.chat().streamed_if(stream).send().await.header(HEADER).starts_with(outcome), "{said}");
            }
            assert_eq!(models(&main).contains(&"big".to_owned()), outcome == "stronger");
        }
    }
}

#[tokio::test]
async fn low_confidence_counts_where_the_provider_reports_it() {
    for (logprob, report) in [(-2.5, "stronger; cause=low_confidence; tried=stronger"), (-0.2, "none")] {
        let logprobs =
            json!({"content": [{"token": "Per", "logprob": logprob}, {"token": "haps", "logprob": logprob}]});
        let main = answering(json!({"said": {"content": "Perhaps"}, "logprobs": logprobs}), "stop").await;
        let gateway = with_plugin(&main, "escalate: { stronger: big }").start().await;
        for stream in [false, true] {
            assert_eq!(gateway.chat().streamed_if(stream).send().await.header(HEADER), report);
        }
    }
}

#[tokio::test]
async fn reasoning_is_held_only_on_request() {
    let main = provider(|request| {
        let thought = Some(Thought { text: "Let me see.".into(), signature: "c2ln".into() });
        let text = if request.json()["model"] == "big" { TEXT } else { SORRY };
        Turn { thought, text: text.into(), ..Turn::default() }.reply(request)
    });
    let main = main.await;
    for (holds, text, outcome) in [(false, SORRY, "unchecked"), (true, TEXT, "stronger")] {
        let gateway =
            with_plugin(&main, &format!("escalate: {{ stronger: big, hold_reasoning: {holds} }}")).start().await;
        assert!(gateway.chat().streamed().send().await.assert_says(text).header(HEADER).starts_with(outcome));
    }
}

#[tokio::test]
async fn another_plugins_reply_is_not_taken_for_the_models() {
    let main = sound_provider().await;
    let guard = format!("function on_request(request) return request:reply({SORRY:?}) end");
    let setup = with_plugin(&main, "escalate: { stronger: big }, script: { file: guard.luau }");
    setup.file("guard.luau", guard).start().await.chat().send().await.assert_says(SORRY);
    assert!(main.requests().is_empty());
}

#[tokio::test]
async fn a_fixed_reply_is_for_an_outage_and_not_for_the_clients_mistake() {
    let main = provider(|request| match request.json()["model"] == "chat" {
        true => openai::error(500, "server_error", "Down."),
        false => openai::error(400, "invalid_request_error", "No."),
    });
    let main = main.await;
    let gateway = with_plugin(&main, "escalate: { fixed_reply: Back soon. }").start().await;
    gateway.chat().model("other").send().await.assert_error(400);
    for mode in modes() {
        let received = sending(&gateway, mode, [user(QUESTION)]).send().await;
        assert_eq!((said(&received, mode).as_str(), received.header(HEADER)), ("Back soon.", "fixed_reply"));
    }
}
