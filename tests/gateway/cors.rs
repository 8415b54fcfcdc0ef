//! Browsers are let in only from the configured origins.

use http::Method;

use crate::support::*;

const APP: &str = "https://app.example";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

fn preflight(gateway: &Gateway) -> Call {
    let call =
        gateway.request(Method::OPTIONS, Chat.path()).without_key().header("access-control-request-method", "POST");
    call.header("access-control-request-headers", "authorization,content-type,x-stainless-os")
}

#[tokio::test]
async fn a_configured_origin_passes_preflight_and_may_read_answers_and_errors() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).top("cors: { origins: [https://app.example] }").start().await;
    let response = preflight(&gateway).header("origin", APP).send().await;
    assert!([200, 204].contains(&response.status), "{response}");
    assert_eq!((response.header(ALLOW_ORIGIN), main.received()), (APP, 0));
    for header in ["authorization", "x-stainless-os"] {
        assert_contains(&response.header("access-control-allow-headers").to_lowercase(), header);
    }
    for call in [gateway.chat(), gateway.chat().streamed(), gateway.chat().without_key(), gateway.get("/v1/models")] {
        let response = call.header("origin", APP).send().await;
        assert_eq!(response.header(ALLOW_ORIGIN), APP);
        assert_contains(&response.header("vary").to_lowercase(), "origin");
    }
}

#[tokio::test]
async fn no_other_origin_is_allowed_whatever_the_provider_says() {
    let main = provider(|request| openai::answer(request).header(ALLOW_ORIGIN, "*")).await;
    for setup in [Setup::standard(&main), Setup::standard(&main).top("cors: { origins: [https://app.example] }")] {
        let gateway = setup.start().await;
        for call in [preflight(&gateway), gateway.chat()] {
            let response = call.header("origin", "https://app.example.other.example").send().await;
            assert_eq!(response.headers.get(ALLOW_ORIGIN), None);
        }
    }
}
