//! A private certificate authority, and a certificate for loopback that it signed.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use tokenweir::simulator::{Options, tls_config};

use super::{ANY_PORT, Simulator, openai};

/// All in PEM.
pub struct Pki {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Pki {
    pub fn new() -> Self {
        Self::for_names(&["localhost", "127.0.0.1"])
    }

    pub fn for_names(names: &[&str]) -> Self {
        let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "tokenweir test CA");
        let ca = authority.self_signed(&ca_key).unwrap().pem();
        let server = CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
        let certificate = server.signed_by(&key, &Issuer::new(authority, ca_key)).unwrap().pem();
        Self { ca, certificate, key: key.serialize_pem() }
    }

    /// A sound provider behind this certificate.
    pub async fn provider(&self) -> Simulator {
        let options = Options { record: true, tls: Some(tls_config(&self.certificate, &self.key).unwrap()) };
        Simulator::start_with(ANY_PORT, options, openai::answer).await.unwrap()
    }

    /// A client that trusts this authority alone.
    pub fn client(&self) -> reqwest::ClientBuilder {
        super::client().tls_certs_only([reqwest::Certificate::from_pem(self.ca.as_bytes()).unwrap()])
    }
}
