//! Requests, tokens and concurrency, across hosts.

use super::*;

#[tokio::test]
async fn hosts_share_the_requests_of_a_tenant_a_model_and_a_provider() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let gateways = pair(|| {
        limited(&main, "requests: 5/day, models: { 'big*': { requests: 1/day } }")
            .other_tenant("'实验室:{1}': { keys: [lab-key] }")
            .provider("limits: { requests: 8/day }")
            .top(&on(&redis, ""))
    })
    .await;
    assert_eq!(answered(in_turn(&gateways, 2).map(|call| call.model("big-1"))).await, 1);
    assert_eq!(answered(in_turn(&gateways, 4)).await, 4, "the refusal for the model took nothing from the tenant");
    let refused = gateways[0].chat().send().await;
    assert_contains(&refused.assert_error(429), "5/day for the tenant `shop`");
    assert!(refused.header("retry-after").parse::<u64>().unwrap() > 3600);
    assert_eq!(answered(in_turn(&gateways, 6).map(|call| call.key("lab-key"))).await, 3);
    assert_eq!(main.received(), 8);
}

#[tokio::test]
async fn tokens_are_reserved_across_hosts_and_replaced_by_what_was_used() {
    let ((main, gate), redis) = (holding_provider().await, Redis::start().await);
    let [one, two] = pair(|| limited(&main, "tokens: 100/day").top(&on(&redis, ""))).await;
    let first = capped(&one, 60).spawn();
    until_received(&main, 1).await;
    capped(&two, 60).send().await.assert_error(429);
    gate.open();
    first.await.unwrap().assert_answered();
    until_tokens_left(&two, 90, 85).await;
    capped(&two, 60).send().await.assert_answered();
}

#[tokio::test]
async fn a_call_waits_for_a_slot_that_another_host_holds_and_keeps_no_other_tenant_waiting() {
    let ((main, gate), redis) = (holding_provider().await, Redis::start().await);
    let [one, two] = pair(|| {
        Setup::standard(&main)
            .tenant("limits: { concurrency: 1, max_wait: 25s }")
            .other_tenant("lab: { keys: [lab-key], limits: { max_wait: 25s } }")
            .provider("concurrency: 2")
            .top(&on(&redis, ""))
    })
    .await;
    let first = one.chat().spawn();
    until_received(&main, 1).await;
    let second = two.chat().spawn();
    two.until_metric("tokenweir_in_flight", &[], 1.0).await;
    two.chat().key("lab-key").send().await.assert_answered();
    assert_eq!(main.received(), 2);
    gate.open();
    first.await.unwrap().assert_answered();
    second.await.unwrap().assert_answered();
}

#[tokio::test]
async fn a_provider_that_another_host_fills_is_passed_over_and_the_tenant_pays_once() {
    let ((main, gate), backup, redis) = (holding_provider().await, sound_provider().await, Redis::start().await);
    let [one, two] = pair(|| {
        let setup = Setup::with_backup(&main, &backup).provider("concurrency: 1");
        setup.tenant("limits: { requests: 3/day }").top(&on(&redis, ""))
    })
    .await;
    let first = one.chat().spawn();
    until_received(&main, 1).await;
    assert_eq!(two.chat().send().await.assert_answered().provider(), "backup");
    gate.open();
    first.await.unwrap();
    assert_eq!(answered(in_turn(&[one, two], 2)).await, 1);
}

#[tokio::test]
async fn a_failover_takes_the_tenants_request_and_slot_once() {
    let (main, backup, redis) = (ClosedPort::new(), sound_provider().await, Redis::start().await);
    let setup = || Setup::with_backup(&main, &backup).tenant("limits: { requests: 3/day, concurrency: 1 }");
    let gateways = pair(|| setup().top(&on(&redis, ""))).await;
    assert_eq!(answered(in_turn(&gateways, 4)).await, 3);
}

#[tokio::test]
async fn a_client_that_leaves_gives_its_slot_back() {
    let ((main, _gate), redis) = (holding_provider().await, Redis::start().await);
    let [one, two] = pair(|| limited(&main, "concurrency: 1").top(&on(&redis, ""))).await;
    let first = one.chat().spawn();
    until_received(&main, 1).await;
    two.chat().send().await.assert_error(429);
    first.abort();
    until_answered(two.chat()).await;
}

#[tokio::test]
async fn a_lease_lasts_as_long_as_its_host_and_no_longer() {
    let ((main, _gate), redis) = (holding_provider().await, Redis::start().await);
    let [one, two] = pair(|| limited(&main, "concurrency: 1, tokens: 100/day").top(&on(&redis, "lease: 2s"))).await;
    let first = capped(&one, 60).streamed().spawn();
    until_received(&main, 1).await;
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    capped(&two, 1).send().await.assert_error(429);
    drop(one);
    first.abort();
    until_answered(capped(&two, 80)).await;
    two.until_metric("tokenweir_fleet_hosts", &[], 1.0).await;
}

#[tokio::test]
async fn a_limit_that_is_not_enforced_is_only_logged() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let [one, two] = pair(|| limited(&main, "requests: 1/day, enforce: false").top(&on(&redis, ""))).await;
    assert_eq!(one.log_of(one.chat().send().await.assert_answered()).await["would_refuse"], Value::Null);
    assert_eq!(two.log_of(two.chat().send().await.assert_answered()).await["would_refuse"], "rate_limit_exceeded");
}

