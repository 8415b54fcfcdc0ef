//! A Redis that is late, gone, hung or emptied.

use super::*;

#[tokio::test]
async fn gateways_that_start_before_redis_begin_to_share_unaided() {
    let (main, redis) = (sound_provider().await, Redis::stopped(""));
    let setup = || limited(&main, "requests: 6/day").top(&on(&redis, ""));
    let gateways = [setup().start().await, setup().start().await];
    assert_eq!(answered(in_turn(&gateways, 2)).await, 2);
    for gateway in &gateways {
        assert_eq!(gateway.metric("tokenweir_redis_up", &[]).await, Some(0.0));
        assert_eq!(gateway.metric("tokenweir_redis_unshared_total", &[]).await, Some(1.0));
    }
    let _redis = redis.started().await;
    until_sharing(&gateways).await;
    assert_eq!(answered(in_turn(&gateways, 8)).await, 4, "the two calls made meanwhile count");
    assert_eq!(gateways[0].metric("tokenweir_redis_outages_total", &[]).await, Some(1.0));
}

#[tokio::test]
async fn without_redis_each_host_has_its_share_and_an_empty_redis_is_told_what_was_used() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let gateways = pair(|| limited(&main, "requests: 10/day").top(&on(&redis, ""))).await;
    let redis = redis.killed().await;
    until_alone(&gateways).await;
    assert_eq!(answered(in_turn(&gateways[..1], 6)).await, 5);
    let _redis = redis.started().await;
    until_sharing(&gateways).await;
    assert_eq!(answered(in_turn(&gateways[1..], 8)).await, 5);
}

#[tokio::test]
async fn a_host_that_has_never_met_the_others_goes_by_the_configured_count() {
    let (main, redis) = (sound_provider().await, Redis::stopped(""));
    let gateway = limited(&main, "requests: 9/day").top(&on(&redis, "hosts: 3")).start().await;
    assert_eq!(answered(in_turn(&[gateway], 5)).await, 3);
}

#[tokio::test]
async fn an_outage_can_refuse_the_calls_that_have_limits() {
    let (main, redis) = (sound_provider().await, Redis::stopped(""));
    let setup = limited(&main, "requests: 9/day").other_tenant("lab: { keys: [lab-key] }");
    let gateway = setup.top(&on(&redis, "on_outage: refuse")).start().await;
    let refused = gateway.chat().send().await;
    refused.assert_error(503);
    assert_eq!(refused.json()["error"]["code"], "limits_unavailable");
    gateway.chat().key("lab-key").send().await.assert_answered();
    let _redis = redis.started().await;
    gateway.until_metric("tokenweir_redis_up", &[], 1.0).await;
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn a_hung_redis_stops_no_call_and_counts_none_twice_when_it_wakes() {
    let ((main, gate), redis) = (holding_provider().await, Redis::start().await);
    let settings = format!("redis: {{ url: '{}', timeout: 1s }}", redis.url());
    let gateways = pair(|| limited(&main, "tokens: 1000/day").top(&settings)).await;
    let first = capped(&gateways[0], 20).spawn();
    until_received(&main, 1).await;
    // The first call's settlement, or the second's reservation, is in the socket when Redis wakes.
    redis.freeze();
    gate.open();
    first.await.unwrap().assert_answered();
    capped(&gateways[1], 20).send().await.assert_answered();
    until_alone(&gateways).await;
    capped(&gateways[1], 20).send().await.assert_answered();
    redis.thaw();
    until_sharing(&gateways).await;
    until_tokens_left(&gateways[0], 960, 1000 - 3 * 15).await;
}

#[tokio::test]
async fn a_redis_that_is_flushed_learns_again_what_is_held() {
    let ((main, _gate), redis) = (holding_provider().await, Redis::start().await);
    let gateways = pair(|| limited(&main, "concurrency: 1").top(&on(&redis, ""))).await;
    let first = gateways[0].chat().spawn();
    until_received(&main, 1).await;
    redis.ask::<()>("FLUSHALL").await;
    redis.ask::<()>("SCRIPT FLUSH").await;
    for gateway in &gateways {
        gateway.until_metric("tokenweir_redis_outages_total", &[], 1.0).await;
    }
    until_sharing(&gateways).await;
    gateways[1].chat().send().await.assert_error(429);
    first.abort();
}
