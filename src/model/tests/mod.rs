//! The tests in `published` fetch two real models, once, into the usual cache folder. The rest need no network.

mod folders;
mod hub;
mod index;
mod mock_hub;
mod pool;
mod published;
mod tiny_model;

#[expect(deprecated, reason = "ring is the provider that Pingora brings")]
fn install_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
