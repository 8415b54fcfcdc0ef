//! Versions, and how a running gateway follows them.

use std::process::{Command, Stdio};

use super::*;

#[tokio::test]
async fn a_gateway_follows_new_versions_and_rollbacks() {
    let handbook = Handbook::new(NO_MODELS).await;
    let gateway = handbook.routed("").start().await;
    assert_contains(&handbook.index().await, "3 read, 0 unchanged");
    handbook.until_reference(&gateway, VPN_QUESTION, |text| text.contains("90 days")).await;

    handbook.write("vpn.md", VPN.replace("90", "45"));
    fs::remove_file(handbook.path("docs/报销.md")).unwrap();
    assert_contains(&handbook.index().await, "1 read, 1 unchanged, 1 removed");
    handbook.until_reference(&gateway, VPN_QUESTION, |text| text.contains("45 days")).await;
    assert_contains(&handbook.reference(&gateway, HOLIDAY_QUESTION).await, "25 days");

    assert_contains(&handbook.kb("rollback", &[]).await.1, "version 1");
    handbook.until_reference(&gateway, VPN_QUESTION, |text| text.contains("90 days")).await;
    assert_contains(&handbook.kb("rollback", &[]).await.1, "no such version");
    assert_contains(&handbook.index().await, "version 3");
    gateway.until_metric("tokenweir_knowledge_version", &[("base", "handbook")], 3.0).await;
}

#[tokio::test]
async fn a_killed_run_leaves_the_last_version_whole() {
    let handbook = Handbook::indexed(NO_MODELS).await;
    handbook.write("long.txt", "Many words make a long run of indexing.\n\n".repeat(400_000));
    let yaml = "providers: { main: { url: 'http://127.0.0.1:1' } }\n\
        knowledge: { handbook: { paths: docs, index: index, embedder: off, rerank: off } }";
    fs::write(handbook.path("tokenweir.yaml"), yaml).unwrap();
    let mut run = Command::new(env!("CARGO_BIN_EXE_tokenweir"));
    let mut run =
        run.args(["kb", "index", "handbook"]).current_dir(handbook.path("")).stdout(Stdio::null()).spawn().unwrap();
    eventually("the run to write", async || handbook.path("index/.staging/chunks.jsonl").exists().then_some(())).await;
    let second = handbook.kb("index", &[]).await.1;
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_contains(&second, "another run");

    let found = handbook.kb("search", &[VPN_QUESTION]).await.1;
    assert_contains(&found, "every 90 days");
    assert_contains(&found, "version 1;");
    fs::remove_file(handbook.path("docs/long.txt")).unwrap();
    assert_contains(&handbook.index().await, "version 2");
}

