//! JWTs in place of keys, against an issuer on loopback.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair, RsaPublicKeyComponents};

use crate::support::*;

const ISSUER: &str = "https://login.example";

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

struct Signer {
    header: Value,
    jwk: Value,
    sign: Sign,
}

impl Signer {
    fn new(id: &str, algorithm: &str) -> Self {
        let (mut jwk, sign) = match algorithm {
            "ES256" => Self::curve("P-256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            "ES384" => Self::curve("P-384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            "RS256" => Self::rsa(&signature::RSA_PKCS1_SHA256),
            "RS384" => Self::rsa(&signature::RSA_PKCS1_SHA384),
            "RS512" => Self::rsa(&signature::RSA_PKCS1_SHA512),
            "PS256" => Self::rsa(&signature::RSA_PSS_SHA256),
            "PS384" => Self::rsa(&signature::RSA_PSS_SHA384),
            "PS512" => Self::rsa(&signature::RSA_PSS_SHA512),
            _ => Self::edwards(),
        };
        (jwk["kid"], jwk["alg"]) = (id.into(), algorithm.into());
        Self { header: json!({"alg": algorithm, "kid": id}), jwk, sign }
    }

    fn curve(name: &str, algorithm: &'static signature::EcdsaSigningAlgorithm) -> (Value, Sign) {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(algorithm, document.as_ref(), &random).unwrap();
        let point = &pair.public_key().as_ref()[1..];
        let (x, y) = point.split_at(point.len() / 2);
        let jwk = json!({"kty": "EC", "crv": name, "x": encode(x), "y": encode(y)});
        (jwk, Box::new(move |message| pair.sign(&random, message).unwrap().as_ref().into()))
    }

    fn edwards() -> (Value, Sign) {
        let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
        let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": encode(pair.public_key())});
        (jwk, Box::new(move |message| pair.sign(message).as_ref().into()))
    }

    fn rsa(padding: &'static dyn signature::RsaEncoding) -> (Value, Sign) {
        let pair = RsaKeyPair::from_pkcs8(include_bytes!("../data/jwt/test_only_rsa.der")).unwrap();
        let RsaPublicKeyComponents::<Vec<u8>> { n, e } = pair.public().into();
        let sign = move |message: &[u8]| {
            let mut signed = vec![0; pair.public().modulus_len()];
            pair.sign(padding, &SystemRandom::new(), message, &mut signed).unwrap();
            signed
        };
        (json!({"kty": "RSA", "n": encode([&[0], &n[..]].concat()), "e": encode(e)}), Box::new(sign))
    }

    /// A sound token for `shop`, with these claims changed. A null removes one.
    fn token(&self, changes: Value) -> String {
        let mut claims = json!({"iss": ISSUER, "aud": "gateway", "exp": now() + 600, "tenant": "shop", "sub": "ana"});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        let message = format!("{}.{}", encode(self.header.to_string()), encode(claims.to_string()));
        format!("{message}.{}", encode((self.sign)(message.as_bytes())))
    }

    fn sound_token(&self) -> String {
        self.token(json!({}))
    }
}

/// Publishes a key set, or fails while it has none.
struct Issuer {
    server: Simulator,
    keys: Arc<Mutex<Vec<Value>>>,
}

impl Issuer {
    async fn with(signers: &[&Signer]) -> Self {
        let keys = Arc::new(Mutex::new(Vec::new()));
        let published = keys.clone();
        let server = provider(move |_| match &published.lock()[..] {
            [] => Reply::new(500),
            keys => Reply::json(200, json!({"keys": keys}).to_string()),
        });
        let issuer = Self { server: server.await, keys };
        issuer.publish(signers);
        issuer
    }

    fn publish(&self, signers: &[&Signer]) {
        *self.keys.lock() = signers.iter().map(|signer| signer.jwk.clone()).collect();
    }

