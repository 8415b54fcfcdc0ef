//! The models and providers that a tenant may use.

use wildmatch::WildMatch;

use crate::config::TenantConfig;

pub struct Access {
    models: Option<Vec<WildMatch>>,
    providers: Option<Vec<String>>,
}

impl Access {
    pub fn new(config: &TenantConfig) -> Self {
        Self {
            models: config.models.as_ref().map(|globs| globs.iter().map(|glob| WildMatch::new(glob)).collect()),
            providers: config.providers.as_ref().map(|names| names.iter().map(|name| name.value.clone()).collect()),
        }
    }

    pub fn allows_model(&self, model: &str) -> bool {
        self.models.as_ref().is_none_or(|globs| globs.iter().any(|glob| glob.matches(model)))
    }

    pub fn allows_provider(&self, provider: &str) -> bool {
        self.providers.as_ref().is_none_or(|names| names.iter().any(|name| name == provider))
    }
}