#[tokio::test]
async fn requests_that_are_passed_through_count_too() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let route = "{ paths: [/v1/audio*], targets: [{ provider: main }] }";
    let [one, two] = pair(|| limited(&main, "requests: 1/day").first_route(route).top(&on(&redis, ""))).await;
    one.post("/v1/audio/speech", "{}").send().await;
    two.post("/v1/audio/speech", "{}").send().await.assert_error(429);
    assert_eq!(main.received(), 1);
}

#[tokio::test]
async fn fleets_with_different_prefixes_share_nothing() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    for prefix in ["prefix: test", "prefix: live"] {
        let gateway = limited(&main, "requests: 1/day").top(&on(&redis, prefix)).start().await;
        gateway.chat().send().await.assert_answered();
    }
}

#[tokio::test]
async fn an_attempt_makes_one_round_trip_before_the_provider_and_one_after() {
    let ((main, gate), redis) = (holding_provider().await, Redis::start().await);
    let all = "requests: 100/day, tokens: 100000/day, concurrency: 9";
    let setup = limited(&main, &format!("{all}, models: {{ chat: {{ {all} }} }}"));
    let gateway = setup.provider(&format!("limits: {{ {all} }}")).top(&on(&redis, "")).start().await;
    gateway.until_metric("tokenweir_redis_up", &[], 1.0).await;

    // Every exchange runs one script. Besides the calls' own, there is at most one a second.
    let count = async |calls: Vec<Call>, until_held: bool| {
        let (start, before) = (std::time::Instant::now(), redis.calls_of("evalsha").await);
        for call in calls {
            let call = call.spawn();
            match until_held {
                true => until_received(&main, 1).await,
                false => assert_eq!(call.await.unwrap().status, 200),
            }
        }
        (redis.calls_of("evalsha").await - before, start.elapsed().as_secs() + 1)
    };
    let (trips, beats) = count(vec![gateway.chat()], true).await;
    println!("round trips before the provider: {trips}");
    assert!((1..=1 + beats).contains(&trips), "{trips}");
    gate.open();
    let (trips, beats) = count(vec![gateway.chat(); 50], false).await;
    println!("round trips for 50 calls, one after another: {trips}");
    assert!((50..=2 * 50 + 1 + beats).contains(&trips), "{trips}");
}

#[tokio::test]
async fn an_end_user_has_one_limit_on_all_hosts_and_redis_never_sees_the_name() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let gateways = pair(|| limited(&main, "end_users: { requests: 3/day }").top(&on(&redis, ""))).await;
    for user in ["ada@example.com", "小明"] {
        assert_eq!(answered(in_turn(&gateways, 6).map(|call| call.with(json!({"user": user})))).await, 3);
    }
    assert_lacks(&redis.ask::<Vec<String>>("KEYS *").await.concat(), "example");
}

#[tokio::test]
async fn the_part_of_a_window_that_is_kept_for_urgent_calls_is_kept_across_hosts() {
    let ((main, _gate), redis) = (holding_provider().await, Redis::start().await);
    let setup = || {
        limited(&main, "requests: 9/day")
            .provider("concurrency: 2")
            .other_tenant("lab: { keys: [lab-key], priority: 1 }")
    };
    let [one, two] = pair(|| setup().top(&on(&redis, ""))).await;
    let first = one.chat().spawn();
    until_received(&main, 1).await;
    two.chat().send().await.assert_error(429);
    two.chat().key("lab-key").send().await.assert_answered();
    first.abort();
}

#[tokio::test]
async fn a_hedge_reserves_the_tenants_tokens_again() {
    let ((main, _gate), backup) = (holding_provider().await, charging_provider(10, 5).await);
    let redis = Redis::start().await;
    let setup = || {
        Setup::with_backup(&main, &backup)
            .route("hedge_after: 50ms")
            .tenant("limits: { tokens: 1000/day, concurrency: 1, max_wait: 0s }")
    };
    let [one, two] = pair(|| setup().top(&on(&redis, ""))).await;
    let answer = capped(&one, 20).streamed().send().await;
    assert_eq!(answer.assert_answered().provider(), "backup");
    let line = one.log_of(&answer).await;
    until_tokens_left(
        &two,
        990,
        1000 - line["input_tokens"].as_u64().unwrap() - line["output_tokens"].as_u64().unwrap(),
    )
    .await;
}

#[tokio::test]
async fn an_absurd_output_cap_does_not_shut_other_tenants_out_of_a_provider() {
    let ((main, gate), redis) = (holding_provider().await, Redis::start().await);
    let setup = limited(&main, "tokens: 100/day").provider("limits: { tokens: 1000/s }");
    let gateway = setup.other_tenant("lab: { keys: [lab-key] }").top(&on(&redis, "")).start().await;
    gateway.until_metric("tokenweir_redis_up", &[], 1.0).await;
    let absurd = capped(&gateway, 1_000_000_000).spawn();
    until_received(&main, 1).await;
    let other = capped(&gateway, 10).key("lab-key").spawn();
    until_received(&main, 2).await;
    gate.open();
    absurd.await.unwrap().assert_answered();
    other.await.unwrap().assert_answered();
}