    fn setup(&self, main: &Simulator, settings: &str) -> Setup {
        let jwt = format!("jwt: {{ issuer: {ISSUER}, audience: gateway, jwks: \"${{JWKS}}\", {settings} }}");
        Setup::standard(main).other_tenant("lab: { priority: 3 }").url("JWKS", &self.server).top(&jwt)
    }
}

async fn status(gateway: &Gateway, token: &str) -> u16 {
    gateway.chat().key(token).send().await.status
}

#[tokio::test]
async fn a_token_of_any_supported_algorithm_names_its_tenant_and_goes_no_further() {
    let names = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
    let signers = names.map(|name| Signer::new(name, name));
    let (main, issuer) = (sound_provider().await, Issuer::with(&signers.each_ref()).await);
    issuer.keys.lock().insert(0, json!({"kty": "of-a-later-standard"}));
    let gateway = issuer.setup(&main, "").start().await;
    for signer in &signers {
        let token = signer.token(json!({"tenant": "lab", "aud": ["other", "gateway"]}));
        for _ in 0..2 {
            let response = gateway.chat().key(&token).send().await;
            assert_eq!(gateway.log_of(response.assert_answered()).await["tenant"], "lab");
        }
        assert_lacks(&format!("{:?}{}{}", last_request(&main), gateway.stdout(), gateway.stderr()), &token);
    }
    gateway.chat().send().await.assert_answered();
    assert_eq!(issuer.server.received(), 1);
}

#[tokio::test]
async fn a_token_with_a_wrong_or_missing_claim_is_told_which() {
    let signer = Signer::new("a", "ES256");
    let (main, issuer) = (sound_provider().await, Issuer::with(&[&signer]).await);
    let gateway = issuer.setup(&main, "tenants: [shop]").start().await;
    for (changes, status, words) in [
        (json!({"exp": now() - 100}), 401, "expired"),
        (json!({"exp": null}), 401, "`exp`"),
        (json!({"nbf": now() + 500}), 401, "not valid yet"),
        (json!({"iss": "https://other.example"}), 401, "issuer"),
        (json!({"iss": null}), 401, "issuer"),
        (json!({"aud": "other"}), 401, "audience"),
        (json!({"aud": null}), 401, "`aud`"),
        (json!({"tenant": "nobody"}), 403, "`tenant` claim"),
        (json!({"tenant": "lab"}), 403, "`tenant` claim"),
        (json!({"tenant": null}), 403, "`tenant` claim"),
    ] {
        assert_contains(&gateway.chat().key(&signer.token(changes)).send().await.assert_error(status), words);
    }
    assert_eq!(main.received(), 0);
}

#[tokio::test]
async fn only_a_published_key_with_its_own_algorithm_is_trusted() {
    let (mut rsa, mut for_encryption) = (Signer::new("rsa", "RS256"), Signer::new("enc", "ES256"));
    rsa.jwk.as_object_mut().unwrap().remove("alg");
    for_encryption.jwk["use"] = "enc".into();
    let secret = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"shared");
    let shared = |id: &str| Signer {
        header: json!({"alg": "HS256", "kid": id}),
        jwk: json!({"kty": "oct", "kid": id, "alg": "HS256", "k": encode("shared")}),
        sign: Box::new({
            let secret = secret.clone();
            move |message| ring::hmac::sign(&secret, message).as_ref().into()
        }),
    };
    let unsigned = Signer { header: json!({"alg": "none", "kid": "rsa"}), jwk: json!({}), sign: Box::new(|_| vec![]) };
    let curve = Signer::new("curve", "ES256");
    let (main, issuer) = (sound_provider().await, Issuer::with(&[&rsa, &curve, &for_encryption, &shared("oct")]).await);
    let gateway = issuer.setup(&main, "").start().await;

    assert_eq!(status(&gateway, &rsa.sound_token()).await, 200);
    let (other_algorithm, other_key) = (Signer::new("rsa", "PS256"), Signer::new("curve", "ES256"));
    for signer in [other_algorithm, other_key, for_encryption, shared("oct"), shared("rsa"), unsigned] {
        assert_eq!(status(&gateway, &signer.sound_token()).await, 401, "{}", signer.header);
    }
    for garbled in ["..", "a.b.c", "e30.e30.", &format!("{}x", curve.sound_token())] {
        assert_eq!(status(&gateway, garbled).await, 401, "{garbled}");
    }
}

#[tokio::test]
async fn a_new_key_is_fetched_at_once_and_a_withdrawn_one_ends_its_tokens() {
    let (old, new) = (Signer::new("old", "ES256"), Signer::new("new", "ES256"));
    let (main, issuer) = (sound_provider().await, Issuer::with(&[&old]).await);
    let (gateway, token) = (issuer.setup(&main, "").start().await, old.sound_token());
    assert_eq!(status(&gateway, &token).await, 200);
    issuer.publish(&[&new]);
    assert_eq!(status(&gateway, &new.sound_token()).await, 200);
    assert_eq!(status(&gateway, &token).await, 401);
}