#[tokio::test]
async fn a_copied_version_serves_without_documents_once_it_is_whole() {
    let (origin, edge) = (Handbook::indexed(NO_MODELS).await, Handbook::new(NO_MODELS).await);
    fs::remove_dir_all(edge.path("docs")).unwrap();
    fs::create_dir(edge.path("index")).unwrap();
    let copy = |to| {
        assert!(Command::new("cp").arg("-r").args([origin.path("index/v1"), edge.path(to)]).status().unwrap().success())
    };
    copy("index/v1");
    let gateway = edge.routed("").start().await;
    eventually("the check", async || gateway.stderr().contains("cannot be checked").then_some(())).await;
    assert_contains(&edge.reference(&gateway, VPN_QUESTION).await, "90 days");

    copy("half");
    fs::write(edge.path("half/chunks.jsonl"), "{").unwrap();
    fs::rename(edge.path("half"), edge.path("index/v2")).unwrap();
    eventually("a warning", async || gateway.stderr().contains("has the wrong size").then_some(())).await;
    assert_contains(&edge.reference(&gateway, HOLIDAY_QUESTION).await, "25 days");

    fs::write(edge.path("index/v2/manifest.json"), r#"{"format": 99}"#).unwrap();
    assert_contains(&edge.kb("search", &["VPN"]).await.1, "is in format 99");
}

#[tokio::test]
async fn what_has_vanished_is_no_longer_served() {
    for (schedule, is_by_hand) in [("1h", true), ("100ms", false)] {
        let handbook = Handbook::new(&format!("{NO_MODELS}, check_every: {schedule}")).await;
        let printer = r#"{"id": 8, "subject": "Printer jam", "description": "Open tray two."}"#;
        handbook.write(
            "tickets.jsonl",
            format!("{printer}\n{}", r#"{"id": 7, "text": "The badge reader needs a reboot."}"#),
        );
        handbook.index().await;
        assert!(handbook.kb("check", &[]).await.0);
        let gateway = handbook.routed("").start().await;
        gateway.until_metric("tokenweir_knowledge_lag_seconds", &[], 0.0).await;
        assert_contains(&handbook.reference(&gateway, "badge reader").await, "reboot");

        handbook.write("tickets.jsonl", printer);
        handbook.write("new.md", "News.");
        fs::remove_file(handbook.path("docs/vpn.md")).unwrap();
        if is_by_hand {
            let (is_current, output) = handbook.kb("check", &[]).await;
            assert!(!is_current);
            assert_contains(
                &output,
                "added     new.md\nchanged   tickets.jsonl\nvanished  tickets.jsonl#7\nvanished  vpn.md\n",
            );
        } else {
            gateway.until_metric("tokenweir_knowledge_stale_documents", &[("change", "vanished")], 2.0).await;
            let lags = async || gateway.metric("tokenweir_knowledge_lag_seconds", &[]).await.filter(|lag| *lag > 0.0);
            eventually("a lag", lags).await;
        }
        handbook.until_reference(&gateway, VPN_QUESTION, str::is_empty).await;
        assert_eq!(handbook.reference(&gateway, "badge reader").await, "");
        assert_contains(&handbook.reference(&gateway, "printer jam").await, "tray two");
    }
}

#[tokio::test]
async fn a_persons_answer_is_served_and_outlives_indexing_rollback_and_restart() {
    let handbook = Handbook::indexed(NO_MODELS).await;
    let (gateway, question) = (handbook.routed("").route("cache: { match: exact }").start().await, "Where do I park?");
    assert_eq!(gateway.chat().saying(question).send().await.header(STATUS), "none");
    for place in ["level two", "level three"] {
        let answer = ["Where can staff park?", &format!("On {place}."), "--source", "https://desk.example/9"];
        assert!(handbook.kb("answer", &answer).await.0);
        handbook.until_reference(&gateway, question, |text| text.contains(place)).await;
    }
    handbook.index().await;
    assert!(handbook.kb("check", &[]).await.0 && handbook.kb("rollback", &[]).await.0);
    let received = handbook.routed("").start().await.chat().saying(question).send().await;
    let source =
        json!({"id": 1, "file": "answers.jsonl", "section": "Where can staff park?", "url": "https://desk.example/9"});
    assert_eq!(sources(&received), json!([source]));
    assert_contains(&handbook.sent()[0], "level three");
}

#[tokio::test]
async fn eval_counts_hits_and_names_a_bad_line() {
    let handbook = Handbook::new(NO_MODELS).await;
    handbook.write("vpn.md", VPN.replace("desk", "café"));
    handbook.index().await;
    let file = handbook.path("questions.jsonl");
    let case = |doc| json!({"question": VPN_QUESTION, "doc": doc, "answer": "help cafe\u{301}"});
    fs::write(&file, format!("\u{feff}{}\r\n\r\n{}\r\n", case("vpn.md"), case("leave.md"))).unwrap();
    let table = handbook.kb("eval", &[file.to_str().unwrap()]).await.1;
    for stage in ["bm25", "fusion", "final"] {
        let row = table.lines().find(|line| line.starts_with(stage)).unwrap();
        assert_eq!(row.split_whitespace().skip(1).take(3).collect::<Vec<_>>(), ["2", "50.0%", "50.0%"], "{table}");
    }
    fs::write(&file, format!("{}\n{{}}", case("vpn.md"))).unwrap();
    assert_contains(&handbook.kb("eval", &[file.to_str().unwrap()]).await.1, "questions.jsonl:2");
}
