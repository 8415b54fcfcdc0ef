//! Cache entries, purges, keys and the owners of ids, across hosts.

use super::topologies::cluster;
use super::*;

fn cached(main: &Simulator, redis: &str) -> Setup {
    Setup::standard(main).route("cache: { match: exact }").top(ADMIN).top(redis)
}

async fn status(call: Call) -> String {
    call.send().await.assert_answered().header("x-tokenweir-cache").into()
}

async fn until_keys(redis: &[Redis], pattern: &str, count: usize) {
    eventually(&format!("{count} keys like {pattern}"), async || {
        let mut found = 0;
        for node in redis {
            found += node.ask::<Vec<String>>(&format!("KEYS {pattern}")).await.len();
        }
        (found == count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_entry_is_found_on_another_host_with_one_look_up_unless_its_tenant_keeps_it_out() {
    let (main, redis) = (sound_provider().await, [Redis::start().await]);
    let setup = || cached(&main, &on(&redis[0], "")).other_tenant("lab: { keys: [lab-key], share_cache: false }");
    let [one, two] = pair(setup).await;
    assert_eq!(status(one.chat().key("lab-key")).await, "miss");
    assert_eq!(status(one.chat().streamed()).await, "miss");
    until_keys(&redis, "tokenweir:cache:*", 1).await;

    let before = redis[0].calls_of("mget").await;
    assert_eq!([status(two.chat()).await, status(two.chat()).await], ["hit", "hit"]);
    assert_eq!(redis[0].calls_of("mget").await - before, 1);
    assert_eq!(status(one.chat().key("lab-key")).await, "hit");
    assert_eq!(status(two.chat().key("lab-key")).await, "miss");
    until_keys(&redis, "tokenweir:cache:*", 1).await;
}

#[tokio::test]
async fn a_cluster_spreads_entries_over_its_nodes_and_a_batch_finds_them_all() {
    let (main, (nodes, settings)) = (sound_provider().await, cluster().await);
    let [one, two] = pair(|| cached(&main, &settings)).await;
    let inputs = json!({"input": (0..40).map(|number| format!("text {number}")).collect::<Vec<_>>()});
    let first = one.call(Embeddings).with(inputs.clone()).send().await;
    until_keys(&nodes, "tokenweir:cache:*", 40).await;
    assert_eq!(two.call(Embeddings).with(inputs).send().await.json()["data"], first.json()["data"]);
    assert_eq!(main.received(), 1);
    until_bill(&two, 1).await;
}

#[tokio::test]
async fn a_purge_reaches_every_host_and_those_that_start_later() {
    let (main, redis) = (sound_provider().await, [Redis::start().await]);
    let setup = || cached(&main, &on(&redis[0], "")).other_tenant("lab: { keys: [lab-key] }");
    let [one, two] = pair(setup).await;
    for call in [one.chat(), one.chat().saying("Bye"), one.chat().key("lab-key")] {
        assert_eq!(status(call).await, "miss");
    }
    until_keys(&redis, "tokenweir:cache:*", 3).await;
    assert_eq!(admin(&two, Method::POST, "cache/purge").body(r#"{"tenant":"shop"}"#).send().await.status, 200);
    eventually("the purge to arrive", async || (status(one.chat()).await == "miss").then_some(())).await;
    let three = setup().start().await;
    three.until_metric("tokenweir_redis_up", &[], 1.0).await;
    assert_eq!(status(three.chat().saying("Bye")).await, "miss");
    assert_eq!(status(three.chat().key("lab-key")).await, "hit");
}

#[tokio::test]
async fn a_purge_and_a_revocation_made_during_an_outage_arrive_afterwards() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let gateways = pair(|| cached(&main, &on(&redis, ""))).await;
    let [one, two] = &gateways;
    let made = admin(one, Method::POST, "keys").body(r#"{"tenant":"shop"}"#).send().await.json();
    let with_key = two.chat().key(made["key"].as_str().unwrap());
    until_answered(with_key.clone()).await;

    let redis = redis.killed().await;
    until_alone(&gateways).await;
    assert_eq!(status(with_key.clone()).await, "hit");
    assert_eq!(admin(one, Method::DELETE, &format!("keys/{}", made["id"].as_str().unwrap())).send().await.status, 200);
    assert_eq!(admin(one, Method::POST, "cache/purge").body(r#"{"tenant":"shop"}"#).send().await.status, 200);
    let _redis = redis.started().await;
    eventually("the revocation", async || (with_key.clone().send().await.status == 401).then_some(())).await;
    eventually("the purge", async || (status(two.chat()).await == "miss").then_some(())).await;
}

#[tokio::test]
async fn an_id_works_for_its_maker_on_every_host_even_after_redis_has_lost_it() {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let [one, two] =
        pair(|| Setup::standard(&main).other_tenant("lab: { keys: [lab-key] }").top(&on(&redis, ""))).await;
    let follow_up = async || {
        let id = one.call(Responses).send().await.json()["id"].take();
        two.call(Responses).with(json!({"previous_response_id": id}))
    };
    let (first, second) = (follow_up().await, follow_up().await);
    first.clone().key("lab-key").send().await.assert_error(404);
    first.send().await.assert_answered();
    let _redis = redis.killed().await.started().await;
    until_answered(second).await;
}
