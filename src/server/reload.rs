//! Puts a changed configuration into service. Requests that have begun keep the one that they began with.

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::StartError;
use super::listen::Certificate;
use crate::config::Config;
use crate::limits::Heir;
use crate::pipeline::{Pipeline, start_probes};
use crate::snapshot::Snapshot;

#[derive(Clone)]
pub struct Reloader {
    /// `None` if the configuration came from the command line.
    pub file: Option<PathBuf>,
    pub current: Arc<ArcSwap<Pipeline>>,
    pub certificate: Option<Arc<Certificate>>,
}

impl Reloader {
    /// Blocks. On an error nothing has changed.
    pub fn reload(&self) -> Result<(), StartError> {
        let (old, file) = (self.current.load_full(), self.file.as_ref().ok_or(StartError::NoFile)?);
        let config = Config::load(file)?;
        config.check_reloadable(&old.snapshot.config)?;
        let certificate = config.tls.as_ref().map(super::load_certificate).transpose()?;
        if !config.tenants.is_empty() {
            old.services.keys.follow()?;
        }
        let mut snapshot = Snapshot::compile(config, &old.services.memory)?;

        snapshot.inherit(&old.snapshot);
        let quotas = Arc::new(snapshot.quotas());
        old.snapshot.quotas().retire(&(quotas.clone() as Arc<dyn Heir>), Some(&quotas));
        let new = Pipeline { snapshot, services: old.services.clone() };
        new.prepare_cache();
        new.services.tracer.configure(&new.snapshot.config);
        start_probes(&new.snapshot);
        if let Some((serving, renewed)) = self.certificate.as_ref().zip(certificate) {
            serving.0.store(Arc::new(renewed));
        }
        self.current.store(Arc::new(new));
        Ok(())
    }
}
