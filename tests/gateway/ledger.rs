//! The ledger: what it records, what it survives, and how it is read.

use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, Signal, kill_process, prlimit};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::budgets::{PRICES, capped, limited, outcome, own_usage};
use crate::support::*;

/// A state folder that outlives its gateways.
struct State(TempDir);

impl State {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn of(&self, setup: Setup) -> Setup {
        setup.top(&format!("state_dir: {}", self.0.path().display()))
    }

    async fn usage(&self, options: &[&str]) -> String {
        let arguments = [&["usage", "--state-dir", self.0.path().to_str().unwrap()], options].concat();
        Setup::new("").run_as(&arguments).await.output
    }

    async fn total(&self) -> Value {
        serde_json::from_str::<Value>(&self.usage(&["--format", "json"]).await).unwrap()["total"].clone()
    }

    async fn until_requests(&self, count: u64) {
        eventually("the ledger to be written", async || (self.total().await["requests"] == count).then_some(())).await;
    }
}

#[tokio::test]
async fn the_ledger_equals_the_providers_count_and_requests_are_not_attempts() {
    let figures = |request: &Request| {
        (100 + request.sequence, if request.path.ends_with("embeddings") { 0 } else { request.sequence % 7 + 1 })
    };
    let backup =
        provider(move |request| Answer::to(request).usage(figures(request).0, figures(request).1).reply()).await;
    let (main, state) = (provider(|_| Reply::json(503, "{}")).await, State::new());
    let setup = Setup::with_backup(&main, &backup)
        .provider("ejection: off")
        .top("prices: { chat: { input: 0.1, output: 0.7 } }");
    let gateway = state.of(setup).start().await;
    let calls =
        Endpoint::modes().flat_map(|(endpoint, streamed)| vec![gateway.call(endpoint).streamed_if(streamed); 30]);
    join_all(calls.map(Call::send)).await.iter().for_each(|response| _ = response.assert_answered());
    gateway.end_with(Signal::TERM).await;

    let (input, output) = backup.requests().iter().map(figures).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    let cost = (input + 7 * output) as f64 / 1e7;
    assert_fields(
        &state.total().await,
        json!({"requests": 210, "attempts": 420, "input_tokens": input, "output_tokens": output, "cost_usd": cost, "estimated_attempts": 0}),
    );
}

#[tokio::test]
async fn spending_and_owned_ids_survive_a_kill() {
    let (main, state) = (charging_provider(1, 40).await, State::new());
    let setup = || state.of(limited(&main, "budget: 1/month").other_tenant("other: { keys: [other-key] }"));
    let gateway = setup().start().await;
    let id = gateway.call(Responses).send().await.json()["id"].clone();
    state.until_requests(1).await;
    gateway.end_with(Signal::KILL).await;

    let gateway = setup().start().await;
    let follow_up = gateway.call(Responses).with(json!({"previous_response_id": id}));
    assert_eq!(outcome(capped(&gateway, 61)).await, "insufficient_quota");
    assert_eq!(outcome(follow_up.clone().key("other-key")).await, "id_not_found");
    assert_eq!(outcome(follow_up).await, "ok");
}

#[tokio::test]
async fn a_call_that_an_exit_cuts_short_is_recorded_as_an_estimate() {
    let ((main, _gate), state) = (holding_provider().await, State::new());
    let gateway = state.of(limited(&main, "")).start().await;
    let mut client = tokio::net::TcpStream::connect(gateway.address()).await.unwrap();
    let body = Chat.body().to_string();
    let head = format!(
        "POST {} HTTP/1.1\r\nhost: localhost\r\nx-api-key: {SHOP_KEY}\r\ncontent-length: {}",
        Chat.path(),
        body.len()
    );
    client.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    eventually("the call", async || main.requests().pop()).await;
    kill_process(gateway.pid(), Signal::INT).unwrap();
    gateway.end_with(Signal::TERM).await;
    assert_fields(&state.total().await, json!({"requests": 1, "estimated_attempts": 1}));
}

