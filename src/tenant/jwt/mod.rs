//! Tells tenants apart by JWTs. A token is verified once, and then found by its hash, as a key is.

mod jwks;
mod signatures;

use std::sync::Arc;

use foldhash::HashMap;
use http::StatusCode;
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Validation, dangerous, decode};
use jwks::{Jwks, SigningKey};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use serde_json::Value;

use super::keys::unauthorized;
use crate::call::Caller;
use crate::config::{ConfigError, JwtConfig, KeyHash};
use crate::wire::ApiError;

const REMEMBERED_TOKENS: u64 = 100_000;

pub struct Tokens {
    issuers: Vec<Issuer>,
    verified: Cache<KeyHash, Verified, foldhash::fast::RandomState>,
}

struct Issuer {
    name: String,
    jwks: Arc<Jwks>,
    /// All but the algorithm, which is the key's.
    validation: Validation,
    tenant_claim: String,
    user_claim: String,
    tenants: Option<Vec<String>>,
}

#[derive(Clone)]
struct Verified {
    caller: Arc<Caller>,
    /// In Unix time, with the leeway.
    last_second: i64,
    signed_by: Arc<SigningKey>,
}

impl Tokens {
    pub fn new(configs: &[JwtConfig]) -> Result<Option<Self>, ConfigError> {
        if configs.is_empty() {
            return Ok(None);
        }
        signatures::install();
        let verified = Cache::builder().max_capacity(REMEMBERED_TOKENS).eviction_policy(EvictionPolicy::lru());
        Ok(Some(Self {
            issuers: configs.iter().map(Issuer::new).collect::<Result<_, _>>()?,
            verified: verified.build_with_hasher(Default::default()),
        }))
    }

    pub fn inherit(&mut self, previous: &Self) {
        for issuer in &mut self.issuers {
            if let Some(same) = previous.issuers.iter().find(|other| other.jwks.is_fetched_like(&issuer.jwks)) {
                issuer.jwks = same.jwks.clone();
            }
        }
    }

    pub fn resembles_one(credential: &[u8]) -> bool {
        memchr::memchr_iter(b'.', credential).count() == 2
    }

    /// The caller of a token that was verified before, and still holds.
    pub fn recall(&self, hash: &KeyHash) -> Option<Arc<Caller>> {
        let Verified { caller, last_second, signed_by } = self.verified.get(hash)?;
        (Timestamp::now().as_second() <= last_second && !signed_by.is_withdrawn()).then_some(caller)
    }

    pub async fn verify(&self, token: &[u8], tenants: &HashMap<Arc<str>, Caller>) -> Result<Arc<Caller>, ApiError> {
        // Unverified, the token only chooses among the issuers and keys that are trusted already.
        let unverified = dangerous::insecure_decode::<Value>(token).map_err(|error| refusal(error.kind()))?;
        let issuer = self.issuers.iter().find(|issuer| unverified.claims["iss"] == issuer.name.as_str());
        let issuer = issuer.ok_or_else(|| refusal(&ErrorKind::InvalidIssuer))?;
        let keys = issuer.jwks.keys_for(unverified.header.kid.as_deref()).await.ok_or_else(keys_unavailable)?;

        let mut problem = ErrorKind::InvalidSignature;
        for key in keys {
            let validation = Validation { algorithms: vec![key.algorithm], ..issuer.validation.clone() };
            match decode::<Value>(token, &key.public, &validation).map_err(|error| error.into_kind()) {
                Ok(sound) => {
                    let caller = Arc::new(issuer.caller(&sound.claims, tenants)?);
                    let last_second = (sound.claims["exp"].as_f64().unwrap_or(0.0) + validation.leeway as f64) as i64;
                    let verified = Verified { caller: caller.clone(), last_second, signed_by: key };
                    self.verified.insert(KeyHash::of(token), verified);
                    return Ok(caller);
                }
                Err(ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm) => {}
                Err(other) => problem = other,
            }
        }
        Err(refusal(&problem))
    }
}

impl Issuer {
    fn new(config: &JwtConfig) -> Result<Self, ConfigError> {
        let mut validation = Validation { leeway: config.leeway.0.as_secs(), validate_nbf: true, ..Default::default() };
        validation.set_issuer(&[&config.issuer.value]);
        validation.set_audience(&config.audience);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        Ok(Self {
            name: config.issuer.value.clone(),
            jwks: Jwks::new(config)?,
            validation,
            tenant_claim: config.tenant_claim.clone(),
            user_claim: config.user_claim.clone(),
            tenants: config.tenants.as_ref().map(|names| names.iter().map(|name| name.value.clone()).collect()),
        })
    }

    /// A claim that is a list, such as `groups`, names the first tenant in it.
    fn caller(&self, claims: &Value, tenants: &HashMap<Arc<str>, Caller>) -> Result<Caller, ApiError> {
        let named = claim(claims, &self.tenant_claim);
        let names = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice).iter().filter_map(text);
        let mut allowed = names.filter(|name| self.tenants.as_ref().is_none_or(|allowed| allowed.contains(name)));
        let tenant = allowed.find_map(|name| tenants.get(name.as_str())).ok_or_else(|| {
            let claim = &self.tenant_claim;
            let message = format!("The token's `{claim}` claim names no tenant here. Ask the gateway's operator.");
            ApiError::new(StatusCode::FORBIDDEN, "unknown_tenant", message)
        })?;
        Ok(Caller { end_user: text(claim(claims, &self.user_claim)).map(Into::into), ..tenant.clone() })
    }
}

/// The claim of this very name, which may be a URL, or else the one at this dotted path.
fn claim<'c>(claims: &'c Value, name: &str) -> &'c Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |object, field| &object[field]))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into).or_else(|| value.as_number().map(ToString::to_string))
}

fn refusal(problem: &ErrorKind) -> ApiError {
    let what = match problem {
        ErrorKind::ExpiredSignature => return unauthorized("expired_token", "This token has expired. Get a new one."),
        ErrorKind::ImmatureSignature => "is not valid yet".into(),
        ErrorKind::InvalidIssuer => "is from an issuer that is not trusted here".into(),
        ErrorKind::InvalidAudience => "is meant for another audience".into(),
        ErrorKind::InvalidSignature => "is not signed by one of its issuer's keys, with that key's algorithm".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("lacks the `{claim}` claim"),
        _ => "is not a signed JWT that can be read".into(),
    };
    unauthorized("invalid_token", format!("This token {what}. Get one that was issued for this gateway."))
}

fn keys_unavailable() -> ApiError {
    let message = "The token cannot be checked, since its issuer's keys could not be fetched. Try again shortly.";
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "jwks_unavailable", message).retry_after(Jwks::REFETCH_SPACING)
}
