//! Passwords, TLS, Sentinel and Cluster.

use super::*;

const PASSWORD: &str = "s3cret/with#marks";

async fn assert_shared(main: &Simulator, setup: impl Fn(Setup) -> Setup) -> [Gateway; 2] {
    let gateways = pair(|| setup(limited(main, "requests: 3/day").provider("concurrency: 9"))).await;
    assert_eq!(answered(in_turn(&gateways, 6)).await, 3);
    gateways
}

#[tokio::test]
async fn tls_with_a_private_authority_a_client_certificate_and_a_password() {
    let (main, pki) = (sound_provider().await, Pki::new());
    let settings = format!(
        "tls-port SECOND_PORT\ntls-cert-file cert\ntls-key-file key\ntls-ca-cert-file ca\nrequirepass {PASSWORD}"
    );
    let redis = Redis::stopped(&settings).file("cert", &pki.certificate).file("key", &pki.key).file("ca", &pki.ca);
    let redis = redis.started().await;
    let trusting = |setup: Setup, ca: &str| {
        let files = setup.file("cert", &pki.certificate).file("key", &pki.key).file("ca", ca);
        files.file("password", format!("{PASSWORD}\r\n")).top(&format!(
            "redis: {{ url: 'rediss://127.0.0.1:{}', ca: ca, cert: cert, key: key, password: {{ file: password }}, timeout: 10s }}",
            redis.second_port
        ))
    };
    assert_shared(&main, |setup| trusting(setup, &pki.ca)).await;

    let wary = trusting(Setup::standard(&main), &Pki::new().ca).start().await;
    eventually("a complaint", async || wary.stderr().contains("certificate").then_some(())).await;
    assert_eq!(wary.metric("tokenweir_redis_up", &[]).await, Some(0.0));
}

#[tokio::test]
async fn hosts_follow_the_sentinels_to_a_new_master() {
    let (main, master) = (sound_provider().await, Redis::stopped("repl-diskless-sync-delay 0").started().await);
    let replica = Redis::stopped(&format!("replicaof 127.0.0.1 {}", master.port)).started().await;
    replica.until_says("INFO replication", "master_link_status:up").await;
    let watch =
        format!("sentinel monitor live 127.0.0.1 {} 1\nsentinel down-after-milliseconds live 1000", master.port);
    let (sentinel, gone) = (Redis::stopped(&watch).started().await, Redis::stopped(""));
    let urls = [gone.url(), sentinel.url()];
    let settings = format!("redis: {{ sentinel: {{ urls: {urls:?}, master: live }}, timeout: 10s }}");
    let gateways = assert_shared(&main, |setup| {
        setup.other_tenant("lab: { keys: [lab-key], limits: { requests: 2/day } }").top(&settings)
    })
    .await;

    sentinel.until_says("INFO sentinel", "slaves=1").await;
    let _master = master.killed().await;
    for gateway in &gateways {
        gateway.until_metric("tokenweir_redis_outages_total", &[], 1.0).await;
    }
    replica.until_says("INFO replication", "role:master").await;
    until_sharing(&gateways).await;
    assert_eq!(answered(in_turn(&gateways, 4).map(|call| call.key("lab-key"))).await, 2);
}

pub(super) async fn cluster() -> (Vec<Redis>, String) {
    let mut nodes: Vec<Redis> = Vec::new();
    for slots in ["0 5000", "5001 11000", "11001 16383"] {
        let node = Redis::stopped("cluster-enabled yes\ncluster-port SECOND_PORT").started().await;
        node.ask::<()>(&format!("CLUSTER ADDSLOTSRANGE {slots}")).await;
        for other in &nodes {
            node.ask::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.port, other.second_port)).await;
        }
        nodes.push(node);
    }
    for node in &nodes {
        node.until_says("CLUSTER INFO", "cluster_state:ok").await;
    }
    let settings = format!("redis: {{ cluster: ['{}'], timeout: 10s }}", nodes[0].url());
    (nodes, settings)
}

#[tokio::test]
async fn a_cluster_takes_a_tenants_and_a_providers_limits_together() {
    let (main, (_nodes, settings)) = (sound_provider().await, cluster().await);
    assert_shared(&main, |setup| setup.top(&settings)).await;
}

#[tokio::test]
async fn a_wrong_password_is_reported_and_never_shown() {
    let (main, redis) = (sound_provider().await, Redis::stopped("requirepass other").started().await);
    let gateway =
        Setup::standard(&main).top(&format!("redis: redis://:hunter22@127.0.0.1:{}", redis.port)).start().await;
    eventually("a complaint", async || gateway.stderr().contains("Redis cannot be used").then_some(())).await;
    assert_contains(&gateway.stderr(), "WRONGPASS");
    assert_lacks(&gateway.stderr(), "hunter22");
}

#[tokio::test]
async fn wrong_settings_are_explained_without_their_password() {
    let main = ClosedPort::new();
    for (settings, advice) in [
        ("http://:hunter22@127.0.0.1", "not a Redis URL"),
        ("rediss://:hunter22@127.0.0.1/#insecure", "not a Redis URL"),
        ("{ url: 'redis://:hunter22@127.0.0.1', cluster: ['redis://127.0.0.1'] }", "exactly one of"),
        ("{ url: 'redis://:hunter22@127.0.0.1', ca: ca.pem }", "does not use TLS"),
        ("{ url: 'rediss://:hunter22@127.0.0.1', ca: missing.pem }", "cannot read"),
        ("{ url: 'redis://127.0.0.1', prefix: '{a}' }", "must be a name"),
        ("{ cluster: [] }", "is empty"),
    ] {
        let checked = Setup::standard(&main).top(&format!("redis: {settings}")).run("check", &[]).await;
        assert!(!checked.succeeded, "{settings}");
        assert_contains(&checked.output, advice);
        assert_lacks(&checked.output, "hunter22");
    }
}
