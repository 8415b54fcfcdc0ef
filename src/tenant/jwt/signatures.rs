//! Lets `jsonwebtoken` check signatures with ring, which TLS has brought already. Its own backends would add aws-lc's
//! C build, or a second implementation of RSA and of each curve.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{ErrorKind, Result};
use jsonwebtoken::signature::{self, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::signature::{self as ring_signature, RsaParameters, RsaPublicKeyComponents, VerificationAlgorithm};

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: verifier,
    key_utils: KeyUtils::new_unimplemented(),
};

pub fn install() {
    let _already_installed = RING.install_default();
}

struct Check {
    algorithm: Algorithm,
    key: PublicKey,
}

enum PublicKey {
    Rsa(&'static RsaParameters, RsaPublicKeyComponents<Vec<u8>>),
    Curve(ring_signature::UnparsedPublicKey<Vec<u8>>),
}

/// Shared secrets have no place in a published key set, so the HMAC algorithms are left out.
fn verifier(&algorithm: &Algorithm, key: &DecodingKey) -> Result<Box<dyn JwtVerifier>> {
    let rsa = |parameters| match key.kind() {
        DecodingKeyKind::RsaModulusExponent { n, e } => {
            Some(PublicKey::Rsa(parameters, RsaPublicKeyComponents { n: unpadded(n), e: unpadded(e) }))
        }
        DecodingKeyKind::SecretOrDer(_) => None,
    };
    let curve = |curve: &'static dyn VerificationAlgorithm| {
        Some(PublicKey::Curve(ring_signature::UnparsedPublicKey::new(curve, key.try_get_as_bytes().ok()?.to_vec())))
    };
    let key = match algorithm {
        Algorithm::RS256 => rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA256),
        Algorithm::RS384 => rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA384),
        Algorithm::RS512 => rsa(&ring_signature::RSA_PKCS1_2048_8192_SHA512),
        Algorithm::PS256 => rsa(&ring_signature::RSA_PSS_2048_8192_SHA256),
        Algorithm::PS384 => rsa(&ring_signature::RSA_PSS_2048_8192_SHA384),
        Algorithm::PS512 => rsa(&ring_signature::RSA_PSS_2048_8192_SHA512),
        Algorithm::ES256 => curve(&ring_signature::ECDSA_P256_SHA256_FIXED),
        Algorithm::ES384 => curve(&ring_signature::ECDSA_P384_SHA384_FIXED),
        Algorithm::EdDSA => curve(&ring_signature::ED25519),
        _ => None,
    };
    Ok(Box::new(Check { algorithm, key: key.ok_or(ErrorKind::InvalidAlgorithm)? }))
}

/// Some issuers publish a modulus with a leading zero, which ring refuses.
fn unpadded(number: &[u8]) -> Vec<u8> {
    number.iter().copied().skip_while(|byte| *byte == 0).collect()
}

impl Verifier<Vec<u8>> for Check {
    fn verify(&self, message: &[u8], signed: &Vec<u8>) -> std::result::Result<(), signature::Error> {
        let checked = match &self.key {
            PublicKey::Rsa(parameters, key) => key.verify(parameters, message, signed),
            PublicKey::Curve(key) => key.verify(message, signed),
        };
        checked.map_err(|_| signature::Error::new())
    }
}

impl JwtVerifier for Check {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}
