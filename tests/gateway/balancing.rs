//! Strategies, feedback, and conditions on tags and complexity.

use std::collections::HashSet;

use crate::support::*;

const PRICES: &str = "prices: { dear: { input: 2, output: 8 }, cheap: { input: 1, output: 4 } }";

/// `main` as the model `dear` and `backup` as `cheap` share the model `chat`.
fn pair(main: &Simulator, backup: &Simulator, balance: &str) -> Setup {
    let targets = "[{ provider: main, model: dear }, { provider: backup, model: cheap, context_window: 1000 }]";
    let route = format!("{{ model: chat, targets: {targets}, balance: {balance} }}");
    Setup::standard(main).backup(backup).first_route(&route).top(PRICES)
}

pub async fn rate(gateway: &Gateway, answer: &Received, score: f64, key: &str) -> Received {
    let body = json!({"request_id": answer.header("x-tokenweir-request-id"), "score": score});
    gateway.post("/v1/feedback", body.to_string()).key(key).send().await
}

#[tokio::test]
async fn least_busy_passes_a_target_by_until_its_stream_has_ended() {
    let main = provider(|request| Answer::to(request).begin().send(Answer::to(request).delta("Hi")).stall()).await;
    let backup = sound_provider().await;
    let gateway = pair(&main, &backup, "least_busy").start().await;
    let mut open = gateway.chat().streamed().open().await;
    open.until_content("Hi").await;
    for _ in 0..4 {
        let answer = gateway.chat().send().await;
        assert_fields(&gateway.log_of(&answer).await, json!({"provider": "backup", "choice": "least_busy"}));
    }
    drop(open);
    eventually("a call at main", async || {
        (gateway.chat().streamed().open().await.so_far.provider() == "main").then_some(())
    })
    .await;
}

