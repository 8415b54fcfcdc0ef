//! Purge, export and import.

use super::*;

fn tagged(gateway: &Gateway, text: &str, tags: &str) -> Call {
    gateway.chat().saying(text).header("x-tokenweir-cache-tags", tags)
}

#[tokio::test]
async fn a_purge_drops_what_it_names_and_no_more() {
    let main = sound_provider().await;
    let gateway =
        cached(&main, EXACT).first_route("{ model: faq, targets: { provider: main }, cache: {} }").start().await;
    let calls =
        [tagged(&gateway, "a", "prices, spring sale"), gateway.chat().model("faq"), gateway.chat().key(OTHER_KEY)];
    for call in &calls {
        expect("miss", call.clone()).await;
    }
    for (dropped, order) in [["--tag", "spring sale"], ["--route", "faq"], ["--tenant", "other"]].iter().enumerate() {
        assert_contains(&purge(&gateway, order).await, "purged: 1.");
        for (position, call) in calls.iter().enumerate() {
            expect(if position == dropped { "miss" } else { "hit" }, call.clone()).await;
        }
    }
    assert_contains(&purge(&gateway, &["--tag", "prices", "--tenant", "other"]).await, "purged: 0.");
    assert_contains(&purge(&gateway, &["--all"]).await, "purged: 3.");
}

#[tokio::test]
async fn a_purge_needs_the_key_and_a_clear_order() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    expect("miss", gateway.chat()).await;
    let post = Call::new(&gateway.client, http::Method::POST, admin_url(&gateway) + "/admin/cache/purge");
    post.clone().key(SHOP_KEY).body(r#"{"all":true}"#).send().await.assert_error(401);
    gateway.admin("/admin/cache/export").await.assert_error(401);
    for body in ["", "{}", r#"{"tags":"a"}"#, r#"{"all":true,"tag":"a"}"#] {
        post.clone().key(ADMIN_KEY).body(body).send().await.assert_error(400);
    }
    tagged(&gateway, "a", &"x".repeat(300)).send().await.assert_error(400);
    expect("hit", gateway.chat()).await;
}

#[tokio::test]
async fn a_hit_gives_the_entry_its_tags() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    expect("miss", tagged(&gateway, "a", "first")).await;
    expect("hit", tagged(&gateway, "a", "second")).await;
    purge(&gateway, &["--tag", "second"]).await;
    expect("miss", tagged(&gateway, "a", "second")).await;
}

#[tokio::test]
async fn an_answer_in_flight_during_its_purge_is_neither_joined_nor_kept() {
    let (main, gate) = holding_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    let old = tagged(&gateway, "a", "prices").spawn();
    soon("the call", main.until_received(1)).await;
    purge(&gateway, &["--tag", "prices"]).await;
    let new = expect("miss", gateway.chat().saying("a")).await;
    gate.open();
    assert_ne!(old.await.unwrap().assert_answered().text(), new.text());
    assert_eq!(expect("hit", gateway.chat().saying("a")).await.text(), new.text());
}

#[tokio::test]
async fn an_export_warms_another_host() {
    let main = sound_provider().await;
    let (old, new) = (cached(&main, EXACT).start().await, cached(&main, EXACT).start().await);
    let calls = |gateway: &Gateway| -> Vec<_> {
        let call = |(endpoint, streamed)| {
            stateless(gateway, endpoint).streamed_if(streamed).with(json!({"n": 1, "user": format!("{streamed}")}))
        };
        Endpoint::modes().map(call).collect()
    };
    let mut answers = Vec::new();
    for call in calls(&old) {
        answers.push(expect("miss", call.header("x-tokenweir-cache-tags", "old")).await.text());
    }
    let (_, output) = command(&old, Setup::new(""), &["export"]).await;
    let export = output.strip_suffix("Entries exported: 7.\n").unwrap().replace('\n', "\r\n");
    assert_lacks(&export, MAIN_KEY);
    let files = Setup::new("").file("cache.jsonl", format!("\u{feff}{export}"));
    assert_eq!(
        command(&new, files, &["import", "cache.jsonl"]).await,
        (true, "Entries imported: 7, expired: 0.\n".into())
    );
    for (call, answer) in calls(&new).into_iter().zip(answers) {
        assert_eq!(expect("hit", call.clone()).await.text(), answer);
        expect("miss", call.key(OTHER_KEY)).await;
    }
    assert_contains(&purge(&new, &["--tag", "old"]).await, "purged: 7.");
}

