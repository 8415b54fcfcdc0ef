//! Budgets, caps on one request, and cheaper routes.

use futures_util::future::join_all;

use crate::support::*;

/// An output token costs a cent, and the prompt nothing.
pub const PRICES: &str = "prices: { chat: { input: 0, output: 10000 }, mini: { input: 0, output: 100 } }";
const MINI: &str = "{ model: mini, targets: [{ provider: main }] }";

pub fn limited(main: &Simulator, limits: &str) -> Setup {
    Setup::standard(main).top(PRICES).tenant(&format!("limits: {{ {limits} }}"))
}

pub fn capped(gateway: &Gateway, tokens: u64) -> Call {
    gateway.chat().with(json!({"max_tokens": tokens}))
}

pub async fn own_usage(gateway: &Gateway, options: &str) -> Value {
    gateway.get(&format!("/v1/usage?{options}")).send().await.json()
}

/// `ok`, or the error's code.
pub async fn outcome(call: Call) -> String {
    call.send().await.json()["error"]["code"].as_str().unwrap_or("ok").to_owned()
}

#[tokio::test]
async fn spent_money_is_refused_for_good_after_a_warning() {
    let main = charging_provider(10, 40).await;
    let gateway = limited(&main, "budget: 1/month").start().await;
    for streamed in [false, true] {
        assert!(
            !capped(&gateway, 40)
                .streamed_if(streamed)
                .send()
                .await
                .assert_answered()
                .headers
                .contains_key("x-tokenweir-budget-warning")
        );
    }
    let refused = capped(&gateway, 21).send().await;
    assert_eq!((refused.status, refused.header("x-should-retry")), (429, "false"));
    assert!(!refused.headers.contains_key("retry-after"));
    assert_fields(&refused.json()["error"], json!({"type": "insufficient_quota", "code": "insufficient_quota"}));
    assert_contains(&refused.text(), "has $0.2 left");
    assert_eq!(outcome(capped(&gateway, 11).with(json!({"n": 2}))).await, "insufficient_quota");
    assert_eq!(gateway.metric("tokenweir_budget_spent_usd", &[("tenant", "shop"), ("per", "month")]).await, Some(0.8));

    assert_eq!(capped(&gateway, 20).send().await.header("x-tokenweir-budget-warning"), "80% of $1/month");
    assert_eq!(gateway.stderr().matches("the budget of $1/month for the tenant `shop` is 80% spent").count(), 1);
    assert_eq!(main.requests().len(), 3);
}

#[tokio::test]
async fn reservations_in_the_way_bring_a_wait_and_then_an_ordinary_refusal() {
    for (max_wait, waits) in [("0s", false), ("20s", true)] {
        let (main, gate) = holding_provider().await;
        let gateway = limited(&main, &format!("budget: 1/month, max_wait: {max_wait}")).start().await;
        let first = capped(&gateway, 60).spawn();
        eventually("the first call", async || main.requests().pop()).await;
        let second = capped(&gateway, 60).spawn();
        if waits {
            gateway.until_metric("tokenweir_in_flight", &[], 2.0).await;
            assert_eq!(main.requests().len(), 1);
            gate.open();
            second.await.unwrap().assert_answered();
        } else {
            let refused = second.await.unwrap();
            assert_eq!((refused.status, refused.header("retry-after")), (429, "1"));
            assert_fields(&refused.json()["error"], json!({"type": "rate_limit_error", "code": "budget_reserved"}));
            gate.open();
        }
        first.await.unwrap().assert_answered();
    }
}

#[tokio::test]
async fn five_hundred_capped_calls_at_once_do_not_overshoot() {
    let main = provider(|request| {
        let reply = Answer::to(request).usage(1, 5 + request.sequence % 6).reply();
        reply.before_header(Step::Pause(std::time::Duration::from_millis(30)))
    })
    .await;
    let setup = Setup::standard(&main).top("prices: { chat: { input: 1000, output: 10000 } }");
    let gateway = setup.tenant("limits: { budget: 10/month, max_wait: 20s }").start().await;
    let outcomes = join_all((0..500).map(|_| outcome(capped(&gateway, 10)))).await;
    assert!(outcomes.iter().all(|outcome| outcome == "ok" || outcome == "insufficient_quota"), "{outcomes:?}");

    let mills: u64 = main.requests().iter().map(|request| 1 + 10 * (5 + request.sequence % 6)).sum();
    println!("spent {mills} of 10000");
    assert!((9800..=10_000).contains(&mills), "{mills}");
    assert_eq!(own_usage(&gateway, "").await["total"]["cost_usd"].as_f64(), Some(mills as f64 / 1000.0));
}

