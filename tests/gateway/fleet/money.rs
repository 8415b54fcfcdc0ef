//! Budgets and the bill, across hosts and across the loss of Redis.

use tempfile::TempDir;

use super::*;

/// Each call costs a dollar, and reserves a dollar.
const PRICES: &str = "prices: { chat: { input: 0, output: 100000 } }";

fn budgeted(main: &Simulator, redis: &Redis, limits: &str) -> Setup {
    limited(main, limits).top(PRICES).top(ADMIN).top(&on(redis, ""))
}

fn dollars(gateways: &[Gateway], count: usize) -> impl Iterator<Item = Call> {
    gateways.iter().cycle().take(count).map(|gateway| capped(gateway, 10))
}

async fn until_spent(gateway: &Gateway, dollars: f64) {
    eventually(&format!("${dollars} to be spent"), async || {
        let shown = gateway.get("/v1/usage").send().await;
        (shown.status == 200 && shown.json()["budgets"][0]["spent_usd"].as_f64() == Some(dollars)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_budget_warns_and_runs_out_by_what_all_hosts_have_spent() {
    let (main, redis) = (charging_provider(1, 10).await, Redis::start().await);
    let gateways = pair(|| budgeted(&main, &redis, "budget: 5/month")).await;
    assert_eq!(answered(dollars(&gateways[..1], 4)).await, 4);
    until_spent(&gateways[1], 4.0).await;
    let last = capped(&gateways[1], 10).send().await;
    assert_eq!(last.assert_answered().header("x-tokenweir-budget-warning"), "80% of $5/month");
    until_spent(&gateways[0], 5.0).await;
    for call in dollars(&gateways, 2) {
        let refused = call.send().await;
        assert_eq!(refused.json()["error"]["code"], "insufficient_quota");
        assert_eq!(refused.header("x-should-retry"), "false");
    }
}

#[tokio::test]
async fn a_call_waits_for_money_that_another_host_has_only_reserved() {
    let ((main, gate), redis) = (holding_provider().await, Redis::start().await);
    let setup = || Setup::standard(&main).tenant("limits: { budget: 3/month, max_wait: 25s }").top(PRICES);
    let [one, two] = pair(|| setup().top(&on(&redis, ""))).await;
    let first = capped(&one, 20).spawn();
    until_received(&main, 1).await;
    let second = capped(&two, 20).spawn();
    two.until_metric("tokenweir_in_flight", &[], 1.0).await;
    assert_eq!(main.received(), 1);
    gate.open();
    first.await.unwrap().assert_answered();
    second.await.unwrap().assert_answered();
}

#[tokio::test]
async fn an_empty_redis_is_refilled_from_the_ledgers_with_nothing_counted_twice() {
    let (main, redis, state) = (charging_provider(1, 10).await, Redis::start().await, TempDir::new().unwrap());
    let lasting = |redis: &Redis| {
        budgeted(&main, redis, "budget: 10/month").top(&format!("state_dir: {}", state.path().display()))
    };
    let gateways = [budgeted(&main, &redis, "budget: 10/month").start().await, lasting(&redis).start().await];
    until_sharing(&gateways).await;
    assert_eq!(answered(dollars(&gateways, 4)).await, 4);
    for gateway in &gateways {
        until_bill(gateway, 4).await;
        until_spent(gateway, 4.0).await;
    }

    let redis = redis.killed().await;
    until_alone(&gateways).await;
    gateways[0].get("/v1/usage").send().await.assert_error(503);
    assert_eq!(answered(dollars(&gateways[..1], 5)).await, 3, "half of what was left");
    // The second host comes back as a new process, which knows only what its ledger holds.
    let [one, two] = gateways;
    drop(two);
    let redis = redis.started().await;
    let gateways = [one, lasting(&redis).start().await];
    until_sharing(&gateways).await;
    for gateway in &gateways {
        assert_eq!(until_bill(gateway, 7).await["cost_usd"].as_f64(), Some(7.0));
        until_spent(gateway, 7.0).await;
    }

    // Joining a Redis that has kept everything adds nothing.
    redis.ask::<()>("CLIENT KILL TYPE normal").await;
    gateways[0].until_metric("tokenweir_redis_outages_total", &[], 2.0).await;
    gateways[1].until_metric("tokenweir_redis_outages_total", &[], 1.0).await;
    until_sharing(&gateways).await;
    assert_eq!(answered(dollars(&gateways, 6)).await, 3);
    until_bill(&gateways[0], 10).await;
    until_bill(&gateways[1], 10).await;
    let printed = lasting(&redis).run("usage", &["--format", "json"]).await;
    assert_eq!(serde_json::from_str::<Value>(&printed.output).unwrap()["rows"][0]["cost_usd"].as_f64(), Some(10.0));
}

#[tokio::test]
async fn a_tenant_sees_its_own_usage_on_all_hosts_and_nobody_elses() {
    let (main, redis) = (charging_provider(1, 10).await, Redis::start().await);
    let [one, two] = pair(|| budgeted(&main, &redis, "budget: 5/month").other_tenant("lab: { keys: [lab-key] }")).await;
    one.chat().key("lab-key").send().await.assert_answered();
    capped(&one, 10).send().await.assert_answered();
    until_bill(&two, 2).await;
    let own = two.get("/v1/usage?by=tenant,hour").key("lab-key").send().await.json();
    assert_eq!(own["rows"].as_array().unwrap().len(), 1);
    assert_fields(&own["rows"][0], json!({"tenant": "lab", "output_tokens": 10}));
}

#[tokio::test]
async fn money_that_another_host_has_spent_is_refused_for_good_though_the_provider_is_full() {
    let (main, redis) = (charging_provider(1, 10).await, Redis::start().await);
    let setup = || budgeted(&main, &redis, "budget: 1/month").other_tenant("lab: { keys: [lab-key] }");
    let [one, two] = pair(|| setup().provider("limits: { requests: 2/day }")).await;
    capped(&one, 10).send().await.assert_answered();
    until_spent(&two, 1.0).await;
    // The second of these is refused by the fleet, and uses up the host's own requests.
    assert_eq!(answered([two.chat().key("lab-key"), two.chat().key("lab-key")]).await, 1);
    assert_eq!(capped(&two, 10).send().await.json()["error"]["code"], "insufficient_quota");
}

#[tokio::test]
async fn a_fallback_that_is_too_dear_does_not_hide_that_money_is_only_reserved() {
    let (gate, redis) = (Gate::new(), Redis::start().await);
    let held = gate.clone();
    let main = provider(move |request| match Answer::to(request).usage(1, 10).reply() {
        reply if request.json()["max_tokens"] == 20 => reply.before_header(Step::Wait(held.clone())),
        reply => reply,
    });
    let main = main.await;
    let prices = "prices: { chat: { input: 0, output: 100000 }, dear: { input: 0, output: 200000 } }";
    let setup = || limited(&main, "budget: 3/month").route("fallback: [{ provider: main, model: dear }]").top(prices);
    let [one, two] = pair(|| setup().top(&on(&redis, ""))).await;
    capped(&one, 10).send().await.assert_answered();
    let running = capped(&one, 20).spawn();
    until_received(&main, 2).await;
    assert_eq!(capped(&two, 15).send().await.json()["error"]["code"], "budget_reserved");
    gate.open();
    running.await.unwrap().assert_answered();
}
