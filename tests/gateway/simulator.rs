//! The simulator itself, with no gateway: every other test leans on it.

use http::{Method, Version};
use tokenweir::simulator::flaky;

use crate::support::*;

fn direct(client: &reqwest::Client, provider: &Simulator, endpoint: Endpoint) -> Call {
    let url = provider.url().replace("/v1", endpoint.path());
    Call::new(client, Method::POST, url).body(endpoint.body().to_string())
}

#[tokio::test]
async fn answers_every_endpoint_over_every_protocol() {
    let pki = Pki::new();
    for (provider, client, version) in [
        (sound_provider().await, client(), Version::HTTP_11),
        (sound_provider().await, client().http2_prior_knowledge(), Version::HTTP_2),
        (pki.provider().await, pki.client().http1_only(), Version::HTTP_11),
        (pki.provider().await, pki.client(), Version::HTTP_2),
    ] {
        let client = client.build().unwrap();
        for (endpoint, streamed) in Endpoint::modes() {
            let response = direct(&client, &provider, endpoint).streamed_if(streamed).send().await;
            assert_eq!(response.assert_answered().version, version);
        }
    }
}

#[tokio::test]
async fn splits_a_text_over_the_chosen_number_of_events() {
    let provider = provider(|request| Answer::to(request).text("ab你好cdefgh").events(5).reply()).await;
    let response = direct(&client().build().unwrap(), &provider, Responses).streamed().send().await;
    response.assert_says("ab你好cdefgh");
    assert_eq!(response.text().matches("event: response.output_text.delta").count(), 5);
}

#[tokio::test]
async fn sees_its_peer_leave() {
    let provider = provider(|request| Fault::Stall.reply(request)).await;
    let call = direct(&client().build().unwrap(), &provider, Chat).spawn();
    soon("the call", provider.until_received(1)).await;
    assert_eq!(provider.open_exchanges(), 1);
    call.abort();
    soon("the exchange to close", provider.until_idle()).await;
}

#[tokio::test]
async fn delivers_what_precedes_a_cut() {
    for cut in [Reply::close, Reply::reset] {
        let provider = provider(move |_| cut(Reply::stream().send("data: 1\n\n"))).await;
        let mut response = client().build().unwrap().post(provider.url()).send().await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), "data: 1\n\n");
        assert!(response.chunk().await.is_err());
    }
}

#[tokio::test]
async fn a_flaky_provider_fails_its_share() {
    let (provider, client) = (provider(flaky(0.3, 7)).await, client().build().unwrap());
    let mut failures = 0;
    for _ in 0..400 {
        let call = client.post(provider.url() + "/chat/completions").body(Chat.body().to_string());
        let body = async { call.send().await?.text().await }.await;
        failures += usize::from(!body.is_ok_and(|body| body.contains(TEXT)));
    }
    assert!((90..150).contains(&failures), "{failures} of 400 failed");
}