#[tokio::test]
async fn latency_leaves_a_target_that_was_slow_and_probes_it() {
    let ((main, gate), backup) = (holding_provider().await, sound_provider().await);
    let gateway = pair(&main, &backup, "{ latency: { window: 1, probe_every: 1ms } }").start().await;
    // The held call lasts as long as all of the others together.
    let held = gateway.chat().spawn();
    soon("the first call", main.until_received(1)).await;
    for _ in 0..20 {
        assert_eq!(gateway.chat().send().await.provider(), "backup");
    }
    gate.open();
    assert_fields(&gateway.log_of(&held.await.unwrap()).await, json!({"provider": "main", "choice": "unmeasured"}));
    let probed = async || {
        gateway.chat().send().await.assert_answered();
        gateway.stdout().contains(r#""choice":"probe""#).then_some(())
    };
    eventually("a probe", probed).await;
}

#[tokio::test]
async fn prefix_keeps_each_conversation_on_one_instance_in_every_dialect_and_on_every_host() {
    let mut instances = Vec::new();
    for _ in 0..4 {
        instances.push(sound_provider().await);
    }
    let urls: Vec<_> = instances.iter().map(Simulator::url).collect();
    let yaml = format!(
        "providers: {{ pool: {{ url: {urls:?}, key: pool-key }} }}\nroutes: [{{ model: chat, targets: [{{ provider: pool }}], balance: prefix }}]"
    );
    let hosts = [Setup::new(&yaml).start().await, Setup::new(&yaml).start().await];
    let (system, mut used) = ("Rules. ".repeat(2000), HashSet::new());
    for conversation in 0..16 {
        let mut messages = vec![json!({"role": "user", "content": format!("Order {conversation}?")})];
        let before: Vec<_> = instances.iter().map(Simulator::received).collect();
        for (turn, path) in ["/v1/chat/completions", "/v1/responses", "/v1/messages"].into_iter().enumerate() {
            messages.extend([
                json!({"role": "assistant", "content": "Soon."}),
                json!({"role": "user", "content": "When?"}),
            ]);
            let chat = [&[json!({"role": "system", "content": system})], &messages[..]].concat();
            let body = match turn {
                0 => json!({"model": "chat", "messages": chat}),
                1 => json!({"model": "chat", "instructions": system, "input": messages}),
                _ => json!({"model": "chat", "system": system, "messages": messages, "max_tokens": 10}),
            };
            assert_eq!(hosts[turn % 2].post(path, body.to_string()).send().await.status, 200);
        }
        let home = instances.iter().zip(before).position(|(instance, before)| instance.received() == before + 3);
        used.insert(home.expect("a conversation was split"));
    }
    assert!(used.len() > 1);
}

#[tokio::test]
async fn cost_takes_the_cheapest_target_that_is_healthy_and_fits() {
    let (main, mut backup) = (sound_provider().await, sound_provider().await);
    let setup = pair(&main, &backup, "cost");
    assert_contains(&setup.run("explain", &["--model", "chat"]).await.output, "because it is the cheapest that fits");
    let gateway = setup.start().await;
    let logged = async |call: Call| gateway.log_of(call.send().await.assert_answered()).await;
    for _ in 0..3 {
        assert_fields(&logged(gateway.chat()).await, json!({"model": "cheap", "choice": "cheapest"}));
    }
    for large in [gateway.chat().saying("word ".repeat(2000)), gateway.chat().with(json!({"max_tokens": 1000}))] {
        assert_fields(&logged(large).await, json!({"model": "dear", "choice": "cheapest", "attempts": 1}));
    }
    let _closed = ClosedPort::left_by(&mut backup).await;
    assert_fields(&logged(gateway.chat()).await, json!({"model": "dear", "choice": "next", "attempts": 2}));
}

#[tokio::test]
async fn adaptive_prefers_the_cheaper_target_until_feedback_is_against_it() {
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let gateway = pair(&main, &backup, "{ adaptive: { latency: 0 } }").start().await;
    for (cheap_score, winner) in [(None, "backup"), (Some(0.0), "main")] {
        let mut in_a_row = 0;
        let settled = async {
            while in_a_row < 30 {
                let answer = gateway.chat().send().await;
                in_a_row = if answer.provider() == winner { in_a_row + 1 } else { 0 };
                if let Some(score) = cheap_score.map(|score| if answer.provider() == "main" { 1.0 } else { score }) {
                    assert_eq!(rate(&gateway, &answer, score, SHOP_KEY).await.status, 200);
                }
            }
        };
        soon(winner, settled).await;
    }
}

#[tokio::test]
async fn only_the_tenant_that_asked_can_rate_an_answer_and_only_once() {
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let gateway = pair(&main, &backup, "adaptive").other_tenant("lab: { keys: [lab-key] }").start().await;
    let answer = gateway.chat().streamed().send().await;
    rate(&gateway, &answer, 1.0, "no-key").await.assert_error(401);
    let foreign = rate(&gateway, &answer, 1.0, "lab-key").await.assert_error(404);
    assert_contains(&rate(&gateway, &answer, 5.0, SHOP_KEY).await.assert_error(400), "from 0");
    for bad in ["", "[]", r#"{"score":1}"#, r#"{"request_id":"x","score":"1"}"#] {
        gateway.post("/v1/feedback", bad).send().await.assert_error(400);
    }
    assert_eq!(rate(&gateway, &answer, 1.0, SHOP_KEY).await.json(), json!({"accepted": true}));
    assert_eq!(rate(&gateway, &answer, 1.0, SHOP_KEY).await.assert_error(404), foreign);
    assert_eq!(main.received() + backup.received(), 1);
}

#[tokio::test]
async fn tagged_calls_get_the_strong_model_and_other_easy_ones_the_small() {
    let main = sound_provider().await;
    let setup = Setup::standard(&main)
        .first_route("{ model: chat, when: { max_complexity: 0.25 }, targets: [{ provider: main, model: small }] }")
        .first_route("{ model: chat, when: { tags: [payments, 退款] }, targets: [{ provider: main, model: strong }] }")
        .other_tenant("bank: { keys: [bank-key], tags: [Payments] }");
    let gateway = setup.start().await;
    for (call, model) in [
        (gateway.chat(), "small"),
        (gateway.chat().saying("法国的首都是哪里？").header("x-tokenweir-tags", "payment"), "small"),
        (gateway.chat().header("x-tokenweir-tags", "vip, PAYMENTS"), "strong"),
        (gateway.chat().header("x-tokenweir-tags", "退款"), "strong"),
        (gateway.chat().key("bank-key"), "strong"),
        (gateway.chat().saying("证明：当 n > 4 时，2^n > n^2。"), "chat"),
        (gateway.chat().saying("Why does `fn f(x: u8) { x[0] }` not compile?"), "chat"),
    ] {
        call.send().await.assert_answered();
        let sent = last_request(&main);
        assert_eq!((sent.json()["model"].as_str(), sent.header("x-tokenweir-tags")), (Some(model), None));
    }
}

#[tokio::test]
async fn mistakes_in_these_settings_are_named() {
    let standard = || Setup::standard(&"http://127.0.0.1:1/v1".to_owned());
    for (setup, message) in [
        (standard().route("balance: latancy"), "Did you mean `latency`?"),
        (standard().route("balance: { latency: { slow_afer: 1s } }"), "Did you mean `slow_after`?"),
        (standard().route("balance: { prefix: { max_load: 0.5 } }"), "above 1"),
        (standard().route("balance: { adaptive: { cost: -1 } }"), "from 0 to 1000"),
        (standard().route("when: { max_complexity: 30 }"), "from 0 to 1"),
        (standard().route("canary: { target: { provider: mian }, share: 5% }"), "Did you mean `main`?"),
        (standard().route("canary: { target: { provider: main }, share: 5 }"), "with the sign"),
        (standard().route("canary: { target: { provider: main }, share: 100% }"), "90% at most"),
        (
            standard()
                .provider("concurrency: 4")
                .route("canary: { target: { provider: main }, share: 5%, mirror: true }"),
            "make clients wait",
        ),
        (standard().provider("health_check: { path: health }"), "not a path"),
        (standard().provider("discover: { every: 0s }"), "too short"),
        (standard().provider("discover: on").provider("proxy: http://127.0.0.1:1"), "through a proxy"),
    ] {
        let checked = setup.run("check", &[]).await;
        assert!(!checked.succeeded, "{message}");
        assert_contains(&checked.output, message);
    }
}