#[tokio::test]
async fn a_new_budget_counts_what_was_spent_before_it() {
    let (main, state) = (charging_provider(1, 40).await, State::new());
    let gateway = state.of(limited(&main, "")).start().await;
    gateway.chat().send().await.assert_answered();
    gateway.end_with(Signal::TERM).await;
    let gateway = state.of(limited(&main, "budget: { limit: 1/month, zone: Asia/Kolkata }")).start().await;
    assert_eq!(
        [outcome(capped(&gateway, 61)).await, outcome(capped(&gateway, 60)).await],
        ["insufficient_quota", "ok"]
    );
}

#[tokio::test]
async fn a_second_process_sees_the_firsts_reservation_until_that_one_dies() {
    let ((main, _gate), state) = (holding_provider().await, State::new());
    let setup = || state.of(limited(&main, "budget: 1/month, max_wait: 0s"));
    let old = setup().start().await;
    let draining = capped(&old, 60).spawn();
    eventually("the first call", async || main.requests().pop()).await;
    let new = setup().start().await;
    assert_eq!(outcome(capped(&new, 60)).await, "budget_reserved");

    let id = old.call(Responses).with(json!({"max_output_tokens": 16})).send().await.json()["id"].clone();
    assert_eq!(
        outcome(new.call(Responses).with(json!({"max_output_tokens": 16, "previous_response_id": id}))).await,
        "ok"
    );
    draining.abort();
    old.end_with(Signal::KILL).await;
    eventually("the money to come back", async || (outcome(capped(&new, 60)).await == "ok").then_some(())).await;
}

#[tokio::test]
async fn two_processes_never_grant_the_same_money() {
    let (main, state) = (charging_provider(1, 10).await, State::new());
    let setup = || state.of(limited(&main, "budget: 5/month, max_wait: 20s"));
    let old = setup().start().await;
    capped(&old, 10).send().await.assert_answered();
    let new = setup().start().await;
    join_all((0..100).flat_map(|_| [&old, &new]).map(|gateway| outcome(capped(gateway, 10)))).await;
    assert_eq!(main.requests().len(), 50);
    state.until_requests(50).await;
    assert_eq!(state.total().await["cost_usd"], 5);
}