#[tokio::test]
async fn the_keys_are_refreshed_unasked_and_outlast_the_issuers_outage() {
    let (old, new) = (Signer::new("old", "ES256"), Signer::new("new", "ES256"));
    let (main, issuer) = (sound_provider().await, Issuer::with(&[]).await);
    let (gateway, token) = (issuer.setup(&main, "refresh: 1s").start().await, old.sound_token());
    assert_eq!(status(&gateway, &token).await, 503);
    issuer.publish(&[&old]);
    assert_eq!(status(&gateway, &token).await, 200);
    issuer.publish(&[]);
    soon("a refresh to fail", issuer.server.until_received(issuer.server.received() + 2)).await;
    assert_eq!(status(&gateway, &old.sound_token()).await, 200);
    issuer.publish(&[&new]);
    eventually("the old key to go", async || (status(&gateway, &token).await == 401).then_some(())).await;
}

#[tokio::test]
async fn unknown_key_ids_cause_few_fetches() {
    let (main, issuer) = (sound_provider().await, Issuer::with(&[&Signer::new("a", "ES256")]).await);
    let gateway = issuer.setup(&main, "").start().await;
    for id in 0..40 {
        assert_eq!(status(&gateway, &Signer::new(&id.to_string(), "ES256").sound_token()).await, 401);
    }
    assert!(issuer.server.received() < 10, "{} fetches", issuer.server.received());
}

#[tokio::test]
async fn a_remembered_token_still_expires() {
    let signer = Signer::new("a", "ES256");
    let (main, issuer) = (sound_provider().await, Issuer::with(&[&signer]).await);
    let gateway = issuer.setup(&main, "leeway: 0s").start().await;
    let accepted = eventually("a short-lived token to be accepted", async || {
        let token = signer.token(json!({"exp": now() + 1}));
        (status(&gateway, &token).await == 200).then_some(token)
    });
    let token = accepted.await;
    eventually("it to expire", async || (status(&gateway, &token).await == 401).then_some(())).await;
}

#[tokio::test]
async fn keys_may_be_in_a_file_and_the_tenant_in_a_nested_list() {
    let (main, signer) = (sound_provider().await, Signer::new("a", "EdDSA"));
    let jwt = "{ file: keys.json }, tenant_claim: realm.groups }";
    let setup = Setup::standard(&main).top(&format!("jwt: {{ issuer: {ISSUER}, audience: gateway, jwks: {jwt}"));
    let gateway = setup.file("keys.json", format!("\u{feff}{}\r\n", json!({"keys": [signer.jwk]}))).start().await;
    assert_eq!(status(&gateway, &signer.token(json!({"realm": {"groups": ["staff", "shop"]}}))).await, 200);
    assert_eq!(status(&gateway, &signer.token(json!({"realm": "shop"}))).await, 403);
}

#[tokio::test]
async fn settings_that_would_trust_too_much_are_refused() {
    let main = sound_provider().await;
    for (settings, words) in [
        ("issuer: a, jwks: https://login.example/keys", "audience"),
        ("audience: a, jwks: https://login.example/keys", "issuer"),
        ("issuer: a, audience: [], jwks: https://login.example/keys", "cannot be empty"),
        ("issuer: a, audience: a, jwks: http://login.example/keys", "allow_http"),
        ("issuer: a, audience: a, jwks: { file: absent.json }", "absent.json"),
        ("issuer: a, audience: a, jwks: https://login.example/keys, tenants: [shp]", "`shop`"),
    ] {
        let checked = Setup::standard(&main).top(&format!("jwt: {{ {settings} }}")).run("check", &[]).await;
        assert!(!checked.succeeded, "{settings}");
        assert_contains(&checked.output, words);
    }
}

#[tokio::test]
async fn a_tokens_subject_is_its_end_user_whatever_the_client_says() {
    let signer = Signer::new("a", "ES256");
    let (main, issuer) = (sound_provider().await, Issuer::with(&[&signer]).await);
    let gateway = issuer.setup(&main, "").tenant("limits: { end_users: { requests: 1/day } }").start().await;
    assert_eq!(status(&gateway, &signer.sound_token()).await, 200);
    let renamed = gateway.chat().key(&signer.sound_token()).header("x-tokenweir-user", "bo");
    renamed.with(json!({"user": "bo"})).send().await.assert_error(429);
    assert_eq!(status(&gateway, &signer.token(json!({"sub": "bo"}))).await, 200);
}