/// People keep export files, so a change to the format must be a deliberate one.
#[tokio::test]
async fn a_file_of_version_one_is_still_read() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    expect("miss", gateway.chat()).await;
    let exported = command(&gateway, Setup::new(""), &["export"]).await.1;
    let key = serde_json::from_str::<Value>(exported.lines().next().unwrap()).unwrap()["key"].clone();
    let line = include_str!("../../data/cache_export_v1.jsonl").replace("STORED", &jiff::Timestamp::now().to_string());
    let line = line.replace("KEY", key.as_str().unwrap());
    let others = [
        line.replace("2999-", "2001-"),
        line.replace(r#""version":1"#, r#""version":2"#),
        line.replace("choices", "c"),
    ];
    let files = Setup::new("").file("cache.jsonl", line + &others.concat());
    let (succeeded, output) = command(&gateway, files, &["import", "cache.jsonl"]).await;
    assert!(!succeeded);
    for part in ["imported: 1, expired: 1", "cache.jsonl:3: it is of version 2", "cache.jsonl:4: it does not hold"] {
        assert_contains(&output, part);
    }
    expect("hit", gateway.chat()).await.assert_says("Hello");
}

#[tokio::test]
async fn questions_and_answers_can_be_imported() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).first_route("{ model: plain, targets: { provider: main } }").start().await;
    let lines = [
        "question\tanswer".to_owned(),
        "退货要几天？\t五天。".to_owned(),
        json!({"question": "Hi", "answer": "Hello", "system": "Be brief.", "fields": {"temperature": 0}}).to_string(),
        json!({"question": "Hi", "answer": "Hello", "model": "plain"}).to_string(),
        json!({"question": "Hi", "answer": "Hello", "tenant": "shp"}).to_string(),
        "What is new today?\tNothing.".to_owned(),
    ];
    let files = Setup::new("").file("faq.tsv", lines.join("\r\n"));
    let (_, output) = command(&gateway, files, &["import", "faq.tsv", "--model", "chat", "--tenant", "shop"]).await;
    for part in
        ["imported: 2,", "faq.tsv:4: its route has no cache", "Did you mean `shop`", "faq.tsv:6: It was not stored"]
    {
        assert_contains(&output, part);
    }
    expect("hit", gateway.chat().saying("退货要几天？").streamed()).await.assert_says("五天。");
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]);
    expect("hit", gateway.chat().with(json!({"messages": messages, "temperature": 0}))).await.assert_says("Hello");
    assert_eq!(main.received(), 0);
}

#[tokio::test]
async fn a_spreadsheet_is_imported_whole_or_not_at_all() {
    let main = sound_provider().await;
    let gateway = cached(&main, EXACT).start().await;
    let import = async |text: &str| {
        let arguments = ["import", "faq.tsv", "--model", "chat", "--tenant", "shop"];
        command(&gateway, Setup::new("").file("faq.tsv", text), &arguments).await.1
    };
    assert_contains(&import("Refund?\tPack it.\nPost it.\n").await, "faq.tsv:2: this is not a question");
    expect("miss", gateway.chat().saying("Refund?")).await;
    let sheet = "id\tAnswer\tQuestion\t\r\n1\t\"Pack it.\nPost it.\"\tReturn? \t\r\n\t\t\t\r\n";
    assert_eq!(import(sheet).await, "Entries imported: 1, expired: 0.\n");
    expect("hit", gateway.chat().saying("Return?")).await.assert_says("Pack it.\nPost it.");
}

#[tokio::test]
async fn a_plugin_can_tag_an_answer_from_any_hook_before_it_is_stored() {
    let main = sound_provider().await;
    for hook in ["on_request(request)", "on_miss(request)", "on_answer(answer, request)"] {
        let source = format!(r#"function {hook} request:tag_cache("prices") end"#);
        let setup = cached(&main, EXACT).file("a.luau", &source).route("plugins: [{ script: { file: a.luau } }]");
        let gateway = setup.start().await;
        for streamed in [false, true] {
            expect("miss", gateway.chat().streamed_if(streamed)).await;
            expect("hit", gateway.chat().streamed_if(streamed)).await;
            assert_contains(&purge(&gateway, &["--tag", "prices"]).await, "purged: 1.");
        }
    }
}

#[tokio::test]
async fn a_purge_reaches_an_answer_in_flight_that_was_tagged_after_its_miss() {
    let (main, gate) = holding_provider().await;
    let source = r#"function on_miss(request) request:tag_cache("prices") end"#;
    let setup = cached(&main, EXACT).file("a.luau", source).route("plugins: [{ script: { file: a.luau } }]");
    let gateway = setup.start().await;
    let old = gateway.chat().spawn();
    soon("the call", main.until_received(1)).await;
    purge(&gateway, &["--tag", "prices"]).await;
    let new = gateway.chat().spawn();
    until_shared(&gateway, 1).await;
    gate.open();
    let (old, new) = (old.await.unwrap(), new.await.unwrap());
    assert_ne!(old.assert_answered().text(), new.assert_answered().text());
    assert_eq!(expect("hit", gateway.chat()).await.text(), new.text());
}
