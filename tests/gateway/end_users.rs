//! Limits for each end user of a tenant.

use crate::support::*;

async fn limited(main: &Simulator, limits: &str) -> Gateway {
    let setup = Setup::standard(main).tenant(&format!("limits: {{ {limits} }}"));
    setup.other_tenant(&format!("lab: {{ keys: [lab-key], limits: {{ {limits} }} }}")).start().await
}

fn by(gateway: &Gateway, user: &str) -> Call {
    gateway.chat().header("x-tokenweir-user", user).with(json!({"max_tokens": 60}))
}

#[tokio::test]
async fn each_end_user_of_each_tenant_has_limits_of_their_own() {
    for limit in ["requests: 1/day", "tokens: 100/day", "concurrency: 1"] {
        let (main, _never_opened) = holding_provider().await;
        let gateway = limited(&main, &format!("end_users: {{ {limit} }}")).await;
        let _held = by(&gateway, "ana").spawn();
        soon("the first call", main.until_received(1)).await;
        let refused = by(&gateway, "ana").send().await;
        assert_contains(&refused.assert_error(429), "end user");
        assert_eq!(gateway.log_of(&refused).await["end_user"], "ana");
        for call in [by(&gateway, "bo"), by(&gateway, "ana").key("lab-key"), gateway.chat(), gateway.chat()] {
            call.send().await.assert_answered();
        }
    }
}

#[tokio::test]
async fn the_body_may_name_the_end_user_and_reaches_the_provider_unchanged() {
    let main = sound_provider().await;
    let gateway = limited(&main, "end_users: { requests: 1/day }").await;
    gateway.chat().with(json!({"user": "小安"})).send().await.assert_answered();
    assert_eq!(last_request(&main).json()["user"], "小安");
    for fields in [json!({"safety_identifier": "小安", "user": "bo"}), json!({"metadata": {"user_id": "小安"}})] {
        gateway.chat().with(fields).send().await.assert_error(429);
    }
    by(&gateway, "ana").with(json!({"user": "小安"})).send().await.assert_answered();
    gateway.chat().with(json!({"user": "x".repeat(600)})).send().await.assert_error(400);
}

#[tokio::test]
async fn what_an_end_user_is_refused_costs_the_tenant_nothing() {
    let main = sound_provider().await;
    let gateway = limited(&main, "requests: 2/day, end_users: { requests: 1/day }").await;
    for (user, status) in [("ana", 200), ("ana", 429), ("ana", 429), ("bo", 200), ("cy", 429)] {
        assert_eq!(by(&gateway, user).send().await.status, status, "{user}");
    }
}

#[tokio::test]
async fn an_end_user_can_be_required_and_gives_back_their_slot() {
    let main = sound_provider().await;
    let gateway = limited(&main, "concurrency: 1, max_wait: 0s, end_users: { concurrency: 1, required: true }").await;
    assert_contains(&gateway.chat().send().await.assert_error(400), "x-tokenweir-user");
    for call in [by(&gateway, "ana"), gateway.chat().with(json!({"user": "ana"})), by(&gateway, "ana")] {
        call.send().await.assert_answered();
    }
}