#[tokio::test]
async fn a_full_disk_is_reported_stops_no_traffic_and_loses_nothing() {
    let (main, state) = (charging_provider(1, 10).await, State::new());
    let gateway = state.of(limited(&main, "budget: 0.3/month").top("access_log: off")).start().await;
    let limit_files =
        |current| prlimit(Some(gateway.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    limit_files(Some(4096));
    for expected in ["ok", "ok", "ok", "insufficient_quota"] {
        assert_eq!(outcome(capped(&gateway, 10)).await, expected);
        gateway.until_metric("tokenweir_ledger_failing", &[], 1.0).await;
    }
    assert_eq!(gateway.stderr().matches("cannot write the ledger").count(), 1);
    assert_eq!(state.total().await["requests"], 0);
    limit_files(None);
    state.until_requests(3).await;
    assert_fields(&state.total().await, json!({"cost_usd": 0.3, "refused": 1}));
    gateway.until_metric("tokenweir_ledger_failing", &[], 0.0).await;
}

#[tokio::test]
async fn a_ledger_that_cannot_be_opened_stops_only_a_gateway_with_budgets() {
    let main = sound_provider().await;
    let newer = State::new();
    let file = newer.0.path().join("ledger.sqlite");
    rusqlite::Connection::open(&file).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    let spoil: [(&dyn Fn(Setup) -> Setup, _); 3] = [
        (&|setup| setup.file("taken", "").top("state_dir: taken/state"), "cannot open the ledger in"),
        (
            &|setup| setup.file("state/ledger.sqlite", "not a database".repeat(99)).top("state_dir: state"),
            "not a database",
        ),
        (&|setup| newer.of(setup), "a newer tokenweir"),
    ];
    for (spoil, cause) in spoil {
        let gateway = spoil(limited(&main, "")).start().await;
        gateway.chat().send().await.assert_answered();
        assert_contains(&gateway.stderr(), cause);
        assert_eq!(outcome(gateway.get("/v1/usage")).await, "no_ledger");
        let stopped = spoil(limited(&main, "budget: 1/day")).run("serve", &[]).await;
        assert!(!stopped.succeeded);
        assert_contains(&stopped.output, cause);
    }
}

#[tokio::test]
async fn the_operator_reads_everyones_usage_and_a_tenant_only_its_own() {
    let main = charging_provider(7, 10).await;
    let setup = limited(&main, "").route("cache: { match: exact }").other_tenant("other: { keys: [other-key] }");
    let gateway = setup.top("admin: { listen: 127.0.0.1:0, key: admin-key }").start().await;
    for call in [gateway.chat(), gateway.chat(), gateway.chat().saying("Again"), gateway.chat().key("other-key")] {
        gateway.log_of(&call.send().await).await;
    }
    assert_fields(&gateway.log(4).await[1], json!({"cache": "hit", "cost_usd": 0, "saved_usd": 0.1}));
    assert_eq!(gateway.admin("/admin/usage").await.status, 401);
    let admin =
        gateway.stderr().lines().find_map(|line| Some(line.strip_prefix("tokenweir: admin on ")?.to_owned())).unwrap();
    let all = Call::new(&gateway.client, http::Method::GET, format!("{admin}/admin/usage?by=tenant"))
        .key("admin-key")
        .send()
        .await
        .json();
    assert_fields(
        &all["rows"][0],
        json!({"tenant": "shop", "requests": 3, "input_tokens": 14, "output_tokens": 20, "cost_usd": 0.2, "cache_hits": 1, "saved_usd": 0.1}),
    );
    assert_fields(&all["rows"][1], json!({"tenant": "other", "requests": 1}));
    assert!(all["total"]["forecast_usd"].as_f64().unwrap() >= 0.3);

    assert_eq!(own_usage(&gateway, "tenant=other").await["total"]["requests"], 3);
    assert_eq!(own_usage(&gateway, "month=2020-01").await["rows"], json!([]));
    let widest = "from=-009999-01-03&to=9999-12-29&by=month";
    assert_eq!(own_usage(&gateway, widest).await["total"]["requests"], 3);
    for wrong in [
        "by=tenat",
        "form=2027-01-01",
        "from=yesterday",
        "month=13",
        "by=day,hour",
        "zone=../x",
        "from=2020-01-01&by=hour",
    ] {
        assert_eq!(outcome(gateway.get(&format!("/v1/usage?{wrong}"))).await, "invalid_query", "{wrong}");
    }
}

#[tokio::test]
async fn an_agents_name_is_bounded_and_stays_text() {
    let (main, state) = (charging_provider(1, 1).await, State::new());
    let gateway = state.of(Setup::standard(&main).top(PRICES).top("ledger: { agent_header: x-app }")).start().await;
    let long = "客".repeat(100);
    for agent in ["=SUM(1,2)", "a\"b\tc\u{9b}31m", "007", &long] {
        gateway.chat().header("x-app", agent).send().await.assert_answered();
    }
    state.until_requests(4).await;
    let csv = state.usage(&["--by", "agent,model", "--format", "csv"]).await;
    for start in
        ["\u{feff}agent,model,requests,", "\n\"'=SUM(1,2)\",\"chat\",1,", "\n\"'007\",", "\n\"a\"\"b\\tc\\u{9b}31m\","]
    {
        assert_contains(&csv, start);
    }
    let table = state.usage(&["--by", "agent"]).await;
    assert_contains(&table, &format!("\n{}         1", "客".repeat(21)));
    assert_contains(&table, &format!("\nTOTAL{}         4", " ".repeat(37)));
    assert!(!table.contains(['\t', '\u{9b}']));

    join_all((0..250).map(|number| gateway.chat().header("x-app", &format!("run-{number}")).send())).await;
    state.until_requests(254).await;
    let usage = own_usage(&gateway, "by=agent").await;
    assert_eq!(usage["rows"].as_array().unwrap().len(), 201);
    assert_fields(&usage["rows"][0], json!({"agent": "(other)", "requests": 54}));
}
