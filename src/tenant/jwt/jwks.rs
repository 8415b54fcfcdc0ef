//! An issuer's public keys, read again on a schedule and when a token names one that is new.

use std::error::Error;
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey};
use parking_lot::RwLock;
use serde::Deserialize;
use url::Url;

use crate::config::{ConfigError, JwksSource, JwtConfig, read_text};

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;
const MAX_KEYS: usize = 100;

type Failure = Box<dyn Error + Send + Sync>;

pub struct Jwks {
    issuer: String,
    source: JwksSource,
    refresh: Duration,
    /// Empty until they have been read once. A failed fetch leaves them as they were.
    keys: RwLock<Vec<Arc<SigningKey>>>,
    fetching: tokio::sync::Mutex<()>,
    fetches: AtomicU64,
    /// Anyone can send a token with an unknown key id, so the fetches that tokens cause are rationed.
    ration: DefaultDirectRateLimiter,
    schedule: Once,
}

pub struct SigningKey {
    jwk: Jwk,
    pub algorithm: Algorithm,
    pub public: DecodingKey,
    withdrawn: AtomicBool,
}

impl Jwks {
    /// After a burst of three, tokens can cause one fetch in this time.
    pub const REFETCH_SPACING: Duration = Duration::from_secs(10);

    /// A file is read now, so that a mistake in it stops the start. A URL is left until the first token.
    pub fn new(config: &JwtConfig) -> Result<Arc<Self>, ConfigError> {
        let keys = match &config.jwks.value {
            JwksSource::Url(_) => Vec::new(),
            JwksSource::File(path) => read_file(path)
                .map_err(|error| config.jwks.place.error(format!("cannot use {}: {error}", path.display())))?,
        };
        let quota = Quota::with_period(Self::REFETCH_SPACING).unwrap_or(Quota::per_minute(NonZeroU32::MIN));
        Ok(Arc::new(Self {
            issuer: config.issuer.value.clone(),
            source: config.jwks.value.clone(),
            refresh: config.refresh.0,
            keys: RwLock::new(keys.into_iter().map(Arc::new).collect()),
            fetching: Default::default(),
            fetches: AtomicU64::new(0),
            ration: RateLimiter::direct(quota.allow_burst(NonZeroU32::MIN.saturating_add(2))),
            schedule: Once::new(),
        }))
    }

    pub fn is_fetched_like(&self, other: &Self) -> bool {
        matches!(self.source, JwksSource::Url(_))
            && (&self.issuer, &self.source, self.refresh) == (&other.issuer, &other.source, other.refresh)
    }

    /// The keys that may have signed a token with this key id. `None` if the issuer's keys have never been read.
    pub async fn keys_for(self: &Arc<Self>, id: Option<&str>) -> Option<Vec<Arc<SigningKey>>> {
        self.schedule.call_once(|| drop(tokio::spawn(Self::keep_fresh(Arc::downgrade(self), self.refresh))));
        let fits = |key: &&Arc<SigningKey>| id.zip(key.jwk.common.key_id.as_deref()).is_none_or(|(a, b)| a == b);
        let (jwks, fetches_seen) = (self.clone(), self.fetches.load(Relaxed));
        if !self.keys.read().iter().any(|key| fits(&key)) {
            // In a task of its own, so that a client that leaves does not waste the ration of those that wait.
            let _ended = tokio::spawn(async move {
                let _alone = jwks.fetching.lock().await;
                if jwks.fetches.load(Relaxed) == fetches_seen && jwks.ration.check().is_ok() {
                    jwks.update().await;
                }
            })
            .await;
        }
        let keys = self.keys.read();
        (!keys.is_empty()).then(|| keys.iter().filter(fits).cloned().collect())
    }

    async fn keep_fresh(jwks: Weak<Self>, every: Duration) {
        loop {
            tokio::time::sleep(every).await;
            let Some(jwks) = jwks.upgrade() else { return };
            let _alone = jwks.fetching.lock().await;
            jwks.update().await;
        }
    }

    async fn update(&self) {
        match self.fetch().await {
            Ok(fetched) => self.replace(fetched),
            Err(error) => {
                let chain = std::iter::successors(Some(&*error as &dyn Error), |&error| error.source());
                let causes: Vec<_> = chain.map(ToString::to_string).collect();
                log::warn!("cannot read the keys of the issuer {:?}: {}", self.issuer, causes.join(": "));
            }
        }
        self.fetches.fetch_add(1, Relaxed);
    }

    async fn fetch(&self) -> Result<Vec<SigningKey>, Failure> {
        match self.source.clone() {
            JwksSource::Url(url) => parse(&download(url).await?),
            JwksSource::File(path) => tokio::task::spawn_blocking(move || read_file(&path)).await?,
        }
    }

    /// Tokens that were verified with a key that is gone stop working.
    fn replace(&self, fetched: Vec<SigningKey>) {
        let mut keys = self.keys.write();
        let mut gone = std::mem::take(&mut *keys);
        for key in fetched {
            let known = gone.iter().position(|known| known.jwk == key.jwk);
            keys.push(known.map_or_else(|| Arc::new(key), |position| gone.swap_remove(position)));
        }
        gone.iter().for_each(|key| key.withdrawn.store(true, Relaxed));
    }
}

async fn download(url: Url) -> Result<Vec<u8>, Failure> {
    // Building a client reads the system's certificates from disk.
    let builder = reqwest::Client::builder().timeout(FETCH_TIMEOUT).https_only(url.scheme() == "https");
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let sent = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let (mut response, mut body) = (sent.map_err(reqwest::Error::without_url)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err("it is over 1 MiB, which no key set is. Check `jwks`.".into());
        }
    }
    Ok(body)
}

fn read_file(path: &std::path::Path) -> Result<Vec<SigningKey>, Failure> {
    parse(read_text(path)?.as_bytes())
}

/// Keys of other kinds and uses are passed over.
fn parse(json: &[u8]) -> Result<Vec<SigningKey>, Failure> {
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<serde_json::Value>,
    }
    let set: KeySet = serde_json::from_slice(json).map_err(|error| {
        format!("it is not a JWKS ({error}). Give the document that the issuer's `jwks_uri` names.")
    })?;
    let usable = set.keys.into_iter().filter_map(|key| SigningKey::new(serde_json::from_value(key).ok()?));
    let keys: Vec<_> = usable.take(MAX_KEYS).collect();
    match keys.is_empty() {
        true => Err("it has no RSA, P-256, P-384 or Ed25519 key for signatures. Check the issuer's settings.".into()),
        false => Ok(keys),
    }
}

impl SigningKey {
    /// The algorithm is the one that the key states, or else the usual one for its kind.
    fn new(jwk: Jwk) -> Option<Self> {
        let usual = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => Algorithm::RS256,
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => Algorithm::ES256,
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P384 => Algorithm::ES384,
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => Algorithm::EdDSA,
            _ => return None,
        };
        let algorithm = jwk.common.key_algorithm.map_or(Ok(usual), Algorithm::try_from).ok()?;
        let verifies = jwk.common.public_key_use.as_ref().is_none_or(|usage| *usage == PublicKeyUse::Signature)
            && jwk.common.key_operations.as_ref().is_none_or(|allowed| allowed.contains(&KeyOperations::Verify));
        let public = DecodingKey::from_jwk(&jwk).ok().filter(|_| verifies && algorithm.family() == usual.family())?;
        Some(Self { jwk, algorithm, public, withdrawn: AtomicBool::new(false) })
    }

    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Relaxed)
    }
}
