//! Plugins: the chain, scripts, callouts and masking.

mod configuration;