#[tokio::test]
async fn a_call_with_no_cap_runs_alone_on_the_last_of_the_money() {
    let (main, gate) = holding_provider().await;
    let gateway = limited(&main, "budget: 0.08/month, max_wait: 0s").start().await;
    let first = gateway.chat().spawn();
    eventually("the first call", async || main.requests().pop()).await;
    assert_eq!(outcome(gateway.chat()).await, "budget_reserved");
    gate.open();
    first.await.unwrap().assert_answered();
    assert_eq!([outcome(gateway.chat()).await, outcome(gateway.chat()).await], ["ok", "insufficient_quota"]);
}

#[tokio::test]
async fn a_key_is_bound_by_its_own_budget_and_its_tenants() {
    let main = charging_provider(1, 30).await;
    let team = "team: { keys: [{ name: ana, key: ana-key, budget: 0.5/month }, { name: ana, key: ana-next }, bo-key],
      limits: { budget: [{ limit: 1/month, zone: Asia/Shanghai }, 5/day] } }";
    let gateway = Setup::standard(&main).top(PRICES).other_tenant(team).start().await;
    for (key, expected) in [
        ("ana-key", "ok"),
        ("ana-key", "insufficient_quota"),
        ("ana-next", "insufficient_quota"),
        ("bo-key", "ok"),
        ("bo-key", "ok"),
        ("bo-key", "insufficient_quota"),
        (SHOP_KEY, "ok"),
    ] {
        assert_eq!(outcome(capped(&gateway, 30).key(key)).await, expected, "{key}");
    }
    let budgets = &gateway.get("/v1/usage").key("bo-key").send().await.json()["budgets"];
    assert!(budgets[0]["resets_at"].as_str().unwrap().ends_with("T16:00:00Z"), "{budgets}");
    assert_fields(&budgets[2], json!({"key": "ana", "limit_usd": 0.5, "spent_usd": 0.3}));
}

#[tokio::test]
async fn each_attempt_reserves_at_its_own_targets_price() {
    let (main, backup) = (provider(|_| Reply::json(503, "{}")).await, charging_provider(1, 1).await);
    let prices = "prices: { main/chat: { input: 0, output: 100 }, backup/chat: { input: 0, output: 10000 } }";
    let gateway = Setup::with_backup(&main, &backup).top(prices).tenant("limits: { budget: 1/month }").start().await;
    assert_eq!(capped(&gateway, 101).send().await.status, 503);
    assert!(backup.requests().is_empty());
    assert_eq!(gateway.log_of(capped(&gateway, 100).send().await.assert_answered()).await["cost_usd"], 0.01);
}

#[tokio::test]
async fn a_lost_hedge_is_paid_for() {
    let (main, backup) = (provider(|_| Reply::stream().stall()).await, charging_provider(100, 5).await);
    let setup = Setup::with_backup(&main, &backup).route("hedge_after: 200ms").tenant("limits: { budget: 1/month }");
    let gateway = setup.top("prices: { chat: { input: 1000, output: 0 } }").start().await;
    let line = gateway.log_of(gateway.chat().streamed().send().await.assert_answered()).await;
    let usage = own_usage(&gateway, "by=provider").await;
    assert_fields(
        &usage["rows"][0],
        json!({"provider": "backup", "requests": 1, "cost_usd": 0.1, "estimated_attempts": 0}),
    );
    assert_fields(
        &usage["rows"][1],
        json!({"provider": "main", "requests": 0, "attempts": 1, "estimated_attempts": 1}),
    );
    assert!(line["cost_usd"].as_f64().unwrap() > 0.1);
    assert_eq!(usage["budgets"][0]["spent_usd"], line["cost_usd"]);
}

