//! HTTP versions, TLS and proxies, on both sides.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Version;

use crate::support::*;

fn by_name(provider: &Simulator) -> String {
    provider.url().replace("127.0.0.1", "localhost")
}

fn trusting(pki: &Pki, main: &impl Upstream) -> Setup {
    Setup::standard(main).file("ca.pem", &pki.ca).provider("ca: ca.pem")
}

async fn assert_serves(gateway: &Gateway, version: Version) {
    for streamed in [false, true] {
        assert_eq!(gateway.chat().streamed_if(streamed).send().await.assert_answered().version, version);
    }
}

#[tokio::test]
async fn the_plain_listener_speaks_both_versions() {
    let main = sound_provider().await;
    let mut gateway = Setup::standard(&main).start().await;
    assert_serves(&gateway, Version::HTTP_11).await;
    gateway.client = client().http2_prior_knowledge().build().unwrap();
    assert_serves(&gateway, Version::HTTP_2).await;
}

#[tokio::test]
async fn the_tls_listener_speaks_both_versions() {
    let (pki, main) = (Pki::new(), sound_provider().await);
    let setup = Setup::standard(&main).file("cert.pem", &pki.certificate).file("key.pem", &pki.key);
    let mut gateway = setup.top("tls: { cert: cert.pem, key: key.pem }").start().await;
    assert!(gateway.url.starts_with("https://"));
    for (client, version) in [(pki.client(), Version::HTTP_2), (pki.client().http1_only(), Version::HTTP_11)] {
        gateway.client = client.build().unwrap();
        assert_serves(&gateway, version).await;
    }
}

#[tokio::test]
async fn a_provider_is_called_in_the_configured_version_over_a_kept_connection() {
    let pki = Pki::new();
    for (main, http, version) in [
        (sound_provider().await, "auto", Version::HTTP_11),
        (sound_provider().await, "http2", Version::HTTP_2),
        (pki.provider().await, "http1", Version::HTTP_11),
        (pki.provider().await, "auto", Version::HTTP_2),
        (pki.provider().await, "http2", Version::HTTP_2),
    ] {
        let gateway = trusting(&pki, &by_name(&main)).provider(&format!("http: {http}")).start().await;
        for _ in 0..10 {
            assert_serves(&gateway, Version::HTTP_11).await;
        }
        assert_eq!(last_request(&main).version, version, "{http}");
        let connections: std::collections::HashSet<_> = main.requests().iter().map(|request| request.peer).collect();
        assert!(connections.len() < 10, "{http}: 20 calls took {} connections", connections.len());
    }
}

#[tokio::test]
async fn a_provider_that_restarted_is_reached_despite_stale_connections() {
    let mut main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    gateway.chat().send().await.assert_answered();
    main.kill().await;
    let _restarted = Simulator::start(main.address(), openai::answer).await.unwrap();
    gateway.chat().send().await.assert_answered();
}

#[tokio::test]
async fn a_certificate_may_name_an_ip_address() {
    let pki = Pki::new();
    let main = pki.provider().await;
    trusting(&pki, &main).start().await.chat().send().await.assert_answered();
}

#[tokio::test]
async fn a_provider_with_an_untrusted_or_misnamed_certificate_gets_no_request() {
    let (pki, misnamed) = (Pki::new(), Pki::for_names(&["other.example"]));
    let (main, impostor) = (pki.provider().await, misnamed.provider().await);
    for setup in [
        Setup::standard(&by_name(&main)),
        trusting(&misnamed, &by_name(&main)),
        trusting(&misnamed, &by_name(&impostor)),
    ] {
        setup.start().await.chat().send().await.assert_error(502);
    }
    assert_eq!(main.received() + impostor.received(), 0);
}

#[tokio::test]
async fn one_providers_ca_is_not_trusted_for_another() {
    let pki = Pki::new();
    let main = pki.provider().await;
    let setup = trusting(&pki, &by_name(&main)).backup(&by_name(&main));
    let gateway = setup.first_route("{ model: other, targets: [{ provider: backup }] }").start().await;
    gateway.chat().send().await.assert_answered();
    gateway.chat().model("other").send().await.assert_error(502);
}

#[tokio::test]
async fn https_goes_through_the_proxy_in_the_environment() {
    let pki = Pki::new();
    let main = pki.provider().await;
    for http in ["http: http1", "http: auto"] {
        let tunnel = Tunnel::to(&main).await;
        let gateway = trusting(&pki, &by_name(&main)).provider(http).env("HTTPS_PROXY", &tunnel.url()).start().await;
        assert_serves(&gateway, Version::HTTP_11).await;
        let connect = &tunnel.requests()[0];
        assert_contains(connect, &format!("CONNECT localhost:{} ", main.address().port()));
        assert_lacks(connect, MAIN_KEY);
    }
}

#[tokio::test]
async fn no_proxy_and_plain_urls_bypass_the_proxy_in_the_environment() {
    let pki = Pki::new();
    let (secure, plain) = (pki.provider().await, sound_provider().await);
    let tunnel = Tunnel::to(&secure).await;
    for setup in
        [trusting(&pki, &by_name(&secure)).env("NO_PROXY", "other.example, localhost"), Setup::standard(&plain)]
    {
        setup.env("HTTPS_PROXY", &tunnel.url()).start().await.chat().send().await.assert_answered();
    }
    assert!(tunnel.requests().is_empty());
}

#[tokio::test]
async fn a_provider_may_name_its_own_proxy_with_a_password() {
    let pki = Pki::new();
    let main = pki.provider().await;
    let tunnel = Tunnel::to(&main).await;
    let setup = trusting(&pki, &by_name(&main)).provider(&format!("proxy: http://user:pass@{}", tunnel.address));
    setup.start().await.chat().send().await.assert_answered();
    assert_contains(&tunnel.requests()[0], &format!("Basic {}", BASE64_STANDARD.encode("user:pass")));
    assert_eq!(last_request(&main).header("proxy-authorization"), None);
}

#[tokio::test]
async fn a_client_that_expects_100_continue_gets_it() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    let body = Chat.body().to_string();
    let headers =
        ["expect: 100-continue", "content-type: application/json", &format!("content-length: {}", body.len())];
    let mut client = RawClient::begin(&gateway, "POST /v1/chat/completions", &headers).await;
    assert_eq!(client.status().await, 100);
    client.send(body).await;
    assert_eq!(client.status().await, 200);
}

#[tokio::test]
async fn trouble_with_certificates_is_named() {
    let main = Pki::new().provider().await;
    let gateway = Setup::standard(&main).start().await;
    assert_contains(&gateway.chat().send().await.assert_error(502), "`ca`");
    let checked =
        Setup::standard(&main).env("SSL_CERT_FILE", "missing").env("SSL_CERT_DIR", "missing").run("check", &[]).await;
    assert!(!checked.succeeded && checked.output.contains("SSL_CERT_FILE"), "{checked:?}");
}
