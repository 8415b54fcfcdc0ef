use super::*;

const HEADER: &str = "x-tokenweir-compress";

/// Two facts in the second turn, much small talk, and a question.
fn long_talk(turns: usize, is_chinese: bool) -> Vec<Value> {
    let (facts, question) = match is_chinese {
        true => ("订单号是ORD-48213。备用钥匙藏在门垫下面。", "备用钥匙在哪里？"),
        false => ("The order is ORD-48213. The spare key lies under the doormat.", "Where is the spare key?"),
    };
    let turn = |n| [user(if n == 1 { facts.to_owned() } else { chatter(n, is_chinese) }), assistant("I see.")];
    (0..turns).flat_map(turn).chain([user(question)]).collect()
}

#[tokio::test]
async fn a_long_conversation_is_fitted_and_keeps_its_facts_in_every_dialect() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "compress: { max_tokens: 600 }").start().await;
    for (mode, is_chinese) in modes().flat_map(|mode| [(mode, false), (mode, true)]) {
        let received = sending(&gateway, mode, long_talk(60, is_chinese)).send().await;
        assert_eq!(said(&received, mode), TEXT);
        let report = received.header(HEADER);
        let after: u64 = report.rsplit_once("after=").unwrap().1.parse().unwrap();
        assert!(report.starts_with("compressed; before=") && after <= 600, "{report}");
        assert_eq!(gateway.log_of(&received).await["plugins"], json!([format!("compress: {report}")]));
        let (place, last) = (if is_chinese { "门垫下面" } else { "doormat" }, chatter(58, is_chinese));
        ["ORD-48213", place, &last].into_iter().for_each(|kept| assert_contains(&prompt(&main), kept));
        assert!(prompt(&main).len() < 3000);
    }
}

#[tokio::test]
async fn a_request_within_its_budget_is_sent_as_it_came() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "compress").start().await;
    let body = format!(r#"{{ "messages": {:#}, "model": "chat" }}"#, json!(long_talk(10, false)));
    assert_eq!(gateway.post(CHAT, body.clone()).send().await.header(HEADER), "none");
    assert_eq!(last_request(&main).body, body);
}

#[tokio::test]
async fn the_operators_rules_drop_and_keep_sentences() {
    let main = sound_provider().await;
    let gateway =
        with_plugin(&main, "compress: { max_tokens: 600, drop: ['ORD-\\d+'], keep: [kokoba fruit] }").start().await;
    sending(&gateway, (CHAT, false), long_talk(60, false)).send().await.assert_answered();
    assert_lacks(&prompt(&main), "ORD-48213");
    assert_contains(&prompt(&main), "kokoba fruit");

    let checked = with_plugin(&main, "compress: { drop: ['(a'] }").run("check", &[]).await;
    assert!(!checked.succeeded && checked.output.contains("not a regular expression"), "{checked:?}");
}

#[tokio::test]
async fn a_summary_is_made_once_builds_on_the_last_and_stays_with_its_tenant() {
    let main = provider(|request| match request.json()["model"] == "small" {
        true => Answer::to(request).text(format!("Gist {}.", request.sequence)).reply(),
        false => openai::answer(request),
    });
    let main = main.await;
    let setup = with_plugin(&main, "compress: { max_tokens: 1500, summarise: small }");
    let gateway = setup.other_tenant("bank: { keys: [tw-bank-key] }").start().await;
    let summaries =
        || main.requests().into_iter().filter(|request| request.json()["model"] == "small").collect::<Vec<_>>();
    for turns in 30..60 {
        let received = sending(&gateway, (CHAT, false), long_talk(turns, false)).send().await;
        assert!(received.header(HEADER).starts_with("summarised"), "{received}");
        assert_contains(&prompt(&main), &format!("summary: Gist {}.", summaries().pop().unwrap().sequence));
    }
    assert_eq!(summaries().len(), 2);
    assert_contains(&prompt_of(&summaries()[1]), "so far: Gist 0.");
    assert_lacks(&prompt_of(&summaries()[1]), "doormat");

    sending(&gateway, (CHAT, false), long_talk(59, false)).key("tw-bank-key").send().await.assert_answered();
    assert_lacks(&prompt_of(&summaries()[2]), "Gist");
}

#[tokio::test]
async fn a_summariser_that_fails_costs_only_the_summary() {
    let main = provider(|request| match request.json()["model"] == "small" {
        true => openai::error(400, "invalid_request_error", "No."),
        false => openai::answer(request),
    });
    let main = main.await;
    let gateway = with_plugin(&main, "compress: { max_tokens: 600, summarise: small }").start().await;
    let received = sending(&gateway, (CHAT, false), long_talk(60, false)).send().await;
    assert!(received.assert_answered().header(HEADER).starts_with("compressed"));
}

#[tokio::test]
async fn it_can_wait_until_a_provider_says_that_the_context_is_too_long() {
    let main = provider(|request| match request.body.len() > 6000 {
        true => openai::error(400, "context_length_exceeded", "Too long."),
        false => openai::answer(request),
    });
    let main = main.await;
    let gateway = with_plugin(&main, "compress: { when: too_long }").start().await;
    assert_eq!(sending(&gateway, (CHAT, false), long_talk(10, false)).send().await.header(HEADER), "none");
    for mode in modes() {
        let received = sending(&gateway, mode, long_talk(60, false)).send().await;
        assert_eq!(said(&received, mode), TEXT);
        assert_contains(&prompt(&main), "doormat");
    }

    let before = main.requests().len();
    let hopeless = sending(&gateway, (CHAT, false), [user("word ".repeat(2000))]).send().await;
    assert_eq!((hopeless.assert_error(400).as_str(), main.requests().len() - before), ("Too long.", 1));
    assert!(hopeless.header(HEADER).starts_with("over"));
}