#[tokio::test]
async fn what_has_no_price_or_no_meter_is_refused_under_a_budget() {
    let main =
        provider(
            |request| {
                if request.path.contains("completions") { openai::answer(request) } else { Reply::json(200, "{}") }
            },
        )
        .await;
    let setup = Setup::standard(&main).top("prices: { chat: { input: 1, output: 1 }, embedder: { input: 1 } }");
    let setup = setup.tenant("limits: { budget: 1/month }").other_tenant("free: { keys: [free-key] }");
    let gateway = setup.first_route(r#"{ paths: ["/v1/*"], targets: [{ provider: main }] }"#).start().await;
    for (call, expected) in [
        (gateway.chat().model("unknown"), "model_not_priced"),
        (gateway.chat().model("embedder"), "model_not_priced"),
        (gateway.call(Responses).with(json!({"background": true})), "not_metered"),
        (gateway.post("/v1/batches", "{}"), "not_metered"),
        (gateway.post("/v1/audio/speech", "{}"), "not_metered"),
        (gateway.get("/v1/realtime").header("connection", "upgrade").header("upgrade", "websocket"), "not_metered"),
    ] {
        assert_eq!(outcome(call).await, expected);
    }
    assert!(main.requests().is_empty());
    for call in [
        gateway.call(Embeddings).model("embedder"),
        gateway.post("/v1/files", "{}"),
        gateway.post("/v1/batches", "{}").key("free-key"),
        gateway.chat().model("unknown").key("free-key"),
    ] {
        assert_eq!(outcome(call).await, "ok");
    }
}

#[tokio::test]
async fn one_request_is_capped_by_refusal_or_by_a_cheaper_route() {
    let main = sound_provider().await;
    let long = "word ".repeat(500);
    let gateway = limited(&main, "max_output_tokens: 100, max_prompt_tokens: 200").start().await;
    assert_eq!(outcome(capped(&gateway, 101)).await, "max_output_tokens_exceeded");
    assert_eq!(outcome(gateway.chat().saying(long.clone())).await, "max_prompt_tokens_exceeded");
    assert_eq!(outcome(capped(&gateway, 100)).await, "ok");
    assert_eq!(outcome(gateway.chat().with(json!({"n": 2}))).await, "ok");
    assert_eq!(last_request(&main).json()["max_completion_tokens"], 50);

    let limits = "max_output_tokens: { limit: 100, route: mini }, max_prompt_tokens: { limit: 200, route: mini }";
    let gateway = limited(&main, limits).first_route(MINI).start().await;
    for (call, model) in
        [(capped(&gateway, 100), "chat"), (capped(&gateway, 101), "mini"), (gateway.chat().saying(long), "mini")]
    {
        call.send().await.assert_answered();
        assert_eq!(last_request(&main).json()["model"], model);
    }
}

#[tokio::test]
async fn a_tenant_drops_to_its_cheaper_route_but_its_embeddings_do_not() {
    let main = charging_provider(1, 30).await;
    let gateway =
        limited(&main, "budget: 1/month, downgrade: { at: 60%, route: mini }").first_route(MINI).start().await;
    for (call, model) in [
        (gateway.chat(), "chat"),
        (gateway.chat(), "chat"),
        (gateway.chat(), "mini"),
        (gateway.call(Embeddings), "chat"),
    ] {
        assert_eq!(gateway.log_of(call.send().await.assert_answered()).await["model"], model);
    }
}

#[tokio::test]
async fn a_budget_that_is_not_enforced_only_logs() {
    let main = charging_provider(1, 30).await;
    let gateway = limited(&main, "budget: 0.1/month, enforce: false").start().await;
    let line = gateway.log_of(capped(&gateway, 30).send().await.assert_answered()).await;
    assert_fields(&line, json!({"would_refuse": "budget_exceeded", "cost_usd": 0.3}));
}

#[tokio::test]
async fn check_finds_what_would_keep_a_budget_from_holding() {
    let main = sound_provider().await;
    let with = |limits| limited(&main, limits);
    for (setup, problem) in [
        (with("budget: 1/day").target("model: large"), "`large` has no price at `main`"),
        (Setup::standard(&main).tenant("limits: { budget: 1/day }"), "no model has a price"),
        (with("budget: 1/week"), "per hour, day or month"),
        (with("budget: [1/day, 2/day]"), "two budgets per day"),
        (with("budget: { limit: 1/day, zone: Asia/Atlantis }"), "no time zone `Asia/Atlantis`"),
        (with("budget: 1/day").top("ledger: off"), "Remove `ledger: off`"),
        (with("budget: 1/day, downgrade: { at: 50%, route: mimi }").first_route(MINI), "Did you mean `mini`?"),
        (with("").other_tenant("team: { keys: [{ key: team-key, budget: 1/day }] }"), "Add `name`"),
    ] {
        let checked = setup.run("check", &[]).await;
        assert!(!checked.succeeded);
        assert_contains(&checked.output, problem);
    }
    let out_of_reach = "{ model: large, when: { tenant: free }, targets: [{ provider: main }] }";
    let setup = with("budget: 1/day").other_tenant("free: { keys: [free-key] }").first_route(out_of_reach);
    assert!(setup.run("check", &[]).await.succeeded);
}

#[tokio::test]
async fn explain_shows_budgets_and_follows_caps() {
    let main = sound_provider().await;
    let limits = "budget: 5/day, downgrade: { at: 90%, route: mini }, max_output_tokens: { limit: 50, route: mini }, max_prompt_tokens: 10";
    let setup = limited(&main, limits)
        .first_route(MINI)
        .file("large.json", json!({"model": "chat", "max_tokens": 60}).to_string())
        .file("long.json", json!({"model": "chat", "messages": ["word ".repeat(20)]}).to_string());
    for (arguments, expected) in [
        (["--model", "chat"], &["budget: $5/day (UTC)", "to mini at 90%", "$0.5 of a budget at main as chat"][..]),
        (["--body", "large.json"], &["route: mini", "$0.006 of a budget at main as mini"]),
        (["--body", "long.json"], &["would get 400", "Shorten it"]),
    ] {
        let explained = setup.run("explain", &arguments).await.output;
        expected.iter().for_each(|part| assert_contains(&explained, part));
    }
}
